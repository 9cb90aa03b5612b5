//! What becomes of a webhook's backlog when the configuration changes.

use serde_json::{Value, json};

use super::receiver::Receiver;
use super::{all_delivered, committed, deliveries, pay_and_refund_twice, plant};
use crate::harness::payments::{assert_has, pay};
use crate::harness::{Call, Gateway, Process, World, eventually, until};

/// So slow that no test sees a retry that the back-off caused.
const NO_RETRIES: &str = "retry = { first_delay = '1h', max_delay = '1h' }\n";
const NO_WEBHOOKS: &str = "merchants.shop.webhooks = []";

fn named(receiver: &Receiver, name: Option<&str>) -> String {
    receiver.config() + &name.map(|name| format!("name = '{name}'\n")).unwrap_or_default()
}

fn failing() -> Receiver {
    let receiver = Receiver::start();
    receiver.answer(|_| Some(404));
    receiver
}

async fn start(webhooks: &str) -> World {
    World::setup().config(NO_RETRIES).config(webhooks).start().await
}

async fn restart_with(world: &mut World, webhooks: &str) {
    assert!(world.gateway.terminate().await.status.success());
    world.reconfigure(webhooks);
    world.gateway.restart().await;
}

async fn parked(gateway: &Gateway, orders: u64) {
    until(&format!("{orders} orders are parked"), async || {
        let all = deliveries(gateway).await;
        all.iter().map(|it| it["parkedOrders"].as_u64().unwrap()).sum::<u64>() == orders
    })
    .await;
}

async fn cases(gateway: &Gateway) -> Vec<Value> {
    gateway.admin("GET", "/admin/reviews").await.expect(200)["items"].as_array().unwrap().clone()
}

async fn metric(gateway: &Gateway, name: &str) -> f64 {
    let text = gateway.admin("GET", "/metrics").await.expect(200).text();
    text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap()
}

/// Every event has reached it in order, and nothing is left for anybody.
async fn has_everything(receiver: &Receiver, world: &World, gateway: &Gateway) {
    let expected = committed(world).await;
    until("every event has arrived in order", async || receiver.taken() == expected).await;
    all_delivered(gateway).await;
    assert_eq!(cases(gateway).await, [] as [Value; 0]);
}

fn orders_sent_to(receiver: &Receiver) -> Vec<Value> {
    receiver.tries().iter().map(|it| it.event["orderId"].clone()).collect()
}

#[tokio::test]
async fn a_corrected_url_gets_the_parked_and_the_unsent_with_or_without_a_name() {
    let name = Some("shipping");
    for (before, after) in [(None, None), (name, name), (None, name), (name, None)] {
        let (wrong, right) = (failing(), Receiver::start());
        let mut world = start(&named(&wrong, before)).await;
        pay_and_refund_twice(&world.gateway, "parked").await;
        parked(&world.gateway, 1).await;
        world.gateway.kill();
        plant(&world.database.connect().await, "unsent-", 3).await;

        world.reconfigure(&named(&right, after));
        world.gateway.restart().await;
        pay(&world.gateway, "new").await;
        has_everything(&right, &world, &world.gateway).await;
        assert_eq!(deliveries(&world.gateway).await[0]["name"], json!(after));
    }
}

#[tokio::test]
async fn naming_renaming_moving_and_moving_back_neither_lose_nor_repeat() {
    let (here, there) = (Receiver::start(), Receiver::start());
    let mut world = start(&here.config()).await;
    for (id, receiver, name) in [
        ("named", &here, Some("a")),
        ("renamed", &here, Some("b")),
        ("moved", &there, Some("b")),
        ("back", &here, Some("b")),
        ("unnamed", &here, None),
    ] {
        assert!(world.gateway.terminate().await.status.success());
        plant(&world.database.connect().await, id, 1).await;
        world.reconfigure(&named(receiver, name));
        world.gateway.restart().await;
        all_delivered(&world.gateway).await;
    }
    assert_eq!(orders_sent_to(&here), ["named1", "renamed1", "back1", "unnamed1"]);
    assert_eq!(orders_sent_to(&there), ["moved1"]);
}

