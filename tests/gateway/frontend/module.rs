//! `payonce.js` in Chromium, on another origin than the gateway's.

use serde_json::json;

use super::client_secret;
use super::shop::{ORDER, Shop};
use crate::harness::AMOUNT;

const KEPT_KEYS: &str = "return Object.values(sessionStorage)";

#[tokio::test]
#[ignore = "needs chromium"]
async fn rapid_clicks_are_one_charge_and_all_succeed() {
    let shop = Shop::open().await;
    shop.browser.shows(".resume", "nothing").await;
    shop.pay_and_hang().await;
    let clicks = "for (let n = 0; n < 18; n++) document.getElementById('pay').click()";
    shop.browser.run(clicks, &[]).await;
    shop.world.sandbox.release().await;
    shop.outcomes(19).await;
    shop.pay("tok_too_late").await;
    assert_eq!(shop.outcomes(20).await, vec![shop.charge(1).await; 20]);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_second_tab_follows_the_payment_that_won() {
    let shop = Shop::open().await;
    let tabs = &shop.browser.client;
    let first = tabs.window().await.unwrap();
    shop.pay_and_hang().await;

    tabs.switch_to_window(tabs.new_window(true).await.unwrap().handle).await.unwrap();
    shop.visit(&client_secret(&shop.world.gateway, ORDER, json!({})).await).await;
    shop.browser.find(".ready").await;
    shop.browser
        .run("options = {...options, onUpdate: () => document.body.id = 'following'}", &[])
        .await;
    shop.pay("tok_another_card").await;
    shop.browser.find("#following").await;
    shop.world.sandbox.release().await;

    assert_eq!(shop.outcomes(1).await, [shop.charge(1).await]);
    tabs.switch_to_window(first).await.unwrap();
    assert_eq!(shop.outcomes(1).await, [shop.charge(1).await]);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_reload_keeps_the_key_and_finds_the_payment() {
    let shop = Shop::open_with("server.wait = '100ms'", json!({})).await;
    shop.pay_and_hang().await;
    let key = shop.browser.run(KEPT_KEYS, &[]).await;
    assert!(key[0].is_string(), "{key}");

    shop.browser.client.refresh().await.unwrap();
    shop.browser.shows("#state", "AUTHORIZING").await;
    shop.pay("tok_ok").await;
    assert_eq!(shop.browser.run(KEPT_KEYS, &[]).await, key);
    shop.world.sandbox.release().await;
    assert_eq!(shop.outcomes(1).await, [shop.charge(1).await]);
    shop.browser.shows(".resume", &shop.charge(1).await).await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn another_card_after_a_reload_follows_the_first() {
    let shop = Shop::open().await;
    shop.pay_and_hang().await;
    shop.browser.client.refresh().await.unwrap();
    shop.pay("tok_another_card").await;
    shop.world.sandbox.release().await;
    assert_eq!(shop.outcomes(1).await, [shop.charge(1).await]);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_challenge_is_failed_then_passed() {
    let shop = Shop::open().await;
    shop.pay("tok_3ds").await;
    shop.browser.click("#fail").await;
    shop.browser.shows(".resume", "payment_failed declined").await;
    shop.world.sandbox.assert_not_charged(ORDER).await;

    shop.pay("tok_3ds").await;
    shop.browser.click("#pass").await;
    assert_eq!(shop.browser.shows(".resume", "CAPTURED").await, shop.charge(2).await);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_buyer_who_backs_out_of_a_challenge_can_return_to_it_or_pay_another_way() {
    let shop = Shop::open().await;
    for _ in 0..2 {
        shop.pay("tok_3ds").await;
        shop.browser.find("#pass").await;
        shop.browser.client.back().await.unwrap();
    }
    shop.browser.click(".ready #abandon").await;
    shop.browser.shows(".abandon", "VOIDED").await;
    shop.pay("tok_ok").await;
    shop.browser.shows("#outcomes", "CAPTURED").await;
    shop.browser.shows("#outcomes", &shop.charge(2).await).await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn each_decline_renews_the_key_and_blocked_storage_does_no_harm() {
    let shop = Shop::open().await;
    for clicks in 1..=2 {
        shop.pay("tok_declined").await;
        assert_eq!(shop.outcomes(clicks).await[clicks - 1], "payment_failed declined");
    }
    let block = "Object.defineProperty(window, 'sessionStorage', {get() { throw Error() }})";
    shop.browser.run(block, &[]).await;
    shop.pay("tok_ok").await;
    assert_eq!(shop.outcomes(3).await[2], shop.charge(3).await);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_dropped_connection_is_retried_and_a_lasting_one_reported() {
    let shop = Shop::open().await;
    shop.browser.run("options.retryFor = 0", &[]).await;
    shop.pay_and_hang().await;
    shop.network.down();
    assert!(shop.outcomes(1).await[0].starts_with("unreachable"));

    let count_failures = "options.retryFor = 60000; const real = fetch;
        fetch = (...all) => real(...all).catch(error => { document.body.id = 'failed'; throw error })";
    shop.browser.run(count_failures, &[]).await;
    shop.pay("tok_ok").await;
    shop.browser.find("#failed").await;
    shop.network.up();
    shop.world.sandbox.release().await;
    assert_eq!(shop.outcomes(2).await[1], shop.charge(1).await);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_manual_capture_ends_at_its_hold_and_a_bad_secret_is_readable() {
    let shop = Shop::open_with("", json!({"capture": "manual"})).await;
    shop.pay("tok_ok").await;
    assert!(shop.outcomes(1).await[0].starts_with("AUTHORIZED"));
    assert_eq!(shop.world.sandbox.ledger(ORDER).await.held, AMOUNT);

    shop.visit("cs_wrong").await;
    shop.browser.shows(".resume", "unauthorized the client secret was altered").await;
}
