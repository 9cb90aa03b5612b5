//! `payonce tune`: the same storm at several shard counts, on a gateway of its own.

mod bottleneck;
mod findings;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::ensure;
use clap::builder::RangedU64ValueParser;
use clap::value_parser;
use indicatif::{ProgressBar, ProgressStyle};
use payonce_platform::config::MAX_SHARDS;
use payonce_platform::outbound;
use payonce_storm::{Report, Verdict};
use payonce_testkit::postgres::LocalPostgres;
use payonce_testkit::rig::{Database, Meter, Payonce, ProcessorTime, Rig, Server};
use serde_json::json;

use self::findings::{Findings, Trial};
use crate::app::half_the_cores;

const CONFIG: &str = r#"
    telemetry.log_level = "error"
    merchants.tune = { secret_keys = ["{secret}-tune"], providers = ["main"] }
"#;

#[derive(clap::Args)]
#[group(id = "tune_args")]
pub struct Args {
    /// The counts to try, separated by commas [default: 1, 2, 4 and so on, to twice the cores]
    #[arg(long, value_delimiter = ',', value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_SHARDS as u64))]
    shards: Vec<usize>,
    /// Storms at each count. It takes three to tell a difference from noise
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(3..=100))]
    rounds: u16,
    /// Orders in each storm
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    orders: u32,
    /// Clicks on each order
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..=1000))]
    clicks: u32,
    /// Clicks in flight at most
    #[arg(long, default_value_t = 256, value_parser = value_parser!(u32).range(1..=20_000))]
    concurrency: u32,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let default = half_the_cores().min(MAX_SHARDS);
    let mut trials: Vec<_> = counts(&args.shards, default).into_iter().map(Trial::new).collect();
    ensure!(trials.len() > 1, "--shards needs two different counts to compare, as in 1,4");

    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} storms, {eta} left")?;
    let progress = ProgressBar::new(trials.len() as u64 * u64::from(args.rounds)).with_style(style);
    let database = Database::owning(LocalPostgres::temporary(&[]).await?).await?;
    let rig = Rig::start(Payonce(std::env::current_exe()?), database, &[]).await?;
    rig.configure(&[CONFIG])?;
    let gateway = rig.gateway().await?;
    // The first storm opens the connections and warms the caches, so it does not count.
    storm(&rig, &gateway, default, &args).await?;
    for _ in 0..args.rounds {
        for trial in &mut trials {
            let (report, processor) = storm(&rig, &gateway, trial.shards, &args).await?;
            trial.record(&report, processor);
            progress.inc(1);
        }
        // A different count goes first in each round, so that a growing database favours none.
        trials.rotate_left(1);
    }
    progress.finish_and_clear();

    let findings = Findings::of(trials, default);
    match args.json {
        true => println!("{}", serde_json::to_string_pretty(&findings)?),
        false => print!("{findings}"),
    }
    Ok(())
}

/// Fails unless the provider's ledger shows that every order was paid once.
async fn storm(
    rig: &Rig,
    gateway: &Server,
    shards: usize,
    args: &Args,
) -> anyhow::Result<(Report, Option<ProcessorTime>)> {
    let resize = http::Request::put(format!("{}/admin/shards", gateway.admin_url().await?))
        .header(http::header::AUTHORIZATION, format!("Bearer {}", rig.key("admin")))
        .body(json!({"count": shards}).to_string().into())?;
    let status = outbound::send(resize, Duration::from_secs(30)).await?.status();
    ensure!(status.is_success(), "changing to {shards} shards was answered with {status}");

    let storm = payonce_storm::Args {
        urls: vec![gateway.url.parse()?],
        key: Some(rig.key("tune")),
        sandbox_url: rig.sandbox.url.parse()?,
        orders: args.orders,
        clicks: args.clicks,
        concurrency: Some(args.concurrency),
        ..Default::default()
    };
    let postgres = rig.database.private.as_ref();
    let meter = postgres.and_then(|postgres| Meter::start(gateway, postgres, [&rig.sandbox]));
    let (clicks, mut processor) = (ProgressBar::hidden(), None);
    // The audit that follows the last click is no part of the load.
    let read_meter = async {
        while Some(clicks.position()) != clicks.length() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        processor = meter.as_ref().and_then(Meter::read);
        std::future::pending().await
    };
    let report = tokio::select! {
        report = payonce_storm::measure(&storm, &clicks) => report?,
        never = read_meter => never,
    };
    let processor = processor.or_else(|| meter?.read());
    let is_proven = report.findings.verdict == Verdict::Proven;
    ensure!(is_proven, "the storm at {shards} shards went wrong:\n\n{report}");
    Ok((report, processor))
}

fn counts(asked: &[usize], default: usize) -> BTreeSet<usize> {
    if !asked.is_empty() {
        return asked.iter().copied().collect();
    }
    let most = (4 * default).min(MAX_SHARDS);
    (0..).map(|power| 1 << power).take_while(|&count| count <= most).chain([default]).collect()
}
