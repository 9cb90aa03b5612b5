use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use super::{IMPATIENT, case_of, leave_unknown};
use crate::harness::{Gateway, KEY, Process, World, order, order_with, until};

const METRICS_TOKEN: &str = "metrics_test_0123456789abcdef";

const STEPS: &str = r#"
    [[merchants.shop.steps]]
    name = "inventory"
    phase = "before_capture"
    url = "{sandbox}/sandbox/steps/ok"
    secret = "{signing_secret}"
"#;

/// Each series, with its labels, and its value.
pub async fn scrape(gateway: &Gateway) -> BTreeMap<String, f64> {
    let text = gateway.admin("GET", "/metrics").await.expect(200).text();
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    let samples = samples.map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(series, value)| (series.to_owned(), value.parse().unwrap())).collect()
}

#[tokio::test]
async fn the_metrics_token_opens_the_metrics_and_nothing_else() {
    let World { gateway, .. } =
        &World::with(&format!("admin.metrics_token = '{METRICS_TOKEN}'")).await;
    gateway.admin("GET", "/metrics").bearer(METRICS_TOKEN).await.expect(200);
    gateway.admin("GET", "/metrics").bearer(KEY).await.expect(401);
    gateway.admin("GET", "/metrics").without("authorization").await.expect(401);
    gateway.get("/metrics").bearer(METRICS_TOKEN).await.expect(404);

    let paths = ["about", "activity", "backlog", "payments", "search?q=a", "reviews", "shards"];
    for path in paths.map(|path| format!("/admin/{path}")).iter().chain(&["/console".into()]) {
        gateway.admin("GET", path).await.expect(200);
        gateway.admin("GET", path).bearer(METRICS_TOKEN).await.expect(401);
        gateway.admin("GET", path).without("authorization").await.expect(401);
    }
}

#[tokio::test]
async fn checkouts_are_counted_by_answer_and_no_request_adds_a_series() {
    let World { gateway, .. } = &World::start().await;
    let click = async |id: &str| {
        gateway.checkout(id, order(id)).await.expect(200);
        gateway.checkout(id, order(id)).await.expect(200);
        gateway.checkout("another", order(id)).await.expect(409);
        let declined =
            order_with(&format!("{id}-declined"), json!({"paymentMethodToken": "tok_declined"}));
        gateway.checkout(&format!("{id}-declined"), declined).await.expect(402);
        gateway.checkout(id, order_with(id, json!({"provider": id}))).await;
        gateway.get(&format!("/{id}")).await.expect(404);
    };
    click("order-1").await;
    let before = scrape(gateway).await;
    click("order-2").await;
    let after = scrape(gateway).await;

    assert!(before.keys().eq(after.keys()));
    for result in ["paid", "replayed", "turned_away", "failed"] {
        assert_eq!(
            after[&format!("payonce_checkouts_total{{result=\"{result}\"}}")],
            2.0,
            "{result}"
        );
    }
    assert_eq!(after["payonce_checkout_seconds_count"], 4.0);
    until("the console's charts have the checkouts", async || {
        let activity = gateway.admin("GET", "/admin/activity").await;
        let is_busy = |it: &Value| it["paid"].as_f64() > Some(0.0);
        activity["samples"].as_array().unwrap().iter().any(is_busy)
    })
    .await;
}

#[tokio::test]
async fn every_process_reports_what_is_stuck_until_it_is_settled() {
    let world = World::setup().config(IMPATIENT).config(STEPS).start().await;
    let (gateway, sandbox) = (&world.gateway, &world.sandbox);
    let metadata = json!({"review": {"id": "x", "reason": "late_charge"}, "nul": "\0"});
    leave_unknown(&world, "unknown", json!({"metadata": metadata})).await;
    for on in ["capture", "void"] {
        sandbox.add_rule(json!({"on": on, "fault": "refuse", "orderId": "held"})).await;
    }
    gateway.checkout("held", order("held")).await;
    gateway.post("/orders/held/cancel").await;
    case_of(gateway, "held", "compensation_failed").await;

    let other = world.another_gateway().await;
    let gauges = async || {
        let seen = scrape(&other).await;
        [
            "payonce_payments_unknown",
            "payonce_payments_compensating",
            "payonce_reviews_open",
            "payonce_payment_reviews{reason=\"payment_unknown\"}",
            "payonce_payment_reviews{reason=\"compensation_failed\"}",
            "payonce_payment_reviews{reason=\"late_charge\"}",
        ]
        .map(|series| seen[series] as u8)
    };
    assert_eq!(gauges().await, [1, 1, 2, 1, 1, 0]);
    sandbox.set_faults(json!({})).await;
    until("nothing is stuck", async || gauges().await == [0; 6]).await;
}

#[tokio::test]
async fn without_the_database_its_gauges_are_absent_and_not_zero() {
    let mut world = World::setup().private_postgres().start().await;
    assert_eq!(scrape(&world.gateway).await["payonce_database_up"], 1.0);
    world.database.postgres().stop().await;
    let seen = scrape(&world.gateway).await;
    assert_eq!((seen["payonce_database_up"], seen["payonce_shards"]), (0.0, 2.0));
    assert!(!seen.contains_key("payonce_payments_unknown"));
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn a_scrape_is_well_formed_and_has_all_that_alerts_and_panels_use() {
    let world = World::with(STEPS).await;
    world.gateway.checkout("key-1", order("order-1")).await.expect(200);
    let text = world.gateway.admin("GET", "/metrics").await.text();

    let dashboard: Value =
        serde_json::from_str(include_str!("../../../config/grafana.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.filter_map(|panel| panel["targets"].as_array()).flatten();
    let rules = targets.enumerate().map(|(number, target)| {
        let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
        json!({"record": format!("panel:{number}"), "expr": query})
    });
    let rules =
        json!({"groups": [{"name": "panels", "rules": rules.collect::<Vec<_>>()}]}).to_string();

    let used = [&rules, include_str!("../../../config/alerts.yml")].join(" ");
    let words = used.split(|c: char| c != '_' && !c.is_ascii_alphanumeric());
    for name in words.filter(|word| word.starts_with("payonce_")) {
        assert!(text.lines().any(|line| line.split([' ', '{']).next() == Some(name)), "no {name}");
    }

    let folder = world.database.scratch.path();
    std::fs::write(folder.join("scrape"), text).unwrap();
    std::fs::write(folder.join("panels.yml"), rules).unwrap();
    let script = "promtool check metrics <scrape && promtool check rules panels.yml";
    let checked = Process::run(Command::new("sh").args(["-c", script]).current_dir(folder)).await;
    assert!(checked.status.success(), "{checked:?}");
}
