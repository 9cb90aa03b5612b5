//! The views that `docs/operations.md` offers to an operator with psql.

use serde_json::{Value, json};

use crate::harness::payments::*;
use crate::harness::*;

/// Its key is the same in lower case.
const ORDER: &str = "6F1C2D3E-4A5B-4C6D-8E7F-90A1B2C3D4E5";

async fn select(database: &Database, query: &str) -> Value {
    let rows = format!("SELECT coalesce(json_agg(it), '[]')::text FROM ({query}) AS it");
    serde_json::from_str(&database.value::<String>(&rows).await).unwrap()
}

/// Each row has the value of its item's field in each of these columns.
#[track_caller]
fn assert_same(rows: &Value, items: &Value, columns_and_fields: &[(&str, &str)]) {
    for (column, field) in columns_and_fields {
        let shown = each(items, field);
        assert!(shown.iter().any(|value| !value.is_null()), "no {field} in {items}");
        assert_eq!(each(rows, column), shown, "{column}");
    }
}

/// An order that was declined, paid and partly refunded. Returns the payment and the refunds.
async fn history(world: &World) -> (Answer, Value) {
    let gateway = &world.gateway;
    gateway.checkout("declined", card(ORDER, "tok_declined")).await.expect(402);
    let said =
        json!({"metadata": {"cart": [1, "둘"]}, "description": "Shoes", "customerId": "kim"});
    let paid = gateway.checkout("paid", order_with(ORDER, said)).await.expect(200);
    let part = json!({"amount": 100, "reason": "scuffed", "metadata": {"box": 7}});
    let made = refund(gateway, &path_of(&paid), "made", part).await.expect(200);
    world.sandbox.fail_once("refund", "refuse").await;
    let failed = refund(gateway, &path_of(&paid), "failed", json!({"amount": 7})).await.expect(402);
    (paid, json!([made.json, failed["refund"]]))
}

#[tokio::test]
async fn the_overviews_show_payments_and_refunds_as_the_api_does() {
    let world = World::start().await;
    let (_, refunds) = history(&world).await;
    hold(&world.gateway, "held").await;

    let payments = r#"
        SELECT *, details -> 'metadata' AS metadata, details -> 'description' AS description,
            details -> 'customerId' AS customer,
            to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"') AS created
        FROM payment_overview WHERE merchant = 'shop' ORDER BY payment_id DESC"#;
    let rows = select(&world.database, payments).await;
    assert_same(
        &rows,
        &world.gateway.get("/payments").await["items"],
        &[
            ("payment_id", "paymentId"),
            ("order_id", "orderId"),
            ("status", "status"),
            ("saga_state", "sagaState"),
            ("amount", "amount"),
            ("currency", "currency"),
            ("captured_amount", "capturedAmount"),
            ("refunded_amount", "refundedAmount"),
            ("provider", "provider"),
            ("pg_payment_id", "pgPaymentId"),
            ("created", "createdAt"),
            ("metadata", "metadata"),
            ("description", "description"),
            ("customer", "customerId"),
        ],
    );
    assert_eq!(each(&rows, "idempotency_key"), ["held", "paid", "declined"]);

    let rows = "SELECT *, details -> 'metadata' AS metadata, details -> 'reason' AS reason
        FROM refund_overview ORDER BY refund_id";
    assert_same(
        &select(&world.database, rows).await,
        &refunds,
        &[
            ("refund_id", "refundId"),
            ("payment_id", "paymentId"),
            ("status", "status"),
            ("amount", "amount"),
            ("reason", "reason"),
            ("metadata", "metadata"),
        ],
    );
}

#[tokio::test]
async fn the_timeline_names_each_key_and_every_kind_of_event() {
    let world = World::with(SHORT_WAIT).await;
    let World { gateway, sandbox, database, .. } = &world;
    let settled = async |call: Call, status| call.settled().await.expect(status);
    settled(gateway.checkout("declined", card("o", "tok_declined")), 402).await;
    let body = order_with("o", json!({"paymentMethodToken": "tok_3ds", "capture": "manual"}));
    let click = gateway.checkout("paid", body);
    let payment = path_of(&click.clone().await);
    gateway.reaches(&payment, "status", "REQUIRES_ACTION").await;
    at_provider(sandbox, &payment, "approve").await;
    settled(click, 200).await;
    settled(capture(gateway, &payment, "captured", json!({})), 200).await;
    sandbox.fail_once("refund", "refuse").await;
    settled(refund(gateway, &payment, "failed", json!({})), 402).await;
    settled(refund(gateway, &payment, "made", json!({"amount": 100})), 200).await;
    settled(cancel(gateway, "o"), 200).await;

    let events = "SELECT unnest(events) AS type FROM order_timeline ORDER BY version";
    let mut types = each(&select(database, events).await, "type");
    until("the feed has the same", async || {
        each(&gateway.get("/events").await["items"], "type") == types
    })
    .await;
    types.sort_by_key(Value::to_string);
    types.dedup();
    assert_eq!(types.len(), 8, "{types:?}");

    let keys = "SELECT * FROM order_timeline WHERE idempotency_key IS NOT NULL ORDER BY version";
    let keys = each(&select(database, keys).await, "idempotency_key");
    assert_eq!(keys, ["declined", "paid", "captured", "failed", "made"]);
}

#[tokio::test]
async fn the_movements_are_those_in_the_providers_ledger() {
    let world = World::start().await;
    let (paid, refunds) = history(&world).await;
    hold(&world.gateway, "held").await;

    let moved = "SELECT order_id, payment_id, provider, currency, kind, refund_id, amount
        FROM money_movements ORDER BY position";
    let movement = |kind: &str, refund: &Value, amount: u64| {
        json!({
            "order_id": ORDER, "payment_id": paid["paymentId"], "provider": "main", "currency": "KRW",
            "kind": kind, "refund_id": refund, "amount": amount,
        })
    };
    let ledger = world.sandbox.ledger(ORDER).await;
    assert_eq!(
        select(&world.database, moved).await,
        json!([
            movement("CAPTURE", &Value::Null, ledger.captured),
            movement("REFUND", &refunds[0]["refundId"], ledger.refunded),
        ])
    );
}
