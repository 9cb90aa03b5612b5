//! Starting, draining and being killed.

use nix::sys::signal::Signal;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::payments::*;
use crate::harness::*;

/// Longer than any test's patience, so that a drain that waits for it fails the test.
const LONG_DRAIN: &str = "server.shutdown_timeout = '10m'";

#[tokio::test]
async fn a_bad_configuration_stops_the_start_and_names_the_file_and_the_key() {
    let world = World::start().await;
    let good = std::fs::read(&world.gateway.config_file).unwrap();
    for (fragment, key) in [
        ("admin.token = 'short'", "admin.token"),
        ("merchants.shop.secret_keys = ['short']", "merchants.shop.secret_keys"),
        ("merchants.shop.secret_keys = []", "merchants.shop.secret_keys"),
        ("server.wait = 'soon'", "server.wait"),
        ("server.wiat = '1s'", "wiat"),
    ] {
        world.reconfigure(fragment);
        let ran = Process::run(&world.gateway.command(&["serve"])).await;
        let names_both = ran.stderr.contains("payonce.toml") && ran.stderr.contains(key);
        assert!(!ran.status.success() && names_both, "{ran:?}");
        std::fs::write(&world.gateway.config_file, &good).unwrap();
    }
}

#[tokio::test]
async fn sigterm_fails_readiness_and_finishes_what_is_in_flight() {
    let mut world = World::with(LONG_DRAIN).await;
    world.gateway.admin("GET", "/readyz").without("authorization").await.expect(200);
    keep_failing(&world.sandbox, "authorize", "hang").await;
    let waiting = world.gateway.checkout("k", order("waiting")).spawn();
    let abandoned = world.gateway.checkout("k2", order("abandoned")).spawn();
    world.sandbox.holds(2).await;
    abandoned.abort();

    world.gateway.process.signal(Signal::SIGTERM);
    world.gateway.logged("draining").await;
    world.gateway.admin("GET", "/readyz").await.expect_problem(503, "draining");
    world.gateway.admin("GET", "/healthz").await.expect(200);
    let release = |id| world.sandbox.call("POST", "/sandbox/release").json(json!({"orderId": id}));
    release("waiting").await.expect(200);
    waiting.await.unwrap().unwrap().expect(200);
    release("abandoned").await.expect(200);

    assert!(world.gateway.process.finished().await.status.success());
    assert_eq!(world.database.count("payment_attempts WHERE saga_state = 'COMPLETED'").await, 2);
}

#[tokio::test]
async fn an_idle_connection_does_not_hold_up_the_drain() {
    let mut world = World::with(LONG_DRAIN).await;
    let mut idle = TcpStream::connect(world.gateway.address).await.unwrap();
    idle.write_all(b"GET /healthz HTTP/1.1\r\nHost: gateway\r\n\r\n").await.unwrap();
    idle.read_u8().await.unwrap();
    assert!(world.gateway.terminate().await.status.success());
}

#[tokio::test]
async fn what_outlasts_the_drain_is_finished_by_another_process() {
    let mut world = World::with("server.shutdown_timeout = '100ms'").await;
    let survivor = world.another_gateway().await;
    world.sandbox.fail_once("authorize", "act_then_hang").await;
    world.gateway.checkout("k", order("o")).spawn();
    world.sandbox.holds(1).await;

    assert!(world.gateway.terminate().await.status.success());
    survivor.reaches("/orders/o", "status", "PAID").await;
    world.sandbox.assert_charged_once("o").await;
}

/// A gateway that was killed while this many payments were charged and not yet answered.
pub async fn killed_with_charges(count: usize) -> World {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let mut world = World::with(&format!("{LONG_DRAIN}\nproviders.main.timeout = '10m'")).await;
    keep_failing(&world.sandbox, "authorize", "act_then_hang").await;
    for n in 1..=count {
        let id = format!("o{n}");
        world.gateway.checkout(&id, order(&id)).spawn();
        if n % 100 == 0 || n == count {
            world.sandbox.holds(n).await;
        }
    }
    world.gateway.kill();
    world
}

#[tokio::test]
async fn a_thousand_unanswered_charges_are_completed_after_a_kill() {
    let mut world = killed_with_charges(1000).await;
    let completed = "payment_attempts WHERE saga_state = 'COMPLETED'";
    assert_eq!(world.database.count(completed).await, 0);
    world.gateway.restart().await;
    until("all are completed", async || world.database.count(completed).await == 1000).await;

    let ledger = world.sandbox.summary().await;
    assert_eq!((ledger.calls.authorize, ledger.captured), (1000, 1000 * AMOUNT));
}

#[tokio::test]
async fn a_draining_process_takes_on_no_more_of_a_backlog() {
    let mut world = killed_with_charges(300).await;
    let not_due = "payment_attempts WHERE due_at > now()";
    until("all are due", async || world.database.count(not_due).await == 0).await;
    keep_failing(&world.sandbox, "lookup", "hang").await;
    world.gateway.restart().await;
    world.sandbox.holds(301).await;

    world.gateway.process.signal(Signal::SIGTERM);
    world.gateway.logged("draining").await;
    let shards = world.gateway.admin("GET", "/admin/shards").await;
    let begun: u64 = each(&shards["shards"], "actors").iter().flat_map(|it| it.as_u64()).sum();
    end_faults(&world.sandbox).await;
    assert!(world.gateway.process.finished().await.status.success());
    let looked_up = u64::from(world.sandbox.summary().await.calls.lookup);
    assert!(looked_up <= begun, "{looked_up} look-ups, of which {begun} had begun");
}
