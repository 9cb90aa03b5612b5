use serde_json::json;

use crate::harness::payments::*;
use crate::harness::*;

async fn hold_a_basket(gateway: &Gateway, id: &str) -> String {
    let mut manual = shop::basket(id);
    manual["capture"] = "manual".into();
    path_of(&gateway.checkout(id, manual).await.expect(200))
}

#[tokio::test]
async fn a_hold_is_captured_once_for_at_most_its_amount() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let payment = &hold(gateway, "o").await;
    assert_has(
        &gateway.get(payment).await.json,
        json!({"status": "AUTHORIZED", "capturedAmount": 0}),
    );
    gateway.checkout("k2", order("o")).await.expect_problem(409, "order_in_progress");
    refund(gateway, payment, "r", json!({})).await.expect_problem(409, "invalid_state");

    let take = |key, amount: i64| capture(gateway, payment, key, json!({"amount": amount}));
    take("c", 0).await.expect_problem(400, "invalid_request");
    take("c", -1).await.expect_problem(400, "invalid_request");
    take("c", AMOUNT as i64 + 1).await.expect_problem(422, "capture_exceeds_authorization");
    assert_eq!(sandbox.ledger("o").await.calls.capture, 0);

    let captured = take("c", 5000).await.expect(200);
    assert_has(&captured.json, json!({"sagaState": "COMPLETED", "capturedAmount": 5000}));
    take("c", 5001).await.expect_problem(422, "idempotency_key_reused");
    take("c2", 1).await.expect_problem(409, "invalid_state");
    void(gateway, payment).await.expect_problem(409, "invalid_state");
    let too_much = refund(gateway, payment, "r", json!({"amount": 5001}));
    too_much.await.expect_problem(422, "refund_exceeds_balance");
    sandbox.assert_money("o", 5000, 0).await;
}

#[tokio::test]
async fn a_refused_capture_leaves_the_hold_for_another_try() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let payment = &hold(gateway, "o").await;
    sandbox.fail_once("capture", "refuse").await;
    let first = capture(gateway, payment, "c1", json!({}));
    let refused = first.clone().await.expect_problem(402, "capture_failed");
    assert_eq!(refused["payment"]["status"], "AUTHORIZED");

    sandbox.fail_once("capture", "act_then_drop").await;
    gateway.post(&format!("{payment}/capture")).key("c2").await.expect(200);
    assert_eq!(first.await.bytes, refused.bytes);
    assert_eq!(sandbox.ledger("o").await.calls.capture, 2);
    sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_void_undoes_the_steps_and_frees_the_order() {
    let World { gateway, sandbox, .. } = &shop::setup("30s").start().await;
    let payment = &hold_a_basket(gateway, "o").await;

    let voided = void(gateway, payment).await.expect(200);
    assert_has(
        &voided.json,
        json!({"status": "VOIDED", "sagaState": "COMPENSATED", "failure": {"code": "voided"}}),
    );
    assert_eq!(void(gateway, payment).await.bytes, voided.bytes);
    capture(gateway, payment, "c", json!({})).await.expect_problem(409, "invalid_state");
    shop::assert_wholly_undone(sandbox, "o").await;

    gateway.checkout("k2", shop::basket("o")).await.expect(200);
    shop::assert_wholly_done(sandbox, "o").await;
}

#[tokio::test]
async fn a_void_that_comes_too_late_becomes_a_refund() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let payment = &hold(gateway, "o").await;
    sandbox.fail_once("capture", "act_then_hang").await;
    let capturing = capture(gateway, payment, "c", json!({})).spawn();
    sandbox.holds(1).await;
    let voiding = void(gateway, payment).spawn();
    gateway.reaches(payment, "sagaState", "COMPENSATING").await;
    sandbox.release().await;

    assert_eq!(voiding.await.unwrap().unwrap().expect(200)["status"], "REFUNDED");
    capturing.await.unwrap().unwrap().expect_problem(402, "capture_failed");
    sandbox.assert_money("o", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn a_hold_that_lapses_is_noticed_and_its_steps_are_undone() {
    let World { gateway, sandbox, .. } = &shop::setup("30s").start().await;
    let payment = &hold_a_basket(gateway, "o").await;
    at_provider(sandbox, payment, "lapse").await;

    let lapsed = gateway.reaches(payment, "sagaState", "COMPENSATED").await;
    assert_has(&lapsed.json, json!({"status": "VOIDED", "failure": {"code": "hold_expired"}}));
    assert_eq!(gateway.get("/orders/o").await["status"], "OPEN");
    shop::assert_wholly_undone(sandbox, "o").await;
}

#[tokio::test]
async fn capturing_a_hold_that_lapsed_unnoticed_fails() {
    let World { gateway, sandbox, .. } = &World::with("retry.max_delay = '1h'").await;
    let payment = &hold(gateway, "o").await;
    at_provider(sandbox, payment, "lapse").await;
    let failed = capture(gateway, payment, "c", json!({})).await;
    let failed = failed.expect_problem(402, "capture_failed");
    assert_eq!(failed["payment"]["failure"]["code"], "hold_expired");
    sandbox.assert_not_charged("o").await;
}
