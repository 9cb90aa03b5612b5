//! Ten times the orders that a provider has room for, and far more than the cores can carry.

use anyhow::ensure;

use crate::Options;
use crate::stage::{Bench, Stage};

pub const NAME: &str = "overload";

/// With a provider that takes a tenth of a second, about 1,000 orders a second.
const ROOM: u64 = 100;
/// Each asks ten times a second for as long as it is refused.
const CROWD: u64 = 16_000;

pub async fn measure(bench: &Bench<'_>) -> anyhow::Result<()> {
    println!("\n| Limit | Load | Requests/s | Paid/s | p50 ms | p99 ms |");
    println!("|---|---|--:|--:|--:|--:|");
    let stage = bench.stage().await?;
    stage.configure(&format!(
        "[providers.small]\nkind = 'http'\nurl = '{{sandbox}}'\nmax_in_flight = {ROOM}\n\
         [merchants.small]\nsecret_keys = ['{{secret}}-small']\nproviders = ['small']\n"
    ))?;
    stage.slow_the_provider("100ms").await?;
    flood(stage, "provider", "small", ROOM, 12 * ROOM).await?;
    flood(bench.stage().await?, "cores", "plain", bench.options.connections, CROWD).await
}

async fn flood(
    stage: Stage<'_>,
    limit: &str,
    merchant: &str,
    enough: u64,
    too_many: u64,
) -> anyhow::Result<()> {
    let gateway = stage.gateway()?;
    for (load, pattern, connections, statuses) in [
        ("at capacity", "new_orders", enough, &[200][..]),
        ("overloaded", "paced_orders", too_many, &[200, 429]),
        ("afterwards", "new_orders", enough, &[200]),
    ] {
        let options = Options { connections, ..stage.bench.options.clone() };
        let run = stage.load(&options, &gateway.url, pattern, merchant)?;
        run.check(statuses)?;
        let paid = run.statuses.get(&200).map_or(0.0, |paid| *paid as f64 / run.seconds);
        let (rate, p50, p99) = (run.rate(), run.p50_ms, run.p99_ms);
        println!("| {limit} | {load} | {rate:.0} | {paid:.0} | {p50:.1} | {p99:.1} |");
        // The requests that wrk left open would take the next run's room.
        stage.await_rest().await?;
    }
    ensure!(stage.ledger().await?.double_charged_orders == 0, "an order was charged twice");
    Ok(())
}