#[tokio::test]
async fn a_rolling_restart_delivers_to_the_corrected_url_while_old_processes_come_and_go() {
    let (wrong, right) = (failing(), Receiver::start());
    let mut world = start(&wrong.config()).await;
    pay_and_refund_twice(&world.gateway, "before").await;
    parked(&world.gateway, 1).await;
    // A place is saved a moment after its events are parked, and until then they may repeat.
    let is_saved = async || world.database.count("event_endpoints where sequence = 3").await == 1;
    until("the place is saved", is_saved).await;

    world.reconfigure(&right.config());
    let new = world.another_gateway().await;
    pay_and_refund_twice(&world.gateway, "during").await;
    has_everything(&right, &world, &new).await;

    restart_with(&mut world, &wrong.config()).await;
    pay(&world.gateway, "old-again").await;
    assert!(world.gateway.terminate().await.status.success());
    pay(&new, "after").await;
    has_everything(&right, &world, &new).await;
    assert_eq!(right.tries().len(), 8);
}

#[tokio::test]
async fn a_deploy_that_fails_leaves_the_running_process_its_webhook() {
    let (running, never) = (Receiver::start(), failing());
    let world = start(&running.config()).await;
    world.reconfigure(&never.config());
    world.another_gateway().await.kill();
    pay(&world.gateway, "order-1").await;
    has_everything(&running, &world, &world.gateway).await;
}

#[tokio::test]
async fn correcting_one_webhook_leaves_the_others_alone() {
    let (fine, wrong, right) = (Receiver::start(), failing(), Receiver::start());
    let mut world = start(&(wrong.config() + &fine.config())).await;
    pay(&world.gateway, "order-1").await;
    parked(&world.gateway, 1).await;
    fine.takes("order-1", 1).await;
    restart_with(&mut world, &(fine.config() + &right.config())).await;
    has_everything(&right, &world, &world.gateway).await;
    assert_eq!(orders_sent_to(&fine), ["order-1"]);
}

#[tokio::test]
async fn two_unnamed_urls_that_change_at_once_each_get_both_backlogs() {
    let (ahead, behind) = (Receiver::start(), Receiver::start());
    ahead.answer(|event| Some(if event["sequence"] == 3 { 500 } else { 200 }));
    behind.answer(|_| None);
    let mut world = start(&(ahead.config() + &behind.config())).await;
    pay_and_refund_twice(&world.gateway, "order-1").await;
    until("the last event has failed", async || ahead.tries().len() == 3).await;

    let (one, other) = (Receiver::start(), Receiver::start());
    restart_with(&mut world, &(one.config() + &other.config())).await;
    has_everything(&one, &world, &world.gateway).await;
    has_everything(&other, &world, &world.gateway).await;
}

#[tokio::test]
async fn named_webhooks_that_trade_urls_keep_their_own_backlogs() {
    let (first, second) = (failing(), Receiver::start());
    let mut world = start(&(named(&first, Some("a")) + &named(&second, Some("b")))).await;
    pay(&world.gateway, "order-1").await;
    parked(&world.gateway, 1).await;
    second.takes("order-1", 1).await;
    restart_with(&mut world, &(named(&second, Some("a")) + &named(&first, Some("b")))).await;
    all_delivered(&world.gateway).await;
    assert_eq!((first.tries().len(), second.tries().len()), (1, 2));
}

#[tokio::test]
async fn a_backlog_without_a_successor_is_a_case_until_an_operator_gives_it_up() {
    const UNSENT: i32 = 2500;
    let wrong = failing();
    let mut world = start(&wrong.config()).await;
    pay_and_refund_twice(&world.gateway, "parked").await;
    parked(&world.gateway, 1).await;
    world.gateway.kill();
    plant(&world.database.connect().await, "unsent-", UNSENT).await;
    world.reconfigure(NO_WEBHOOKS);
    world.gateway.restart().await;
    let gateway = &world.gateway;
    pay(gateway, "never-meant-for-it").await;

    let case = eventually("it is a case", async || cases(gateway).await.pop()).await;
    assert_has(
        &case,
        json!({"merchant": "shop", "reason": "delivery_failed", "outcomes": ["skip_delivery"]}),
    );
    let endpoint = format!("http://{}/hook", wrong.address);
    assert_eq!(
        case["lastError"],
        format!("events wait for {endpoint}, which is no longer configured")
    );
    assert_has(
        &deliveries(gateway).await[0],
        json!({"endpoint": endpoint, "stranded": true, "parkedOrders": 1}),
    );
    assert_eq!(metric(gateway, "payonce_reviews_open").await, 1.0);
    assert!(metric(gateway, "payonce_outbox_oldest_seconds").await > 0.0);

    let path = format!("/admin/reviews/{}", case["reviewId"].as_str().unwrap());
    let resolve = |outcome| -> Call {
        let body = json!({"outcome": outcome, "operator": "kim", "note": "service closed"});
        gateway.admin("POST", &format!("{path}/resolve")).json(body)
    };
    gateway.admin("POST", &format!("{path}/retry")).await.expect_problem(409, "invalid_state");
    resolve("charged").await.expect_problem(409, "invalid_state");
    resolve("skip_delivery").await.expect(200);
    resolve("skip_delivery").await.expect_problem(409, "invalid_state");
    assert_eq!((cases(gateway).await, deliveries(gateway).await), (vec![], vec![]));
    assert_eq!(world.database.count("skipped_events").await, 3 + i64::from(UNSENT));
    let story = gateway.admin("GET", "/admin/orders/shop/parked").await.expect(200);
    assert_eq!(story["timeline"].as_array().unwrap().last().unwrap()["cause"], "skip_delivery");
}

