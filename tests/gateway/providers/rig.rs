//! A gateway whose provider `main` is the sandbox or a fake, with the same methods for each.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use jiff::{SignedDuration, Timestamp};
use payonce::providers::{Transaction, TransactionQuery, connect_all};
use payonce_platform::config::Config;
use payonce_platform::outbound::SendError;
use payonce_testkit::fakes::ledger::Payment;
use payonce_testkit::fakes::server::Request;
use payonce_testkit::fakes::{self, Fake, Fault};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::harness::records::{FIRST_SENT_AT, REFUND_FIRST_SENT_AT, Record};
use crate::harness::{
    AMOUNT, Answer, Call, Gateway, SIGNING_SECRET, World, eventually, order_with, until,
};

/// For a test in which a call has to time out.
pub const SHORT_TIMEOUT: &str = "providers.main.timeout = '4s'\n";
/// For a test that looks at a payment before it is settled.
pub const SHORT_WAIT: &str = "server.wait = '200ms'\nretry.review_after = '300ms'\n";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Http,
    Stripe,
    Toss,
}

pub struct Rig {
    pub world: World,
    pub kind: Kind,
    fake: Option<Fake>,
}

impl Rig {
    pub async fn start(kind: Kind) -> Self {
        Self::with(kind, "").await
    }

    pub async fn with(kind: Kind, config: &str) -> Self {
        let (name, dialect, key) = match kind {
            Kind::Http => return Self { world: World::with(config).await, kind, fake: None },
            Kind::Stripe => ("stripe", &fakes::stripe::DIALECT, fakes::stripe::KEY),
            Kind::Toss => ("toss", &fakes::toss::DIALECT, fakes::toss::KEY),
        };
        let fake = Fake::start(dialect);
        fake.state().requests = Some(Vec::new());
        let world = World::setup().config(&provider(name, &fake.url(), key)).config(config);
        Self { world: world.start().await, kind, fake: Some(fake) }
    }

    pub fn gateway(&self) -> &Gateway {
        &self.world.gateway
    }

    pub fn fake(&self) -> &Fake {
        self.fake.as_ref().expect("the http provider is the sandbox")
    }

    /// Does the buyer's part, and returns a checkout with a key of its own.
    pub async fn click(&self, order: &str) -> Call {
        let token = match self.kind {
            Kind::Toss => self.window(order).await,
            _ => "pm_card_visa".into(),
        };
        self.checkout(order, json!({"paymentMethodToken": token}))
    }

    /// The buyer authenticates in Toss's window. Returns the `paymentKey`.
    pub async fn window(&self, order: &str) -> String {
        let put = self.gateway().call("PUT", &format!("/orders/{order}"));
        let put =
            put.json(json!({"amount": AMOUNT, "currency": "KRW"})).settled().await.expect(200);
        let ledger = &mut self.fake().state().ledger;
        fakes::toss::authenticate(ledger, order, put.string("providerOrderId"), AMOUNT)
    }

    pub fn checkout(&self, order: &str, fields: Value) -> Call {
        self.gateway().checkout(&new_key(), order_with(order, fields))
    }

    pub async fn pay(&self, order: &str) -> Answer {
        self.click(order).await.settled().await.expect(200)
    }

    /// `action` is `capture`, `void` or `refunds`.
    pub fn act(&self, payment: &Answer, action: &str, body: Value) -> Call {
        self.gateway().post(&format!("{}/{action}", path(payment))).key(&new_key()).json(body)
    }

    pub async fn fail_once(&self, operation: &'static str, fault: Fault) {
        match &self.fake {
            Some(fake) => fake.state().faults.push((operation, fault)),
            None => self.world.sandbox.fail_once(operation, fault.into()).await,
        }
    }

    pub async fn set_outage(&self, is_out: bool) {
        match &self.fake {
            Some(fake) => fake.state().is_out = is_out,
            None => self.world.sandbox.set_faults(json!({"outage": is_out})).await,
        }
    }

    /// Starts a checkout, and returns once the provider holds one of its calls.
    pub async fn click_until_held(&self, order: &str) -> JoinHandle<Result<Answer, SendError>> {
        let click = self.click(order).await;
        let answer = tokio::spawn(async move {
            loop {
                let answer = click.clone().try_send().await?;
                if ![202, 503].contains(&answer.status) {
                    return Ok(answer);
                }
            }
        });
        self.holds_a_call().await;
        answer
    }

    pub async fn holds_a_call(&self) {
        match &self.fake {
            Some(fake) => until("the fake holds a call", async || fake.held() > 0).await,
            None => self.world.sandbox.holds(1).await,
        }
    }

    pub async fn release(&self) {
        match &self.fake {
            Some(fake) => fake.release().await,
            None => self.world.sandbox.release().await,
        }
    }

    /// Waits until the fake has had this many requests of one kind.
    pub async fn received(&self, operation: &str, count: usize) -> Vec<Request> {
        let enough = async || Some(self.fake().requests(operation)).filter(|it| it.len() >= count);
        eventually(&format!("{count} {operation} requests arrive"), enough).await
    }

    /// The fake's first payment, as it is now.
    pub fn first_payment(&self) -> Payment {
        self.fake().state().ledger.payments[0].clone()
    }

    /// Also asserts that nothing is still held, and that two payments never held money at once.
    pub async fn assert_money(&self, order: &str, captured: u64, refunded: u64) {
        let Some(fake) = &self.fake else {
            return self.world.sandbox.assert_money(order, captured, refunded).await;
        };
        let (payments, is_double): (Vec<Payment>, _) = {
            let ledger = &fake.state().ledger;
            (ledger.of(order).cloned().collect(), ledger.double_charged.contains(order))
        };
        let sum = |of: fn(&Payment) -> u64| payments.iter().map(of).sum::<u64>();
        let found = (sum(|it| it.captured), sum(Payment::refunded), sum(|it| it.held), is_double);
        assert_eq!(found, (captured, refunded, 0, false), "{payments:#?}");
    }

