//! The failure codes that say how a provider refused.

use serde_json::json;

use super::service::Service;
use crate::harness::payments::*;
use crate::harness::*;

#[tokio::test]
async fn a_refused_capture_and_a_refused_refund_are_named() {
    let World { gateway, sandbox, .. } = &shop::setup("30s").start().await;
    sandbox.fail_once("capture", "refuse").await;
    let failed = gateway.checkout("k", order("o")).await.expect_problem(402, "payment_failed");
    assert_has(
        &failed["payment"],
        json!({"status": "VOIDED", "failure": {"source": "provider", "code": "capture_refused"}}),
    );

    let payment = pay(gateway, "o").await;
    sandbox.fail_once("refund", "refuse").await;
    let failed = refund(gateway, &payment, "r", json!({})).await.expect(402);
    assert_eq!(failed["refund"]["failure"]["code"], "refund_refused");
    sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_request_that_the_provider_turns_down_unread_frees_the_order() {
    let provider = Service::start();
    let world = World::with(&format!("providers.main.url = '{}'", provider.url())).await;
    for (status, source, code) in
        [(400, "provider", "rejected"), (401, "gateway", "provider_misconfigured")]
    {
        provider.answers("unsigned", &[status]);
        let failed = world.gateway.checkout(code, order("o")).settled().await.expect(402);
        assert_has(
            &failed["payment"],
            json!({"status": "FAILED", "failure": {"source": source, "code": code}}),
        );
    }
}
