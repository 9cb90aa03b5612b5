//! Ten times the orders that a provider has room for, and far more than the cores can carry.

use anyhow::ensure;
use jiff::{SignedDuration, Timestamp};

use crate::stage::{Bench, Stage};
use crate::{Options, open_files};

/// Allows about 1,000 orders a second when the provider takes 100 ms.
const MAX_IN_FLIGHT: u64 = 100;
/// Each connection retries ten times a second while it is refused. Past half of Linux's 28,232
/// local ports, connecting becomes so slow that the first connections time out unused.
const MAX_CONNECTIONS: u64 = 14_000;
/// Not counted: wrk sends nothing until it has opened all its connections.
const RAMP_SECONDS: u8 = 5;
const COMPLETED: &str =
    "select count(*) from order_journal where saga_state = 'COMPLETED' and at >= $1 and at < $2";

pub async fn measure(bench: &Bench<'_>) -> anyhow::Result<()> {
    let connections = open_files::fit(MAX_CONNECTIONS, open_files::CONNECTIONS_SHARE)?;
    println!("\n| Limit | Load | Connections | Refused | Paid/s | p50 ms | p99 ms |");
    println!("|---|---|--:|--:|--:|--:|--:|");
    let stage = bench.stage().await?;
    stage.configure(&format!(
        "[providers.small]\nkind = 'http'\nurl = '{{sandbox}}'\nmax_in_flight = {MAX_IN_FLIGHT}\n\
         [merchants.small]\nsecret_keys = ['{{secret}}-small']\nproviders = ['small']\n"
    ))?;
    stage.set_provider_latency("100ms").await?;
    flood(stage, "provider", "small", MAX_IN_FLIGHT, 12 * MAX_IN_FLIGHT).await?;
    flood(bench.stage().await?, "cores", "plain", bench.options.connections, connections).await
}

async fn flood(
    stage: Stage<'_>,
    limit: &str,
    merchant: &str,
    enough: u64,
    too_many: u64,
) -> anyhow::Result<()> {
    let gateway = stage.rig.gateway().await?;
    for (load, pattern, connections, statuses) in [
        ("at capacity", "new_orders", enough, &[200][..]),
        ("overloaded", "paced_orders", too_many, &[200, 429]),
        ("afterwards", "new_orders", enough, &[200]),
    ] {
        let counted = stage.bench.options.seconds;
        let seconds = counted + u64::from(RAMP_SECONDS);
        let options = Options { connections, seconds, ..stage.bench.options.clone() };
        let from = Timestamp::now() + SignedDuration::from_secs(RAMP_SECONDS.into());
        let to = from + SignedDuration::from_secs(counted.try_into()?);
        let run = stage.load(&options, &gateway.url, pattern, merchant)?;
        run.check(statuses)?;
        // The requests that wrk left open would take the next run's room.
        stage.await_rest().await?;
        let paid: i64 = stage.database.query_one(COMPLETED, &[&from, &to]).await?.get(0);
        let shed = run.statuses.get(&429).map_or(0, |shed| 100 * shed / run.requests);
        let (paid, p50, p99) = (paid as u64 / counted, run.p50_ms, run.p99_ms);
        println!("| {limit} | {load} | {connections} | {shed}% | {paid} | {p50:.1} | {p99:.1} |");
    }
    ensure!(stage.ledger().await?.double_charged_orders == 0, "an order was charged twice");
    Ok(())
}
