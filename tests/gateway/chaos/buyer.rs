//! What happens to one order: competing double clicks, and then captures, refunds and cancels that
//! race with each other and with the provider. Later the buyer may come back, to an order that is
//! erased or pruned.

use std::time::Duration;

use futures_util::future::{OptionFuture, join_all};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use uuid::Uuid;

use super::client::{Client, Exchange, Kind, Request, Seen};
use super::dashboard::Dashboard;
use super::personal::{NAME, customer_of};
use crate::harness::{KEY, OTHER_KEY, until};

/// Spreads the shop's orders, so that they do not all queue for one row's lock.
const SHELVES: u32 = 64;
const SOLD_OUT: &str = "shelf-empty";

#[derive(Clone, Debug)]
pub struct Story {
    pub number: usize,
    pub order_id: String,
    pub amount: u64,
    /// The stock, coupons and points that it takes from the shop; `None` at the plain merchant.
    pub basket: Option<[i64; 3]>,
    pub exchanges: Vec<Exchange>,
    pub is_erased: bool,
    /// It may end with a case, which rules out an erasure.
    pub is_contested: bool,
    /// The payment that the provider came to show as unpaid.
    pub reversed: Option<Uuid>,
    /// What the shop's steps need to know.
    goods: Option<Value>,
    keys: usize,
}

struct Buyer<'a> {
    dashboard: &'a Dashboard<'a>,
    random: StdRng,
    story: Story,
}

pub fn supplies() -> Value {
    let shelves = (0..SHELVES).map(|shelf| (format!("shelf-{shelf}"), json!(1_000_000_000)));
    let each: serde_json::Map<_, _> = shelves.chain([(SOLD_OUT.into(), json!(0))]).collect();
    json!({"stock": each, "coupons": each, "points": each})
}

pub fn order_id(number: usize) -> String {
    format!("order-{number}")
}

pub async fn play(dashboard: &Dashboard<'_>, seed: usize, number: usize) -> Story {
    let mut random = StdRng::seed_from_u64((seed as u64).rotate_left(32) ^ number as u64);
    let story = Story {
        number,
        order_id: order_id(number),
        amount: random.random_range(1_000..100_000),
        basket: (number.is_multiple_of(6))
            .then(|| [random.random_range(1..=3), 1, random.random_range(1..=100)]),
        exchanges: Vec::new(),
        is_erased: false,
        is_contested: number % 25 == 24,
        reversed: None,
        goods: None,
        keys: 0,
    };
    let mut buyer = Buyer { dashboard, random, story };
    let is_manual = buyer.chance(0.15);
    let Some(payment) = buyer.pay(is_manual).await else { return buyer.story };
    let Story { amount, is_contested, .. } = buyer.story;
    if is_manual {
        let is_captured_there = buyer.chance(0.3);
        let capture = dashboard.act(payment, "capture", json!({"amount": amount * 3 / 5}));
        tokio::join!(
            buyer.capture(payment),
            OptionFuture::from(is_captured_there.then_some(capture))
        );
    }
    if is_contested && !is_manual && buyer.chance(0.3) {
        buyer.story.reversed = dashboard.reverse(payment).await.then_some(payment);
        return buyer.story;
    }
    // A dispute that is lost could leave a racing refund to an operator, and its client waiting.
    let [is_refunded_there, wins_a_dispute] =
        [0.08, 0.05].map(|it| !is_contested && buyer.chance(it));
    let refund = dashboard.act(payment, "refund", json!({"amount": amount / 5}));
    tokio::join!(
        buyer.refund_or_cancel(payment, is_contested || is_refunded_there || wins_a_dispute),
        OptionFuture::from(is_refunded_there.then_some(refund)),
        OptionFuture::from(wins_a_dispute.then(|| dashboard.dispute(payment, amount / 2, "win"))),
    );
    if is_contested {
        dashboard.dispute(payment, amount / 2, "lose").await;
    }
    buyer.story
}

/// Asks again, long afterwards, for every answer that must not have changed.
pub async fn replay(client: &Client, story: &mut Story) {
    for exchange in &mut story.exchanges {
        if exchange.stored().next().is_some() {
            exchange.answers.extend(late(client.settle(&exchange.request).await));
        }
    }
}

/// Sends its old requests again, beside a checkout under a new key that says nothing of the buyer.
pub async fn come_back(client: &Client, story: &mut Story) {
    let mut body = story.checkout();
    body["paymentMethodToken"] =
        if story.keys.is_multiple_of(3) { "tok_declined" } else { "tok_ok" }.into();
    let request = story.request(Kind::Checkout, "/payments/checkout".into(), &body);
    let (Exchange { request, answers }, ()) =
        tokio::join!(client.exchange(request, 2), replay(client, story));
    story.exchanges.push(Exchange { request, answers: late(answers).collect() });
}

