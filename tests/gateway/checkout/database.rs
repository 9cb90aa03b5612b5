use std::process::Command;
use std::time::Duration;

use serde_json::json;
use tokio_postgres::Client;
use uuid::Uuid;

use crate::harness::payments::*;
use crate::harness::*;

async fn assert_unavailable(world: &World) {
    let gateway = &world.gateway;
    until("it is not ready", async || gateway.get("/readyz").await.status == 503).await;
    let refused = gateway.checkout("new", order("new")).await;
    assert!(refused.expect_problem(503, "database_unavailable").header("retry-after").is_some());
    assert_eq!(world.sandbox.ledger("new").await.calls.authorize, 0);
    gateway.admin("GET", "/readyz").await.expect(503);
    gateway.get("/healthz").await.expect(200);
}

async fn assert_recovers(world: &World) {
    pay(&world.gateway, "new").await;
    world.gateway.reaches("/readyz", "status", "ok").await;
    world.sandbox.assert_charged_once("new").await;
}

/// A session that has claimed an order and a key, as another process would, and not yet committed.
async fn begin_claim(database: &Database, order_id: &str, key: &str) -> Client {
    let session = database.connect().await;
    let claim = "
        INSERT INTO order_journal
            (merchant, order_key, key_hint, key_digest, version, sequence, write_token, at, cause)
        VALUES ('shop', $1, $2, $3, 1, 0, 0, now(), 'checkout')";
    let hint = digest(&[key]).as_fields().0.cast_signed();
    session.batch_execute("BEGIN").await.unwrap();
    session.execute(claim, &[&order_id, &hint, &digest(&["shop", "checkout", key])]).await.unwrap();
    session
}

/// As `src/store/digests.rs` makes them.
fn digest(parts: &[&str]) -> Uuid {
    let bytes: Vec<_> = parts.iter().flat_map(|part| part.bytes().chain([0xff])).collect();
    Uuid::from_slice(&blake3::hash(&bytes).as_bytes()[..16]).unwrap()
}

#[tokio::test]
async fn a_crashed_database_means_503_and_a_result_from_meanwhile_is_kept() {
    let mut world = World::setup().config(SHORT_WAIT).private_postgres().start().await;
    world.sandbox.fail_once("authorize", "hang").await;
    world.gateway.checkout("k", order("running")).spawn();
    world.sandbox.holds(1).await;

    world.database.postgres().crash().await;
    world.sandbox.release().await;
    assert_unavailable(&world).await;
    world.gateway.get("/orders/running").await.expect(503);

    world.database.postgres().restart().await.unwrap();
    assert_recovers(&world).await;
    world.gateway.reaches("/orders/running", "status", "PAID").await;
    world.sandbox.assert_charged_once("running").await;
}

#[tokio::test]
async fn a_read_only_database_means_503_for_writes_alone() {
    let world = World::with(SHORT_WAIT).await;
    let payment = pay(&world.gateway, "paid").await;
    world.database.set_read_only(true).await;
    assert_unavailable(&world).await;
    refund(&world.gateway, &payment, "r", json!({})).await.expect(503);
    world.gateway.reaches(&payment, "status", "CAPTURED").await;

    world.database.set_read_only(false).await;
    assert_recovers(&world).await;
    world.sandbox.assert_charged_once("paid").await;
}

#[tokio::test]
async fn a_cut_around_any_commit_costs_no_second_call() {
    let world = World::setup().proxy_database().start().await;
    let (gateway, proxy) = (&world.gateway, world.database_proxy());
    let cut_at = async |toward, marker: &str, call: Call| {
        proxy.hold_from(toward, marker);
        let call = call.spawn();
        proxy.caught().await;
        proxy.cut();
        call.await.unwrap().unwrap().expect(200)
    };
    for (toward, lost) in [(Toward::Client, "reply"), (Toward::Server, "request")] {
        for (checkout_marker, refund_marker) in
            [("AUTHORIZING", "PENDING"), ("COMPLETED", "SUCCEEDED")]
        {
            let id = &format!("{lost}-{}", checkout_marker.to_lowercase());
            let paid = cut_at(toward, checkout_marker, gateway.checkout(id, order(id))).await;
            assert_eq!(paid.header("idempotent-replayed"), None);
            let payment = path_of(&paid);
            gateway.get(&payment).settled().await;
            let part = refund(gateway, &payment, id, json!({"amount": 100}));
            cut_at(toward, refund_marker, part).await;

            let calls = world.sandbox.ledger(id).await.calls;
            assert_eq!((calls.authorize, calls.refund), (1, 1), "{id}");
            world.sandbox.assert_money(id, AMOUNT, 100).await;
        }
    }
}

