use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::{click, client_secret};
use crate::harness::payments::{path_of, void};
use crate::harness::{AMOUNT, Answer, Call, KEY, OTHER_KEY, World, order_with};

#[track_caller]
fn assert_refused(answer: Answer, status: u16, cause: &str) {
    assert!(answer.expect(status).string("detail").contains(cause), "no {cause:?} in the detail");
}

#[tokio::test]
async fn a_secret_pays_its_order_once_on_the_terms_that_the_server_set() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let secret = client_secret(gateway, "o", json!({"metadata": {"sku": "mug"}})).await;

    for change in [
        json!({"amount": 1}),
        json!({"currency": "USD"}),
        json!({"metadata": {"sku": "piano"}}),
        json!({"metadata": {}}),
        json!({"capture": "manual"}),
        json!({"customerId": "another"}),
        json!({"offSession": true}),
    ] {
        let checkout = gateway.checkout("key", order_with("o", change)).bearer(&secret);
        checkout.await.expect_problem(422, "order_mismatch");
    }
    sandbox.assert_not_charged("o").await;

    let clicks = (0..20).map(|n| click(gateway, &secret, "o", &format!("key-{n}"), "tok_ok"));
    let answers = Call::all(clicks).await;
    let paid: Vec<_> = answers.iter().filter(|answer| answer.status != 409).collect();
    assert_eq!(paid.len(), 1, "{answers:?}");
    assert_eq!(gateway.get(&path_of(paid[0])).await["metadata"], json!({"sku": "mug"}));
    sandbox.assert_charged_once("o").await;
    assert_eq!(gateway.get("/orders/o").bearer(&secret).await["status"], "PAID");
}

#[tokio::test]
async fn a_foreign_or_altered_secret_says_which_and_changes_nothing() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let secret = client_secret(gateway, "mine", json!({})).await;
    client_secret(gateway, "your", json!({})).await;
    assert_refused(click(gateway, &secret, "your", "k", "tok_ok").await, 403, "another order");
    assert_refused(gateway.get("/orders/your").bearer(&secret).await, 403, "another order");

    let (grant, tag) = secret.strip_prefix("cs_").unwrap().split_once('.').unwrap();
    let text = String::from_utf8(URL_SAFE_NO_PAD.decode(grant).unwrap()).unwrap();
    let edited = |from, to| format!("cs_{}.{tag}", URL_SAFE_NO_PAD.encode(text.replace(from, to)));
    let cut = secret[..secret.len() - 1].to_owned();
    for altered in [edited("mine", "your"), edited("shop", "other"), cut, format!("cs_{grant}.")] {
        assert_refused(click(gateway, &altered, "your", "k", "tok_ok").await, 401, "altered");
    }
    assert_eq!(gateway.get("/orders/your").await["payments"], json!([]));
    assert_eq!(sandbox.summary().await.orders, 0);
}

/// The same grant with an expiry in 1970, signed as the gateway signs it.
fn expired(secret: &str) -> String {
    let (grant, _) = secret.strip_prefix("cs_").unwrap().split_once('.').unwrap();
    let mut grant: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(grant).unwrap()).unwrap();
    grant["expires"] = json!(0);
    let grant = URL_SAFE_NO_PAD.encode(grant.to_string());
    let tag = blake3::keyed_hash(blake3::hash(KEY.as_bytes()).as_bytes(), grant.as_bytes());
    format!("cs_{grant}.{}", URL_SAFE_NO_PAD.encode(tag.as_bytes()))
}

#[tokio::test]
async fn an_expired_secret_says_so_and_changes_nothing() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let secret = expired(&client_secret(gateway, "o", json!({})).await);
    assert_refused(click(gateway, &secret, "o", "k", "tok_ok").await, 401, "expired");
    assert_refused(gateway.get("/orders/o").bearer(&secret).await, 401, "expired");
    assert_eq!(sandbox.summary().await.orders, 0);
}

