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

#[tokio::test]
async fn a_lost_race_after_a_long_calm_costs_its_neighbours_nothing() {
    // Each shard counts its own wins.
    let world = World::with("actors.shards = 1").await;
    let World { gateway, sandbox, database, .. } = &world;
    let click = |number: u32| gateway.checkout(&format!("k{number}"), order(&format!("o{number}")));
    for hundred in (0..1100).step_by(100) {
        Call::all((hundred..hundred + 100).map(click)).await;
    }
    pay(&world.another_gateway().await, "o1150").await;
    // A sequence is not rolled back, so it counts the tries.
    let count_tries = "CREATE SEQUENCE tries;
        CREATE FUNCTION count_try() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM nextval('tries'); RETURN new; END $$;
        CREATE TRIGGER count_try BEFORE INSERT ON order_journal FOR EACH ROW
            WHEN (new.order_key = 'o1150') EXECUTE FUNCTION count_try()";
    database.execute(count_tries).await;

    for (answer, number) in Call::all((1100..1200).map(click)).await.into_iter().zip(1100..) {
        answer.expect(if number == 1150 { 409 } else { 200 });
    }
    let tries: i64 = database.value("SELECT last_value FROM tries").await;
    assert!(tries > 1, "the plain insert was not tried first");
    let ledger = sandbox.summary().await;
    assert_eq!((ledger.calls.authorize, ledger.charged_orders), (1200, 1200));
}
