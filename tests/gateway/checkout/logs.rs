use serde_json::{Value, json};

use crate::harness::payments::*;
use crate::harness::*;

#[tokio::test]
async fn an_attempt_is_logged_once_with_its_names_however_often_it_is_clicked() {
    let mut world = World::with("telemetry.log_format = 'json'").await;
    let gateway = &world.gateway;
    let paid = gateway.checkout("k0", order("o")).await.expect(200);
    let declined = gateway.checkout("d", card("no", "tok_declined")).await.expect(402);
    let clicks = (0..200).map(|n| gateway.checkout(&format!("k{}", n % 2 * n), order("o")));
    Call::all(clicks).await;
    Call::all(vec![gateway.checkout("k", json!({})); 50]).await;

    let log = world.gateway.terminate().await.stderr;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.len() < 20, "{log}");
    let about_payments: Vec<_> = lines.iter().filter(|line| line["orderId"].is_string()).collect();
    let [first, second] = about_payments[..] else { panic!("{log}") };
    assert_has(
        first,
        json!({"orderId": "o", "idempotencyKey": "k0", "sagaId": paid["paymentId"], "outcome": "COMPLETED"}),
    );
    assert_has(second, json!({"sagaId": declined["payment"]["paymentId"], "outcome": "FAILED"}));
}

#[tokio::test]
async fn no_token_or_secret_is_logged_at_any_level_or_kept_once_it_is_used() {
    let (token, provider_key) = ("tok_4242_private", "provider_key_0123456789abcdef");
    let config = format!("telemetry.log_level = 'trace'\nproviders.main.secret = '{provider_key}'");
    let mut world = shop::setup("30s").config(&config).start().await;
    let World { gateway, sandbox, database, .. } = &world;
    sandbox.fail_once("authorize", "garbage").await;
    gateway.checkout("k", card("o", token)).await.expect(200);
    cancel(gateway, "o").await.expect(200);
    gateway.admin("GET", "/admin/orders/shop/o").await.expect(200);
    gateway.get("/orders/o").bearer(&format!("{KEY}x")).await.expect(401);
    let put = gateway.call("PUT", "/orders/p").json(json!({"amount": 1, "currency": "KRW"})).await;
    gateway.get("/orders/p").bearer(put.string("clientSecret")).await.expect(200);

    // PostgreSQL's account of a refused row quotes the row.
    database.execute("ALTER TABLE payment_attempts ADD CHECK (order_key <> 'bad')").await;
    let refused = gateway.checkout("k2", card("bad", token)).await.expect(500);
    let misplaced = order_with("bad", json!({"amount": token}));
    let invalid = gateway.checkout("k3", misplaced).await.expect(400);
    let stored = database.contents().await;

    let url = url::Url::parse(&database.url).unwrap();
    let log = world.gateway.terminate().await.stderr;
    assert!(log.contains("DEBUG"), "{log}");
    let said = [log, refused.text(), invalid.text(), stored].concat();
    let client_secret = put.string("clientSecret");
    let secrets = [token, provider_key, KEY, ADMIN_TOKEN, SIGNING_SECRET, client_secret];
    for secret in secrets.into_iter().chain(url.password()) {
        assert!(!said.contains(secret), "{secret} in {said}");
    }
}
