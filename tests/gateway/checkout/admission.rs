use futures_util::future::select_all;

use crate::harness::payments::*;
use crate::harness::*;

/// Starts this many checkouts, which hang at the provider.
async fn occupy(world: &World, count: usize) {
    let rule = serde_json::json!({"on": "authorize", "fault": "hang", "times": count});
    world.sandbox.add_rule(rule).await;
    for id in (0..count).map(|n| format!("busy-{n}")) {
        world.gateway.checkout(&id, order(&id)).spawn();
    }
    world.sandbox.holds(count).await;
}

async fn assert_shed(gateway: &Gateway, id: &str) {
    let shed = gateway.checkout(id, order(id)).await.expect_problem(429, "overloaded");
    assert!(shed.header("retry-after").is_some());
    gateway.get(&format!("/orders/{id}")).await.expect(404);
}

#[tokio::test]
async fn a_full_provider_sheds_new_orders_before_they_claim_anything() {
    let mut world = World::with("providers.main.max_in_flight = 2").await;
    pay(&world.gateway, "earlier").await;
    world.gateway.restart().await;
    occupy(&world, 2).await;
    assert_shed(&world.gateway, "o").await;
    world.gateway.checkout("earlier", order("earlier")).await.expect(200);

    world.sandbox.release().await;
    pay(&world.gateway, "o").await;
}

#[tokio::test]
async fn one_merchant_cannot_take_all_of_a_process() {
    let world = World::with("server.max_active_orders = 8").await;
    occupy(&world, 6).await;
    assert_shed(&world.gateway, "o").await;
    world.gateway.checkout("k", order("theirs")).bearer(OTHER_KEY).await.expect(200);

    world.sandbox.release().await;
    pay(&world.gateway, "o").await;
}

#[tokio::test]
async fn one_order_has_room_for_1024_waiting_requests() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let world = World::with("server.wait = '10m'\nproviders.main.timeout = '10m'").await;
    occupy(&world, 1).await;
    let mut clicks = Vec::new();
    // In waves, or a starved test would open connections long before it writes to them.
    for _ in 0..33 {
        clicks.extend((0..32).map(|_| world.gateway.checkout("busy-0", order("busy-0")).spawn()));
        world.gateway.get("/healthz").await.expect(200);
    }
    let (shed, _, waiting) = select_all(clicks).await;
    shed.unwrap().unwrap().expect_problem(429, "overloaded");

    world.sandbox.release().await;
    let mut paid = 0;
    for click in waiting {
        let answer = click.await.unwrap().unwrap();
        assert!([200, 429].contains(&answer.status), "{answer:?}");
        paid += usize::from(answer.status == 200);
    }
    assert!(paid >= 1023, "only {paid} were let in beside the first");
    world.sandbox.assert_charged_once("busy-0").await;
}
