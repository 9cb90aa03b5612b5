//! Each fact is stored once, and only for as long as it is needed.

use futures_util::{StreamExt, stream};
use serde_json::json;
use uuid::Uuid;

use crate::harness::payments::*;
use crate::harness::*;

#[tokio::test]
async fn what_a_merchant_said_is_stored_once_however_often_it_is_shown() {
    let mut world = World::start().await;
    let gateway = &world.gateway;
    let terms = json!({
        "amount": AMOUNT, "currency": "KRW",
        "metadata": {"cart": "the-cart"}, "description": "the-description", "customerId": "the-customer",
    });
    gateway.call("PUT", "/orders/o").json(terms.clone()).await;
    let inheriting = json!({"orderId": "o", "paymentMethodToken": "tok_declined"});
    let clicks = [("declined", inheriting), ("paid", order_with("o", terms.clone()))];
    let declined = gateway.checkout(clicks[0].0, clicks[0].1.clone()).await.expect(402);
    let paid = gateway.checkout(clicks[1].0, clicks[1].1.clone()).await.expect(200);
    let part =
        json!({"amount": 100, "reason": "the-refunds-reason", "metadata": {"box": "the-box"}});
    refund(gateway, &path_of(&paid), "r", part).await.expect(200);
    cancel(gateway, "o").json(json!({"reason": "the-cancels-reason"})).await.expect(200);

    world.gateway.restart().await;
    let World { gateway, database, .. } = &world;
    for ((key, body), first) in clicks.into_iter().zip([&declined, &paid]) {
        assert_eq!(gateway.checkout(key, body).await.bytes, first.bytes);
    }
    let events = eventually("the feed has the cancel", async || {
        let events = gateway.get("/events").await["items"].clone();
        each(&events, "type").contains(&json!("order.cancelled")).then_some(events)
    });
    let (events, order) = (events.await, gateway.get("/orders/o").await.json);
    let data_of = |kind: &str| {
        &events.as_array().unwrap().iter().find(|event| event["type"] == kind).unwrap()["data"]
    };
    let about_payments = ["payment.failed", "payment.completed", "order.cancelled"].map(data_of);
    let answers = [&declined["payment"], &paid.json, &order, &order["payments"][0]];
    for shown in about_payments.into_iter().chain(answers) {
        assert_has(shown, terms.clone());
    }
    assert_eq!(data_of("refund.succeeded")["metadata"]["box"], "the-box");
    assert_eq!(data_of("order.cancelled")["cancelReason"], "the-cancels-reason");

    let stored = database.contents().await;
    for said in ["cart", "description", "customer", "box", "refunds-reason", "cancels-reason"] {
        assert_eq!(stored.matches(&format!("the-{said}")).count(), 1, "the-{said} in {stored}");
    }
}

#[tokio::test]
async fn a_token_is_gone_once_its_outcome_is_known() {
    let World { gateway, sandbox, database, .. } = &World::start().await;
    let assert_gone = async |token| {
        let stored = database.contents().await;
        assert!(!stored.contains(token), "{token} in {stored}");
    };
    for (token, capture) in [("tok_first", "automatic"), ("tok_second", "manual")] {
        sandbox.fail_once("authorize", "hang").await;
        let body = order_with(capture, json!({"paymentMethodToken": token, "capture": capture}));
        let click = gateway.checkout(capture, body).spawn();
        sandbox.holds(1).await;
        assert_eq!(database.contents().await.matches(token).count(), 1, "a resend would need it");

        sandbox.release().await;
        click.await.unwrap().unwrap().expect(200);
        assert_gone(token).await;
    }
    gateway.checkout("k", card("o", "tok_declined")).await.expect(402);
    assert_gone("tok_declined").await;
}

#[tokio::test]
async fn a_plain_checkout_stores_at_most_1500_bytes_and_its_result_touches_no_index() {
    const ORDERS: i64 = 6000;
    let World { gateway, database, .. } = &mut World::start().await;
    let size = "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables";
    let empty: i64 = database.value(size).await;
    let pay = async |_| {
        let [key, id] = [(); 2].map(|()| Uuid::new_v4().to_string());
        gateway.checkout(&key, order(&id)).await.expect(200);
    };
    // As autovacuum does to a larger table. Only then is the room that a claim took used again.
    for _ in 0..ORDERS / 500 {
        stream::iter(0..500).for_each_concurrent(64, pay).await;
        database.execute("VACUUM payment_attempts, calls_in_flight").await;
    }
    let bytes = (database.value::<i64>(size).await - empty) / ORDERS;

    // A session reports its statistics at the latest as it ends.
    gateway.kill();
    let updates = format!(
        "SELECT n_tup_hot_upd FROM pg_stat_user_tables
        WHERE relname = 'payment_attempts' AND n_tup_upd >= {ORDERS}"
    );
    let counted =
        eventually("all results are counted", async || database.rows(&updates).await.pop());
    let hot: i64 = counted.await.get(0);
    println!("{bytes} bytes for each payment; {hot} of {ORDERS} results were heap-only updates");
    assert!(bytes <= 1500);
    // The rest found their page full, or took so long that a supervisor had to learn of them.
    assert!(hot >= ORDERS * 9 / 10);
}
