use serde_json::{Value, json};

use crate::harness::payments::*;
use crate::harness::*;

/// Runs a storm of 100 orders, expects its exit code, and returns its report.
async fn storm(world: &World, arguments: &[&str], exit_code: i32) -> Value {
    let (gateway, sandbox) = (world.gateway.url(), world.sandbox.url());
    let mut storm = payonce(&["storm", "--json", "--orders=100", "--clicks=10", "--key", KEY]);
    storm.args(["--concurrency=40", "--url", &gateway, "--sandbox-url", &sandbox]).args(arguments);
    let ran = Process::run(&storm).await;
    assert_eq!(ran.status.code(), Some(exit_code), "{ran:?}");
    serde_json::from_str(&ran.stdout).unwrap()
}

#[tokio::test]
async fn a_storm_over_two_processes_with_lost_replies_charges_each_order_once() {
    let world = World::start().await;
    let second = world.another_gateway().await;
    let report = storm(&world, &["--url", &second.url(), "--lost-replies=0.2"], 0).await;
    assert_has(&report, json!({"verdict": "proven", "paid": 100, "clicks": 1000}));
    let ledger = world.sandbox.summary().await;
    assert_eq!((ledger.calls.authorize, ledger.charged_orders), (100, 100));
    assert!(ledger.calls.lookup > 0);
}

#[tokio::test]
async fn a_storm_on_the_shop_leaves_its_tables_in_step_with_the_ledger() {
    let world = shop::setup("30s").start().await;
    let second = world.another_gateway().await;
    let report = storm(&world, &["--url", &second.url(), "--shop"], 0).await;
    let ledger = world.sandbox.summary().await;
    assert_has(&report, json!({"verdict": "proven", "paid": ledger.charged_orders}));
    assert!(ledger.charged_orders > 0 && ledger.refunded > 0 && ledger.held == 0, "{ledger:?}");
}

#[tokio::test]
async fn the_same_storm_without_the_gateway_double_charges() {
    let world = World::start().await;
    let report = storm(&world, &["--unprotected"], 1).await;
    assert_has(&report, json!({"verdict": "violated", "violations": {"doubleCharge": 100}}));
}
