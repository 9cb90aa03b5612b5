use serde_json::json;

use crate::harness::payments::*;
use crate::harness::*;

#[tokio::test]
async fn a_checkout_charges_once_and_only_its_merchant_can_read_it() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let paid = gateway.checkout("k", order("o")).await.expect(200);
    let ledger = sandbox.ledger("o").await;
    assert_has(
        &paid.json,
        json!({
            "paymentId": ledger.payments[0].reference, "pgPaymentId": ledger.payments[0].id,
            "orderId": "o", "status": "CAPTURED", "sagaState": "COMPLETED", "amount": AMOUNT,
            "currency": "KRW", "capturedAmount": AMOUNT, "refundedAmount": 0, "failure": null,
        }),
    );
    assert_eq!((ledger.calls.authorize, ledger.calls.capture, ledger.calls.lookup), (1, 0, 0));

    let payment = path_of(&paid);
    assert_eq!(gateway.get(&payment).await.json, paid.json);
    let read = gateway.get("/orders/o").await.expect(200);
    assert_has(&read.json, json!({"status": "PAID", "payments": [paid.json]}));

    for call in [
        gateway.get(&payment),
        gateway.get("/orders/o"),
        capture(gateway, &payment, "c", json!({})),
        refund(gateway, &payment, "r", json!({})),
        void(gateway, &payment),
    ] {
        call.clone().bearer(OTHER_KEY).await.expect_problem(404, "not_found");
        call.clone().bearer(ADMIN_TOKEN).await.expect_problem(401, "unauthorized");
        call.without("authorization").await.expect_problem(401, "unauthorized");
    }
    for path in ["/orders/none", "/payments/none", "/refunds/none", "/none"] {
        gateway.get(path).await.expect_problem(404, "not_found");
    }
    sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_decline_frees_the_order_for_another_card_in_any_process() {
    let world = World::start().await;
    let (first, second) = (&world.gateway, &world.another_gateway().await);
    let decline = || first.checkout("k1", card("o", "tok_declined"));
    let declined = decline().await.expect_problem(402, "payment_failed");
    assert_has(
        &declined["payment"],
        json!({"status": "FAILED", "sagaState": "FAILED", "failure":
            {"source": "provider", "code": "declined", "providerCode": "card_declined"}}),
    );
    assert_eq!(first.get("/orders/o").await["status"], "OPEN");

    // The first process remembers the order as open.
    let paid = second.checkout("k2", order("o")).await.expect(200);
    let late = first.checkout("k3", order("o")).await.expect_problem(409, "order_already_paid");
    assert_eq!(late["paymentId"], paid["paymentId"]);
    assert_eq!(first.checkout("k2", order("o")).await.bytes, paid.bytes);
    assert_eq!(decline().await.bytes, declined.bytes);
    assert_eq!(each(&first.get("/orders/o").await["payments"], "status"), ["FAILED", "CAPTURED"]);
    world.sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn terms_that_were_put_are_inherited_enforced_and_fixed_once_paid() {
    let world = World::start().await;
    let (first, second) = (&world.gateway, &world.another_gateway().await);
    let put = |gateway: &Gateway, amount: u64| {
        let terms = json!({"amount": amount, "currency": "KRW", "description": "tea"});
        gateway.call("PUT", "/orders/o").json(terms)
    };
    let earlier = put(first, 1).await.expect(200);
    assert_eq!(put(first, 1).await["providerOrderId"], earlier["providerOrderId"]);
    assert_ne!(put(second, AMOUNT).await["providerOrderId"], earlier["providerOrderId"]);

    for (field, value) in [
        ("amount", json!(1)),
        ("currency", json!("USD")),
        ("capture", json!("manual")),
        ("metadata", json!({"a": 1})),
        ("description", json!("coffee")),
        ("customerId", json!("c")),
        ("offSession", json!(true)),
    ] {
        let refused = first.checkout("k", order_with("o", json!({field: value}))).await;
        assert!(refused.expect_problem(422, "order_mismatch").string("detail").contains(field));
    }
    let bare = json!({"orderId": "o", "paymentMethodToken": "tok_ok"});
    let paid = first.checkout("k", bare).await.expect(200);
    assert_has(&paid.json, json!({"amount": AMOUNT, "description": "tea"}));

    put(second, 1).await.expect_problem(422, "order_mismatch");
    assert_eq!(put(second, AMOUNT).await.expect(200)["status"], "PAID");
    world.sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn an_order_is_paid_once_across_providers() {
    let World { gateway, sandbox, .. } = &World::with(
        "providers.backup = { kind = 'http', url = '{sandbox}' }
         merchants.shop.providers = ['main', 'backup']",
    )
    .await;
    let through = |provider| order_with("o", json!({"provider": provider}));
    gateway.checkout("k", through("none")).await.expect_problem(400, "invalid_request");
    assert_eq!(gateway.checkout("k", through("backup")).await.expect(200)["provider"], "backup");
    gateway.checkout("k", order("o")).await.expect_problem(422, "idempotency_key_reused");
    gateway.checkout("k2", through("main")).await.expect_problem(409, "order_already_paid");
    sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_reused_order_id_at_another_price_is_not_told_to_follow_the_old_payment() {
    let mut world = World::start().await;
    world.sandbox.fail_once("authorize", "hang").await;
    let first = world.gateway.checkout("k", order("1001")).spawn();
    world.sandbox.holds(1).await;
    let put = |gateway: &Gateway, amount, currency| {
        gateway.call("PUT", "/orders/1001").json(json!({"amount": amount, "currency": currency}))
    };
    let refuses_other_prices = async |gateway: &Gateway| {
        for (amount, currency, field) in [(990_000, "KRW", "amount"), (AMOUNT, "JPY", "currency")] {
            let dearer = order_with("1001", json!({"amount": amount, "currency": currency}));
            for request in [gateway.checkout("k2", dearer), put(gateway, amount, currency)] {
                let refused = request.await.expect_problem(422, "order_mismatch");
                assert!(
                    refused.string("detail").starts_with(field) && refused["paymentId"].is_null()
                );
            }
        }
    };
    refuses_other_prices(&world.gateway).await;
    world.sandbox.release().await;
    let paid = first.await.unwrap().unwrap().expect(200);
    refuses_other_prices(&world.gateway).await;
    world.gateway.restart().await;
    let gateway = &world.gateway;
    refuses_other_prices(gateway).await;

    let same = put(gateway, AMOUNT, "KRW").await.expect(200);
    assert_eq!(
        gateway.get("/orders/1001").bearer(same.string("clientSecret")).await["status"],
        "PAID"
    );
    gateway.checkout("k2", order("1001")).await.expect_problem(409, "order_already_paid");
    assert_eq!(gateway.checkout("k", order("1001")).await.bytes, paid.bytes);
    world.sandbox.assert_charged_once("1001").await;
}
