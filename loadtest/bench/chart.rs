//! Median rates as bars, in a panel for each workload.

use std::path::Path;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::turn::Contender;

const WIDTH: u32 = 720;
const PANEL_HEIGHT: u32 = 160;
const OURS: RGBColor = RGBColor(31, 111, 235);
const THEIRS: RGBColor = RGBColor(175, 184, 193);

pub type Panel = (&'static str, Vec<(Contender, f64)>);

pub fn draw(file: &Path, panels: &[Panel]) -> anyhow::Result<()> {
    let size = (WIDTH, PANEL_HEIGHT * panels.len() as u32);
    let page = SVGBackend::new(file, size).into_drawing_area();
    page.fill(&WHITE)?;
    let text = |side| TextStyle::from(("sans-serif", 16)).pos(Pos::new(side, VPos::Center));
    for ((workload, rates), area) in panels.iter().zip(page.split_evenly((panels.len(), 1))) {
        let mut rates = rates.clone();
        rates.sort_by(|a, b| a.1.total_cmp(&b.1));
        let most = rates.last().map_or(1.0, |(_, rate)| *rate);
        let mut chart = ChartBuilder::on(&area)
            .caption(format!("{workload}: requests a second"), ("sans-serif", 18))
            .margin(10)
            .build_cartesian_2d(-0.16 * most..1.14 * most, -0.5..rates.len() as f64 - 0.5)?;
        for (row, &(who, rate)) in rates.iter().enumerate() {
            let (row, gap) = (row as f64, most / 100.0);
            let color = if who == Contender::Payonce { OURS } else { THEIRS };
            let corners = [(0.0, row - 0.38), (rate, row + 0.38)];
            chart.draw_series([Rectangle::new(corners, color.filled())])?;
            chart.draw_series([
                Text::new(who.to_string(), (-gap, row), text(HPos::Right)),
                Text::new(format!("{rate:.0}"), (rate + gap, row), text(HPos::Left)),
            ])?;
        }
    }
    Ok(page.present()?)
}
