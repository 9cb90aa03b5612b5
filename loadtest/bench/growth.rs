//! Full load on one database as it grows, and then a restart and the other requests at that size.

use std::time::Instant;

use anyhow::ensure;
use payonce_testkit::rig::Server;

use crate::stage::{Bench, Stage, peak_megabytes};
use crate::workloads::NEW_ORDERS;
use crate::wrk::Load;
use crate::{Options, turn};

const DEAD_ROWS: &str = "select sum(n_dead_tup)::bigint from pg_stat_user_tables";
const SIZE: &str = "select pg_database_size(current_database())";
/// Samples orders from the whole history, and more of them than any cache holds.
const SAMPLE: &str = "select string_agg(concat_ws(' ', order_key, key, payment_id), e'\\n') from (
    select order_key, idempotency_key as key, payment_id from payment_attempts
    where saga_state = 'COMPLETED' order by random() limit 300000) as sample";

pub async fn measure(bench: &Bench<'_>) -> anyhow::Result<()> {
    let Options { orders, minutes, .. } = *bench.options;
    let stage = bench.stage().await?;
    let gateway = stage.rig.gateway().await?;

    println!("\n| Seconds | Orders | Requests/s | p99 ms | Peak MB | Dead rows |");
    println!("|--:|--:|--:|--:|--:|--:|");
    let (mut runs, mut stored, mut seconds) = (Vec::<Load>::new(), 0, 0.0);
    while stored < orders || seconds < (60 * minutes) as f64 {
        let run = stage.load(bench.options, &gateway.url, NEW_ORDERS.pattern, "plain")?;
        run.check(&[200])?;
        (stored, seconds) = (stored + run.requests, seconds + run.seconds);
        let (rate, peak) = (run.rate(), peak_megabytes(&gateway.process).unwrap_or_default());
        let (p99, dead) = (run.p99_ms, stage.count(DEAD_ROWS).await?);
        println!("| {seconds:.0} | {stored} | {rate:.0} | {p99:.0} | {peak:.0} | {dead} |");
        runs.push(run);
    }
    drop(gateway);
    let (first, last) = (rate_over(runs.iter(), 10.0), rate_over(runs.iter().rev(), 60.0));
    let share = 100.0 * last / first;
    println!("\nThe last minute ran at {last:.0} a second, {share:.0}% of the first ten seconds.");
    turn::check_ledger(&NEW_ORDERS, bench.options, 0, &runs, &stage.ledger().await?)?;

    let (each, began) = (stage.count(SIZE).await? as u64 / stored, Instant::now());
    let gateway = stage.rig.gateway().await?;
    println!("An order takes {each} bytes, and a restart {:.0?}.", began.elapsed());
    other_requests(&stage, &gateway).await
}

/// Takes as many runs as fill those seconds.
fn rate_over<'a>(runs: impl Iterator<Item = &'a Load>, at_least_seconds: f64) -> f64 {
    let (mut requests, mut seconds) = (0, 0.0);
    for run in runs {
        (requests, seconds) = (requests + run.requests, seconds + run.seconds);
        if seconds >= at_least_seconds {
            break;
        }
    }
    requests as f64 / seconds
}

async fn other_requests(stage: &Stage<'_>, gateway: &Server) -> anyhow::Result<()> {
    let sample: String = stage.database.query_one(SAMPLE, &[]).await?.get(0);
    std::fs::write(stage.bench.file("paid.txt"), sample)?;
    let options = Options { seconds: 3, ..stage.bench.options.clone() };
    println!("\n| Then | Requests/s | p50 ms | p99 ms |\n|---|--:|--:|--:|");
    let reads = ["statuses", "orders", "replays", "lists", "searches", "feed"];
    let writes = ["browser", "captures", "cancels", "refunds"];
    let plain = reads.into_iter().chain(writes).map(|pattern| (pattern, "plain", 200));
    let others = [("declines", "plain", 402), ("new_orders", "steps", 200)];
    for (pattern, merchant, status) in plain.chain(others) {
        let run = stage.load(&options, &gateway.url, pattern, merchant)?;
        run.check(&[status])?;
        let (rate, p50, p99) = (run.rate(), run.p50_ms, run.p99_ms);
        println!("| {pattern}, {merchant} | {rate:.0} | {p50:.1} | {p99:.1} |");
    }
    ensure!(stage.ledger().await?.double_charged_orders == 0, "an order was charged twice");
    Ok(())
}
