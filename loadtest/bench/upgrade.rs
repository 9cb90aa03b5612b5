//! The first start on a database that 0.1.0 has filled.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use payonce_testkit::process::Process;

use crate::stage::{Bench, Stage, peak_megabytes};
use crate::turn::{self, Contender};

const CLONED_AT_ONCE: i64 = 50_000;
const BYTES: &str = "select sum(pg_total_relation_size(name))::bigint
    from unnest('{order_journal, payment_attempts, refunds, orders}'::regclass[]) as name";
const NOT_EXACT: &str =
    "select (select count(*) from order_journal where verbatim_events is not null)
    + (select count(*) from unreadable_orders)";

pub async fn measure(bench: &Bench<'_>) -> anyhow::Result<()> {
    if bench.options.rival.is_none() {
        println!("\nThe upgrade is not measured, since it needs 0.1.0 as --rival.");
        return Ok(());
    }
    let (stage, payments) = (bench.stage().await?, i64::try_from(bench.options.orders)?.max(1));
    fill(&stage, payments).await?;
    let bytes_before = stage.count(BYTES).await?;

    let began = Instant::now();
    let gateway = serve(&stage).await?;
    let seconds = began.elapsed().as_secs_f64();
    let peak = peak_megabytes(&gateway).map(|it| format!("{it:.0}")).unwrap_or_default();

    let copied = stage.count("select count(*) from payment_attempts").await?;
    ensure!(copied == payments, "the upgrade left {copied} of {payments} payments");
    ensure!(stage.count(NOT_EXACT).await? == 0, "some rows were not converted exactly");
    let (before, after) = (bytes_before / payments, stage.count(BYTES).await? / payments);
    println!("\n| Payments upgraded | Seconds | Peak MB | Bytes a payment, before | After |");
    println!("|--:|--:|--:|--:|--:|");
    println!("| {payments} | {seconds:.1} | {peak} | {before} | {after} |");
    Ok(())
}

async fn fill(stage: &Stage<'_>, payments: i64) -> anyhow::Result<()> {
    let released = stage.gateway(Contender::Rival).await?;
    turn::pay(&released.url, &stage.rig.key("plain")).await?;
    drop(released);

    let database = &stage.database;
    let only_order = "select order_key from payment_attempts where state is not null";
    let row = database.query_one(only_order, &[]).await.context("--rival must be 0.1.0")?;
    let (order, clone) = (row.get::<_, &str>(0), include_str!("../sql/clone_released_order.sql"));
    for first in (1..payments).step_by(CLONED_AT_ONCE as usize) {
        let last = (first + CLONED_AT_ONCE).min(payments) - 1;
        database.execute(clone, &[&order, &first, &last]).await?;
        eprintln!("  upgrade: {} payments are stored", last + 1);
    }
    database.batch_execute("vacuum analyze").await?;
    Ok(database.batch_execute("checkpoint").await?)
}

/// Waits for longer than a rig would.
async fn serve(stage: &Stage<'_>) -> anyhow::Result<Process> {
    let mut command = stage.rig.payonce.command(&["serve", "--config"]);
    let mut gateway = Process::spawn(command.arg(stage.rig.config_file()))?;
    while !gateway.stdout().contains(" listening on ") {
        ensure!(gateway.exit_status().is_none(), "the upgrade failed:\n{}", gateway.stderr());
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(gateway)
}
