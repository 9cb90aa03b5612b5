//! Which refusals of a capture or a refund are final.

use serde_json::json;

use crate::harness::payments::*;
use crate::harness::*;

const API_KEY: &str = "provider-key";

async fn behind(front: &Front, setup: Setup) -> World {
    let world = setup.config(&front.config(&[API_KEY])).start().await;
    front.state().accounts.insert(API_KEY, world.sandbox.address);
    world
}

/// The provider refuses `request` only once a second process has taken up its payment.
async fn refuse_slowly(world: &World, front: &Front, request: Call, code: &'static str) -> Answer {
    let _second = world.another_gateway().await;
    let path = if code == "not_refundable" { "/refunds" } else { "/capture" };
    front.state().refusal = Some((path, 409, code));
    front.state().is_slow = true;
    request.clone().spawn();
    let has_looked = async || world.sandbox.ledger("o").await.calls.lookup > 2;
    until("the other process has looked or resent", async || {
        world.database.end_leases().await;
        has_looked().await || front.state().refused > 1
    })
    .await;
    front.state().is_slow = false;
    let answer = request.settled().await;
    assert_eq!(front.state().refused, 1, "it was resent");
    answer
}

#[tokio::test]
async fn a_slow_refusal_of_a_refund_is_final_with_two_processes() {
    let front = Front::start();
    let world = behind(&front, World::setup()).await;
    let request = refund(&world.gateway, &pay(&world.gateway, "o").await, "r", json!({}));
    let refused = refuse_slowly(&world, &front, request, "not_refundable").await.expect(402);
    assert_eq!(refused["refund"]["failure"]["code"], "refund_refused");
    world.sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_slow_refusal_of_an_automatic_capture_is_final_with_two_processes() {
    let front = Front::start();
    let world = behind(&front, shop::setup("30s")).await;
    let request = world.gateway.checkout("k", shop::basket("o"));
    let refused = refuse_slowly(&world, &front, request, "not_capturable").await.expect(402);
    assert_eq!(refused["payment"]["failure"]["code"], "capture_refused");
    shop::assert_wholly_undone(&world.sandbox, "o").await;
}

#[tokio::test]
async fn the_request_of_a_process_that_died_is_resent_without_waiting_for_its_timeout() {
    let mut world = World::with("providers.main.timeout = '10m'").await;
    let second = world.another_gateway().await;
    let payment = pay(&world.gateway, "o").await;
    world.sandbox.fail_once("refund", "hang").await;
    refund(&world.gateway, &payment, "r", json!({})).spawn();
    until("the other process has looked", async || {
        world.database.end_leases().await;
        world.sandbox.ledger("o").await.calls.lookup > 0
    })
    .await;
    world.gateway.kill();
    refund(&second, &payment, "r", json!({})).settled().await.expect(200);
    world.sandbox.assert_money("o", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn our_own_bad_credentials_fail_neither_a_capture_nor_a_refund() {
    let front = Front::start();
    let World { gateway, sandbox, .. } = &behind(&front, World::setup()).await;
    let payment = &hold(gateway, "o").await;
    for (path, request) in [
        ("/capture", capture(gateway, payment, "c", json!({}))),
        ("/refunds", refund(gateway, payment, "r", json!({}))),
    ] {
        front.state().refusal = Some((path, 403, "key_lacks_permission"));
        front.state().refused = 0;
        let answer = request.clone().spawn();
        until("it is tried again", async || front.state().refused > 1 || answer.is_finished())
            .await;
        front.state().refusal = None;
        request.settled().await.expect(200);
    }
    sandbox.assert_money("o", AMOUNT, AMOUNT).await;
}
