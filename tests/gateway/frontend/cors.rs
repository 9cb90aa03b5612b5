use serde_json::json;

use super::{click, client_secret};
use crate::harness::{Answer, World};

const OURS: &str = "https://shop.example";
const THEIRS: &str = "https://other.example";
const NOBODYS: &str = "https://shop.example.test";
const ORIGINS: &str = r#"
merchants.shop.allowed_origins = ["https://Shop.example:443/"]
merchants.other.allowed_origins = ["https://other.example"]
"#;

fn reader(answer: &Answer) -> Option<&str> {
    answer.header("access-control-allow-origin")
}

#[tokio::test]
async fn only_a_listed_origin_passes_the_preflight() {
    let World { gateway, .. } = &World::with(ORIGINS).await;
    for (origin, expected) in [(OURS, Some(OURS)), (NOBODYS, None), ("null", None)] {
        let preflight = gateway.call("OPTIONS", "/payments/checkout").without("authorization");
        let answer = preflight
            .header("origin", origin)
            .header("access-control-request-method", "POST")
            .header("access-control-request-headers", "authorization,idempotency-key")
            .await;
        assert_eq!((reader(&answer), answer.status == 200), (expected, expected.is_some()));
    }
}

#[tokio::test]
async fn a_listed_page_reads_answers_errors_and_their_headers() {
    let World { gateway, .. } = &World::with(ORIGINS).await;
    let secret = client_secret(gateway, "o", json!({})).await;
    for (call, status) in [
        (click(gateway, "cs_wrong", "o", "k", "tok_ok"), 401),
        (click(gateway, &secret, "o", "k", ""), 400),
        (click(gateway, &secret, "another", "k", "tok_ok"), 403),
        (gateway.get("/payments/no/such/path"), 404),
        (click(gateway, &secret, "o", "a", "tok_declined"), 402),
        (click(gateway, &secret, "o", "b", "tok_3ds"), 202),
        (click(gateway, &secret, "o", "c", "tok_ok"), 409),
        (gateway.get("/orders/o").bearer(&secret), 200),
    ] {
        let answer = call.header("origin", OURS).await.expect(status);
        assert_eq!(reader(&answer), Some(OURS), "{answer:?}");
        assert!(answer.header("vary").unwrap().contains("Origin"));
        let exposed = answer.header("access-control-expose-headers").unwrap();
        for name in ["location", "retry-after", "idempotent-replayed"] {
            assert!(exposed.contains(name), "{exposed}");
        }
    }
}

#[tokio::test]
async fn one_merchants_origin_opens_nothing_of_anothers() {
    let World { gateway, sandbox, .. } = &World::with(ORIGINS).await;
    let secret = client_secret(gateway, "o", json!({})).await;
    let pay = click(gateway, &secret, "o", "k", "tok_ok");

    let refused = pay.clone().header("origin", THEIRS).await.expect_problem(403, "forbidden");
    assert_eq!(reader(&refused), None);
    sandbox.assert_not_charged("o").await;

    // A page on the gateway's own origin names it too, and needs no listing.
    assert_eq!(reader(&pay.header("origin", gateway.url()).await.expect(200)), None);
    assert_eq!(reader(&gateway.get("/payonce.js").header("origin", NOBODYS).await), Some("*"));
}
