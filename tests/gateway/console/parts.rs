//! The pages and gauges of deliveries, providers and settlements.

use serde_json::json;

use super::metrics::scrape;
use super::pages::{pay, sign_in, visit};
use super::{IMPATIENT, case_of};
use crate::browser::Browser;
use crate::harness::{Process, World, order, until};

const REFUSING_WEBHOOK: &str = r#"
    [[merchants.shop.webhooks]]
    url = "{sandbox}/no-such-hook"
    secret = "{signing_secret}"
"#;

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_stuck_delivery_shows_in_the_metrics_and_is_skipped_in_the_console() {
    let world = World::setup().config(IMPATIENT).config(REFUSING_WEBHOOK).start().await;
    pay(&world, "order-1", json!({})).await;
    case_of(&world.gateway, "order-1", "delivery_failed").await;
    let stuck = async || {
        let seen = scrape(&world.gateway).await;
        (seen["payonce_reviews_open"], seen["payonce_outbox_oldest_seconds"] > 0.0)
    };
    assert_eq!(stuck().await, (1.0, true));

    let browser = sign_in(&world).await;
    visit(&browser, "deliveries").await;
    assert!(browser.shows("main", "Retrying").await.contains("404"));
    resolve(&browser, "skip_delivery").await;
    visit(&browser, "deliveries").await;
    browser.shows("main", "Up to date").await;
    until("the gauges are back at zero", async || stuck().await == (0.0, false)).await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_provider_is_paused_and_resumed() {
    let world = World::start().await;
    let checkout = world.gateway.checkout("key-1", order("order-1"));
    let browser = sign_in(&world).await;
    visit(&browser, "providers").await;
    for (state, status) in [("Paused", 503), ("Working", 200)] {
        browser.click("main td button").await;
        browser.click("dialog .primary").await;
        browser.shows("main tbody", state).await;
        checkout.clone().await.expect(status);
    }
    world.sandbox.assert_charged_once("order-1").await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_closed_day_is_shown_and_a_difference_is_acknowledged() {
    let world = World::with("books.daily = false").await;
    pay(&world, "order-1", json!({"amount": 123_456, "currency": "USD"})).await;
    world.database.execute("UPDATE order_journal SET at = at - interval '1 day'").await;
    let stray =
        json!({"reference": "by-hand", "orderId": "order-2", "amount": 5, "currency": "USD"});
    world.sandbox.call("POST", "/sandbox/transactions").json(stray).await.expect(200);
    for (command, code) in [(&["settle", "--without-fees"][..], 0), (&["reconcile"], 1)] {
        let ran = Process::run(&world.gateway.command(command)).await;
        assert_eq!(ran.status.code(), Some(code), "{ran:?}");
    }
    assert_eq!(scrape(&world.gateway).await["payonce_reviews_open"], 1.0);

    let browser = sign_in(&world).await;
    visit(&browser, "settlements").await;
    assert!(browser.shows("main", "1,234.56 USD").await.contains("Unknown"));
    resolve(&browser, "acknowledged").await;
    assert_eq!(scrape(&world.gateway).await["payonce_reviews_open"], 0.0);
}

/// The queue's only case.
async fn resolve(browser: &Browser, outcome: &str) {
    visit(browser, "reviews").await;
    browser.click("main td button.primary").await;
    browser.click(&format!("[value={outcome}]")).await;
    browser.fill("[name=operator]", "on-call").await;
    browser.fill("[name=note]", "Agreed with the merchant").await;
    browser.click("dialog .primary").await;
    browser.shows("main", "Nothing needs a person").await;
}
