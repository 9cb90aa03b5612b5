//! The console in a real browser.

use serde_json::{Value, json};

use super::{IMPATIENT, leave_unknown};
use crate::browser::Browser;
use crate::harness::payments::{cancel, keep_failing};
use crate::harness::{ADMIN_TOKEN, World, order_with, shop, until};
use crate::providers::rig::{Kind, Rig};

const ENTER: char = '\u{e007}';
const MARKUP: &str = "<img src=x onerror=document.title='run'>&amp;/../?#%41";

pub async fn sign_in(world: &World) -> Browser {
    let browser = Browser::start().await;
    browser.open(&format!("http://{}/", world.gateway.admin_address)).await;
    browser.fill("#token", &format!(" {ADMIN_TOKEN} {ENTER}")).await;
    browser.shows("h1", "Overview").await;
    browser
}

pub async fn visit(browser: &Browser, page: &str) {
    browser.click(&format!("nav a[href='#/{page}']")).await;
}

pub async fn pay(world: &World, id: &str, fields: Value) {
    let key = uuid::Uuid::new_v4().to_string();
    world.gateway.checkout(&key, order_with(id, fields)).settled().await.expect(200);
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn an_operator_settles_an_unknown_payment_and_the_timeline_says_who() {
    let world = World::with(IMPATIENT).await;
    leave_unknown(&world, "order-1", json!({})).await;
    let browser = sign_in(&world).await;
    browser.shows("nav .counter", "1").await;
    visit(&browser, "reviews").await;
    browser.shows("main td", "Payment unknown").await;
    browser.click("main td button").await;
    browser.shows(".toast", "Trying again").await;

    browser.click("main td button.primary").await;
    browser.click("[value=charged]").await;
    browser.fill("[name=operator]", "on-call").await;
    browser.fill("[name=note]", " ").await;
    browser.click("dialog .primary").await;
    browser.shows("dialog .problem", "Note must say why").await;
    browser.fill("[name=note]", "Seen in the provider's dashboard").await;
    browser.click("dialog .primary").await;
    browser.shows("main", "Nothing needs a person").await;

    browser.fill("[type=search]", &format!("order-1{ENTER}")).await;
    browser.click("main td a").await;
    browser.shows(".heading", "Paid").await;
    browser.shows(".timeline", "charged, by on-call: Seen in the provider's dashboard").await;
    world.sandbox.assert_charged_once("order-1").await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn amounts_have_their_currencys_decimals_and_merchants_text_stays_text() {
    let world = World::start().await;
    let amounts = [
        (19_900_u64, "KRW", "19,900 KRW"),
        (5, "USD", "0.05 USD"),
        (1234, "KWD", "1.234 KWD"),
        (150_000, "IDR", "1,500.00 IDR"),
        (9_007_199_254_740_991, "EUR", "90,071,992,547,409.91 EUR"),
    ];
    for (amount, currency, _) in amounts {
        pay(&world, currency, json!({"amount": amount, "currency": currency})).await;
    }
    let browser = sign_in(&world).await;
    visit(&browser, "payments").await;
    for (.., shown) in amounts {
        browser.shows("main", shown).await;
    }

    for id in ["..", MARKUP] {
        let metadata = json!({"note": MARKUP, "user": 1_234_567_890_123_456_789_u64});
        pay(&world, id, json!({"description": MARKUP, "metadata": metadata})).await;
        browser.fill("[type=search]", &format!("{id}{ENTER}")).await;
        browser.shows("main td a", id).await;
        browser.click("main td a").await;
        assert_eq!(browser.shows(".facts", MARKUP).await.matches(MARKUP).count(), 2);
        browser.shows(".facts", "1234567890123456789").await;
        browser.shows("h1", id).await;
        assert_eq!(browser.count("main img").await, 0);
    }
    let markup = "try { document.body.innerHTML = '<i>' } catch (error) { return error.name }";
    assert_eq!(browser.run(markup, &[]).await, "TypeError");
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn the_pages_follow_the_gateway_and_another_site_cannot_act_on_it() {
    let mut world = World::start().await;
    let browser = sign_in(&world).await;
    pay(&world, "order-1", json!({})).await;
    browser.shows("#totals", "1 paid").await;

    visit(&browser, "shards").await;
    browser.find("main td").await;
    browser.fill("#count", &format!("5{ENTER}")).await;
    until("five shards are listed", async || browser.count("main tbody tr").await == 5).await;

    // The sandbox's origin plays the other site, in the tab that is signed in.
    let admin = format!("http://{}", world.gateway.admin_address);
    browser.open(&format!("{}/sandbox/ledger", world.sandbox.url())).await;
    let resize = r#"
        const request = {method: "PUT", body: '{"count": 1}', credentials: "include"};
        return fetch(arguments[0] + "/admin/shards", request).then(() => "sent", () => "stopped");
    "#;
    assert_eq!(browser.run(resize, &[json!(admin)]).await, "stopped");
    assert_eq!(world.gateway.admin("GET", "/admin/shards").await["count"], 5);
    let page = world.gateway.admin("GET", "/console").await;
    assert!(page.header("content-security-policy").unwrap().contains("frame-ancestors 'none'"));

    browser.open(&format!("{admin}/console#/shards")).await;
    browser.find("main td").await;
    assert!(browser.client.get_all_cookies().await.unwrap().is_empty());
    browser.click("aside button").await;
    browser.fill("#token", &format!("wrong{ENTER}")).await;
    browser.shows(".problem", "The admin token is wrong").await;
    browser.fill("#token", &format!("{ADMIN_TOKEN}{ENTER}")).await;
    browser.find("main td").await;
    world.gateway.kill();
    browser.shows("main .problem", "out of date").await;
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn an_operator_sees_all_that_is_stuck_and_names_the_step_that_was_undone() {
    let world = shop::setup("30s").config("retry.review_after = '300ms'").start().await;
    world.gateway.checkout("k", shop::basket("o")).await.expect(200);
    keep_failing(&world.sandbox, "refund", "error").await;
    keep_failing(&world.sandbox, "points.undo", "error").await;
    cancel(&world.gateway, "o").spawn();
    let browser = sign_in(&world).await;
    visit(&browser, "reviews").await;
    browser.shows("main", "step points: HTTP 500").await;

    browser.click("main td button.primary").await;
    browser.shows("dialog", "Refund of 19,900 KRW").await;
    browser.click("[value='undone points']").await;
    browser.fill("[name=operator]", "on-call").await;
    browser.fill("[name=note]", "Returned by hand").await;
    browser.click("dialog .primary").await;
    browser.shows(".toast", "The case stays").await;
    let timeline = world.gateway.admin("GET", "/admin/orders/shop/o").await.text();
    assert!(timeline.contains("undone (points), by on-call"), "{timeline}");
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn an_operator_sees_disputes_and_accepts_what_the_provider_shows() {
    let rig = Rig::start(Kind::Http).await;
    let (disputed, unpaid) = (rig.pay(MARKUP).await, rig.pay("unpaid").await);
    rig.refund_there(&disputed, 1000).await;
    rig.dispute(&disputed, 5000).await;
    rig.show_as_unpaid(&unpaid).await;
    rig.notify(&disputed).await;
    rig.notify(&unpaid).await;

    let browser = sign_in(&rig.world).await;
    visit(&browser, "disputes").await;
    assert!(browser.shows("main tbody", "5,000 KRW").await.contains(MARKUP));
    assert_eq!(browser.count("main img").await, 0);
    browser.snap("disputes").await;
    browser.click("main td a").await;
    browser.shows("main", "dp_1").await;
    browser.shows(".timeline", "dispute.opened").await;
    browser.snap("disputed-order").await;

    visit(&browser, "reviews").await;
    browser.shows("main td", "Provider disagrees").await;
    browser.click("main td button.primary").await;
    assert!(browser.shows("dialog", "a voided payment").await.contains("19900 KRW captured"));
    browser.click("[value=accept_provider]").await;
    browser.fill("[name=operator]", "on-call").await;
    browser.fill("[name=note]", "The bank never paid").await;
    browser.snap("disagreement").await;
    browser.click("dialog .primary").await;
    browser.shows("main", "Nothing needs a person").await;
    assert_eq!(rig.gateway().get("/orders/unpaid").await["payments"][0]["capturedAmount"], 0);
}
