use serde_json::{Value, json};

use super::{IMPATIENT, leave_unknown};
use crate::harness::{Answer, Call, Gateway, OTHER_KEY, World, order, order_with};

const UUID: &str = "0B1E5C0A-7F0D-4E5B-9A57-3C1D2E4F6A8B";

fn ask(gateway: &Gateway, path: &str, name: &str, value: &str) -> Call {
    let query = serde_urlencoded::to_string([(name, value)]).unwrap();
    gateway.admin("GET", &format!("{path}?{query}"))
}

/// The items' values of these fields, joined by spaces.
fn lines(answer: &Answer, fields: &[&str]) -> Vec<String> {
    let line = |item: &Value| {
        fields.iter().map(|field| item[field].as_str().unwrap_or("-")).collect::<Vec<_>>().join(" ")
    };
    answer["items"].as_array().unwrap_or_else(|| panic!("{answer:?}")).iter().map(line).collect()
}

#[tokio::test]
async fn an_order_is_found_by_whatever_the_operator_has_in_hand() {
    let World { gateway, .. } = &World::start().await;
    let declined = order_with("주문-1", json!({"paymentMethodToken": "tok_declined"}));
    let declined = gateway.checkout("first-card", declined).await.expect(402);
    let paid = gateway.checkout("second-card", order("주문-1")).await.expect(200);
    let refunds = format!("/payments/{}/refunds", paid.string("paymentId"));
    let refund =
        gateway.post(&refunds).key("refund-key").json(json!({"amount": 1})).await.expect(200);
    gateway.checkout("a", order("주문-10")).bearer(OTHER_KEY).await.expect(200);
    gateway.checkout("b", order(UUID)).await.expect(200);
    gateway.post("/orders/unpaid/cancel").await.expect(200);

    let by_order = ["shop 주문-1 orderId CAPTURED", "other 주문-10 orderIdPrefix CAPTURED"];
    let by_uuid = format!("shop {} orderId CAPTURED", UUID.to_lowercase());
    let failed = declined["payment"]["paymentId"].as_str().unwrap();
    for (typed, expected) in [
        ("주문-1", &by_order[..]),
        (" \"주문-1\"\u{a0}\n", &by_order),
        ("first-card", &["shop 주문-1 idempotencyKey FAILED"]),
        ("refund-key", &["shop 주문-1 idempotencyKey CAPTURED"]),
        (failed, &["shop 주문-1 paymentId FAILED"]),
        (&paid.string("paymentId").to_uppercase(), &["shop 주문-1 paymentId CAPTURED"]),
        (refund.string("refundId"), &["shop 주문-1 refundId CAPTURED"]),
        (UUID, &[&by_uuid]),
        ("unpaid", &["shop unpaid orderId -"]),
        ("%", &[]),
        ("\"", &[]),
    ] {
        let found = ask(gateway, "/admin/search", "q", typed).await;
        assert_eq!(
            lines(&found, &["merchant", "orderId", "matched", "status"]),
            expected,
            "{typed}"
        );
    }
    for typed in [" ", "a\0b", &"x".repeat(256)] {
        ask(gateway, "/admin/search", "q", typed).await.expect_problem(400, "invalid_request");
    }
}

#[tokio::test]
async fn payments_are_paged_across_merchants_and_each_appears_once() {
    let world = World::with(IMPATIENT).await;
    let gateway = &world.gateway;
    let pay = |number: u32| {
        let (id, call) = (number.to_string(), |id: &str| gateway.checkout(id, order(id)));
        if number < 20 { call(&id).bearer(OTHER_KEY) } else { call(&id) }.settled()
    };
    futures_util::future::join_all((0..60).map(pay)).await;
    leave_unknown(&world, "unknown", json!({})).await;

    let first = gateway.admin("GET", "/admin/payments").await;
    let second = ask(gateway, "/admin/payments", "cursor", first.string("nextCursor")).await;
    let ids = [&first, &second].map(|page| lines(page, &["paymentId"])).concat();
    assert!(ids.len() == 61 && ids.is_sorted_by(|a, b| a > b) && second["nextCursor"].is_null());

    let theirs = ask(gateway, "/admin/payments", "merchant", "other").await;
    assert_eq!(lines(&theirs, &["merchant"]), ["other"; 20]);
    let open = ask(gateway, "/admin/payments", "open", "true").await;
    assert_eq!(lines(&open, &["orderId", "status"]), ["unknown UNKNOWN"]);
    ask(gateway, "/admin/payments", "merchant", "a\0").await.expect_problem(400, "invalid_request");
}
