//! Messages that race with the end of an order's actor.

use serde_json::json;

use crate::harness::payments::*;
use crate::harness::*;

async fn with_failpoint(failpoint: &str) -> World {
    World::setup().env("FAILPOINTS", failpoint).start().await
}

async fn assert_no_actor_is_left(gateway: &Gateway) {
    until("every actor has stopped, with nothing queued", async || {
        let shards = gateway.admin("GET", "/admin/shards").await;
        ["actors", "queued"].iter().flat_map(|it| each(&shards["shards"], it)).all(|n| n == 0)
    })
    .await;
}

#[tokio::test]
async fn a_message_for_an_actor_that_is_stopping_is_not_lost() {
    for action in ["3*sleep(300)", "3*panic"] {
        let World { gateway, sandbox, .. } =
            &with_failpoint(&format!("order_actor_stops={action}")).await;
        gateway.checkout("k1", card("o", "tok_declined")).await.expect(402);
        let payment = path_of(&gateway.checkout("k2", order("o")).await.expect(200));
        refund(gateway, &payment, "r", json!({"amount": 100})).await.expect(200);
        sandbox.assert_money("o", AMOUNT, 100).await;
        assert_no_actor_is_left(gateway).await;
    }
}

#[tokio::test]
async fn clicks_that_wait_on_an_actor_that_panics_are_all_answered() {
    // The sleep lets the other clicks reach the mailbox.
    let setup = World::setup().env("FAILPOINTS", "order_actor_receives=1*sleep(500)->1*panic");
    let World { gateway, sandbox, .. } = &setup.config(SHORT_TIMEOUT).start().await;
    let answers = Call::all(vec![gateway.checkout("k", order("o")); 20]).await;
    gateway.logged("an order's actor panicked").await;
    assert!(answers.iter().all(|answer| answer.bytes == answers[0].bytes), "{answers:#?}");
    // The panic may have taken the authorization with it.
    match answers[0].status {
        200 => sandbox.assert_charged_once("o").await,
        _ => {
            answers[0].clone().expect_problem(402, "payment_failed");
            sandbox.assert_not_charged("o").await;
        }
    }
    assert_no_actor_is_left(gateway).await;
}

#[tokio::test]
async fn a_result_that_a_panic_lost_is_looked_up() {
    let World { gateway, sandbox, .. } =
        &with_failpoint("order_actor_receives=1*off->1*panic").await;
    gateway.checkout("k", order("o")).await.expect(200);
    let calls = sandbox.ledger("o").await.calls;
    assert!(calls.authorize == 1 && calls.lookup > 0, "{calls:?}");
}

#[tokio::test]
async fn a_panic_in_a_read_leaves_no_dead_actor() {
    let mut world = with_failpoint("order_is_decoded=1*panic").await;
    let payment = pay(&world.gateway, "o").await;
    world.gateway.restart().await;
    refund(&world.gateway, &payment, "r", json!({"amount": 100})).await.expect(200);
    world.gateway.logged("an order's actor panicked").await;
    world.sandbox.assert_money("o", AMOUNT, 100).await;
    assert_no_actor_is_left(&world.gateway).await;
}

#[tokio::test]
async fn a_request_that_always_panics_is_a_500_and_costs_nothing_else() {
    let World { gateway, sandbox, .. } = &with_failpoint("order_actor_receives=3*panic").await;
    gateway.checkout("k", order("o")).await.expect_problem(500, "internal_error");
    sandbox.assert_not_charged("o").await;
    gateway.checkout("k", order("o")).await.expect(200);
    assert_no_actor_is_left(gateway).await;
}

#[tokio::test]
async fn the_shard_count_changes_under_running_payments() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let resize = |count| gateway.admin("PUT", "/admin/shards").json(json!({"count": count}));
    keep_failing(sandbox, "authorize", "hang").await;
    let clicks = || ["a", "b", "c", "d"].map(|id| gateway.checkout(id, order(id)));
    let running = tokio::spawn(Call::all(clicks()));
    sandbox.holds(4).await;

    resize(0).await.expect_problem(400, "invalid_request");
    assert_eq!(each(&resize(1).await.expect(200)["shards"], "accepting"), [true, false]);
    let joining = tokio::spawn(Call::all(clicks()));
    end_faults(sandbox).await;
    for (first, second) in running.await.unwrap().into_iter().zip(joining.await.unwrap()) {
        assert_eq!(first.expect(200).bytes, second.bytes);
    }
    assert_eq!(sandbox.summary().await.calls.authorize, 4);
}
