//! What merchants did with 0.1.0, chosen to store every kind of state, answer and event.

use serde_json::{Value, json};

use super::shopper::{Request, Shopper};
use crate::harness::payments::{at_provider, card, path_of};
use crate::harness::shop::{basket, basket_with};
use crate::harness::{AMOUNT, Answer, KEY, OTHER_KEY, Sandbox, order, order_with};

/// An order whose key differs from its id.
const UPPER_CASE_ID: &str = "0A1B2C3D-0000-4000-8000-00000000ABCD";

pub struct Stories<'a> {
    pub shopper: &'a Shopper,
    pub sandbox: &'a Sandbox,
}

impl Stories<'_> {
    /// One order of each kind, each of which comes to rest.
    pub async fn finished(&self) {
        self.pay(OTHER_KEY, order("plain")).await.expect(200);
        // The same order key under another merchant.
        self.put_terms_as(KEY, "plain", "jung").await;
        self.pay(OTHER_KEY, with_details(UPPER_CASE_ID, "kim")).await.expect(200);

        // Each attempt has its own details, and the cancel's event shows them all.
        let mut declined = with_details("retried", "first");
        declined["paymentMethodToken"] = "tok_declined".into();
        self.send(Request::checkout(OTHER_KEY, "declined", declined)).await.expect(402);
        let paid = self.pay(OTHER_KEY, with_details("retried", "second")).await.expect(200);
        self.refund(&paid, "alike", json!({"amount": 100, "reason": "moved"})).await.expect(200);
        self.cancel(OTHER_KEY, "retried", json!({"reason": "moved"})).await.expect(200);

        let paid = self.pay(OTHER_KEY, order("refunded")).await.expect(200);
        let asked = json!({"amount": 900, "reason": "chipped", "metadata": {"by": "mina"}});
        self.fault_once("refunded", "refund", "refuse").await;
        self.refund(&paid, "refused", asked.clone()).await.expect(402);
        self.refund(&paid, "part", asked).await.expect(200);
        self.refund(&paid, "rest", json!({})).await.expect(200);

        let held = self.hold("captured").await;
        self.fault_once("captured", "capture", "refuse").await;
        self.capture(&held, "refused", json!({})).await.expect(402);
        self.capture(&held, "part", json!({"amount": 5000})).await.expect(200);

        let held = self.hold("voided").await;
        let void = Request::post(OTHER_KEY, &format!("{}/void", path_of(&held)), json!({}));
        self.send(void).await.expect(200);

        let challenged = Request::checkout(OTHER_KEY, "3ds", card("challenged", "tok_3ds"));
        let waiting = self.challenge(challenged.clone()).await;
        at_provider(self.sandbox, &path_of(&waiting), "approve").await;
        self.send(challenged).await.expect(200);

        self.put_terms("agreed", "replaced").await;
        self.put_terms("agreed", "lee").await;
        self.pay(OTHER_KEY, json!({"orderId": "agreed", "paymentMethodToken": "tok_ok"}))
            .await
            .expect(200);
        self.put_terms("dropped", "park").await;
        self.cancel(OTHER_KEY, "dropped", json!({"reason": "said \"no\""})).await.expect(200);
        self.cancel(OTHER_KEY, "unheard-of", json!({})).await.expect(200);

        self.pay(KEY, basket("basket")).await.expect(200);
        self.pay(KEY, basket_with("compensated", "tshirt", "poor")).await.expect(402);
    }

    /// A buyer in a storm, who accepts whatever comes of each request.
    pub async fn buyer(&self, number: usize) {
        let id = &format!("storm-{number}");
        let tokens = ["tok_ok", "tok_lost_reply", "tok_declined", "tok_ok", "tok_lost_request"];
        let (bearer, mut body) = match number % 4 {
            0 => (KEY, basket(id)),
            1 => (OTHER_KEY, order_with(id, json!({"capture": "manual"}))),
            _ => (OTHER_KEY, with_details(id, &format!("buyer-{}", number % 7))),
        };
        body["paymentMethodToken"] = tokens[number % tokens.len()].into();
        let click =
            |key: &str| self.send(Request::checkout(bearer, &format!("{id}-{key}"), body.clone()));
        let (first, second) = tokio::join!(click("a"), click("b"));
        let Some(paid) = [first, second].into_iter().find(|it| it.status == 200) else { return };
        if paid["status"] == "AUTHORIZED" {
            self.capture(&paid, "all", json!({})).await;
        }
        if number.is_multiple_of(3) && bearer == OTHER_KEY {
            self.refund(&paid, "part", json!({"amount": 100, "reason": id})).await;
        }
        if number.is_multiple_of(7) {
            self.cancel(bearer, id, json!({"reason": "changed their mind"})).await;
        }
    }

    /// Requests whose sagas stay open until the sandbox's faults end. All will then succeed.
    pub async fn left_open(&self) -> Vec<Request> {
        let paid = self.pay(OTHER_KEY, order("open-refund")).await.expect(200);
        let held = self.hold("open-capture").await;
        self.pay(KEY, basket("open-cancel")).await.expect(200);
        for (id, on, fault) in [
            ("open-unknown", "authorize", "act_then_drop"),
            ("open-unknown", "lookup", "error"),
            ("open-step", "coupon.do", "error"),
            ("open-refund", "refund", "act_then_drop"),
            ("open-refund", "lookup", "error"),
            ("open-capture", "capture", "error"),
            ("open-cancel", "order.undo", "error"),
        ] {
            self.sandbox.add_rule(json!({"orderId": id, "on": on, "fault": fault})).await;
        }
        let requests = vec![
            Request::checkout(OTHER_KEY, "open-unknown", with_details("open-unknown", "choi")),
            Request::checkout(KEY, "open-step", basket("open-step")),
            about(&paid, "refunds", "open", json!({"amount": 700, "reason": "late"})),
            about(&held, "capture", "open", json!({})),
            Request::post(KEY, "/orders/open-cancel/cancel", json!({"reason": "fraud"})),
        ];
        futures_util::future::join_all(requests.iter().map(|it| self.shopper.begin(it.clone())))
            .await;
        requests
    }

    /// Returns once the buyer is told where to go.
    pub async fn challenge(&self, checkout: Request) -> Answer {
        loop {
            let waiting = self.shopper.begin(checkout.clone()).await;
            if waiting["status"] == "REQUIRES_ACTION" {
                return waiting;
            }
        }
    }

    /// Returns the client secret.
    pub async fn put_terms(&self, id: &str, customer: &str) -> String {
        self.put_terms_as(OTHER_KEY, id, customer).await
    }

    async fn put_terms_as(&self, bearer: &str, id: &str, customer: &str) -> String {
        let terms = json!({
            "amount": AMOUNT, "currency": "KRW", "customerId": customer, "metadata": {"for": customer},
        });
        self.send(Request::put(bearer, id, terms)).await.expect(200).string("clientSecret").into()
    }

    /// The order's id is also the key.
    pub async fn pay(&self, bearer: &str, body: Value) -> Answer {
        self.send(Request::checkout(bearer, body["orderId"].as_str().unwrap(), body.clone())).await
    }

    pub async fn refund(&self, paid: &Answer, key: &str, body: Value) -> Answer {
        self.send(about(paid, "refunds", key, body)).await
    }

    async fn hold(&self, id: &str) -> Answer {
        self.pay(OTHER_KEY, order_with(id, json!({"capture": "manual"}))).await.expect(200)
    }

    async fn capture(&self, held: &Answer, key: &str, body: Value) -> Answer {
        self.send(about(held, "capture", key, body)).await
    }

    async fn cancel(&self, bearer: &str, id: &str, body: Value) -> Answer {
        self.send(Request::post(bearer, &format!("/orders/{id}/cancel"), body)).await
    }

    async fn fault_once(&self, id: &str, on: &str, fault: &str) {
        self.sandbox.add_rule(json!({"orderId": id, "on": on, "fault": fault, "times": 1})).await;
    }

    async fn send(&self, request: Request) -> Answer {
        self.shopper.settle(request).await
    }
}

/// A capture or a refund, under a key that only this payment has.
fn about(payment: &Answer, action: &str, key: &str, body: Value) -> Request {
    let key = format!("{}-{key}", payment.string("orderId"));
    Request::post(OTHER_KEY, &format!("{}/{action}", path_of(payment)), body).key(&key)
}

/// With values that a careless conversion would change.
fn with_details(id: &str, customer: &str) -> Value {
    let metadata =
        json!({"for": customer, "text": "머그 \u{0} \"\\", "big": u64::MAX, "half": 0.5});
    order_with(id, json!({"metadata": metadata, "description": "Mug ☕", "customerId": customer}))
}
