//! Outcomes that nobody saw.

use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpSocket;

use crate::harness::payments::*;
use crate::harness::*;

#[tokio::test]
async fn an_answer_that_cannot_be_trusted_is_looked_up_and_never_resent() {
    let World { gateway, sandbox, .. } = &World::start().await;
    for fault in [
        "act_then_drop",
        "act_then_error",
        "garbage",
        "huge_body",
        "wrong_amount",
        "wrong_currency",
        "wrong_reference",
    ] {
        sandbox.fail_once("authorize", fault).await;
        pay(gateway, fault).await;
        let calls = sandbox.ledger(fault).await.calls;
        assert!(calls.authorize == 1 && calls.lookup > 0, "{fault}: {calls:?}");
        sandbox.assert_charged_once(fault).await;
    }
}

#[tokio::test]
async fn an_unknown_payment_is_a_202_and_keeps_its_order_locked() {
    let World { gateway, sandbox, .. } = &World::with(SHORT_WAIT).await;
    keep_failing(sandbox, "lookup", "hang").await;
    let click = gateway.checkout("k", card("o", "tok_lost_reply"));
    let waiting = click.clone().await.expect(202);
    let payment = path_of(&waiting);
    assert_eq!(waiting.header("location"), Some(&*payment));
    assert!(waiting.header("retry-after").is_some());

    gateway.reaches(&payment, "status", "UNKNOWN").await;
    gateway.checkout("k2", order("o")).await.expect_problem(409, "order_in_progress");
    end_faults(sandbox).await;
    gateway.reaches(&payment, "sagaState", "COMPLETED").await;
    click.await.expect(200);
    sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_request_that_arrives_after_a_not_found_still_pays() {
    let mut world = World::start().await;
    world.sandbox.fail_once("authorize", "hang").await;
    world.gateway.checkout("k", order("o")).spawn();
    world.sandbox.holds(1).await;
    world.gateway.restart().await;

    let World { gateway, sandbox, .. } = &world;
    sandbox.ledger_when("o", |line| line.calls.lookup >= 2).await;
    gateway.checkout("k2", order("o")).await.expect_problem(409, "order_in_progress");
    sandbox.release().await;
    gateway.reaches("/orders/o", "status", "PAID").await;
    sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_request_that_is_overdue_is_shut_out_before_the_order_is_freed() {
    let World { gateway, sandbox, .. } = &World::with(SHORT_TIMEOUT).await;
    sandbox.fail_once("authorize", "hang").await;
    let failed = gateway.checkout("k", order("o")).settled().await.expect(402);
    assert_has(
        &failed["payment"],
        json!({"status": "FAILED", "failure": {"source": "gateway", "code": "provider_timeout"}}),
    );
    assert!(sandbox.ledger("o").await.payments[0].shut_out);

    pay(gateway, "o").await;
    sandbox.release().await;
    sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_provider_that_did_nothing_is_tried_three_times_and_frees_the_order() {
    let World { gateway, sandbox, .. } = &World::start().await;
    sandbox.fail_once("authorize", "rate_limit").await;
    pay(gateway, "once").await;
    sandbox.assert_charged_once("once").await;

    keep_failing(sandbox, "authorize", "rate_limit").await;
    let failed = gateway.checkout("k", order("o")).await.expect(402);
    assert_eq!(failed["payment"]["failure"]["code"], "provider_unavailable");
    assert_eq!(sandbox.ledger("o").await.calls.authorize, 3);
    assert_eq!(gateway.get("/orders/o").await["status"], "OPEN");
}

#[tokio::test]
async fn a_kill_between_the_claim_and_the_call_frees_the_order_unaided() {
    let mut world = World::setup().config(SHORT_TIMEOUT).proxy_database().start().await;
    world.database_proxy().hold_from(Toward::Client, "the-order");
    world.gateway.checkout("k", order("the-order")).spawn();
    world.database_proxy().caught().await;
    world.gateway.kill();
    world.database_proxy().cut();
    world.gateway.restart().await;

    let freed = world.gateway.reaches("/orders/the-order", "status", "OPEN").await;
    assert_eq!(each(&freed["payments"], "status"), ["FAILED"]);
    assert_eq!(world.sandbox.ledger("the-order").await.calls.authorize, 0);
}

#[tokio::test]
async fn a_client_that_resets_its_connection_does_not_stop_its_payment() {
    let World { gateway, sandbox, .. } = &World::start().await;
    sandbox.fail_once("authorize", "hang").await;
    let body = order("o").to_string();
    let request = format!(
        "POST /payments/checkout HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer {KEY}\r\n\
         Idempotency-Key: k\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_zero_linger().unwrap();
    let mut client = socket.connect(gateway.address).await.unwrap();
    client.write_all(request.as_bytes()).await.unwrap();
    sandbox.holds(1).await;
    drop(client);

    gateway.checkout("k2", order("o")).await.expect_problem(409, "order_in_progress");
    sandbox.release().await;
    gateway.reaches("/orders/o", "status", "PAID").await;
    let calls = sandbox.ledger("o").await.calls;
    assert_eq!((calls.authorize, calls.lookup), (1, 0));
}