#[tokio::test]
async fn a_stranded_backlog_waits_for_its_own_name() {
    let (wrong, unrelated, right) = (failing(), Receiver::start(), Receiver::start());
    let mut world = start(&named(&wrong, Some("shipping"))).await;
    pay(&world.gateway, "before").await;
    parked(&world.gateway, 1).await;
    let mail = named(&unrelated, Some("mail"));
    restart_with(&mut world, &mail).await;
    pay(&world.gateway, "between").await;
    unrelated.takes("between", 1).await;
    assert_eq!(cases(&world.gateway).await.len(), 1);

    restart_with(&mut world, &(mail + &named(&right, Some("shipping")))).await;
    has_everything(&right, &world, &world.gateway).await;
    assert_eq!(orders_sent_to(&unrelated), ["between"]);
}

#[tokio::test]
async fn a_webhook_that_leaves_with_nothing_pending_is_no_case_and_has_no_heir() {
    let (old, new) = (Receiver::start(), Receiver::start());
    let mut world = start(&old.config()).await;
    pay(&world.gateway, "before").await;
    all_delivered(&world.gateway).await;
    restart_with(&mut world, NO_WEBHOOKS).await;
    pay(&world.gateway, "between").await;
    assert_eq!((cases(&world.gateway).await, deliveries(&world.gateway).await), (vec![], vec![]));

    restart_with(&mut world, &new.config()).await;
    pay(&world.gateway, "after").await;
    all_delivered(&world.gateway).await;
    assert_eq!(orders_sent_to(&new), ["after"]);

    restart_with(&mut world, &(new.config() + &old.config())).await;
    has_everything(&old, &world, &world.gateway).await;
}

#[tokio::test]
async fn a_name_is_plain_and_used_once() {
    let (world, one, other) = (World::start().await, Receiver::start(), Receiver::start());
    for (second, expected) in [("a", "no earlier webhook has"), ("a/b", "[A-Za-z0-9_-]")] {
        world.reconfigure(&(named(&one, Some("a")) + &named(&other, Some(second))));
        let ended = Process::run(&world.gateway.command(&["check"])).await;
        assert!(!ended.status.success());
        assert!(
            ended.stderr.contains("webhooks.1.name") && ended.stderr.contains(expected),
            "{ended:?}"
        );
    }
}

#[tokio::test]
async fn a_rollback_of_two_unnamed_urls_loses_nothing() {
    // In this order, each new URL is taken for the other webhook's correction.
    let mut old = [Receiver::start(), Receiver::start()];
    old.sort_by_key(|it| std::cmp::Reverse(it.address.to_string()));
    let ([shipping, mail], typo, new_mail) = (old, failing(), Receiver::start());
    let before = shipping.config() + &mail.config();
    let mut world = start(&before).await;
    restart_with(&mut world, &(typo.config() + &new_mail.config())).await;
    pay(&world.gateway, "order-1").await;
    parked(&world.gateway, 1).await;
    new_mail.takes("order-1", 1).await;
    restart_with(&mut world, &before).await;
    shipping.takes("order-1", 1).await;
}

#[tokio::test]
async fn a_webhook_that_an_unrelated_one_replaced_goes_on_where_it_stopped() {
    let (shipping, analytics) = (Receiver::start(), Receiver::start());
    let config = named(&shipping, Some("shipping"));
    let mut world = start(&config).await;
    restart_with(&mut world, &analytics.config()).await;
    pay(&world.gateway, "order-1").await;
    analytics.takes("order-1", 1).await;
    restart_with(&mut world, &config).await;
    shipping.takes("order-1", 1).await;
}