#[tokio::test]
async fn a_secret_reaches_no_merchant_operation_and_no_other_payment() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let secret = client_secret(gateway, "o", json!({})).await;
    let paid = click(gateway, &secret, "o", "k", "tok_ok").await.expect(200);
    let payment = format!("/payments/{}", paid.string("paymentId"));
    for call in [
        gateway.call("PUT", "/orders/o").json(json!({"amount": 1, "currency": "KRW"})),
        gateway.post("/orders/o/cancel"),
        gateway.post(&format!("{payment}/refunds")).key("r"),
        gateway.post(&format!("{payment}/capture")).key("c"),
        gateway.post(&format!("{payment}/void")),
        gateway.get("/payments"),
    ] {
        call.bearer(&secret).await.expect_problem(403, "forbidden");
    }
    sandbox.assert_charged_once("o").await;

    let neighbours = client_secret(gateway, "next", json!({})).await;
    assert_refused(gateway.get(&payment).bearer(&neighbours).await, 403, "another order");
    let terms = json!({"amount": AMOUNT, "currency": "KRW"});
    let namesake = gateway.call("PUT", "/orders/o").bearer(OTHER_KEY).json(terms).await;
    gateway.get(&payment).bearer(namesake.string("clientSecret")).await.expect(404);

    // A buyer's keys cannot collide with another buyer's.
    click(gateway, &neighbours, "next", "k", "tok_ok").await.expect(200);
    sandbox.assert_charged_once("next").await;
}

#[tokio::test]
async fn a_secret_only_reads_after_new_terms_or_ten_attempts() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let stale = client_secret(gateway, "o", json!({"amount": 100})).await;
    let secret = client_secret(gateway, "o", json!({})).await;
    assert_refused(click(gateway, &stale, "o", "k", "tok_ok").await, 403, "terms have changed");
    assert_eq!(gateway.get("/orders/o").bearer(&stale).await["amount"], AMOUNT);

    for n in 0..10 {
        click(gateway, &secret, "o", &format!("key-{n}"), "tok_declined").await.expect(402);
    }
    assert_refused(click(gateway, &secret, "o", "k", "tok_ok").await, 403, "ten attempts");
    let fresh = client_secret(gateway, "o", json!({})).await;
    click(gateway, &fresh, "o", "k", "tok_ok").await.expect(200);
    sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_secret_outlives_a_key_rotation_but_not_its_key() {
    let mut world = World::start().await;
    let secret = client_secret(&world.gateway, "o", json!({})).await;
    for (keys, status) in [("'new-{key}', '{key}'", 200), ("'new-{key}'", 401)] {
        world.reconfigure(&format!("merchants.shop.secret_keys = [{keys}]"));
        world.gateway.restart().await;
        world.gateway.get("/orders/o").bearer(&secret).await.expect(status);
    }
}

#[tokio::test]
async fn a_secret_is_shown_neither_metadata_nor_the_customer() {
    let World { gateway, .. } = &World::start().await;
    let terms =
        json!({"metadata": {"margin": "private"}, "customerId": "private", "description": "Mug"});
    let secret = &client_secret(gateway, "o", terms).await;
    let pay = |key, token| click(gateway, secret, "o", key, token);

    let declined = pay("declined", "tok_declined").await.expect(402);
    let challenged = pay("challenged", "tok_3ds").await.expect(202);
    let voided = void(gateway, &path_of(&challenged)).bearer(secret).await.expect(200);
    let paid = pay("paid", "tok_ok").await.expect(200);
    let replayed = pay("paid", "tok_ok").await.expect(200);
    let payment = gateway.get(&path_of(&paid)).bearer(secret).await.expect(200);
    let order = gateway.get("/orders/o").bearer(secret).await.expect(200);
    for answer in [declined, challenged, voided, paid, replayed, payment, order] {
        assert!(answer.text().contains("Mug") && !answer.text().contains("private"), "{answer:?}");
    }

    let feed = gateway.get("/events").await;
    let events = feed["items"].as_array().unwrap();
    assert_eq!(events.last().unwrap()["type"], "payment.completed");
    for told in
        events.iter().map(|event| &event["data"]).chain([&gateway.get("/orders/o").await.json])
    {
        assert_eq!([&told["metadata"]["margin"], &told["customerId"]], ["private"; 2], "{told}");
    }
}
