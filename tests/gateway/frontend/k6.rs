//! The scripts in `loadtest/k6`, under real k6.

use std::process::Command;

use super::{assert_succeeded, run_long};
use crate::harness::{AMOUNT, Finished, KEY, World};

const ORDERS: u64 = 20;
const THRESHOLDS_FAILED: i32 = 99;

async fn k6(world: &World, script: &str, settings: &[(&str, &str)]) -> Finished {
    let mut k6 = Command::new("k6");
    k6.args(["run", "--quiet", "--no-usage-report", "--address", "127.0.0.1:0", script]);
    k6.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/loadtest/k6"));
    k6.env("URL", world.gateway.url()).env("SANDBOX_URL", world.sandbox.url()).env("KEY", KEY);
    k6.env("ORDERS", ORDERS.to_string()).env("CLICKS", "6").envs(settings.iter().copied());
    run_long(&mut k6).await
}

#[tokio::test]
#[ignore = "needs k6"]
async fn each_storm_passes_and_charges_every_order_once() {
    let world = World::start().await;
    for script in ["same-key.js", "distinct-keys.js", "mixed.js"] {
        assert_succeeded(&k6(&world, script, &[]).await);
    }
    let ledger = world.sandbox.summary().await;
    assert_eq!((ledger.charged_orders, ledger.captured), (3 * ORDERS, 3 * ORDERS * AMOUNT));
}

#[tokio::test]
#[ignore = "needs k6"]
async fn the_faults_run_passes_and_puts_the_sandbox_back() {
    let world = World::with("providers.main.timeout = '2s'").await;
    let faults = async || world.sandbox.call("GET", "/sandbox/faults").await.json;
    let before = faults().await;
    assert_succeeded(&k6(&world, "faults.js", &[("ORDERS", "60")]).await);
    assert_eq!(faults().await, before);
    let ledger = world.sandbox.summary().await;
    assert!(ledger.calls.lookup > 0 && ledger.double_charged_orders == 0, "{ledger:?}");
}

#[tokio::test]
#[ignore = "needs k6"]
async fn a_double_charge_or_a_wrong_key_fails_the_run() {
    let world = World::start().await;
    let bare = k6(&world, "distinct-keys.js", &[("UNPROTECTED", "1")]).await;
    assert_eq!(bare.status.code(), Some(THRESHOLDS_FAILED), "{bare:?}");
    assert!(bare.stderr.contains("double_charged_orders"), "{bare:?}");

    let refused = k6(&world, "mixed.js", &[("KEY", "wrong")]).await;
    assert!(
        !refused.status.success() && refused.stderr.contains("check URL and KEY"),
        "{refused:?}"
    );
}
