use jiff::Timestamp;
use serde_json::json;

use super::service::Service;
use crate::harness::payments::*;
use crate::harness::*;

/// Steps `a`, `b` and `c`, one in each phase, and listed in another order.
async fn three_steps() -> (World, Service) {
    let service = Service::start();
    let steps = [("c", "after_capture"), ("a", "before_authorize"), ("b", "before_capture")];
    (World::with(&steps.map(|(name, phase)| service.step(name, phase)).concat()).await, service)
}

#[tokio::test]
async fn a_step_hears_of_its_payment_under_one_id_for_every_try_and_the_undo() {
    let (world, service) = three_steps().await;
    service.answers("a.do", &[500]);
    let body = order_with("o", json!({"metadata": {"sku": "mug"}}));
    let paid = world.gateway.checkout("k", body).await.expect(200);
    cancel(&world.gateway, "o").await.expect(200);
    assert_eq!(service.story("o"), "a.do a.do b.do c.do c.undo b.undo a.undo");

    let calls = service.calls("o");
    for call in &calls {
        assert_has(
            call,
            json!({"paymentId": paid["paymentId"], "amount": AMOUNT, "currency": "KRW", "metadata": {"sku": "mug"}}),
        );
        for other in &calls {
            assert_eq!(call["stepId"] == other["stepId"], call["step"] == other["step"]);
        }
    }
    let time = |text: &str| text.parse::<Timestamp>().unwrap();
    let allowed =
        time(calls[0]["deadline"].as_str().unwrap()).duration_since(time(paid.string("createdAt")));
    assert_eq!(allowed.as_mins(), 5);
    assert_eq!(calls[0]["deadline"], calls[1]["deadline"]);
}

#[tokio::test]
async fn each_answer_of_a_step_has_its_consequence() {
    let (World { gateway, sandbox, .. }, service) = &three_steps().await;
    #[rustfmt::skip]
    let cases = [
        ("b.do", &[204][..],       "a.do b.do c.do",                      "CAPTURED COMPLETED"),
        ("b.do", &[404, 307],      "a.do b.do b.do b.do c.do",            "CAPTURED COMPLETED"),
        ("a.do", &[409],           "a.do",                                "FAILED FAILED sold_out"),
        ("a.do", &[500, 409],      "a.do a.do a.undo",                    "FAILED COMPENSATED sold_out"),
        ("b.do", &[422],           "a.do b.do a.undo",                    "VOIDED COMPENSATED sold_out"),
        ("b.do", &[500, 429, 400], "a.do b.do b.do b.do b.undo a.undo",   "VOIDED COMPENSATED step_unavailable"),
        ("c.do", &[409],           "a.do b.do c.do b.undo a.undo",        "REFUNDED COMPENSATED sold_out"),
    ];
    for (n, (call, statuses, story, end)) in cases.into_iter().enumerate() {
        let id = &format!("o{n}");
        service.answers(call, statuses);
        let answer = gateway.checkout(id, order(id)).await;
        let payment = gateway.get(&path_of(&answer)).await;
        let failure = &payment["failure"];
        let found = [&payment["status"], &payment["sagaState"], &failure["code"]];
        let found: Vec<_> = found.iter().filter_map(|it| it.as_str()).collect();
        assert_eq!((&*service.story(id), &*found.join(" ")), (story, end));

        if !failure.is_null() {
            assert_has(failure, json!({"source": "step", "step": call[..1]}));
            answer.expect_problem(402, "payment_failed");
            gateway.checkout(&format!("{id}-again"), order(id)).await.expect(200);
        }
        let line = sandbox.ledger(id).await;
        assert_eq!((line.captured - line.refunded, line.double_charged), (AMOUNT, false));
    }
}

#[tokio::test]
async fn an_undo_is_retried_until_it_is_done() {
    let (world, service) = three_steps().await;
    service.answers("a.undo", &[409, 422, 500, 500]);
    let declined = world.gateway.checkout("k", card("o", "tok_declined")).await.expect(402);
    assert_has(&declined["payment"], json!({"status": "FAILED", "sagaState": "COMPENSATED"}));
    assert_eq!(service.story("o"), format!("a.do{}", " a.undo".repeat(5)));
}

#[tokio::test]
async fn a_step_that_is_accepted_and_never_reports_is_undone_at_its_deadline() {
    let service = Service::start();
    let world = World::with(&(service.step("b", "before_capture") + "deadline = '3s'")).await;
    service.answers("b.do", &[202]);
    let failed = world.gateway.checkout("k", order("o")).await.expect(402);
    assert_eq!(failed["payment"]["failure"]["code"], "step_timed_out");
    assert_eq!(service.story("o"), "b.do b.undo");
    world.sandbox.assert_not_charged("o").await;
}

#[tokio::test]
async fn a_saga_keeps_the_steps_that_it_began_with() {
    let service = Service::start();
    let mut world = World::with(&service.step("old", "after_capture")).await;
    let payment = hold(&world.gateway, "o").await;
    let steps = service.step("new", "after_capture") + &service.step("old", "before_authorize");
    world.reconfigure(&steps);
    world.gateway.restart().await;

    capture(&world.gateway, &payment, "c", json!({"amount": 100})).await.expect(200);
    assert_eq!(service.story("o"), "old.do");
    assert_eq!(service.calls("o")[0]["amount"], 100);
}

#[tokio::test]
async fn a_saga_passes_through_its_states_and_a_hanging_step_holds_up_no_other() {
    let World { gateway, sandbox, .. } = &shop::setup("60s").start().await;
    let stops = [
        ("order.do", "AUTHORIZING", "STARTED"),
        ("authorize", "AUTHORIZING", "ORDER_CREATED"),
        ("inventory.do", "AUTHORIZED", "PAYMENT_AUTHORIZED"),
        ("capture", "AUTHORIZED", "INVENTORY_RESERVED"),
        ("refund", "CAPTURED", "COMPENSATING"),
    ];
    for (on, ..) in stops {
        sandbox.add_rule(json!({"on": on, "fault": "hang", "orderId": "o", "times": 1})).await;
    }
    let click = gateway.checkout("k", shop::basket_with("o", "tshirt", "poor"));
    click.clone().spawn();
    for (on, status, state) in stops {
        sandbox.holds(1).await;
        let running = gateway.get("/orders/o").await;
        assert_eq!(running["status"], "IN_PROGRESS");
        assert_has(&running["payments"][0], json!({"status": status, "sagaState": state}));
        gateway.checkout(on, shop::basket(on)).await.expect(200);
        sandbox.release().await;
    }
    assert_has(
        &click.await.expect(402)["payment"],
        json!({"status": "REFUNDED", "sagaState": "COMPENSATED", "failure": {"code": "insufficient_points"}}),
    );
    shop::assert_wholly_undone(sandbox, "o").await;
}
