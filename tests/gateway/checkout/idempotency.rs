use serde_json::json;

use crate::harness::payments::*;
use crate::harness::*;

#[tokio::test]
async fn duplicates_join_the_running_payment_and_other_keys_are_turned_away() {
    let world = World::start().await;
    let gateways = [&world.gateway, &world.another_gateway().await];
    keep_failing(&world.sandbox, "authorize", "hang").await;
    let clicks: Vec<_> =
        (0..20).map(|n| gateways[n % 2].checkout("k", order("o")).spawn()).collect();
    world.sandbox.holds(1).await;

    let running = world.gateway.get("/orders/o").await;
    assert_eq!(running["status"], "IN_PROGRESS");
    for gateway in gateways {
        let loser = gateway.checkout("k2", order("o")).await;
        let loser = loser.expect_problem(409, "order_in_progress");
        assert_eq!(loser["paymentId"], running["payments"][0]["paymentId"]);
    }
    end_faults(&world.sandbox).await;

    let mut answers = Vec::new();
    for click in clicks {
        answers.push(click.await.unwrap().unwrap().expect(200));
    }
    assert!(answers.iter().all(|answer| answer.bytes == answers[0].bytes));
    let originals = answers.iter().filter(|it| it.header("idempotent-replayed").is_none());
    assert_eq!(originals.count(), 1);
    assert_eq!(world.sandbox.ledger("o").await.calls.authorize, 1);

    // Being turned away did not use up the key.
    world.gateway.checkout("k2", order("next")).await.expect(200);
}

#[tokio::test]
async fn every_final_answer_is_the_same_bytes_after_a_kill() {
    let mut world = World::start().await;
    let held = hold(&world.gateway, "held").await;
    let requests = |gateway: &Gateway| {
        [
            gateway.checkout("paid", order("paid")),
            gateway.checkout("declined", card("declined", "tok_declined")),
            gateway.checkout("held", order_with("held", json!({"capture": "manual"}))),
            capture(gateway, &held, "capture", json!({})),
            refund(gateway, &held, "part", json!({"amount": 1})),
            refund(gateway, &held, "rest", json!({})),
        ]
    };
    let mut before = Vec::new();
    for (request, status) in
        requests(&world.gateway).into_iter().zip([200, 402, 200, 200, 200, 200])
    {
        before.push(request.await.expect(status));
    }
    world.gateway.restart().await;
    for (after, before) in Call::all(requests(&world.gateway)).await.iter().zip(before) {
        assert_eq!((after.status, after.text()), (before.status, before.text()));
        assert_eq!(after.header("idempotent-replayed"), Some("true"));
    }
    let calls = world.sandbox.summary().await.calls;
    assert_eq!((calls.authorize, calls.capture, calls.refund), (3, 1, 2));
}

#[tokio::test]
async fn a_key_is_judged_by_the_meaning_of_its_request() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let request = |fields: serde_json::Value| {
        let mut body = order_with("7", json!({"metadata": {"a": 1, "b": "é"}}));
        body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        gateway.checkout("k", body)
    };
    let paid = request(json!({})).await.expect(200);

    let respelled = "\u{feff}{ \"paymentMethodToken\": \"tok_ok\",\r\n \"currency\": \"krw\",
        \"metadata\": {\"b\": \"\\u00e9\", \"a\": 1}, \"amount\": 19900, \"orderId\": 7 }\n";
    for same in [
        request(json!({})).body(respelled),
        request(json!({})).key("\"k\""),
        request(json!({"capture": "automatic", "offSession": false, "provider": "main"})),
        request(json!({"description": null, "returnUrl": null, "capture": null})),
    ] {
        assert_eq!(same.await.text(), paid.text());
    }
    for other in [
        json!({"orderId": "8"}),
        json!({"amount": 1}),
        json!({"currency": "USD"}),
        json!({"paymentMethodToken": "tok_other"}),
        json!({"capture": "manual"}),
        json!({"metadata": {"a": 2, "b": "é"}}),
        json!({"description": "tea"}),
        json!({"customerId": "c"}),
        json!({"offSession": true}),
        json!({"returnUrl": "https://shop.example/back"}),
    ] {
        request(other).await.expect_problem(422, "idempotency_key_reused");
    }
    gateway.get("/orders/8").await.expect(404);
    assert_eq!(sandbox.summary().await.calls.authorize, 1);
}

#[tokio::test]
async fn a_key_belongs_to_one_merchant_and_one_kind_of_operation() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let payment = hold(gateway, "k").await;
    capture(gateway, &payment, "k", json!({})).await.expect(200);
    refund(gateway, &payment, "k", json!({})).await.expect(200);
    gateway.checkout("k", order("theirs")).bearer(OTHER_KEY).await.expect(200);

    let second = hold(gateway, "second").await;
    capture(gateway, &second, "k", json!({})).await.expect_problem(422, "idempotency_key_reused");
    capture(gateway, &second, "k2", json!({})).await.expect(200);
    refund(gateway, &second, "k", json!({})).await.expect_problem(422, "idempotency_key_reused");
    sandbox.assert_money("k", AMOUNT, AMOUNT).await;
    sandbox.assert_charged_once("second").await;
}

#[tokio::test]
async fn one_key_racing_for_many_orders_pays_one() {
    let world = World::start().await;
    let gateways = [&world.gateway, &world.another_gateway().await];
    let clicks = (0..40).map(|n| gateways[n % 2].checkout("k", order(&format!("o{n}"))));
    let mut statuses: Vec<_> = Call::all(clicks).await.iter().map(|it| it.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [[200].as_slice(), &[422; 39]].concat());
    assert_eq!(world.sandbox.summary().await.calls.authorize, 1);
}

#[tokio::test]
async fn a_key_is_required_and_has_at_most_255_characters() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let payment = hold(gateway, "held").await;
    for call in [
        gateway.checkout("", order("o")),
        capture(gateway, &payment, "", json!({})),
        refund(gateway, &payment, "", json!({})),
    ] {
        call.clone().await.expect_problem(400, "idempotency_key_missing");
        let bare = call.clone().without("idempotency-key");
        bare.await.expect_problem(400, "idempotency_key_missing");
        for key in ["k".repeat(256), "\"\"".into()] {
            call.clone().key(&key).await.expect_problem(400, "invalid_request");
        }
    }
    sandbox.assert_not_charged("o").await;
    gateway.checkout(&"🔑".repeat(255), order(&"o".repeat(255))).await.expect(200);
}
