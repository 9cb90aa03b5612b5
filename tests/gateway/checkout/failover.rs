//! Standbys, and lists of hosts.

use crate::harness::payments::*;
use crate::harness::*;

const WAITING: &str = "pg_stat_activity WHERE wait_event = 'SyncRep'";

/// A name that no standby has makes every commit wait, and an empty one lets them go.
async fn require_standby(database: &Database, name: &str) {
    database.execute(&format!("ALTER SYSTEM SET synchronous_standby_names = '{name}'")).await;
    database.execute("SELECT pg_reload_conf()").await;
}

async fn world_without_its_standby(database_setting: &str) -> World {
    let mut world = World::setup().config(SHORT_WAIT).private_postgres().start().await;
    let database = &world.database;
    database.execute(&format!("ALTER DATABASE {} SET {database_setting}", database.name)).await;
    world.gateway.restart().await;
    require_standby(&world.database, "absent").await;

    // The setting takes hold a moment after the reload.
    let (database, probe) = (&world.database, world.database.connect().await);
    let commit = "SET synchronous_commit = on; SELECT pg_logical_emit_message(true, '', '')";
    let commits = async { while probe.batch_execute(commit).await.is_ok() {} };
    let waits = async {
        until("a commit waits", async || database.count(WAITING).await > 0).await;
        database.execute(&format!("SELECT pg_terminate_backend(pid, 60000) FROM {WAITING}")).await;
    };
    tokio::join!(commits, waits);
    world
}

#[tokio::test]
async fn nothing_is_charged_on_a_claim_that_no_standby_has() {
    for end_wait in ["pg_terminate_backend", "pg_cancel_backend"] {
        let world = world_without_its_standby("synchronous_commit = local").await;
        let World { gateway, sandbox, database, .. } = &world;
        let claim = format!("{WAITING} AND query LIKE '%insert into order_journal%'");
        let click = gateway.checkout("k", order("o"));
        click.clone().spawn();
        until("the claim waits", async || database.count(&claim).await > 0).await;
        database.execute(&format!("SELECT {end_wait}(pid) FROM {claim}")).await;

        let inquiry = format!("{WAITING} AND query LIKE '%Which of these writes%'");
        until("the inquiry waits", async || database.count(&inquiry).await > 0).await;
        assert_eq!(database.count("payment_attempts").await, 1, "the primary has the claim");
        assert_eq!(sandbox.summary().await.calls.authorize, 0, "{end_wait}");

        require_standby(database, "").await;
        click.settled().await.expect(200);
        sandbox.assert_charged_once("o").await;
    }
}

#[tokio::test]
async fn an_absent_standby_means_503_and_no_pile_of_sessions() {
    let world = world_without_its_standby("synchronous_commit = on").await;
    let World { gateway, sandbox, database, .. } = &world;
    gateway.checkout("first", order("first")).await.expect(503);
    gateway.get("/readyz").await.expect(503);
    for id in ["a", "b", "c"] {
        gateway.checkout(id, order(id)).await.expect_problem(503, "database_unavailable");
    }
    assert_eq!(database.count(WAITING).await, 1);

    require_standby(database, "").await;
    pay(gateway, "a").await;
    sandbox.assert_charged_once("a").await;
}

#[tokio::test]
async fn a_silent_first_host_gives_way_to_the_second() {
    let mut world = World::start().await;
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = world.database.address.to_string();
    let hosts = format!("{},{address}", silent.local_addr().unwrap());
    world
        .reconfigure(&format!("database.url = '{}'", world.database.url.replace(&address, &hosts)));
    world.gateway.restart().await;
    pay(&world.gateway, "o").await;
    world.sandbox.assert_charged_once("o").await;
}
