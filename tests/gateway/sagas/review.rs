use serde_json::{Value, json};

use crate::harness::payments::*;
use crate::harness::*;

const SOON: &str = "retry.review_after = '300ms'\n";

async fn empties(gateway: &Gateway) {
    let is_empty = async || gateway.admin("GET", "/admin/reviews").await["items"] == json!([]);
    until("the queue is empty", is_empty).await;
}

fn act(gateway: &Gateway, case: &Value, action: &str) -> Call {
    let id = case["reviewId"].as_str().unwrap();
    gateway.admin("POST", &format!("/admin/reviews/{id}/{action}"))
}

fn resolve(gateway: &Gateway, case: &Value, outcome: &str) -> Call {
    let body = json!({"outcome": outcome, "operator": "on-call", "note": "asked the provider"});
    act(gateway, case, "resolve").json(body)
}

/// Waits until the queue's one case lists this much, each with its error.
async fn case_of(gateway: &Gateway, things: usize) -> Value {
    eventually(&format!("a case lists {things} things"), async || {
        let case = gateway.admin("GET", "/admin/reviews").await["items"].get(0)?.clone();
        let stuck = case["stuck"].as_array().unwrap();
        (stuck.len() == things && stuck.iter().all(|it| it["lastError"].is_string()))
            .then_some(case)
    })
    .await
}

/// Order `o`, which was charged, but whose reply was lost and whose look-ups make no sense.
async fn unknown_payment() -> (World, Value) {
    let world = World::with(SOON).await;
    world.sandbox.fail_once("authorize", "act_then_drop").await;
    keep_failing(&world.sandbox, "lookup", "wrong_amount").await;
    world.gateway.checkout("k", order("o")).spawn();
    world.sandbox.ledger_when("o", |line| line.calls.lookup > 1).await;
    let case = case(&world.gateway, "payment_unknown").await;
    (world, case)
}

#[tokio::test]
async fn an_unknown_payment_is_listed_still_polled_and_leaves_by_itself() {
    let (World { gateway, sandbox, .. }, case) = &unknown_payment().await;
    let reference = &sandbox.ledger("o").await.payments[0].reference;
    assert_has(case, json!({"merchant": "shop", "orderId": "o", "paymentId": reference}));
    assert!(case["lastError"].as_str().unwrap().contains("amount") && case["since"].is_string());
    assert!(gateway.logged("payment needs review").await.contains(&**reference));
    for call in [
        gateway.admin("GET", "/admin/reviews"),
        gateway.admin("GET", "/admin/orders/shop/o"),
        act(gateway, case, "retry"),
        resolve(gateway, case, "not_charged"),
    ] {
        call.bearer(KEY).await.expect_problem(401, "unauthorized");
    }

    end_faults(sandbox).await;
    empties(gateway).await;
    resolve(gateway, case, "not_charged").await.expect_problem(409, "invalid_state");
    assert_eq!(gateway.get("/orders/o").await["status"], "PAID");
}

#[tokio::test]
async fn charged_completes_the_payment_and_the_timeline_says_who_and_why() {
    let (World { gateway, .. }, case) = &unknown_payment().await;
    for incomplete in [
        json!({"outcome": "charged", "operator": "on-call", "note": " "}),
        json!({"outcome": "charged", "note": "why"}),
        json!({"outcome": "paid", "operator": "on-call", "note": "why"}),
    ] {
        act(gateway, case, "resolve").json(incomplete).await.expect_problem(400, "invalid_request");
    }
    let untyped = json!({"outcome": 1, "operator": "on-call", "note": "why"});
    let refusal = act(gateway, case, "resolve").json(untyped).await.expect(400);
    assert_eq!(refusal["detail"], "outcome must be a string");
    for misfit in ["undone", "refunded_externally", "skip_delivery"] {
        resolve(gateway, case, misfit).await.expect_problem(409, "invalid_state");
    }
    let longest = "가".repeat(1000);
    let body = json!({"outcome": "charged", "operator": "on-call", "note": longest});
    act(gateway, case, "resolve").json(body).await.expect(200);
    resolve(gateway, case, "charged").await.expect_problem(409, "invalid_state");
    gateway.checkout("k", order("o")).await.expect(200);

    let story = gateway.admin("GET", "/admin/orders/shop/o").await.expect(200);
    assert_has(&story["timeline"][0], json!({"idempotencyKey": "k", "status": "AUTHORIZING"}));
    let notes = each(&story["timeline"], "note");
    assert!(notes.contains(&json!(format!("charged, by on-call: {longest}"))), "{notes:?}");
    gateway.admin("GET", "/admin/orders/other/o").await.expect(404);
}

