//! The books after a prune.

use super::*;
use crate::harness::payments::each;

const NOON: &str = "2026-03-01T12:00:00Z";

/// Makes the provider list a transaction of this payment: its capture, unless `more` says otherwise.
pub async fn list(world: &World, paid: &Answer, more: Value) {
    let mut listed = json!({
        "reference": paid["paymentId"], "orderId": paid["orderId"], "amount": AMOUNT, "currency": "KRW",
        "at": NOON,
    });
    listed.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    world.sandbox.call("POST", "/sandbox/transactions").json(listed).await.expect(200);
}

/// A payment that we learned of at noon of `DAY`, and that the provider lists at `listed_at`.
async fn old_payment(world: &World, key: &str, id: &str, listed_at: &str) -> Answer {
    let paid = world.gateway.checkout(id, order(id)).bearer(key).await.expect(200);
    let today = format!("/sandbox/transactions?reference={}", paid.string("paymentId"));
    world.sandbox.call("DELETE", &today).await.expect(200);
    list(world, &paid, json!({"at": listed_at})).await;
    let moved = format!("update order_journal set at = '{NOON}' where order_key = '{id}'");
    world.database.execute(&moved).await;
    paid
}

async fn queue(world: &World, field: &str) -> Vec<Value> {
    each(&world.gateway.admin("GET", "/admin/reviews").await["items"], field)
}

#[tokio::test]
async fn pruned_days_keep_their_totals_and_cause_no_false_difference() {
    let mut world = world("").await;
    let shop = crate::harness::KEY;
    let pruned = old_payment(&world, shop, "pruned", NOON).await;
    old_payment(&world, shop, "listed-later", "2026-03-02T09:00:00Z").await;
    let kept = path_of(&old_payment(&world, shop, "kept", NOON).await);
    old_payment(&world, OTHER_KEY, "theirs", NOON).await;
    let settle = format!("settle --merchant shop --to {DAY}");
    let totals = run(&command(&world, &settle), 0).await.stdout;
    refund(&world.gateway, &kept, "before", json!({"amount": 100})).await.expect(200);

    assert_eq!(prune(&world).await, "pruned 2 orders\nkept 2 orders: not settled\n");
    assert_eq!(world.database.count("settlement_lines").await, 0);
    assert_eq!(world.database.count("provider_transactions").await, 2);
    assert_eq!(run(&command(&world, &settle), 0).await.stdout, totals);

    let csv = world.database.scratch.path().join("lines.csv");
    let reconcile = format!("reconcile --merchant shop --from {DAY} --to {NEXT_DAY}");
    for line in [&settle, &reconcile] {
        let refused = run(command(&world, line).arg("--out").arg(&csv), 2).await;
        assert!(refused.stderr.contains(&format!("through {DAY} was pruned")), "{refused:?}");
        assert!(!csv.exists());
    }

    refund(&world.gateway, &kept, "after", json!({"amount": 200})).await.expect(200);
    for line in [
        format!("reconcile --merchant other --from {DAY} --to {NEXT_DAY}"),
        format!("reconcile --to {NEXT_DAY}"),
        "reconcile".into(),
    ] {
        run(&command(&world, &line), 0).await;
    }
    run(command(&world, "settle --merchant shop").arg("--out").arg(&csv), 0).await;
    assert_eq!(std::fs::read_to_string(csv).unwrap().matches("REFUND").count(), 2);

    // Two real differences: a refund of a pruned payment, and a stranger's charge on a pruned day.
    let refund_id = uuid::Uuid::new_v4();
    let by_hand = json!({"refundReference": refund_id, "amount": 5, "at": "2026-03-03T12:00:00Z"});
    list(&world, &pruned, by_hand).await;
    list(&world, &pruned, json!({"reference": "ch_1", "orderId": "stranger"})).await;
    world.database.execute("update merchant_providers set reconciled_through = '2026-02-28'").await;
    world.reconfigure("books = { daily = true, check_every = '200ms' }");
    world.gateway.restart().await;
    let behind = "merchant_providers where reconciled_through < '2026-03-10'";
    until("the daily run is past them", async || world.database.count(behind).await == 0).await;
    let mut orders = queue(&world, "orderId").await;
    orders.sort_by_key(Value::to_string);
    assert_eq!(orders, ["pruned", "stranger"]);
    assert!(queue(&world, "merchant").await.contains(&"shop".into()));
}

#[tokio::test]
async fn a_difference_on_a_pruned_day_stays_open() {
    let world = world("").await;
    let paid = old_payment(&world, crate::harness::KEY, "pruned", NOON).await;
    // One of our own references, as a restore from a backup leaves it.
    list(&world, &paid, json!({"reference": uuid::Uuid::now_v7(), "orderId": "lost"})).await;
    run(&command(&world, &format!("reconcile --to {DAY}")), 1).await;
    run(&command(&world, &format!("settle --to {DAY}")), 0).await;
    assert_eq!(prune(&world).await, "pruned 1 order\n");

    run(&command(&world, "reconcile"), 0).await;
    assert_eq!(queue(&world, "orderId").await, ["lost"]);
}
