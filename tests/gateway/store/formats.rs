//! During a deploy, a newer release may store what this one cannot read. That is not damage.

use serde_json::json;

use crate::checkout::killed_with_charges;
use crate::harness::payments::*;
use crate::harness::*;

const THIS_FORMAT: u8 = 1;
const NEXT_FORMAT: u8 = 2;

async fn set_format(database: &Database, table: &str, format: u8) {
    database.execute(&format!("UPDATE {table} SET record = set_byte(record, 0, {format})")).await;
}

/// All that a change to an order would touch.
async fn stored(database: &Database) -> (i64, Vec<Vec<u8>>) {
    let records = "SELECT array_agg(record ORDER BY record) FROM (
        SELECT record FROM payment_attempts UNION ALL SELECT record FROM refunds
        UNION ALL SELECT record FROM orders
    ) AS it";
    (database.count("order_journal").await, database.value(records).await)
}

async fn assert_left_alone(world: &World, calls: impl IntoIterator<Item = Call>) {
    let before = stored(&world.database).await;
    for call in calls {
        let refused = call.await.expect_problem(503, "database_unavailable");
        assert!(refused.string("detail").contains("newer release"), "{refused:?}");
        assert!(refused.header("retry-after").is_some());
    }
    assert_eq!(stored(&world.database).await, before);
    let queue = world.gateway.admin("GET", "/admin/reviews").await.expect(200);
    assert_eq!(queue["items"], json!([]));
}

#[tokio::test]
async fn a_record_of_a_newer_format_means_503_and_no_case() {
    let mut world = World::start().await;
    let terms = json!({"amount": AMOUNT, "currency": "KRW"});
    world.gateway.call("PUT", "/orders/o").json(terms.clone()).await;
    let paid = world.gateway.checkout("k", order("o")).await.expect(200);
    let (payment, part) = (path_of(&paid), json!({"amount": 100}));
    let made = refund(&world.gateway, &payment, "r", part.clone()).await.expect(200);
    let made = format!("/refunds/{}", made.string("refundId"));

    for (table, reads) in [
        ("payment_attempts", &[&payment, "/payments", "/orders/o", &made][..]),
        ("refunds", &[&*made]),
        ("orders", &["/orders/o"]),
    ] {
        set_format(&world.database, table, NEXT_FORMAT).await;
        world.gateway.restart().await;
        let gateway = &world.gateway;
        let requests = [
            gateway.checkout("k", order("o")),
            gateway.checkout("another", order("o")),
            refund(gateway, &payment, "another", part.clone()),
            cancel(gateway, "o"),
            gateway.call("PUT", "/orders/o").json(terms.clone()),
        ];
        assert_left_alone(&world, reads.iter().map(|path| gateway.get(path)).chain(requests)).await;
        set_format(&world.database, table, THIS_FORMAT).await;
    }
    assert_eq!(world.gateway.checkout("k", order("o")).await.bytes, paid.bytes);
    world.sandbox.assert_money("o", AMOUNT, 100).await;
}

#[tokio::test]
async fn a_process_that_remembers_the_order_does_not_write_over_a_newer_format() {
    let world = World::start().await;
    let (gateway, newer) = (&world.gateway, world.another_gateway().await);
    let payment = pay(gateway, "o").await;
    refund(&newer, &payment, "theirs", json!({"amount": 100})).await.expect(200);
    set_format(&world.database, "payment_attempts", NEXT_FORMAT).await;

    assert_left_alone(&world, [refund(gateway, &payment, "r", json!({})), cancel(gateway, "o")])
        .await;
    world.sandbox.assert_money("o", AMOUNT, 100).await;
}

#[tokio::test]
async fn due_work_in_a_newer_format_waits_for_a_process_that_can_read_it() {
    let mut world = killed_with_charges(1).await;
    set_format(&world.database, "payment_attempts", NEXT_FORMAT).await;
    let before = stored(&world.database).await;
    world.gateway.restart().await;

    let database = &world.database;
    let taken = "SELECT wake_at::text FROM payment_attempts WHERE wake_at > now()";
    let lease = async || Some(database.rows(taken).await.pop()?.get::<_, String>(0));
    let first = eventually("a supervisor takes it", &lease).await;
    until("it is taken again", async || lease().await.is_some_and(|it| it != first)).await;
    assert_left_alone(&world, [world.gateway.get("/orders/o1")]).await;
    assert_eq!(stored(database).await, before);
    assert_eq!(world.sandbox.summary().await.calls.lookup, 0);

    set_format(database, "payment_attempts", THIS_FORMAT).await;
    world.gateway.reaches("/orders/o1", "status", "PAID").await;
    world.sandbox.assert_charged_once("o1").await;
}
