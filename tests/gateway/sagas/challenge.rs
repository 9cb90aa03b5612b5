//! 3-D Secure.

use serde_json::json;

use crate::harness::payments::*;
use crate::harness::*;

async fn challenged(gateway: &Gateway, id: &str) -> (Call, Answer) {
    let mut body = shop::basket(id);
    body["paymentMethodToken"] = "tok_3ds".into();
    let click = gateway.checkout(id, body);
    (click.clone(), click.await.expect(202))
}

async fn submit(sandbox: &Sandbox, waiting: &Answer, result: &str) {
    let url = waiting["nextAction"]["url"].as_str().unwrap();
    let form = sandbox.call("POST", url.strip_prefix(&sandbox.url()).unwrap());
    let form = form.body(format!("result={result}"));
    form.header("content-type", "application/x-www-form-urlencoded").await;
}

#[tokio::test]
async fn a_challenge_holds_the_order_until_it_is_passed_failed_or_voided() {
    let World { gateway, sandbox, .. } = &shop::setup("30s").start().await;
    let (click, waiting) = challenged(gateway, "passed").await;
    assert_has(
        &waiting.json,
        json!({"status": "REQUIRES_ACTION", "nextAction": {"type": "redirect"}}),
    );
    assert_eq!(click.clone().await.json, waiting.json);
    gateway.checkout("k2", order("passed")).await.expect_problem(409, "order_in_progress");
    submit(sandbox, &waiting, "pass").await;
    gateway.reaches("/orders/passed", "status", "PAID").await;
    assert!(click.await.expect(200)["nextAction"].is_null());
    shop::assert_wholly_done(sandbox, "passed").await;

    let (click, waiting) = challenged(gateway, "failed").await;
    submit(sandbox, &waiting, "fail").await;
    assert_eq!(click.settled().await.expect(402)["payment"]["failure"]["code"], "declined");
    shop::assert_wholly_undone(sandbox, "failed").await;

    let (_, waiting) = challenged(gateway, "voided").await;
    void(gateway, &path_of(&waiting)).await.expect(200);
    gateway.checkout("other-card", shop::basket("voided")).await.expect(200);
    submit(sandbox, &waiting, "pass").await;
    shop::assert_wholly_done(sandbox, "voided").await;
}

#[tokio::test]
async fn a_buyer_who_walks_away_is_voided_and_cannot_pay_later() {
    let setup = shop::setup("30s").config("providers.main.action_timeout = '1s'");
    let World { gateway, sandbox, .. } = &setup.start().await;
    let (_, waiting) = challenged(gateway, "o").await;
    let voided = gateway.reaches(&path_of(&waiting), "sagaState", "COMPENSATED").await;
    assert_has(&voided.json, json!({"nextAction": null, "failure": {"code": "action_timeout"}}));

    submit(sandbox, &waiting, "pass").await;
    assert_eq!(gateway.get("/orders/o").await["status"], "OPEN");
    shop::assert_wholly_undone(sandbox, "o").await;
}

#[tokio::test]
async fn a_buyer_who_passes_while_being_voided_keeps_the_order() {
    let World { gateway, sandbox, .. } = &World::with("providers.main.action_timeout = '1s'").await;
    sandbox.fail_once("void", "hang").await;
    let (click, waiting) = challenged(gateway, "o").await;
    sandbox.holds(1).await;
    submit(sandbox, &waiting, "pass").await;
    sandbox.release().await;
    click.settled().await.expect(200);
    sandbox.assert_charged_once("o").await;
}
