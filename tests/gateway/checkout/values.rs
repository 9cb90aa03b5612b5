use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use crate::harness::payments::*;
use crate::harness::*;

/// A checkout whose `field` is exactly this JSON text.
fn with_literal(field: &str, literal: &str) -> String {
    order_with("o", json!({field: "@"})).to_string().replace("\"@\"", literal)
}

#[tokio::test]
async fn bad_input_is_refused_by_name_with_nothing_claimed() {
    let World { gateway, sandbox, database, .. } = &World::start().await;
    let send = |body: Vec<u8>| gateway.post("/payments/checkout").key("k").body(body);
    let long_id = format!("\"{}\"", "가".repeat(86));
    let large = format!(r#"{{"a": "{}"}}"#, "x".repeat(16 << 10));
    let deep = format!(r#"{{"a": {}{}}}"#, "[".repeat(5000), "]".repeat(5000));

    for (field, literals, cause) in [
        ("amount", &["19.99", "19900.0", "\"19,900\"", "\"19900\"", "1e3"][..], "minor units"),
        ("amount", &["0", "-1", "-99999999999999999999"], "greater than zero"),
        ("amount", &["9007199254740992", "99999999999999999999"], "at most"),
        ("amount", &["null"], "required"),
        ("currency", &["\"WON\"", "\"\"", "\"XXX\"", "\"₩\""], "ISO 4217"),
        ("currency", &["410"], "string"),
        ("orderId", &["\"\"", &long_id], "1 to 255 bytes"),
        ("orderId", &["\" o\"", "\"o\u{a0}\"", "\"\u{feff}o\""], "white space"),
        ("orderId", &[r#""a\u0000b""#, r#""a\nb""#], "control"),
        ("orderId", &["1.5", "null", "[]"], "string or an integer"),
        ("orderId", &[r#""\ud800""#], "Unicode"),
        ("paymentMethodToken", &["\"\"", "\" \""], "empty"),
        ("metadata", &["[]", "\"x\""], "JSON object"),
        ("metadata", &[&large], "16 KiB"),
        ("metadata", &[&deep], "nested"),
        ("capture", &["\"later\""], "manual"),
        ("offSession", &["\"true\""], "true or false"),
        ("returnUrl", &["\"/back\"", "\"javascript:void(0)\""], "absolute URL"),
        ("amout", &["1"], "unknown"),
        ("amount", &["1, \"amount\": 2"], "duplicate"),
    ] {
        for literal in literals {
            let refused = send(with_literal(field, literal).into()).await;
            let refused = refused.expect_problem(400, "invalid_request");
            let detail = refused.string("detail");
            assert!(detail.contains(field) && detail.contains(cause), "{literal}: {detail}");
            assert_eq!(refused.header("content-type"), Some("application/problem+json"));
        }
    }
    for (body, cause) in [
        (&b""[..], "orderId is required"),
        (b"[]", "JSON object"),
        (b"orderId=o", "JSON object"),
        (b"{\"orderId\": ", "not valid JSON"),
        (b"{\"orderId\": \"caf\xe9\"}", "UTF-8"),
    ] {
        let refused = send(body.into()).await.expect_problem(400, "invalid_request");
        assert!(refused.string("detail").contains(cause), "{refused:?}");
    }
    let padded = |length: usize| {
        let mut body = order("o").to_string().into_bytes();
        body.resize(length, b' ');
        send(body)
    };
    padded((64 << 10) + 1).await.expect_problem(413, "too_large");

    assert_eq!((database.count("order_journal").await, sandbox.summary().await.orders), (0, 0));
    padded(64 << 10).await.expect(200);
}

#[tokio::test]
async fn any_order_id_is_its_own_order_and_can_be_read_back() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let ids = ["a", "A", "주문-1", "a/b", "a%2Fb", "a b+c?d#e", "100%", "'\"\\{,}", "NULL", "🛒"];
    for (n, id) in ids.into_iter().enumerate() {
        gateway.checkout(&format!("k{n}"), order(id)).await.expect(200);
        let path = format!("/orders/{}", utf8_percent_encode(id, NON_ALPHANUMERIC));
        assert_eq!(gateway.get(&path).await.expect(200)["orderId"], id);
        sandbox.assert_charged_once(id).await;
    }
}

#[tokio::test]
async fn a_uuid_in_either_case_is_one_order_with_its_first_spelling() {
    let mut world = World::start().await;
    let upper = "E621E1F8-C36C-495A-93FC-0C247A3E6E5F";
    let lower = &upper.to_lowercase();
    world.gateway.checkout("k1", card(upper, "tok_declined")).await.expect(402);
    world.gateway.restart().await;

    let gateway = &world.gateway;
    let paid = gateway.checkout("k2", order(lower)).await.expect(200);
    assert_eq!(paid["orderId"], upper);
    assert_eq!(gateway.checkout("k2", order(upper)).await.bytes, paid.bytes);
    gateway.checkout("k3", order(upper)).await.expect_problem(409, "order_already_paid");
    assert_eq!(gateway.get(&format!("/orders/{lower}")).await["orderId"], upper);
    assert_eq!(world.sandbox.summary().await.captured, AMOUNT);
}

#[tokio::test]
async fn the_largest_amount_and_awkward_text_survive_the_database() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let (amount, text) = ((1_u64 << 53) - 1, "nul \0, \"quotes\", \\ and\nlines");
    let terms = json!({"amount": amount, "description": text, "metadata": {text: [text]}});
    let payment = path_of(&gateway.checkout("k", order_with("o", terms.clone())).await.expect(200));
    assert_has(&gateway.get(&payment).await.json, terms);

    let part = json!({"amount": 1, "reason": text});
    assert_eq!(refund(gateway, &payment, "r", part).await.expect(200)["reason"], text);
    cancel(gateway, "o").json(json!({"reason": text})).await.expect(200);
    assert_eq!(gateway.get("/orders/o").await["cancelReason"], text);
    sandbox.assert_money("o", amount, amount).await;
}