#[tokio::test]
async fn not_charged_frees_the_order_and_money_that_still_turns_up_is_returned() {
    let (World { gateway, sandbox, .. }, unknown) = &unknown_payment().await;
    resolve(gateway, unknown, "not_charged").await.expect(200);
    let failed = gateway.checkout("k", order("o")).await.expect(402);
    assert_eq!(failed["payment"]["failure"]["code"], "not_charged");
    // The operator was wrong.
    pay(gateway, "o").await;
    end_faults(sandbox).await;

    gateway.reaches(&path_of(&failed), "status", "REFUNDED").await;
    let line = sandbox.ledger("o").await;
    assert_eq!((line.captured, line.refunded), (2 * AMOUNT, AMOUNT));
    assert_eq!(gateway.get("/orders/o").await["status"], "PAID");
    resolve(gateway, &case(gateway, "late_charge").await, "undone").await.expect(200);
    empties(gateway).await;
}

#[tokio::test]
async fn a_stuck_undo_does_not_keep_the_money_and_undone_ends_it() {
    let World { gateway, sandbox, .. } = &shop::setup("30s").config(SOON).start().await;
    keep_failing(sandbox, "coupon.undo", "error").await;
    let click = gateway.checkout("k", shop::basket_with("o", "tshirt", "poor"));
    click.clone().spawn();
    sandbox.ledger_when("o", |line| line.refunded == AMOUNT).await;
    let case = case(gateway, "compensation_failed").await;
    gateway.checkout("k2", order("o")).await.expect_problem(409, "order_in_progress");

    resolve(gateway, &case, "undone").await.expect(200);
    click.await.expect(402);
    let left = json!({"placed": false, "quantity": 0, "coupons": 1});
    assert_has(&shop::audit(sandbox, "o").await[0], left);
    empties(gateway).await;
}

#[tokio::test]
async fn retry_does_not_wait_for_the_back_off() {
    let slow = "retry.first_delay = '1h'\nretry.max_delay = '1h'";
    let World { gateway, sandbox, .. } =
        &shop::setup("30s").config(SOON).config(slow).start().await;
    sandbox.fail_once("order.undo", "error").await;
    gateway.checkout("k", card("o", "tok_declined")).spawn();
    let case = eventually("the undo has failed", async || {
        Some(case(gateway, "compensation_failed").await).filter(|it| it["lastError"].is_string())
    })
    .await;
    act(gateway, &case, "retry").await.expect(200);
    gateway.reaches("/orders/o", "status", "OPEN").await;
    shop::assert_wholly_undone(sandbox, "o").await;
}

