//! What the provider does by itself. It tells a gateway with a webhook, again until one takes it.

use std::cell::Cell;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::client::Client;
use crate::harness::{SIGNING_SECRET, Sandbox};
use crate::providers::rig::sign_for_http;

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(10);
const WEBHOOK_PAUSE: Duration = Duration::from_millis(500);
const WEBHOOK_TRIES: usize = 120;

pub struct Dashboard<'a> {
    pub sandbox: &'a Sandbox,
    pub client: &'a Client,
    /// Payments that it shows as unpaid. Their cases are polled to the end of the run.
    pub reversed: Cell<i64>,
}

impl Dashboard<'_> {
    /// Returns false if the provider refuses it, because a gateway was quicker.
    pub async fn act(&self, payment: Uuid, event: &str, body: Value) -> bool {
        sleep(Duration::from_millis(rand::random_range(0..60))).await;
        let act = self.sandbox.call("POST", &format!("/sandbox/payments/{payment}/{event}"));
        let status = act.json(body).await.status;
        assert!([200, 409].contains(&status), "the sandbox answers {event} with {status}");

        let sign = |call| sign_for_http(call, &payment.to_string(), SIGNING_SECRET);
        let mut refusals = Vec::new();
        loop {
            let answer = self.client.send("POST", "/providers/main/webhooks", sign);
            match timeout(WEBHOOK_TIMEOUT, answer).await {
                Ok(Some(answer)) if answer.status == 200 => break,
                refusal => refusals.push(refusal),
            }
            assert!(refusals.len() < WEBHOOK_TRIES, "no gateway takes a webhook: {refusals:?}");
            sleep(WEBHOOK_PAUSE).await;
        }
        status == 200
    }

    /// `end` is `win` or `lose`.
    pub async fn dispute(&self, payment: Uuid, amount: u64, end: &str) {
        if self.act(payment, "dispute", json!({"amount": amount})).await {
            self.act(payment, &format!("disputes/dp_1/{end}"), json!({})).await;
        }
    }

    pub async fn reverse(&self, payment: Uuid) -> bool {
        let is_reversed = self.act(payment, "reverse", json!({})).await;
        self.reversed.set(self.reversed.get() + i64::from(is_reversed));
        is_reversed
    }
}