#[tokio::test]
async fn a_writer_in_doubt_does_not_take_the_same_move_of_another_process_for_its_own() {
    let world = World::setup().proxy_database().start().await;
    world.reconfigure(&format!("database.url = '{}'", world.database.url));
    let direct = world.another_gateway().await;
    world.database_proxy().hold_from(Toward::Server, "AUTHORIZING");
    let in_doubt = world.gateway.checkout("k", order("o")).spawn();
    world.database_proxy().caught().await;

    world.sandbox.fail_once("authorize", "hang").await;
    let winner = direct.checkout("k", order("o")).spawn();
    world.sandbox.holds(1).await;
    world.database_proxy().cut();
    world.gateway.checkout("k2", order("o")).settled().await.expect(409);
    world.sandbox.release().await;

    let paid = winner.await.unwrap().unwrap().expect(200);
    in_doubt.await.unwrap().unwrap();
    assert_eq!(world.gateway.checkout("k", order("o")).settled().await.bytes, paid.bytes);
    assert_eq!(world.sandbox.ledger("o").await.calls.authorize, 1);
}

#[tokio::test]
async fn a_refused_or_locked_row_does_not_fail_its_batch() {
    let world = World::setup().proxy_database().start().await;
    let World { gateway, sandbox, database, .. } = &world;
    pay(gateway, "template").await;
    database.execute("ALTER TABLE payment_attempts ADD CHECK (order_key <> 'o20')").await;
    let locker = begin_claim(database, "o30", "theirs").await;
    // Requests gather while the batches before them are on their way.
    world.database_proxy().delay(Duration::from_millis(20));

    let click = |n| gateway.checkout(&format!("k{n}"), order(&format!("o{n}")));
    let mut clicks: Vec<_> = (0..40).map(|n| (n, click(n).spawn())).collect();
    let (_, locked) = clicks.remove(30);
    for (n, click) in clicks {
        click.await.unwrap().unwrap().expect(if n == 20 { 500 } else { 200 });
    }
    assert_eq!(sandbox.summary().await.calls.authorize, 39);

    locker.batch_execute("ROLLBACK").await.unwrap();
    locked.await.unwrap().unwrap();
    click(30).settled().await.expect(200);
    sandbox.assert_charged_once("o30").await;
}

#[tokio::test]
async fn a_lost_race_is_ordinary_whatever_isolation_the_database_prefers() {
    let mut world = World::start().await;
    let name = &world.database.name;
    let stricter =
        format!("ALTER DATABASE {name} SET default_transaction_isolation = serializable");
    world.database.execute(&stricter).await;
    world.gateway.restart().await;

    let winner = begin_claim(&world.database, "theirs", "k").await;
    let loser = world.gateway.checkout("k", order("o")).spawn();
    let waiting =
        "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    until("the loser waits", async || world.database.count(waiting).await > 0).await;
    winner.batch_execute("COMMIT").await.unwrap();
    loser.await.unwrap().unwrap().expect_problem(422, "idempotency_key_reused");
}

