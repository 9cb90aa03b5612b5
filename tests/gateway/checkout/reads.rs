//! A read fetches only what it shows, and a row that cannot be read spoils only its own order.

use serde_json::{Value, json};

use crate::harness::payments::*;
use crate::harness::*;

async fn spoil(world: &World, table: &str, condition: &str) {
    let sql = format!("UPDATE {table} SET record = '!' || record WHERE {condition}");
    world.database.execute(&sql).await;
}

async fn repair(world: &World, table: &str) {
    world.database.execute(&format!("UPDATE {table} SET record = ltrim(record, '!')")).await;
}

async fn queue(gateway: &Gateway) -> Value {
    gateway.admin("GET", "/admin/reviews").await.expect(200)["items"].clone()
}

fn act(gateway: &Gateway, case: &Value, action: &str) -> Call {
    gateway
        .admin("POST", &format!("/admin/reviews/{}/{action}", case["reviewId"].as_str().unwrap()))
}

#[tokio::test]
async fn reads_count_refunds_without_loading_them() {
    let world = World::start().await;
    let gateway = &world.gateway;
    gateway.checkout("declined", card("o", "tok_declined")).await.expect(402);
    let payment = pay(gateway, "o").await;
    let shown = async |refunded: u64, status: &str| {
        let found = gateway.get(&payment).await.expect(200).json;
        assert_has(&found, json!({"refundedAmount": refunded, "status": status}));
        assert_eq!(gateway.get("/payments").await["items"][0], found);
        let order = gateway.get("/orders/o").await;
        assert_eq!(order["payments"][1], found);
        assert_has(&order["payments"][0], json!({"refundedAmount": 0, "status": "FAILED"}));
    };
    let first = refund(gateway, &payment, "first", json!({"amount": 100})).await.expect(200);
    world.sandbox.fail_once("refund", "refuse").await;
    refund(gateway, &payment, "failed", json!({"amount": 7})).await.expect(402);
    shown(100, "CAPTURED").await;
    refund(gateway, &payment, "rest", json!({})).await.expect(200);

    // A read that fetched these would fail.
    spoil(&world, "refunds", "amount <> 100").await;
    shown(AMOUNT, "REFUNDED").await;
    let read = gateway.get(&format!("/refunds/{}", first.string("refundId"))).await;
    assert_eq!(read.json, first.json);
    assert_eq!(queue(gateway).await, json!([]));
}

#[tokio::test]
async fn readers_in_one_batch_each_get_what_they_asked_for() {
    let World { gateway, .. } = &World::start().await;
    let mut paths = vec![("/orders/none".to_owned(), Value::Null)];
    for id in ["a", "b", "c"] {
        paths.extend([(pay(gateway, id).await, json!(id)), (format!("/orders/{id}"), json!(id))]);
    }
    let asked = paths.iter().cycle().take(140);
    let answers = Call::all(asked.clone().map(|(path, _)| gateway.get(path))).await;
    for ((path, order), answer) in asked.zip(answers) {
        let status = if order.is_null() { 404 } else { 200 };
        assert_eq!((answer.status, &answer["orderId"]), (status, order), "{path}");
    }
}

#[tokio::test]
async fn an_unreadable_payment_is_a_case_until_repaired_and_is_not_charged_again() {
    let mut world = World::start().await;
    let mut paths = Vec::new();
    for id in ["a", "bad", "c"] {
        paths.push(pay(&world.gateway, id).await);
    }
    spoil(&world, "payment_attempts", "order_key = 'bad'").await;
    world.gateway.restart().await;
    let gateway = &world.gateway;

    let page = gateway.get("/payments?limit=2").await.expect(200);
    assert_eq!(each(&page["items"], "orderId"), ["c"]);
    let next = gateway.get(&format!("/payments?cursor={}", page.string("nextCursor"))).await;
    assert_eq!(each(&next["items"], "orderId"), ["a"]);
    let case = queue(gateway).await[0].clone();
    assert_has(&case, json!({"reason": "state_unreadable", "merchant": "shop", "orderId": "bad"}));

    gateway.get(&paths[1]).await.expect(500);
    gateway.checkout("again", order("bad")).await.expect(500);
    assert_eq!(world.sandbox.ledger("bad").await.payments.len(), 1);
    let resolution = json!({"outcome": "not_charged", "operator": "on-call", "note": "a guess"});
    act(gateway, &case, "resolve").json(resolution).await.expect_problem(409, "invalid_state");
    assert_eq!(act(gateway, &case, "retry").await["remaining"], case);
    assert_eq!(queue(gateway).await, json!([case]));

    repair(&world, "payment_attempts").await;
    assert_eq!(act(gateway, &case, "retry").await.expect(200)["remaining"], Value::Null);
    assert_eq!(queue(gateway).await, json!([]));
    gateway.checkout("again", order("bad")).await.expect_problem(409, "order_already_paid");
}

#[tokio::test]
async fn an_unreadable_refund_or_terms_are_a_case_too() {
    let world = World::start().await;
    let gateway = &world.gateway;
    let made = refund(gateway, &pay(gateway, "refunded").await, "r", json!({})).await.expect(200);
    cancel(gateway, "cancelled").await.expect(200);
    spoil(&world, "refunds", "true").await;
    spoil(&world, "orders", "true").await;
    gateway.get(&format!("/refunds/{}", made.string("refundId"))).await.expect(500);
    gateway.get("/orders/cancelled").await.expect(500);
    assert_eq!(each(&queue(gateway).await, "orderId"), ["refunded", "cancelled"]);
}

#[tokio::test]
async fn an_unreadable_case_hides_no_other_and_is_counted_once() {
    let mut world = World::with(&format!("{SHORT_WAIT}retry.review_after = '300ms'")).await;
    let gateway = &world.gateway;
    keep_failing(&world.sandbox, "authorize", "act_then_drop").await;
    keep_failing(&world.sandbox, "lookup", "wrong_amount").await;
    for id in ["bad", "good"] {
        gateway.checkout(id, order(id)).spawn();
    }
    until("both are in review", async || each(&queue(gateway).await, "reason").len() == 2).await;

    // A process that has the order in memory would write its row again, and so repair it.
    world.gateway.terminate().await;
    spoil(&world, "payment_attempts", "order_key = 'bad'").await;
    world.gateway.restart().await;
    let gateway = &world.gateway;
    let cases = queue(gateway).await;
    assert_eq!(each(&cases, "orderId"), ["good", "bad"]);
    assert_eq!(each(&cases, "reason"), ["payment_unknown", "state_unreadable"]);
    until("the metrics count each once", async || {
        let metrics = gateway.admin("GET", "/metrics").await.text();
        ["reviews_open 2", "payment_reviews{reason=\"state_unreadable\"} 1"]
            .iter()
            .all(|series| metrics.contains(&format!("payonce_{series}")))
    })
    .await;

    // The payment's own case is back even before anyone closes the other.
    repair(&world, "payment_attempts").await;
    let reasons = each(&queue(gateway).await, "reason");
    assert_eq!(reasons, ["payment_unknown", "payment_unknown", "state_unreadable"]);
}
