//! Ten times the orders that a provider has room for.

use anyhow::ensure;

use crate::Options;
use crate::stage::Bench;

pub const NAME: &str = "overload";

/// With a provider that takes a tenth of a second, about 1,000 orders a second.
const ROOM: u64 = 100;

pub async fn measure(bench: &Bench<'_>) -> anyhow::Result<()> {
    let stage = bench.stage().await?;
    stage.configure(&format!(
        "[providers.small]\nkind = 'http'\nurl = '{{sandbox}}'\nmax_in_flight = {ROOM}\n\
         [merchants.small]\nsecret_keys = ['{{secret}}-small']\nproviders = ['small']\n"
    ))?;
    stage.slow_the_provider("100ms").await?;
    let gateway = stage.gateway()?;

    println!("\n| Load | Requests/s | Paid/s | p50 ms | p99 ms |\n|---|--:|--:|--:|--:|");
    for (name, pattern, connections, statuses) in [
        ("at capacity", "new_orders", ROOM, &[200][..]),
        ("overloaded", "paced_orders", 12 * ROOM, &[200, 429]),
        ("afterwards", "new_orders", ROOM, &[200]),
    ] {
        let options = Options { connections, ..bench.options.clone() };
        let run = stage.load(&options, &gateway.url, pattern, "small")?;
        run.check(statuses)?;
        let paid = run.statuses.get(&200).map_or(0.0, |paid| *paid as f64 / run.seconds);
        println!(
            "| {name} | {:.0} | {paid:.0} | {:.1} | {:.1} |",
            run.rate(),
            run.p50_ms,
            run.p99_ms
        );
        // The requests that wrk left open would take the next run's room.
        stage.await_rest().await?;
    }
    ensure!(stage.ledger().await?.double_charged_orders == 0, "an order was charged twice");
    Ok(())
}
