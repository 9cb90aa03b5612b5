use serde_json::json;

use crate::harness::payments::*;
use crate::harness::*;

#[tokio::test]
async fn payments_are_listed_newest_first_with_filters() {
    let World { gateway, .. } = &World::start().await;
    let list = async |query: &str| gateway.get(&format!("/payments?{query}")).await;
    gateway.checkout("declined", card("a", "tok_declined")).await.expect(402);
    pay(gateway, "a").await;
    let dollars = gateway.checkout("b", order_with("b", json!({"currency": "USD"}))).await;
    hold(gateway, "c").await;
    gateway.checkout("x", order("x")).bearer(OTHER_KEY).await.expect(200);

    let created = dollars.string("createdAt");
    for (query, orders) in [
        ("", &["c", "b", "a", "a"][..]),
        ("orderId=a", &["a", "a"]),
        ("orderId=a&status=FAILED", &["a"]),
        ("orderId=x", &[]),
        ("status=AUTHORIZED", &["c"]),
        ("sagaState=COMPLETED", &["b", "a"]),
        ("currency=usd", &["b"]),
        ("provider=none", &[]),
        (&format!("from={created}"), &["c", "b"]),
        (&format!("to={created}"), &["a", "a"]),
    ] {
        assert_eq!(each(&list(query).await.expect(200)["items"], "orderId"), orders, "{query}");
    }
    for field in ["limit=0", "limit=201", "status=PAID", "from=today", "cursor=x", "colour=red"] {
        let refused = list(field).await.expect_problem(400, "invalid_request");
        assert!(refused.string("detail").contains(field.split('=').next().unwrap()), "{refused:?}");
    }

    let first = list("limit=2").await;
    pay(gateway, "newer").await;
    let second = list(&format!("limit=2&cursor={}", first.string("nextCursor"))).await;
    assert_eq!(each(&first["items"], "orderId"), ["c", "b"]);
    assert_eq!(each(&second["items"], "orderId"), ["a", "a"]);
    assert!(second["nextCursor"].is_null());
}

#[tokio::test]
async fn a_page_of_large_payments_is_short_and_the_rest_follow() {
    let World { gateway, .. } = &World::start().await;
    let ids: Vec<_> = (0..80).map(|number| format!("order-{number}")).collect();
    for id in ids.iter().rev() {
        let large = order_with(id, json!({"metadata": {"cart": "x".repeat(16_000)}}));
        gateway.checkout(id, large).await.expect(200);
    }
    let (mut listed, mut path) = (Vec::new(), "/payments?limit=200".to_owned());
    loop {
        let page = gateway.get(&path).await.expect(200);
        assert!(page.bytes.len() < (1 << 20) + 17_000, "{} bytes", page.bytes.len());
        listed.extend(each(&page["items"], "orderId"));
        let Some(cursor) = page["nextCursor"].as_str() else { break };
        path = format!("/payments?limit=200&cursor={cursor}");
    }
    assert_eq!(listed, ids);
}

#[tokio::test]
async fn a_rare_match_is_found_behind_a_long_history() {
    let World { gateway, database, .. } = &mut World::start().await;
    gateway.checkout("d", card("declined", "tok_declined")).await.expect(402);
    gateway.checkout("u", order_with("dollars", json!({"currency": "USD"}))).await.expect(200);
    pay(gateway, "won").await;
    let history = "
        INSERT INTO payment_attempts (merchant, payment_id, order_key, live, status, saga_state,
            is_unusual, has_refunds, idempotency_key, provider, currency, amount, captured_amount,
            reserved_amount, refunded_amount, record)
        SELECT merchant, ('7' || lpad(to_hex(n), 31, '0'))::uuid, n, live, status, saga_state,
            is_unusual, has_refunds, n, provider, currency, amount, captured_amount,
            reserved_amount, refunded_amount, ''
        FROM payment_attempts, generate_series(1, 100000) AS n WHERE order_key = 'won'";
    database.execute(history).await;

    for indexed in ["status=FAILED", "sagaState=FAILED"] {
        let page = gateway.get(&format!("/payments?{indexed}")).await.expect(200);
        assert_eq!(each(&page["items"], "orderId"), ["declined"]);
        assert!(page["nextCursor"].is_null());
    }
    let first = gateway.get("/payments?currency=USD").await.expect(200);
    assert_eq!(first["items"], json!([]));
    let rest = format!("/payments?currency=USD&cursor={}", first.string("nextCursor"));
    let rest = gateway.get(&rest).await.expect(200);
    assert_eq!(each(&rest["items"], "orderId"), ["dollars"]);
    assert!(rest["nextCursor"].is_null());

    // A session reports its statistics at the latest as it ends.
    let used =
        "pg_stat_user_indexes WHERE indexrelname = 'payment_attempts_unusual' AND idx_scan > 1";
    gateway.kill();
    until("both statuses came from their index", async || database.count(used).await == 1).await;
}