/// The buyer comes back during the erasure, and again after it.
pub async fn erase(client: &Client, story: &mut Story) {
    let request =
        story.request(Kind::Erase, format!("/orders/{}/erase", story.order_id), &json!({}));
    let mut answers = Vec::new();
    let erasure = until("an order comes to rest", async || {
        answers.extend(client.settle(&request).await);
        answers.last().is_some_and(|seen| seen.code != "invalid_state")
    });
    tokio::join!(erasure, come_back(client, story));
    story.exchanges.push(Exchange { request, answers });
    story.is_erased = true;
    come_back(client, story).await;
}

fn late(answers: Vec<Seen>) -> impl Iterator<Item = Seen> {
    answers.into_iter().map(|seen| Seen { is_late: true, ..seen })
}

impl Story {
    pub fn has_a_payment(&self) -> bool {
        self.exchanges.iter().any(|exchange| exchange.stored().next().is_some())
    }

    pub fn has_paid(&self) -> bool {
        let mut answers = self.exchanges.iter().flat_map(|exchange| &exchange.answers);
        answers.any(|seen| seen.status == 200 && seen.captured > 0)
    }

    pub fn customer(&self) -> String {
        if self.is_contested { format!("{NAME}-contested") } else { customer_of(self.number) }
    }

    fn checkout(&self) -> Value {
        let mut body = json!({"orderId": self.order_id, "amount": self.amount, "currency": "KRW"});
        self.goods.iter().for_each(|goods| body["metadata"] = goods.clone());
        body
    }

    fn request(&mut self, kind: Kind, path: String, body: &Value) -> Request {
        self.keys += 1;
        let key = format!("{}-key-{}", self.order_id, self.keys);
        Request {
            kind,
            bearer: if self.basket.is_some() { KEY } else { OTHER_KEY },
            path,
            key: (!matches!(kind, Kind::Void | Kind::Cancel | Kind::Erase)).then_some(key),
            body: body.to_string(),
        }
    }
}

impl Buyer<'_> {
    async fn pay(&mut self, is_manual: bool) -> Option<Uuid> {
        if let Some([quantity, _, points]) = self.story.basket {
            let [sku, coupon, customer] = [(); 3].map(|()| self.shelf());
            self.story.goods = Some(json!({
                "sku": sku, "quantity": quantity, "coupon": coupon, "customer": customer,
                "points": points,
            }));
        }
        let mut body = self.story.checkout();
        body["capture"] = if is_manual { "manual" } else { "automatic" }.into();
        body["metadata"]["name"] = NAME.into();
        body["description"] = format!("For {NAME}").into();
        body["customerId"] = self.story.customer().into();
        body["returnUrl"] = format!("https://shop.example/{NAME}").into();
        // A buyer whose payment failed tries once more. One in twenty has no card that works.
        let is_broke = self.chance(0.05);
        for _ in 0..2 {
            let mut race = Vec::new();
            for _ in 0..self.random.random_range(1..=2) {
                body["paymentMethodToken"] =
                    if is_broke { "tok_declined" } else { self.token() }.into();
                race.push(self.story.request(Kind::Checkout, "/payments/checkout".into(), &body));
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
            [part, json!({})].map(|body| self.story.request(Kind::Capture, path.clone(), &body)),
        );
        let void = self.story.request(Kind::Void, format!("/payments/{payment}/void"), &json!({}));
        race.extend(self.chance(0.25).then(|| void.clone()));
        if self.race(race, Kind::Capture).await.is_none() {
            self.race(vec![void], Kind::Void).await;
        }
    }

    /// Any two of the refunds fit in a whole capture, and the three do not.
    async fn refund_or_cancel(&mut self, payment: Uuid, is_likely: bool) {
        let mut race = Vec::new();
        if self.chance(if is_likely { 0.5 } else { 0.1 }) {
            let part = json!({"amount": self.story.amount * 9 / 20, "reason": NAME});
            let path = format!("/payments/{payment}/refunds");
            race.extend([(); 3].map(|()| self.story.request(Kind::Refund, path.clone(), &part)));
        }
        let cancels = self.chance(if race.is_empty() && !is_likely { 0.03 } else { 0.3 });
        race.extend(cancels.then(|| self.cancel()));
        self.race(race, Kind::Refund).await;
    }

    /// Sends them all at about the same time. Returns the payment of a `wanted` one that succeeded.
    async fn race(&mut self, requests: Vec<Request>, wanted: Kind) -> Option<Uuid> {
        let client = self.dashboard.client;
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
        let path = format!("/orders/{}/cancel", self.story.order_id);
        self.story.request(Kind::Cancel, path, &json!({"reason": NAME}))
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