    /// Waits for the one case in the review queue.
    pub async fn review(&self) -> Value {
        let queue =
            async || self.gateway().admin("GET", "/admin/reviews").await["items"].get(0).cloned();
        eventually("a case is in review", queue).await
    }

    /// An operator settles that case.
    pub async fn resolve(&self, outcome: &str) {
        let case = self.review().await;
        let path = format!("/admin/reviews/{}/resolve", case["reviewId"].as_str().unwrap());
        let body = json!({"outcome": outcome, "operator": "on-call", "note": "asked the provider"});
        self.gateway().admin("POST", &path).json(body).await.expect(200);
    }

    /// Restarts the gateway as if every request so far had been sent long ago.
    pub async fn let_ages_pass(&mut self) {
        self.world.gateway.kill();
        let age = |attempt: &mut Record| {
            attempt.age(FIRST_SENT_AT);
            attempt.age_arrival();
        };
        self.world.database.edit_attempts(age).await;
        self.world.database.edit_refunds(|refund| refund.age(REFUND_FIRST_SENT_AT)).await;
        self.world.gateway.restart().await;
    }

    /// The provider's webhook about `reference`, which claims that it was paid.
    pub fn webhook(&self, reference: &str, secret: &str) -> Call {
        let (post, now) =
            (self.gateway().post("/providers/main/webhooks"), Timestamp::now().as_second());
        let post = post.without("authorization");
        let sign = |message: String| {
            let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
            mac.chain_update(message).finalize().into_bytes()
        };
        match self.kind {
            Kind::Http => sign_for_http(post, reference, secret),
            Kind::Stripe => {
                let (kind, object) = if reference.starts_with("pi_") {
                    ("charge.dispute.created", json!({"payment_intent": reference, "metadata": {}}))
                } else {
                    let metadata = json!({"payonce_payment_id": reference});
                    (
                        "payment_intent.succeeded",
                        json!({"status": "succeeded", "metadata": metadata}),
                    )
                };
                let body = json!({"type": kind, "data": {"object": object}});
                let tag = hex::encode(sign(format!("{now}.{body}")));
                post.header("stripe-signature", format!("t={now},v1=00,v1={tag}")).json(body)
            }
            Kind::Toss => {
                let data = json!({"orderId": reference, "status": "DONE"});
                let body = json!({"eventType": "PAYMENT_STATUS_CHANGED", "data": data});
                let tag = STANDARD.encode(sign(format!("{body}:{now}")));
                let post = post.header("tosspayments-webhook-transmission-time", now.to_string());
                post.header("tosspayments-webhook-signature", format!("v1:AAAA,v1:{tag}"))
                    .json(body)
            }
        }
    }

    pub async fn prompt(&self, reference: &str) {
        self.webhook(reference, SIGNING_SECRET).settled().await.expect(200);
    }

    /// What the provider calls this payment.
    pub fn reference(&self, payment: &Answer) -> String {
        match self.kind {
            Kind::Toss => self.first_payment().reference,
            _ => payment.string("paymentId").into(),
        }
    }

    /// Every page of the provider's list, for a period given in hours from now.
    pub async fn transactions(&self, from: i64, to: i64) -> Vec<Transaction> {
        let config = Config::load(&self.gateway().config_file).unwrap();
        let provider = connect_all(&config.providers).unwrap().remove("main").unwrap();
        let [from, to] =
            [from, to].map(|hours| Timestamp::now() + SignedDuration::from_hours(hours));
        let (mut query, mut items) = (TransactionQuery { from, to, cursor: None }, Vec::new());
        loop {
            let page = provider.transactions(&query).await.unwrap();
            items.extend(page.items);
            query.cursor = page.next_cursor;
            if query.cursor.is_none() {
                return items;
            }
        }
    }
}

/// Makes `post` a webhook of the `http` protocol.
pub fn sign_for_http(post: Call, reference: &str, secret: &str) -> Call {
    let (body, now) = (json!({"reference": reference}), Timestamp::now().as_second());
    let signer = standardwebhooks::Webhook::new(secret).unwrap();
    let signature = signer.sign("msg_1", now, body.to_string().as_bytes()).unwrap();
    let post = post.header("webhook-id", "msg_1").header("webhook-timestamp", now.to_string());
    post.header("webhook-signature", signature).json(body)
}

pub fn provider(kind: &str, url: &str, key: &str) -> String {
    format!(
        "[providers.main]\nkind = '{kind}'\nurl = '{url}'\nsecret = '{key}'\nrequests_per_second = 0"
    )
}

pub fn path(payment: &Answer) -> String {
    format!("/payments/{}", payment.string("paymentId"))
}

/// Checks the failure of a checkout, and returns it.
#[track_caller]
pub fn failure(answer: Answer, source: &str, code: &str) -> Value {
    let failure = answer.expect_problem(402, "payment_failed")["payment"]["failure"].clone();
    assert_eq!((&failure["source"], &failure["code"]), (&json!(source), &json!(code)), "{failure}");
    failure
}

/// Checks that a request was refused because of this field.
#[track_caller]
pub fn refused_by_name(answer: Answer, status: u16, field: &str) {
    let code = if status == 422 { "not_supported" } else { "invalid_request" };
    let answer = answer.expect_problem(status, code);
    assert!(answer.string("detail").starts_with(field), "{answer:?}");
}

pub fn new_key() -> String {
    uuid::Uuid::new_v4().to_string()
}
