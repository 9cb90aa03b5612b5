//! What a pruned order still refuses.

use super::*;
use crate::harness::payments::void;

#[tokio::test]
async fn a_pruned_order_is_gone_and_none_of_its_keys_moves_money() {
    let world = world("").await;
    let gateway = &world.gateway;
    let paid = hold(gateway, "paid").await;
    capture(gateway, &paid, "capture", json!({})).await.expect(200);
    let refunded = refund(gateway, &paid, "refund", json!({"amount": 100})).await.expect(200);
    pay(gateway, "cancelled").await;
    cancel(gateway, "cancelled").settled().await.expect(200);
    cancel(gateway, "never-tried").await.expect(200);
    leave_notes(&world, "paid", "noted").await;
    close_day(&world, DAY).await;
    assert_eq!(prune(&world).await, "pruned 3 orders\n");

    for table in
        "order_journal payment_attempts refunds orders skipped_events differences settlement_lines"
            .split(' ')
    {
        assert_eq!(world.database.count(table).await, 0, "{table}");
    }
    for gone in [
        gateway.get("/orders/paid"),
        gateway.get("/orders/cancelled"),
        gateway.get(&paid),
        gateway.get(&format!("/refunds/{}", refunded.string("refundId"))),
        timeline(gateway, "paid"),
        capture(gateway, &paid, "capture", json!({})),
        refund(gateway, &paid, "refund", json!({"amount": 100})),
        refund(gateway, &paid, "new", json!({})),
        void(gateway, &paid),
        cancel(gateway, "paid"),
        erase(gateway, "paid"),
    ] {
        gone.await.expect_problem(410, "pruned");
    }
    gateway.get("/orders/none").await.expect_problem(404, "not_found");
    gateway.get(&paid).bearer(OTHER_KEY).await.expect_problem(404, "not_found");

    for key in ["paid", "new"] {
        let refused = gateway.checkout(key, order("paid")).await;
        assert_eq!(path_of(&refused.expect_problem(409, "order_already_paid")), paid);
    }
    let dearer = order_with("paid", json!({"amount": AMOUNT + 1}));
    gateway.checkout("new", dearer).await.expect_problem(422, "order_mismatch");
    put(gateway, "paid").await.expect_problem(409, "order_already_paid");
    for id in ["cancelled", "never-tried"] {
        gateway.checkout("new", order(id)).await.expect_problem(409, "order_cancelled");
    }

    let (live, held) = (pay(gateway, "live").await, hold(gateway, "held").await);
    for reused in [
        gateway.checkout("paid", order("fresh")),
        capture(gateway, &held, "capture", json!({})),
        refund(gateway, &live, "refund", json!({"amount": 100})),
    ] {
        reused.await.expect_problem(422, "idempotency_key_reused");
    }
    world.sandbox.assert_money("paid", AMOUNT, 100).await;
    world.sandbox.assert_money("cancelled", AMOUNT, AMOUNT).await;
    world.sandbox.assert_charged_once("live").await;
    world.sandbox.assert_not_charged("fresh").await;
    assert_eq!(world.sandbox.ledger("held").await.captured, 0);
    // Keys and orders belong to their merchant.
    gateway.checkout("paid", order("paid")).bearer(OTHER_KEY).await.expect(200);
}

#[tokio::test]
async fn an_unpaid_order_can_be_paid_under_a_new_key_and_pruned_again() {
    let world = world("").await;
    let gateway = &world.gateway;
    gateway.checkout("old", card("order", "tok_declined")).await.expect(402);
    assert_eq!(prune(&world).await, "pruned 1 order\n");
    gateway.get("/orders/order").await.expect_problem(410, "pruned");

    gateway.checkout("old", order("order")).await.expect_problem(422, "idempotency_key_reused");
    gateway.checkout("new", order("order")).await.expect(200);
    let changes = timeline(gateway, "order").await.expect(200)["timeline"].clone();
    assert_eq!(changes[1]["events"][0]["sequence"], 2, "{changes}");

    close_day(&world, DAY).await;
    assert_eq!(prune(&world).await, "pruned 1 order\n");
    gateway.checkout("newer", order("order")).await.expect_problem(409, "order_already_paid");
    world.sandbox.assert_charged_once("order").await;
}

#[tokio::test]
async fn a_stale_copy_of_any_version_cannot_reopen_a_pruned_order() {
    let world = world("").await;
    let (gateway, stale) = (&world.gateway, &world.another_gateway().await);
    // As if the prune were killed before it told the processes.
    world.database.execute("create rule unheard as on update to erasures do instead nothing").await;

    // `stale` makes the first so many of each order's requests, and so has that version.
    let mut ids = Vec::new();
    for is_cancelled in [false, true] {
        for seen in 0..=3 {
            let id = format!("{is_cancelled}-{seen}");
            let by = |request| if request < seen { stale } else { gateway };
            put(by(0), &id).await.expect(200);
            by(1).checkout(&format!("{id}-a"), card(&id, "tok_declined")).await.expect(402);
            pay(by(2), &id).await;
            if is_cancelled {
                cancel(gateway, &id).settled().await.expect(200);
            }
            ids.push((id, is_cancelled));
        }
    }
    pay(stale, "to-cancel").await;
    close_day(&world, DAY).await;
    assert_eq!(prune(&world).await, "pruned 9 orders\n");

    cancel(stale, "to-cancel").await.expect_problem(410, "pruned");
    world.sandbox.assert_charged_once("to-cancel").await;
    for (id, is_cancelled) in ids {
        let code = if is_cancelled { "order_cancelled" } else { "order_already_paid" };
        stale.checkout(&format!("{id}-b"), order(&id)).await.expect_problem(409, code);
        world.sandbox.assert_money(&id, AMOUNT, if is_cancelled { AMOUNT } else { 0 }).await;
    }
    assert_eq!(world.database.count("order_journal").await, 0);
}
