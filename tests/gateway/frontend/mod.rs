//! What browsers, generated clients and load testers meet.

mod bodies;
mod client_secrets;
mod cors;
mod demo;
mod k6;
mod module;
mod openapi;
mod shop;

use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::{AMOUNT, Call, Finished, Gateway, PATIENCE, Process};

/// Sets an order's terms, with these added or replaced, and returns its client secret.
async fn client_secret(gateway: &Gateway, order: &str, more: Value) -> String {
    let mut terms = json!({"amount": AMOUNT, "currency": "KRW"});
    terms.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let id = percent_encoding::utf8_percent_encode(order, percent_encoding::NON_ALPHANUMERIC);
    let put = gateway.call("PUT", &format!("/orders/{id}")).json(terms);
    put.await.expect(200).string("clientSecret").into()
}

/// A checkout as a page sends it: no terms, and no secret key.
fn click(gateway: &Gateway, secret: &str, order: &str, key: &str, token: &str) -> Call {
    gateway.checkout(key, json!({"orderId": order, "paymentMethodToken": token})).bearer(secret)
}

/// For a program that makes thousands of requests.
async fn run_long(command: &mut Command) -> Finished {
    let (mut process, began) = (Process::spawn(command.env("no_proxy", "*")), Instant::now());
    while process.exit_status().is_none() && began.elapsed() < PATIENCE * 10 {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    process.finished().await
}

#[track_caller]
fn assert_succeeded(Finished { status, stdout, stderr }: &Finished) {
    assert!(status.success(), "{status}\n{stdout}\n{stderr}");
}
