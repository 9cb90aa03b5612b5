//! What happens to one order: competing double clicks, and then captures, refunds and cancels that
//! race with each other.

use std::time::Duration;

use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use uuid::Uuid;

use super::client::{Client, Exchange, Kind, Request};
use crate::harness::{KEY, OTHER_KEY};

/// Spreads the shop's orders, so that they do not all queue for one row's lock.
const SHELVES: u32 = 64;
const SOLD_OUT: &str = "shelf-empty";

#[derive(Clone, Debug)]
pub struct Story {
    pub order_id: String,
    pub amount: u64,
    /// The stock, coupons and points that it takes from the shop; `None` at the plain merchant.
    pub basket: Option<[i64; 3]>,
    pub exchanges: Vec<Exchange>,
}

struct Buyer<'a> {
    client: &'a Client,
    random: StdRng,
    story: Story,
    keys: usize,
}

pub fn supplies() -> Value {
    let shelves = (0..SHELVES).map(|shelf| (format!("shelf-{shelf}"), json!(1_000_000_000)));
    let each: serde_json::Map<_, _> = shelves.chain([(SOLD_OUT.into(), json!(0))]).collect();
    json!({"stock": each, "coupons": each, "points": each})
}

pub async fn play(client: &Client, seed: usize, number: usize) -> Story {
    let mut random = StdRng::seed_from_u64((seed as u64).rotate_left(32) ^ number as u64);
    let story = Story {
        order_id: format!("order-{number}"),
        amount: random.random_range(1_000..100_000),
        basket: (number.is_multiple_of(6))
            .then(|| [random.random_range(1..=3), 1, random.random_range(1..=100)]),
        exchanges: Vec::new(),
    };
    let mut buyer = Buyer { client, random, story, keys: 0 };
    let is_manual = buyer.chance(0.15);
    if let Some(payment) = buyer.pay(is_manual).await {
        if is_manual {
            buyer.capture(payment).await;
        }
        buyer.refund_or_cancel(payment).await;
    }
    buyer.story
}

/// Asks again, long afterwards, for every answer that must not have changed.
pub async fn replay(client: &Client, story: &mut Story) {
    for exchange in &mut story.exchanges {
        if exchange.stored().next().is_some() {
            exchange.answers.extend(client.settle(&exchange.request).await);
        }
    }
}

impl Buyer<'_> {
    async fn pay(&mut self, is_manual: bool) -> Option<Uuid> {
        let mut body = json!({
            "orderId": self.story.order_id, "amount": self.story.amount, "currency": "KRW",
            "capture": if is_manual { "manual" } else { "automatic" },
        });
        if let Some([quantity, _, points]) = self.story.basket {
            let [sku, coupon, customer] = [(); 3].map(|()| self.shelf());
            body["metadata"] = json!({
                "sku": sku, "quantity": quantity, "coupon": coupon, "customer": customer,
                "points": points,
            });
        }
        // A buyer whose payment failed tries once more.
        for _ in 0..2 {
            let mut race = Vec::new();
            for _ in 0..self.random.random_range(1..=2) {
                body["paymentMethodToken"] = self.token().into();
                race.push(self.request(Kind::Checkout, "/payments/checkout".into(), &body));
            }
            race.extend(self.chance(0.04).then(|| self.cancel()));
            if let Some(payment) = self.race(race, Kind::Checkout).await {
                return Some(payment);
            }
        }
        None
    }

    async fn capture(&mut self, payment: Uuid) {
        let path = format!("/payments/{payment}/capture");
        let part = json!({"amount": self.story.amount * 4 / 5});
        let mut race = Vec::from(
            [part, json!({})].map(|body| self.request(Kind::Capture, path.clone(), &body)),
        );
        let void = self.request(Kind::Void, format!("/payments/{payment}/void"), &json!({}));
        race.extend(self.chance(0.25).then(|| void.clone()));
        if self.race(race, Kind::Capture).await.is_none() {
            self.race(vec![void], Kind::Void).await;
        }
    }

    /// Any two of the refunds fit in a whole capture, and the three do not.
    async fn refund_or_cancel(&mut self, payment: Uuid) {
        let mut race = Vec::new();
        if self.chance(0.12) {
            let part = json!({"amount": self.story.amount * 9 / 20});
            let path = format!("/payments/{payment}/refunds");
            race.extend([(); 3].map(|()| self.request(Kind::Refund, path.clone(), &part)));
        }
        let cancels = self.chance(if race.is_empty() { 0.03 } else { 0.3 });
        race.extend(cancels.then(|| self.cancel()));
        self.race(race, Kind::Refund).await;
    }

    /// Sends them all at about the same time. Returns the payment of a `wanted` one that succeeded.
    async fn race(&mut self, requests: Vec<Request>, wanted: Kind) -> Option<Uuid> {
        let client = self.client;
        let runners = requests.into_iter().map(|request| {
            let delay = Duration::from_millis(self.random.random_range(0..30));
            let copies = self.random.random_range(1..=2);
            async move {
                tokio::time::sleep(delay).await;
                client.exchange(request, copies).await
            }
        });
        let exchanges = join_all(runners).await;
        let mut of_kind = exchanges.iter().filter(|exchange| exchange.request.kind == wanted);
        let payment = of_kind.find_map(|exchange| exchange.success()?.payment);
        self.story.exchanges.extend(exchanges);
        payment
    }

    fn cancel(&mut self) -> Request {
        self.request(Kind::Cancel, format!("/orders/{}/cancel", self.story.order_id), &json!({}))
    }

    fn request(&mut self, kind: Kind, path: String, body: &Value) -> Request {
        self.keys += 1;
        let key = format!("{}-key-{}", self.story.order_id, self.keys);
        Request {
            kind,
            bearer: if self.story.basket.is_some() { KEY } else { OTHER_KEY },
            path,
            key: (!matches!(kind, Kind::Void | Kind::Cancel)).then_some(key),
            body: body.to_string(),
        }
    }

    fn token(&mut self) -> &'static str {
        match self.random.random_range(0..100) {
            0..6 => "tok_declined",
            6..9 => "tok_lost_reply",
            9 => "tok_lost_request",
            10 => "tok_late",
            _ => "tok_ok",
        }
    }

    fn shelf(&mut self) -> String {
        let shelf = self.random.random_range(0..SHELVES);
        if self.chance(0.05) { SOLD_OUT.into() } else { format!("shelf-{shelf}") }
    }

    fn chance(&mut self, share: f64) -> bool {
        self.random.random_bool(share)
    }
}