#[tokio::test]
async fn a_silent_database_means_503_and_a_claim_that_arrives_late_charges_once() {
    let world = World::setup().config(SHORT_WAIT).proxy_database().start().await;
    world.database_proxy().hold_from(Toward::Server, "AUTHORIZING");
    let click = world.gateway.checkout("k", order("o"));
    click.clone().await.expect_problem(503, "database_unavailable");
    assert_eq!(world.sandbox.ledger("o").await.calls.authorize, 0);

    // The claim that was given up for lost races with its own repeat.
    world.database_proxy().release();
    click.settled().await.expect(200);
    world.sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_commit_that_fails_at_its_very_end_releases_no_call() {
    let World { gateway, sandbox, database, .. } = &World::start().await;
    let fail_on_commit = "
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON order_journal
        DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()";
    database.execute(fail_on_commit).await;
    gateway.checkout("k", order("o")).await.expect_problem(503, "database_unavailable");
    assert_eq!(sandbox.summary().await.calls.authorize, 0);
}

#[tokio::test]
async fn the_schema_itself_refuses_a_second_charge_and_an_overdrawn_balance() {
    let World { gateway, database, .. } = &World::start().await;
    pay(gateway, "o").await;
    let second_attempt = "
        CREATE TEMPORARY TABLE copy AS TABLE payment_attempts;
        UPDATE copy SET payment_id = gen_random_uuid();
        INSERT INTO payment_attempts TABLE copy";
    for (statements, constraint) in [
        (second_attempt, "one_live_attempt_per_order"),
        ("UPDATE payment_attempts SET reserved_amount = amount + 1", "refunds_within_capture"),
        ("UPDATE payment_attempts SET captured_amount = amount + 1", "capture_within_amount"),
    ] {
        let error = database.connect().await.batch_execute(statements).await.unwrap_err();
        assert_eq!(error.as_db_error().unwrap().constraint(), Some(constraint));
    }
}

#[tokio::test]
async fn processes_that_start_at_once_migrate_once() {
    let world = World::start().await;
    let empty = Database::shared().await;
    world.reconfigure(&format!("database.url = '{}'", empty.url));
    let gateways = futures_util::future::join_all([(); 3].map(|()| world.another_gateway())).await;
    for gateway in &gateways {
        pay(gateway, "o").await;
    }
    let applied = "payonce_migrations";
    assert_eq!(empty.count(applied).await, world.database.count(applied).await);
    world.sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_dump_restored_into_a_fresh_cluster_keeps_every_promise() {
    let mut world = World::start().await;
    let age =
        "DO $$ BEGIN FOR n IN 1..5000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$";
    world.database.execute(age).await;
    let paid = world.gateway.checkout("k", order("paid")).await.expect(200);
    world.sandbox.fail_once("authorize", "act_then_hang").await;
    world.gateway.checkout("k2", order("running")).spawn();
    world.sandbox.holds(1).await;
    world.gateway.kill();

    let fresh = Database::private().await;
    let programs: String = fresh.value("SELECT setting FROM pg_config WHERE name = 'BINDIR'").await;
    let dump = fresh.scratch.path().join("dump");
    for (program, flags, database) in [
        ("pg_dump", ["--format=custom", "--file"], &world.database),
        ("pg_restore", ["--no-owner", "--exit-on-error"], &fresh),
    ] {
        let mut command = Command::new(format!("{programs}/{program}"));
        let ran = Process::run(command.args(["--dbname", &database.url]).args(flags).arg(&dump));
        let ran = ran.await;
        assert!(ran.status.success(), "{ran:?}");
    }
    let last: i64 = fresh.value("SELECT max(position) FROM order_journal WHERE version = 2").await;
    world.reconfigure(&format!("database.url = '{}'", fresh.url));
    world.gateway.restart().await;

    let gateway = &world.gateway;
    assert_eq!(gateway.checkout("k", order("paid")).await.bytes, paid.bytes);
    gateway.checkout("k3", order("paid")).await.expect_problem(409, "order_already_paid");
    gateway.reaches("/orders/running", "status", "PAID").await;
    assert_eq!(world.sandbox.summary().await.calls.authorize, 2);
    let new = "SELECT min(position) FROM order_journal WHERE order_key = 'running'";
    assert!(fresh.value::<i64>(new).await > last, "readers of the journal would skip new rows");
}

#[tokio::test]
async fn a_paid_order_answers_its_clicks_without_a_database() {
    let world = World::setup().proxy_database().start().await;
    let paid = world.gateway.checkout("first", order("paid")).await.expect(200);
    world.database_proxy().hold(Toward::Server);
    // Takes until its time limit, and so outlasts the second for which "paid" is simply believed.
    world.gateway.get("/orders/paid").await.expect_problem(503, "database_unavailable");

    assert_eq!(world.gateway.checkout("first", order("paid")).await.bytes, paid.bytes);
    let loser = world.gateway.checkout("second", order("paid")).await;
    assert_eq!(loser.expect_problem(409, "order_already_paid")["paymentId"], paid["paymentId"]);
    world.sandbox.assert_charged_once("paid").await;
}

#[tokio::test]
async fn clicks_on_stored_orders_are_soon_read_and_not_claimed_after_a_restart() {
    let mut world = World::start().await;
    let mut answers = Vec::new();
    for id in ["a", "b", "c", "d"] {
        answers.push(world.gateway.checkout(id, order(id)).await.expect(200).bytes);
    }
    cancel(&world.gateway, "d").await.expect(200);
    world.gateway.restart().await;
    let World { gateway, sandbox, database, .. } = &world;
    assert_eq!(gateway.checkout("a", order("a")).await.bytes, answers[0]);

    database.execute("ALTER TABLE order_journal ADD CHECK (order_key = 'new') NOT VALID").await;
    assert_eq!(gateway.checkout("b", order("b")).await.bytes, answers[1]);
    gateway.checkout("other", order("c")).await.expect_problem(409, "order_already_paid");
    gateway.checkout("other", order("d")).await.expect_problem(409, "order_cancelled");
    gateway.checkout("a", order("new")).await.expect_problem(422, "idempotency_key_reused");
    pay(gateway, "new").await;
    assert_eq!(sandbox.summary().await.calls.authorize, 5);
}
