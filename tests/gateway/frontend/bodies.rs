//! Request bodies as they really arrive.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{Gateway, KEY, PATIENCE, World, order, order_with};

/// A checkout whose body the caller goes on to write.
async fn begin(gateway: &Gateway, framing: &str, start: &str) -> TcpStream {
    let mut socket = TcpStream::connect(gateway.address).await.unwrap();
    let request = format!(
        "POST /payments/checkout HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {KEY}\r\n\
         Idempotency-Key: key\r\n{framing}\r\n\r\n{start}"
    );
    socket.write_all(request.as_bytes()).await.unwrap();
    socket
}

/// All that the gateway says before it hangs up.
async fn last_words(mut socket: impl AsyncReadExt + Unpin) -> String {
    let mut bytes = Vec::new();
    let hung_up = tokio::time::timeout(PATIENCE, socket.read_to_end(&mut bytes)).await;
    assert!(
        hung_up.is_ok(),
        "the connection stayed open after {}",
        String::from_utf8_lossy(&bytes)
    );
    String::from_utf8(bytes).unwrap()
}

async fn assert_nothing_happened(World { gateway, sandbox, .. }: &World) {
    assert_eq!(sandbox.summary().await.orders, 0);
    gateway.checkout("key", order("another")).await.expect(200);
}

#[tokio::test]
async fn a_body_that_stalls_is_refused_and_its_connection_closed() {
    let world = World::start().await;
    let sized = begin(&world.gateway, "Content-Length: 500", r#"{"orderId""#).await;
    let chunked = begin(&world.gateway, "Transfer-Encoding: chunked", "1\r\n{\r\n").await;
    for socket in [sized, chunked] {
        let said = last_words(socket).await;
        assert!(said.starts_with("HTTP/1.1 400") && said.contains("did not arrive"), "{said}");
    }
    assert_nothing_happened(&world).await;
}

#[tokio::test]
async fn a_chunked_body_keeps_its_connection_only_if_it_was_read() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let body = order("o").to_string();
    let chunks: String = body.chars().map(|letter| format!("1\r\n{letter}\r\n")).collect();
    let mut socket = begin(gateway, "Transfer-Encoding: chunked", &(chunks + "0\r\n\r\n")).await;
    socket.peek(&mut [0]).await.unwrap();
    let stranger = "POST /payments/checkout HTTP/1.1\r\nHost: test\r\n\
        Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n";
    socket.write_all(stranger.as_bytes()).await.unwrap();
    let said = last_words(socket).await;
    assert!(said.starts_with("HTTP/1.1 200") && said.contains("HTTP/1.1 401"), "{said}");
    sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_body_that_is_cut_off_pays_nothing_even_if_its_json_is_whole() {
    let world = World::start().await;
    let body = order("o").to_string();
    for (framing, start) in [
        (format!("Content-Length: {}", body.len() + 1), body.clone()),
        ("Transfer-Encoding: chunked".into(), format!("{:x}\r\n{body}\r\n", body.len())),
    ] {
        let mut socket = begin(&world.gateway, &framing, &start).await;
        socket.shutdown().await.unwrap();
        let said = last_words(socket).await;
        assert!(said.starts_with("HTTP/1.1 400") && said.contains("cut off"), "{said}");
    }
    assert_nothing_happened(&world).await;
}

#[tokio::test]
async fn a_body_past_64_kib_is_refused_without_waiting_for_the_rest() {
    let world = World::start().await;
    let padded = |size: usize| {
        let body = order("o").to_string();
        " ".repeat(size - body.len()) + &body
    };
    let over = padded((64 << 10) + 1);
    for (framing, start) in [
        ("Content-Length: 1000000000", over.clone()),
        ("Transfer-Encoding: chunked", format!("{:x}\r\n{over}\r\n", over.len())),
    ] {
        let said = last_words(begin(&world.gateway, framing, &start).await).await;
        assert!(said.starts_with("HTTP/1.1 413") && said.contains("too_large"), "{said}");
    }
    assert_nothing_happened(&world).await;
    world.gateway.post("/payments/checkout").key("full").body(padded(64 << 10)).await.expect(200);
}

#[tokio::test]
async fn a_bad_body_is_refused_with_its_cause() {
    let world = World::start().await;
    let deep = "[".repeat(30_000) + &"]".repeat(30_000);
    let with = |field: &str| format!(r#"{{"orderId": "o", "paymentMethodToken": "t", {field}}}"#);
    for (body, cause) in [
        (with(&format!(r#""metadata": {{"a": {deep}}}"#)), "metadata must be nested at most 32"),
        (with(&format!(r#""description": {deep}"#)), "description must be a string"),
        (with(&format!(r#""extra": {deep}"#)), "unknown field `extra`"),
        (with(&format!(r#""metadata": {}"#, "[".repeat(60_000))), "not valid JSON"),
        (deep.clone(), "must be a JSON object"),
        (with(r#""amount": 19.99"#), "amount must be a JSON integer"),
        (with(r#""amount": "19,900""#), "amount must be a JSON integer"),
        (with(r#""amount": 1, "amount": 2"#), "duplicate field `amount`"),
        (with(r#""amount": 1"#), "currency is required"),
        ("null".into(), "orderId is required"),
        ("orderId=o&amount=1".into(), "must be a JSON object"),
    ] {
        let answer = world.gateway.post("/payments/checkout").key("key").body(body).await;
        let answer = answer.expect_problem(400, "invalid_request");
        assert!(answer.string("detail").contains(cause), "{answer:?} lacks {cause:?}");
    }
    assert_nothing_happened(&world).await;
}

#[tokio::test]
async fn a_body_saved_on_windows_is_the_same_request() {
    let World { gateway, sandbox, .. } = &World::start().await;
    let body = order_with("주문 1/2", json!({"description": "티셔츠"}));
    let first = gateway.checkout("key", body.clone()).await.expect(200);
    let saved = format!("\u{feff}{body:#}\n").replace('\n', "\r\n");
    let again = gateway.post("/payments/checkout").key("key").body(saved).await;
    assert_eq!((again.bytes, &first["description"]), (first.bytes.clone(), &json!("티셔츠")));
    sandbox.assert_charged_once("주문 1/2").await;
}
