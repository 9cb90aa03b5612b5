//! `kill -9` while the provider has charged many payments and answered none.

use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use futures_util::future::join_all;
use serde_json::json;

use crate::stage::{Bench, Stage};
use crate::workloads::AMOUNT;
use crate::{median, turn};

const PAYMENTS: u64 = 1000;
const COMPLETED: &str = "select count(*) from payment_attempts where saga_state = 'COMPLETED'";

pub async fn measure(bench: &Bench<'_>) -> anyhow::Result<()> {
    let mut seconds = Vec::new();
    for _ in 0..bench.options.rounds {
        seconds.push(recover(&bench.stage().await?).await?.as_secs_f64());
    }
    eprintln!("  recovery: {seconds:.2?}");
    println!(
        "\n{PAYMENTS} charged payments that a killed gateway had no answer for were all \
         completed {:.1} s after its restart.",
        median(seconds.into_iter())
    );
    Ok(())
}

async fn recover(stage: &Stage<'_>) -> anyhow::Result<Duration> {
    stage.set_faults(json!({"rules": [{"on": "authorize", "fault": "act_then_hang"}]})).await?;
    let (gateway, key) = (stage.rig.gateway().await?, stage.rig.key("plain"));
    let all_charged = async {
        while stage.ledger().await?.captured < PAYMENTS * AMOUNT {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        charged = all_charged => charged?,
        _ = join_all((0..PAYMENTS).map(|_| turn::pay(&gateway.url, &key))) => {
            bail!("the checkouts ended before all were charged")
        }
    }
    drop(gateway);
    let known = stage.count(COMPLETED).await?;
    ensure!(known == 0, "the gateway had already found {known} of the charges");

    let restarted = Instant::now();
    let _gateway = stage.rig.gateway().await?;
    stage.await_rest().await?;
    let took = restarted.elapsed();
    let (completed, ledger) = (stage.count(COMPLETED).await? as u64, stage.ledger().await?);
    ensure!(completed == PAYMENTS, "only {completed} payments completed");
    ensure!((ledger.captured, ledger.refunded) == (PAYMENTS * AMOUNT, 0), "money moved again");
    Ok(took)
}
