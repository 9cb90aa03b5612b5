//! One merchant's trouble is no other's. The trouble lasts until the test ends, so a checkout that
//! waited for it would never be answered.

use serde_json::json;

use crate::harness::{Call, KEY, OTHER_KEY, Sandbox, World, order};

const THIRD_KEY: &str = "sk_test_third_0123456789abcdef";

/// `shop` and `third` use the world's sandbox, and `other` the one that is returned.
async fn apart(config: &str) -> (World, Sandbox) {
    let own = Sandbox::start().await;
    let merchants = format!(
        r#"providers.main.timeout = "10m"
        providers.own = {{ kind = "http", url = "{}" }}
        merchants.other.providers = ["own"]
        merchants.third = {{ secret_keys = ["{THIRD_KEY}"], providers = ["main"] }}"#,
        own.url()
    );
    (World::setup().shop().config(&merchants).config(config).start().await, own)
}

async fn assert_other_is_served(world: &World, provider: &Sandbox) {
    for id in ["theirs-1", "theirs-2", "theirs-3"] {
        world.gateway.checkout(id, order(id)).bearer(OTHER_KEY).await.expect(200);
        provider.assert_charged_once(id).await;
    }
}

/// Starts orders that hang in the sandbox, until one is shed. Returns how many hang.
async fn fill(world: &World, key: &str, mut hanging: usize) -> usize {
    loop {
        let id = format!("stuck-{hanging}");
        let checkout = world.gateway.checkout(&id, order(&id)).bearer(key).spawn();
        tokio::select! {
            () = world.sandbox.holds(hanging + 1) => hanging += 1,
            shed = checkout => {
                shed.unwrap().unwrap().expect_problem(429, "overloaded");
                return hanging;
            }
        }
    }
}

#[tokio::test]
async fn a_storm_on_one_order_is_shed_and_others_are_served() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let (world, own) = apart(r#"server.wait = "10m""#).await;
    world.sandbox.fail_once("authorize", "hang").await;
    let click = world.gateway.checkout("key", order("hot"));
    let clicks: Vec<_> = std::iter::repeat_n(click, 1100).map(Call::spawn).collect();
    let (first_answered, ..) = futures_util::future::select_all(clicks).await;
    first_answered.unwrap().unwrap().expect_problem(429, "overloaded");

    assert_other_is_served(&world, &own).await;
    world.sandbox.holds(1).await;
    world.gateway.checkout("calm", order("calm")).await.expect(200);
}

#[tokio::test]
async fn two_merchants_with_a_dead_provider_leave_room_for_a_third() {
    let (world, own) = apart("server.max_active_orders = 24").await;
    world.sandbox.add_rule(json!({"on": "authorize", "fault": "hang"})).await;
    let hanging = fill(&world, KEY, 0).await;
    assert_eq!(fill(&world, THIRD_KEY, hanging).await, 24);

    assert_other_is_served(&world, &own).await;
}

#[tokio::test]
async fn a_hanging_step_leaves_room_at_the_same_provider() {
    let config = r#"server.max_active_orders = 24
        providers.main.max_in_flight = 4
        merchants.other.providers = ["main"]
        [[merchants.shop.steps]]
        name = "inventory"
        phase = "before_capture"
        url = "{sandbox}/shop/inventory"
        secret = "{signing_secret}"
        timeout = "4m""#;
    let (world, _) = apart(config).await;
    world.sandbox.add_rule(json!({"on": "inventory.do", "fault": "hang"})).await;
    assert_eq!(fill(&world, KEY, 0).await, 18);

    assert_other_is_served(&world, &world.sandbox).await;
}

#[tokio::test]
async fn a_backlog_of_look_ups_that_hang_leaves_room() {
    let (mut world, own) = apart("").await;
    world.sandbox.add_rule(json!({"on": "authorize", "fault": "hang"})).await;
    for id in (0..30).map(|number| format!("backlog-{number}")) {
        world.gateway.checkout(&id, order(&id)).spawn();
    }
    world.sandbox.holds(30).await;
    world.gateway.kill();
    world.sandbox.add_rule(json!({"on": "lookup", "fault": "hang"})).await;
    world.reconfigure("server.max_active_orders = 24");
    world.gateway.restart().await;
    world.sandbox.holds(60).await;

    assert_other_is_served(&world, &own).await;
}
