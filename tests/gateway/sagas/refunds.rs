use serde_json::json;

use crate::harness::payments::*;
use crate::harness::*;

#[tokio::test]
async fn refunds_draw_on_one_balance_and_bad_ones_never_reach_the_provider() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let payment = &pay(gateway, "o").await;
    let give = |key, amount| refund(gateway, payment, key, json!({"amount": amount}));
    for amount in [json!(0), json!(-1), json!(1.5), json!("100")] {
        let refused = give("r1", amount).await.expect_problem(400, "invalid_request");
        assert!(refused.string("detail").starts_with("amount"));
    }
    give("r1", json!(AMOUNT + 1)).await.expect_problem(422, "refund_exceeds_balance");
    let misspelled = refund(gateway, payment, "r1", json!({"amout": 1}));
    misspelled.await.expect_problem(400, "invalid_request");
    assert_eq!(sandbox.ledger("o").await.calls.refund, 0);

    let first = give("r1", json!(3000)).await.expect(200);
    let second = give("r2", json!(3000)).await.expect(200);
    assert_ne!(first["refundId"], second["refundId"]);
    assert_has(&first.json, json!({"amount": 3000, "status": "SUCCEEDED"}));
    let read = gateway.get(&format!("/refunds/{}", first.string("refundId")));
    assert_eq!(read.clone().await.json, first.json);
    read.bearer(OTHER_KEY).await.expect(404);
    assert_has(
        &gateway.get(payment).await.json,
        json!({"status": "CAPTURED", "refundedAmount": 6000}),
    );

    let rest = give("r3", json!(null)).await.expect(200);
    assert_eq!(rest["amount"], AMOUNT - 6000);
    give("r3", json!(AMOUNT - 6000)).await.expect_problem(422, "idempotency_key_reused");
    give("r4", json!(null)).await.expect_problem(422, "refund_exceeds_balance");
    assert_eq!(gateway.get(payment).await["status"], "REFUNDED");
    gateway.checkout("again", order("o")).await.expect_problem(409, "order_already_paid");
    sandbox.assert_money("o", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn a_pending_refund_keeps_its_amount_until_it_fails() {
    let World { gateway, sandbox, .. } = &World::with(SHORT_WAIT).await;
    let payment = &pay(gateway, "o").await;
    sandbox.fail_once("refund", "pending").await;
    let (first, second) = ["r1", "r2"].map(|key| refund(gateway, payment, key, json!({}))).into();
    let pending = first.clone().await.expect(202);
    let path = format!("/refunds/{}", pending.string("refundId"));
    assert_eq!((pending.header("location"), pending.string("status")), (Some(&*path), "PENDING"));
    second.clone().await.expect_problem(422, "refund_exceeds_balance");

    sandbox.ledger_when("o", |line| !line.payments[0].refunds.is_empty()).await;
    at_provider(sandbox, &format!("{payment}{path}"), "fail").await;
    let failed = first.settled().await.expect_problem(402, "refund_failed");
    assert_has(
        &failed["refund"],
        json!({"status": "FAILED", "failure": {"code": "refund_failed"}}),
    );
    second.settled().await.expect(200);
    sandbox.assert_money("o", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn a_refund_happens_once_whatever_becomes_of_its_call() {
    let World { gateway, sandbox, .. } = &World::start().await;
    for (fault, status, calls, refunded) in [
        ("refuse", 402, 1, 0),
        ("rate_limit", 200, 2, 100),
        ("drop", 200, 2, 100),
        ("act_then_drop", 200, 1, 100),
        ("garbage", 200, 1, 100),
    ] {
        let payment = &pay(gateway, fault).await;
        sandbox.fail_once("refund", fault).await;
        refund(gateway, payment, fault, json!({"amount": 100})).await.expect(status);
        assert_eq!(sandbox.ledger(fault).await.calls.refund, calls, "{fault}");
        sandbox.assert_money(fault, AMOUNT, refunded).await;
    }
}

#[tokio::test]
async fn a_refused_resend_does_not_fail_a_refund_that_is_still_on_its_way() {
    let World { gateway, sandbox, .. } = &World::with(&[SHORT_WAIT, SHORT_TIMEOUT].concat()).await;
    let payment = &pay(gateway, "o").await;
    sandbox.fail_once("refund", "hang").await;
    keep_failing(sandbox, "refund", "refuse").await;
    let request = refund(gateway, payment, "r1", json!({}));
    request.clone().await.expect(202);
    sandbox.ledger_when("o", |line| line.calls.refund >= 3).await;

    let another = refund(gateway, payment, "r2", json!({"amount": 1}));
    another.await.expect_problem(422, "refund_exceeds_balance");
    sandbox.release().await;
    request.settled().await.expect(200);
    sandbox.assert_money("o", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn refunds_racing_through_two_processes_stop_at_the_balance() {
    let world = World::start().await;
    let gateways = [&world.gateway, &world.another_gateway().await];
    let payment = &pay(gateways[0], "o").await;
    let requests = (0..24).map(|n| {
        let key = format!("r{}", n / 2);
        refund(gateways[n % 2], payment, &key, json!({"amount": AMOUNT / 4})).settled()
    });
    let answers = futures_util::future::join_all(requests).await;
    assert!(answers.chunks(2).all(|pair| pair[0].bytes == pair[1].bytes), "{answers:#?}");
    let count = |status| answers.iter().filter(|answer| answer.status == status).count();
    assert_eq!((count(200), count(422)), (8, 16));
    world.sandbox.assert_money("o", AMOUNT, AMOUNT).await;
}
