//! An operator's pause, and a provider's own.

use serde_json::json;

use crate::harness::{Call, Gateway, World, order, order_with, until};

fn pause(gateway: &Gateway, paused: bool) -> Call {
    gateway.admin("PUT", "/admin/providers/main").json(json!({"paused": paused}))
}

#[tokio::test]
async fn a_pause_reaches_every_process_outlives_a_restart_and_stops_only_new_checkouts() {
    let mut world = World::start().await;
    let other = world.another_gateway().await;
    let paid = world.gateway.checkout("paid", order("paid")).await.expect(200);
    assert_eq!(pause(&world.gateway, true).await.expect(200)["paused"], true);
    world.gateway.checkout("k", order("o")).await.expect_problem(503, "provider_unavailable");
    let mut tries = 0;
    until("the other process is paused", async || {
        tries += 1;
        other.checkout(&format!("k-{tries}"), order(&format!("o-{tries}"))).await.status == 503
    })
    .await;

    world.gateway.restart().await;
    let gateway = &world.gateway;
    gateway.checkout("k", order("o")).await.expect(503);
    assert_eq!(gateway.checkout("paid", order("paid")).await.bytes, paid.bytes);
    gateway
        .post(&format!("/payments/{}/refunds", paid.string("paymentId")))
        .key("r")
        .await
        .expect(200);
    let listed = json!({
        "name": "main", "kind": "http", "paused": true, "down": false, "inFlight": 0, "maxInFlight": 8192
    });
    assert_eq!(gateway.admin("GET", "/admin/providers").await["items"], json!([listed]));
    world.sandbox.assert_not_charged("o").await;

    pause(&other, false).await.expect(200);
    gateway.checkout("k", order("o")).settled().await.expect(200);
    world.sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_pause_needs_the_token_a_known_provider_and_a_boolean() {
    let World { gateway, .. } = &World::start().await;
    pause(gateway, true).without("authorization").await.expect(401);
    gateway.admin("GET", "/admin/providers").without("authorization").await.expect(401);
    pause(gateway, true).json(json!({"paused": "yes"})).await.expect(400);
    pause(gateway, true).json(json!({})).await.expect(400);
    gateway.admin("PUT", "/admin/providers/nobody").json(json!({"paused": true})).await.expect(404);
    gateway.checkout("k", order("o")).await.expect(200);
}

#[tokio::test]
async fn declines_and_lost_replies_never_pause_a_provider() {
    let world = World::start().await;
    for (token, status) in [("tok_declined", 402), ("tok_lost_reply", 200)] {
        for round in 0..3 {
            let click = |n| {
                let id = format!("{token}-{round}-{n}");
                world.gateway.checkout(&id, order_with(&id, json!({"paymentMethodToken": token})))
            };
            Call::all((0..10).map(click)).await.into_iter().for_each(|it| drop(it.expect(status)));
        }
    }
    assert!(!world.gateway.log().contains("is down"));
}

#[tokio::test]
async fn a_provider_that_hangs_is_paused_before_its_calls_time_out() {
    let world = World::with("providers.main.timeout = '10m'\nserver.wait = '100ms'").await;
    let gateway = &world.gateway;
    world.sandbox.add_rule(json!({"on": "provider", "fault": "hang"})).await;
    Call::all((0..5).map(|n| gateway.checkout(&format!("k-{n}"), order(&format!("o-{n}"))))).await;
    gateway.logged("is down").await;
    gateway.checkout("k", order("o")).await.expect_problem(503, "provider_unavailable");

    world.sandbox.set_faults(json!({})).await;
    gateway.checkout("k", order("o")).settled().await.expect(200);
    gateway.logged("is up again").await;
}
