use futures_util::future::join_all;
use serde_json::json;

use crate::harness::payments::*;
use crate::harness::*;

#[tokio::test]
async fn an_order_cancelled_before_any_checkout_is_closed_for_good() {
    let world = World::start().await;
    let (first, second) = (&world.gateway, &world.another_gateway().await);
    let cancelled = cancel(first, "o").json(json!({"reason": "gone"})).await.expect(200);
    assert_has(&cancelled.json, json!({"status": "CANCELLED", "payments": []}));
    assert_eq!(cancel(second, "o").await.bytes, cancelled.bytes);

    second.checkout("k", order("o")).await.expect_problem(409, "order_cancelled");
    let put = second.call("PUT", "/orders/o").json(json!({"amount": 1, "currency": "KRW"}));
    put.await.expect_problem(409, "order_cancelled");
    second.checkout("k", order("o")).bearer(OTHER_KEY).await.expect(200);
}

#[tokio::test]
async fn a_process_stops_calling_an_order_paid_once_another_has_cancelled_it() {
    let world = World::start().await;
    pay(&world.gateway, "o").await;
    cancel(&world.another_gateway().await, "o").await.expect(200);
    until("the first process says so too", async || {
        world.gateway.checkout("k2", order("o")).await.expect(409)["code"] == "order_cancelled"
    })
    .await;
}

#[tokio::test]
async fn a_refund_undoes_no_step_and_a_cancel_undoes_them_all_and_returns_the_rest() {
    let World { gateway, sandbox, .. } = &shop::setup("30s").start().await;
    let click = gateway.checkout("k", shop::basket("o"));
    let paid = click.clone().await.expect(200);
    refund(gateway, &path_of(&paid), "r", json!({"amount": 900})).await.expect(200);
    assert_eq!(each(&shop::audit(sandbox, "o").await[0]["steps"], "state"), ["DONE"; 4]);

    let cancelled = cancel(gateway, "o").await.expect(200);
    assert_has(
        &cancelled["payments"][0],
        json!({"status": "REFUNDED", "sagaState": "COMPENSATED", "failure": {"code": "order_cancelled"}}),
    );
    let steps = &shop::audit(sandbox, "o").await[0]["steps"];
    assert_eq!(each(steps, "service"), ["points", "coupon", "inventory", "order"]);
    assert_eq!(click.await.bytes, paid.bytes);
    gateway.checkout("k2", order("o")).await.expect_problem(409, "order_cancelled");
    shop::assert_wholly_undone(sandbox, "o").await;
}

#[tokio::test]
async fn a_cancel_during_an_unknown_outcome_returns_what_turns_out_to_be_charged() {
    let mut world = World::with(SHORT_WAIT).await;
    keep_failing(&world.sandbox, "authorize", "hang").await;
    world.gateway.checkout("k", order("o")).spawn();
    world.sandbox.holds(1).await;
    let waiting = cancel(&world.gateway, "o").await.expect(202);
    assert_eq!(
        (waiting.header("location"), waiting.string("status")),
        (Some("/orders/o"), "CANCELLED")
    );

    world.gateway.kill();
    world.sandbox.release().await;
    world.gateway.restart().await;
    world.sandbox.ledger_when("o", |line| line.refunded == AMOUNT).await;
    world.gateway.checkout("k", order("o")).settled().await.expect_problem(402, "payment_failed");
    cancel(&world.gateway, "o").settled().await.expect(200);
}

#[tokio::test]
async fn a_cancel_does_not_wait_for_a_step_that_hangs_in_another_process() {
    let world = shop::setup("10m").start().await;
    world.sandbox.fail_once("coupon.do", "hang").await;
    let click = world.gateway.checkout("k", shop::basket("o")).spawn();
    world.sandbox.holds(1).await;
    cancel(&world.another_gateway().await, "o").await.expect(200);
    click.await.unwrap().unwrap().expect_problem(402, "payment_failed");

    world.sandbox.release().await;
    shop::assert_wholly_undone(&world.sandbox, "o").await;
}

#[tokio::test]
async fn a_cancel_makes_up_for_a_pending_refund_that_then_fails() {
    let World { gateway, sandbox, .. } = &World::with(SHORT_WAIT).await;
    let payment = &pay(gateway, "o").await;
    sandbox.fail_once("refund", "pending").await;
    let pending = refund(gateway, payment, "r", json!({"amount": 900})).await.expect(202);
    sandbox.ledger_when("o", |line| !line.payments[0].refunds.is_empty()).await;
    cancel(gateway, "o").await.expect(202);
    gateway.reaches(payment, "refundedAmount", AMOUNT - 900).await;

    at_provider(sandbox, &format!("{payment}/refunds/{}", pending.string("refundId")), "fail")
        .await;
    cancel(gateway, "o").settled().await.expect(200);
    sandbox.assert_money("o", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn refunds_a_cancel_and_a_compensation_racing_return_exactly_what_was_captured() {
    let world = shop::setup("30s").start().await;
    let (gateways, sandbox) = ([&world.gateway, &world.another_gateway().await], &world.sandbox);
    let race = async |n: usize| {
        let id = &format!("o{n}");
        // Too few points start a compensation; the others complete, and can be refunded.
        let customer = ["rich", "poor"][n % 2];
        let click = gateways[0].checkout(id, shop::basket_with(id, "tshirt", customer));
        click.clone().spawn();
        let line = sandbox.ledger_when(id, |line| line.captured > 0).await;
        let payment = &format!("/payments/{}", line.payments[0].reference);
        if n.is_multiple_of(4) {
            gateways[1].reaches(payment, "sagaState", "COMPLETED").await;
        }

        let refunds = (0..4).map(|r| {
            refund(gateways[r % 2], payment, &format!("{id}-{r}"), json!({"amount": 6000}))
        });
        let cancels = gateways.map(|gateway| cancel(gateway, id));
        for answer in join_all(refunds.chain(cancels).map(Call::settled)).await {
            assert!([200, 409, 422].contains(&answer.status), "{answer:?}");
        }
        click.settled().await;
        sandbox.assert_money(id, AMOUNT, AMOUNT).await;
        shop::assert_wholly_undone(sandbox, id).await;
        assert_eq!(gateways[1].get(payment).await["refundedAmount"], AMOUNT);
    };
    join_all((0..12).map(race)).await;
}
