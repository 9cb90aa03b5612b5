//! Requests and assertions that many payment tests share.

use serde_json::{Value, json};

use super::{Answer, Call, Gateway, Sandbox, eventually, order, order_with};

/// For tests of a 202. Their other requests go through [`Call::settled`].
pub const SHORT_WAIT: &str = "server.wait = '200ms'\n";
/// For tests of a request that never arrives.
pub const SHORT_TIMEOUT: &str = "providers.main.timeout = '3s'\n";

/// [`order`], paid with this token.
pub fn card(id: &str, token: &str) -> Value {
    order_with(id, json!({"paymentMethodToken": token}))
}

/// The path of the payment that a checkout's 200, 202 or 402 is about.
#[track_caller]
pub fn path_of(answer: &Answer) -> String {
    let id = answer["paymentId"].as_str().or(answer["payment"]["paymentId"].as_str());
    format!("/payments/{}", id.unwrap_or_else(|| panic!("no payment in {answer:?}")))
}

/// Pays an order, with its id as the key, and returns the payment's path.
pub async fn pay(gateway: &Gateway, id: &str) -> String {
    path_of(&gateway.checkout(id, order(id)).settled().await.expect(200))
}

/// Like [`pay`], but the money is only held.
pub async fn hold(gateway: &Gateway, id: &str) -> String {
    let manual = order_with(id, json!({"capture": "manual"}));
    path_of(&gateway.checkout(id, manual).settled().await.expect(200))
}

pub fn capture(gateway: &Gateway, payment: &str, key: &str, body: Value) -> Call {
    gateway.post(&format!("{payment}/capture")).key(key).json(body)
}

pub fn refund(gateway: &Gateway, payment: &str, key: &str, body: Value) -> Call {
    gateway.post(&format!("{payment}/refunds")).key(key).json(body)
}

pub fn void(gateway: &Gateway, payment: &str) -> Call {
    gateway.post(&format!("{payment}/void"))
}

pub fn cancel(gateway: &Gateway, order_id: &str) -> Call {
    gateway.post(&format!("/orders/{order_id}/cancel"))
}

/// Makes every call of one kind go wrong, until the faults are set again.
pub async fn keep_failing(sandbox: &Sandbox, on: &str, fault: &str) {
    sandbox.add_rule(json!({"on": on, "fault": fault})).await;
}

pub async fn end_faults(sandbox: &Sandbox) {
    sandbox.set_faults(json!({})).await;
    sandbox.release().await;
}

/// Makes something happen to a payment at the provider, such as `approve` or `lapse`.
pub async fn at_provider(sandbox: &Sandbox, payment: &str, change: &str) {
    sandbox.call("POST", &format!("/sandbox{payment}/{change}")).await.expect(200);
}

/// Every field of `expected`, at any depth, has that value in `found`.
#[track_caller]
pub fn assert_has(found: &Value, expected: Value) {
    fn has(found: &Value, expected: &Value) -> bool {
        match expected {
            Value::Object(fields) => fields.iter().all(|(name, value)| has(&found[name], value)),
            _ => found == expected,
        }
    }
    assert!(has(found, &expected), "expected {expected}\n in {found}");
}

/// One field of each item in a list.
#[track_caller]
pub fn each(items: &Value, field: &str) -> Vec<Value> {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// Waits for a case of this reason in the review queue.
pub async fn case(gateway: &Gateway, reason: &str) -> Value {
    eventually(&format!("a case of {reason} is in the queue"), async || {
        let queue = gateway.admin("GET", "/admin/reviews").await;
        queue["items"].as_array()?.iter().find(|case| case["reason"] == reason).cloned()
    })
    .await
}
