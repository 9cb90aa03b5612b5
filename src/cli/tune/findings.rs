//! Tells a difference between shard counts from noise.

use std::fmt;

use indicatif::HumanCount;
use payonce_storm::Report;
use payonce_testkit::rig::{Part, ProcessorTime};
use serde::{Serialize, Serializer};

use super::bottleneck::Bottleneck;

/// A lead of less than 5% would disappear behind a real provider's latency.
const MIN_LEAD: f64 = 1.05;

/// One shard count's figures, round by round.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Trial {
    pub shards: usize,
    orders_per_second: Vec<f64>,
    p50_ms: Vec<f64>,
    p99_ms: Vec<f64>,
    /// Of all rounds together, and only on Linux.
    #[serde(rename = "processorShares", serialize_with = "shares")]
    processor: Option<ProcessorTime>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    trials: Vec<Trial>,
    default: usize,
    /// `None` if the differences are noise.
    recommended: Option<usize>,
}

impl Trial {
    pub fn new(shards: usize) -> Self {
        Self { shards, ..Self::default() }
    }

    pub fn record(&mut self, report: &Report, processor: Option<ProcessorTime>) {
        self.orders_per_second.push(report.orders_per_second);
        self.p50_ms.push(report.latency_ms.p50);
        self.p99_ms.push(report.latency_ms.p99);
        self.processor = self.processor.take().into_iter().chain(processor).reduce(|a, b| a + b);
    }

    fn rate(&self) -> Spread {
        Spread::of(&self.orders_per_second)
    }

    fn clearly_beats(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.rate(), other.rate());
        ours.min > theirs.max && ours.median >= theirs.median * MIN_LEAD
    }
}

impl Findings {
    /// Of the counts that none clearly beats, prefers the default, and then the fewest threads.
    pub fn of(mut trials: Vec<Trial>, default: usize) -> Self {
        trials.sort_by_key(|trial| trial.shards);
        let is_unbeaten = |trial: &&Trial| !trials.iter().any(|other| other.clearly_beats(trial));
        let unbeaten: Vec<_> = trials.iter().filter(is_unbeaten).map(|it| it.shards).collect();
        let best = unbeaten.iter().copied().min_by_key(|&shards| (shards != default, shards));
        Self { recommended: best.filter(|_| unbeaten.len() < trials.len()), trials, default }
    }

    fn write_processor_time(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let measured = || self.trials.iter().filter_map(|it| Some((it, it.processor.as_ref()?)));
        let rate = |trial: &Trial| trial.rate().median;
        let Some((fastest, its_time)) = measured().max_by(|a, b| rate(a.0).total_cmp(&rate(b.0)))
        else {
            return Ok(());
        };
        let headings: String = Part::all().map(|part| format!("  {}", part.heading())).collect();
        writeln!(f, "\nWhere the cores' time went:\n Count{headings}")?;
        for (trial, time) in measured() {
            let cell = |part: Part| {
                format!("{:>1$.0}%", 100.0 * time.share(part), part.heading().len() + 1)
            };
            writeln!(f, "{:>6}{}", trial.shards, Part::all().map(cell).collect::<String>())?;
        }
        let (shards, limit) = (fastest.shards, Bottleneck::of(its_time));
        writeln!(f, "\nAt the fastest count, {shards}, the rate is limited by {limit}")
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Shards  Orders/s   Slowest   Fastest   p50 ms   p99 ms")?;
        for trial in &self.trials {
            let Spread { min, median, max } = trial.rate();
            let [min, median, max] =
                [min, median, max].map(|rate| HumanCount(rate as u64).to_string());
            let [p50, p99] = [&trial.p50_ms, &trial.p99_ms].map(|ms| Spread::of(ms).median);
            let shards = trial.shards;
            let mark = if shards == self.default { "  (default)" } else { "" };
            writeln!(f, "{shards:>6}{median:>10}{min:>10}{max:>10}{p50:>9.1}{p99:>9.1}{mark}")?;
        }
        self.write_processor_time(f)?;
        match self.recommended {
            None => writeln!(
                f,
                "\nThe differences are noise: no count beat another in every round and by 5%.\n\
                 Leave actors.shards unset."
            ),
            Some(shards) if shards == self.default => {
                writeln!(f, "\nRecommended: the default, {shards}. Leave actors.shards unset.")
            }
            Some(shards) => writeln!(f, "\nRecommended:\n\n  [actors]\n  shards = {shards}"),
        }
    }
}

fn shares<S: Serializer>(time: &Option<ProcessorTime>, to: S) -> Result<S::Ok, S::Error> {
    match time {
        Some(time) => {
            to.collect_map(Part::all().map(|part| (<&str>::from(part), time.share(part))))
        }
        None => to.serialize_none(),
    }
}

struct Spread {
    min: f64,
    median: f64,
    max: f64,
}

impl Spread {
    /// Of at least one value.
    fn of(values: &[f64]) -> Self {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Self { min: sorted[0], median, max: sorted[last] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_steady_and_worthwhile_lead_is_recommended() {
        // The rates at one, two (the default) and four shards.
        for (rates, expected) in [
            ([[90, 100, 130], [95, 120, 125], [99, 110, 140]], None),
            ([[100, 100, 101], [102, 102, 103], [104, 104, 104]], None),
            ([[50, 55, 60], [90, 100, 110], [150, 160, 170]], Some(4)),
            ([[50, 55, 60], [90, 100, 110], [105, 120, 130]], Some(2)),
            ([[150, 160, 170], [90, 100, 110], [155, 165, 175]], Some(1)),
        ] {
            let trial = |(shards, rates): (usize, [i32; 3])| Trial {
                orders_per_second: rates.map(f64::from).into(),
                ..Trial::new(shards)
            };
            let trials = [1, 2, 4].into_iter().zip(rates).map(trial).collect();
            assert_eq!(Findings::of(trials, 2).recommended, expected, "{rates:?}");
        }
    }
}
