//! A process whose machine has the wrong time follows the database's.

use serde_json::json;

use super::{admin_list, pay, world};
use crate::harness::payments::keep_failing;
use crate::harness::{Gateway, Process, World, order, until};

/// The variables that make a process's clock this far ahead.
fn ahead_by(offset: &str) -> Vec<(String, String)> {
    let mut asked = std::process::Command::new("faketime");
    let library = asked.args(["-m", "-f", offset, "printenv", "LD_PRELOAD"]).output().unwrap();
    let library = String::from_utf8(library.stdout).unwrap();
    [("LD_PRELOAD", library.trim()), ("FAKETIME", offset), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]
        .map(|(name, value)| (name.into(), value.into()))
        .into()
}

async fn gateway_ahead_by(world: &World, offset: &str) -> Gateway {
    Gateway::start(world.gateway.config_file.clone(), ahead_by(offset)).await
}

#[tokio::test]
#[ignore = "needs faketime"]
async fn a_process_that_is_ahead_voids_no_payment_that_is_still_in_time() {
    let world = world("").await;
    let ahead = gateway_ahead_by(&world, "+90s").await;
    world.sandbox.fail_once("authorize", "hang").await;
    let click = world.gateway.checkout("k", order("o")).spawn();
    until("the other process has looked or voided", async || {
        world.database.end_leases().await;
        let calls = world.sandbox.ledger("o").await.calls;
        calls.lookup > 2 || calls.void > 0
    })
    .await;
    world.sandbox.release().await;
    click.await.unwrap().unwrap().expect(200);
    world.sandbox.assert_charged_once("o").await;
    ahead.logged("differs from the database's").await;
}

#[tokio::test]
#[ignore = "needs faketime"]
async fn a_process_that_is_a_day_ahead_leaves_its_work_due_today() {
    let world = world("").await;
    let mut ahead = gateway_ahead_by(&world, "+1d").await;
    keep_failing(&world.sandbox, "authorize", "act_then_hang").await;
    ahead.checkout("k", order("o")).spawn();
    world.sandbox.holds(1).await;
    ahead.kill();
    world.gateway.reaches("/orders/o", "status", "PAID").await;
    assert_eq!(world.database.count("order_journal where at > now()").await, 0);
}

#[tokio::test]
#[ignore = "needs faketime"]
async fn a_process_that_is_days_ahead_does_not_close_today() {
    let world = world("").await;
    pay(&world, "o").await;
    let settle = Process::run(world.gateway.command(&["settle"]).envs(ahead_by("+2d"))).await;
    assert!(settle.status.success(), "{settle:?}");

    world.reconfigure(r#"books = { daily = true, check_every = "200ms" }"#);
    let _ahead = gateway_ahead_by(&world, "+2d").await;
    let done = "merchant_providers where merchant = 'shop' and reconciled_through is not null";
    until("the daily run has been", async || world.database.count(done).await > 0).await;
    assert_eq!(json!(admin_list(&world, "/admin/settlements", "day").await), json!([]));
}
