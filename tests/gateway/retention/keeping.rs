//! Each reason to keep an old order.

use super::*;
use crate::events::receiver::Receiver;
use crate::harness::payments::case;

#[tokio::test]
async fn an_order_that_anything_still_needs_is_kept_whole() {
    let world = world("").await;
    let gateway = &world.gateway;
    for id in ["free", "differs", "undecided", "damaged"] {
        pay(gateway, id).await;
    }
    gateway.checkout("declined", card("held", "tok_declined")).await.expect(402);
    let held = hold(gateway, "held").await;
    let refunded = pay(gateway, "refunded").await;
    close_day(&world, DAY).await;
    refund(gateway, &refunded, "refund", json!({"amount": 100})).await.expect(200);
    // Dated in the closed day, and learned after it closed.
    pay(gateway, "late").await;
    let rows = format!(
        "update order_journal set at = '{DAY} 12:00Z' where order_key = 'late';
        update payment_attempts set record = '\\x01ff' where order_key = 'damaged';
        insert into undecided_payments
        select merchant, payment_id, provider from payment_attempts where order_key = 'undecided';
        insert into differences (id, provider, subject, merchant, order_id, kind, description, at)
        values (gen_random_uuid(), 'main', gen_random_uuid(), 'shop', 'differs', 'charged_twice', '', now())"
    );
    world.database.execute(&rows).await;
    // The hold's journal grows with each look-up.
    let others = "order_journal where order_key not in ('free', 'held')";
    let changes = world.database.count(others).await;

    let kept = "kept 1 order: unreadable\nkept 1 order: not at rest\nkept 2 orders: not settled\n\
        kept 1 order: with an open difference\nkept 1 order: to be reconciled again\n";
    assert_eq!(prune(&world).await, format!("pruned 1 order\n{kept}"));
    assert_eq!(prune(&world).await, format!("pruned 0 orders\n{kept}"));
    assert_eq!(world.database.count(others).await, changes);
    assert_eq!(case(gateway, "state_unreadable").await["orderId"], "damaged");
    capture(gateway, &held, "capture", json!({})).await.expect(200);
    refund(gateway, &refunded, "rest", json!({})).await.expect(200);
    world.sandbox.assert_money("refunded", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn the_day_is_the_merchants_own_and_an_erasure_is_no_change() {
    let world = world("merchants.shop.timezone = 'Asia/Seoul'").await;
    for (id, key) in [("night", crate::harness::KEY), ("night", OTHER_KEY), ("erased", OTHER_KEY)] {
        put(&world.gateway, id).bearer(key).await.expect(200);
    }
    put(&world.gateway, "today").await.expect(200);
    erase(&world.gateway, "erased").bearer(OTHER_KEY).await.expect(200);
    // In Seoul, that is one in the morning of the next day. All three begin at one instant in 2025.
    let rows = format!(
        "update order_journal set at = '{DAY} 16:00Z' where order_key <> 'today' and cause <> 'erase';
        update orders set revision = '01940c5e-7c3a-7b1e-9f2d-3c4b5a697887' where order_key <> 'today'"
    );
    world.database.execute(&rows).await;

    let printed = run(&command(&world, &format!("prune --before {NEXT_DAY}")), 0).await.stdout;
    assert_eq!(printed, "pruned 2 orders\nkept 1 order: changed on or after that day\n");
    world.gateway.get("/orders/night").await.expect(200);
    world.gateway.get("/orders/night").bearer(OTHER_KEY).await.expect(410);
}

#[tokio::test]
async fn an_event_keeps_its_order_while_any_endpoint_is_owed_it() {
    const ONE_KEPT: &str = "pruned 1 order\nkept 1 order: with undelivered events\n";
    let receiver = Receiver::start();
    receiver.answer(|event| Some(if event["orderId"] == "parked" { 500 } else { 204 }));
    let mut world = world(&receiver.config()).await;
    let decline = async |world: &World, id| {
        world.gateway.checkout(id, card(id, "tok_declined")).await.expect(402);
    };
    let saved = async |world: &World| {
        let behind = "event_endpoints where position < last_event_position(merchant)";
        until("the endpoint's place is saved", async || world.database.count(behind).await == 0)
            .await;
    };
    decline(&world, "parked").await;
    decline(&world, "taken").await;
    saved(&world).await;
    assert_eq!(prune(&world).await, ONE_KEPT);

    receiver.answer(|event| (event["orderId"] != "unread").then_some(204));
    until("it is unparked", async || world.database.count("parked_orders").await == 0).await;
    decline(&world, "unread").await;
    world.gateway.kill();
    assert_eq!(prune(&world).await, ONE_KEPT);

    // The endpoint leaves the configuration, and is owed nothing that comes later.
    world.reconfigure("merchants.shop.webhooks = []");
    world.gateway.restart().await;
    let stranded = case(&world.gateway, "delivery_failed").await;
    decline(&world, "not-owed").await;
    assert_eq!(prune(&world).await, ONE_KEPT);

    let resolve = format!("/admin/reviews/{}/resolve", stranded["reviewId"].as_str().unwrap());
    let skip = json!({"outcome": "skip_delivery", "operator": "ann", "note": "retired"});
    world.gateway.admin("POST", &resolve).json(skip).await.expect(200);
    assert_eq!(prune(&world).await, "pruned 1 order\n");
    assert_eq!(world.database.count("skipped_events").await, 0);
}

#[tokio::test]
async fn no_day_is_given_up_while_any_merchants_daily_reconciliation_has_yet_to_reach_it() {
    let world = World::setup().config("books.check_every = '1h'").start().await;
    pay(&world.gateway, "old").await;
    close_day(&world, DAY).await;
    let reconciled = async |day: &str| {
        let others = "where merchant <> 'shop'";
        let sql = format!("update merchant_providers set reconciled_through = '{day}' {others}");
        world.database.execute(&sql).await;
    };

    reconciled(DAY).await;
    assert_eq!(prune(&world).await, "pruned 0 orders\nkept 1 order: not reconciled\n");
    reconciled(NEXT_DAY).await;
    assert_eq!(prune(&world).await, "pruned 1 order\n");
}