#[tokio::test]
async fn a_refund_that_the_provider_will_not_make_can_be_made_elsewhere() {
    let World { gateway, sandbox, .. } = &World::with(SOON).await;
    let payment = &pay(gateway, "o").await;
    keep_failing(sandbox, "refund", "refuse").await;
    cancel(gateway, "o").spawn();
    let case = case(gateway, "compensation_failed").await;
    resolve(gateway, &case, "refunded_externally").await.expect(200);

    assert_has(
        &gateway.get(payment).await.json,
        json!({"status": "REFUNDED", "sagaState": "COMPENSATED"}),
    );
    empties(gateway).await;
    sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn not_refunded_frees_the_amount_of_an_unresolved_refund() {
    let World { gateway, sandbox, .. } = &World::with(SOON).await;
    let payment = &pay(gateway, "o").await;
    sandbox.fail_once("refund", "hang").await;
    let stuck = refund(gateway, payment, "r1", json!({}));
    stuck.clone().spawn();
    sandbox.holds(1).await;
    let case = case(gateway, "refund_unresolved").await;
    resolve(gateway, &case, "not_refunded").await.expect(200);
    let failed = stuck.await.expect_problem(402, "refund_failed");
    assert_eq!(case["refundId"], failed["refund"]["refundId"].as_str().unwrap());

    sandbox.call("POST", "/sandbox/release").json(json!({"discard": true})).await.expect(200);
    refund(gateway, payment, "r2", json!({})).await.expect(200);
    sandbox.assert_money("o", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn a_saga_that_takes_too_long_is_listed_until_it_ends() {
    let World { gateway, sandbox, .. } = &shop::setup("60s").config(SOON).start().await;
    sandbox.fail_once("inventory.do", "hang").await;
    gateway.checkout("k", shop::basket("o")).spawn();
    sandbox.holds(1).await;
    assert_eq!(case(gateway, "saga_stalled").await["orderId"], "o");
    sandbox.release().await;
    empties(gateway).await;
    shop::assert_wholly_done(sandbox, "o").await;
}

#[tokio::test]
async fn a_payment_whose_configuration_is_gone_waits_untouched_for_its_return() {
    let mut world = shop::setup("30s").start().await;
    let stranger = Sandbox::start().await;
    let original = std::fs::read_to_string(&world.gateway.config_file).unwrap();
    world.sandbox.fail_once("authorize", "act_then_hang").await;
    world.gateway.checkout("k", shop::basket("o")).spawn();
    world.sandbox.holds(1).await;

    let provider_url = format!("url = \"{}\"", world.sandbox.url());
    for (from, to, cause) in [
        (&*provider_url, &*format!("url = \"{}\"", stranger.url()), "not the account"),
        ("main", "renamed", "provider main"),
        ("merchants.shop", "merchants.renamed", "merchant shop"),
    ] {
        std::fs::write(&world.gateway.config_file, original.replace(from, to)).unwrap();
        world.gateway.restart().await;
        let gateway = &world.gateway;
        let case = eventually(cause, async || {
            let case = case(gateway, "configuration_missing").await;
            case["lastError"].as_str()?.contains(cause).then_some(case)
        })
        .await;
        resolve(gateway, &case, "not_charged").await.expect_problem(409, "invalid_state");
    }
    assert_eq!(stranger.summary().await.orders, 0);
    assert_eq!(world.sandbox.ledger("o").await.calls.lookup, 0);

    // With only a step missing, the provider is asked, but the money is not taken.
    let retired = original.replace("name = \"coupon\"", "name = \"voucher\"");
    std::fs::write(&world.gateway.config_file, retired).unwrap();
    world.gateway.restart().await;
    let payment = format!("/payments/{}", world.sandbox.ledger("o").await.payments[0].reference);
    world.gateway.reaches(&payment, "status", "AUTHORIZED").await;
    let waiting = case(&world.gateway, "configuration_missing").await;
    assert_eq!(waiting["lastError"], "step coupon is not configured");
    assert_eq!(world.sandbox.ledger("o").await.calls.capture, 0);

    std::fs::write(&world.gateway.config_file, original).unwrap();
    world.gateway.restart().await;
    world.gateway.reaches("/orders/o", "status", "PAID").await;
    empties(&world.gateway).await;
    shop::assert_wholly_done(&world.sandbox, "o").await;
}

#[tokio::test]
async fn charged_does_not_pay_an_order_whose_money_is_only_held() {
    let World { gateway, sandbox, .. } = &shop::setup("30s").config(SOON).start().await;
    keep_failing(sandbox, "capture", "error").await;
    gateway.checkout("k", shop::basket("o")).spawn();
    sandbox.ledger_when("o", |line| line.calls.capture > 0).await;
    resolve(gateway, &case(gateway, "saga_stalled").await, "charged").await.expect(200);
    assert_has(&gateway.get("/orders/o").await["payments"][0], json!({"capturedAmount": 0}));

    let stalled = case_of(gateway, 1).await;
    assert_has(&stalled["stuck"][0], json!({"kind": "capture", "amount": AMOUNT}));
    assert_eq!(stalled["outcomes"], json!(["charged", "captured", "not_charged"]));
    end_faults(sandbox).await;
    gateway.reaches("/orders/o", "status", "PAID").await;
    shop::assert_wholly_done(sandbox, "o").await;
}

#[tokio::test]
async fn captured_declares_a_capture_that_the_provider_will_not_confirm() {
    let World { gateway, sandbox, .. } = &World::with(SOON).await;
    let payment = &hold(gateway, "o").await;
    keep_failing(sandbox, "lookup", "garbage").await;
    keep_failing(sandbox, "capture", "act_then_error").await;
    let capture = capture(gateway, payment, "c", json!({"amount": 5000}));
    capture.clone().spawn();
    resolve(gateway, &case_of(gateway, 1).await, "captured").await.expect(200);
    assert_eq!(capture.await.expect(200)["capturedAmount"], 5000);
    sandbox.assert_money("o", 5000, 0).await;
}

#[tokio::test]
async fn a_case_shows_a_stuck_refund_and_a_stuck_undo_and_stays_until_both_are_settled() {
    let World { gateway, sandbox, .. } = &shop::setup("30s").config(SOON).start().await;
    gateway.checkout("k", shop::basket("o")).await.expect(200);
    keep_failing(sandbox, "refund", "error").await;
    keep_failing(sandbox, "order.undo", "error").await;
    cancel(gateway, "o").spawn();
    until("the last undo is stuck", async || shop::audit(sandbox, "o").await[0]["quantity"] == 0)
        .await;
    let both = case_of(gateway, 2).await;
    assert_has(
        &both["stuck"][0],
        json!({"kind": "refund", "refundId": both["refundId"], "amount": AMOUNT}),
    );
    assert_has(
        &both["stuck"][1],
        json!({"kind": "undo", "step": "order", "lastError": "step order: HTTP 500"}),
    );
    assert_eq!(both["outcomes"], json!(["refunded_externally", "not_refunded", "undone"]));

    let naming = |outcome, step| {
        let body =
            json!({"outcome": outcome, "step": step, "operator": "on-call", "note": "by hand"});
        act(gateway, &both, "resolve").json(body)
    };
    assert!(
        resolve(gateway, &both, "undone").await.expect(400).string("detail").starts_with("step")
    );
    naming("not_refunded", "order").await.expect(400);
    naming("undone", "inventory").await.expect_problem(409, "invalid_state");
    let left = naming("undone", "order").await.expect(200)["remaining"].clone();
    assert_eq!(each(&left["stuck"], "kind"), ["refund"]);
    assert_eq!(
        gateway.admin("GET", "/admin/reviews").await["items"][0]["reviewId"],
        left["reviewId"]
    );

    end_faults(sandbox).await;
    empties(gateway).await;
    sandbox.assert_money("o", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn a_retired_step_keeps_neither_the_buyers_money_nor_the_other_steps() {
    let mut world = shop::setup("30s").start().await;
    world.gateway.checkout("k", shop::basket("o")).await.expect(200);
    let original = std::fs::read_to_string(&world.gateway.config_file).unwrap();
    let retired = original.replace("name = \"coupon\"", "name = \"voucher\"");
    std::fs::write(&world.gateway.config_file, retired).unwrap();
    world.gateway.restart().await;

    let World { gateway, sandbox, .. } = &world;
    cancel(gateway, "o").spawn();
    sandbox.ledger_when("o", |line| line.refunded == AMOUNT).await;
    until("the rest is undone", async || shop::audit(sandbox, "o").await[0]["placed"] == false)
        .await;
    assert_has(
        &shop::audit(sandbox, "o").await[0],
        json!({"quantity": 0, "points": 0, "coupons": 1}),
    );
    let case = case_of(gateway, 1).await;
    assert_has(&case, json!({"reason": "configuration_missing", "outcomes": ["undone"]}));
    assert_has(&case["stuck"][0], json!({"kind": "undo", "step": "coupon"}));

    assert_eq!(resolve(gateway, &case, "undone").await.expect(200)["remaining"], Value::Null);
    assert_eq!(cancel(gateway, "o").await.expect(200)["payments"][0]["sagaState"], "COMPENSATED");
}
