use serde_json::{Value, json};

use crate::harness::{AMOUNT, Call, OTHER_KEY, World, order, until};

const LATER: &str = "
    server.wait = '50ms'
    [[merchants.shop.steps]]
    name = 'points'
    phase = 'after_capture'
    url = '{sandbox}/shop/points'
    secret = '{signing_secret}'";

async fn start() -> World {
    let world = World::setup().shop().config(LATER).start().await;
    world.sandbox.add_rule(json!({"on": "points.do", "fault": "accepted"})).await;
    world
}

/// Pays an order up to its step's 202, and returns the payment's path and the step's id.
async fn waiting(world: &World, id: &str) -> (String, String) {
    let answer = world.gateway.checkout(id, order(id)).await.expect(202);
    let accepted = format!("order_journal where order_key = '{id}' and note like '%accepted'");
    until("the step is accepted", async || world.database.count(&accepted).await == 1).await;
    let step = format!("select step_id from shop.steps where order_id = '{id}'");
    (format!("/payments/{}", answer.string("paymentId")), world.database.value(&step).await)
}

fn report(world: &World, event: &str, step: &str, result: &str) -> Call {
    world.gateway.post("/events").json(body(event, step, result))
}

fn body(event: &str, step: &str, result: &str) -> Value {
    json!({"eventId": event, "stepId": step, "action": "do", "result": result, "code": "too_few"})
}

#[tokio::test]
async fn duplicate_late_and_contradictory_results_are_acknowledged_and_change_nothing() {
    let mut world = start().await;
    let (payment, step) = waiting(&world, "order-1").await;
    for answer in Call::all((0..20).map(|_| report(&world, "e-1", &step, "done"))).await {
        assert_eq!(answer.expect(200)["eventId"], "e-1");
    }
    world.gateway.restart().await;
    assert_eq!(world.gateway.get(&payment).await["sagaState"], "COMPLETED");

    let (other_payment, other_step) = waiting(&world, "order-2").await;
    let changes = world.database.count("order_journal").await;
    report(&world, "e-1", &step, "refused").await.expect(200);
    report(&world, "e-2", &step, "refused").await.expect(200);
    report(&world, "e-1", &other_step, "refused").await.expect(200);
    assert_eq!(world.database.count("order_journal").await, changes);

    report(&world, "e-3", &other_step, "refused").await.expect(200);
    let failed = world.gateway.reaches(&other_payment, "sagaState", "COMPENSATED").await;
    assert_eq!(failed["failure"]["code"], "too_few");
    world.sandbox.assert_charged_once("order-1").await;
    world.sandbox.assert_money("order-2", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn a_result_that_could_not_be_stored_is_not_acknowledged() {
    let world = start().await;
    let (payment, step) = waiting(&world, "order-1").await;
    world.database.set_read_only(true).await;
    // Some of these meet the sessions that were ended, and the rest a refused write.
    for _ in 0..4 {
        report(&world, "e-1", &step, "done").await.expect_problem(503, "database_unavailable");
    }
    world.database.set_read_only(false).await;
    report(&world, "e-1", &step, "done").settled().await.expect(200);
    assert_eq!(world.gateway.get(&payment).settled().await["sagaState"], "COMPLETED");
}

#[tokio::test]
async fn only_the_steps_own_merchant_can_report_and_mistakes_are_named() {
    let world = start().await;
    let (payment, step) = waiting(&world, "order-1").await;
    report(&world, "e", &step, "done").bearer(OTHER_KEY).await.expect_problem(404, "not_found");
    report(&world, "e", &format!("{step}7"), "done").await.expect_problem(404, "not_found");
    for (field, value) in [
        ("eventId", json!("")),
        ("stepId", json!("7")),
        ("action", json!("redo")),
        ("action", json!(null)),
        ("result", json!("ok")),
        ("result", json!(true)),
        ("result", json!({"done": null})),
        ("extra", json!("x")),
    ] {
        let mut wrong = body("e", &step, "done");
        wrong[field] = value;
        let answer = world.gateway.post("/events").json(wrong).await.expect(400);
        assert!(answer.string("detail").contains(field), "{answer:?}");
    }
    assert_ne!(world.gateway.get(&payment).await["sagaState"], "COMPLETED");
}
