//! What happens at the provider without us: in its dashboard, and at the buyer's bank.

mod bad_input;
mod disagreements;
mod disputes;
mod refunds;

use payonce_testkit::fakes::ledger::{Dispute, Refund};
use payonce_testkit::fakes::toss;
use serde_json::{Value, json};

use crate::harness::{Answer, World, eventually};
use crate::providers::rig::{Kind, Rig, path};

const ALL: [Kind; 3] = [Kind::Http, Kind::Stripe, Kind::Toss];
/// Toss has neither holds nor a list of disputes.
const WITH_HOLDS_AND_DISPUTES: [Kind; 2] = [Kind::Http, Kind::Stripe];
const NO_DAILY_RUN: &str = "books.daily = false\n";

/// None of these tells the gateway. On a fake, they act on its first payment.
impl Rig {
    pub async fn refund_there(&self, paid: &Answer, amount: u64) {
        if self.kind == Kind::Http {
            return self.in_sandbox(paid, "refund", json!({"amount": amount})).await;
        }
        let payment = &mut self.fake().state().ledger.payments[0];
        if self.kind == Kind::Toss {
            let cancel = json!({"cancelReason": "고객 요청", "cancelAmount": amount});
            assert!(toss::cancel(payment, &cancel, None).is_ok());
        } else {
            payment.refunds.push(Refund { reference: String::new(), amount, status: "succeeded" });
        }
    }

    async fn capture_there(&self, held: &Answer, amount: u64) {
        match self.kind {
            Kind::Http => self.in_sandbox(held, "capture", json!({"amount": amount})).await,
            _ => self.fake().state().ledger.take(0, "succeeded", 0, amount),
        }
    }

    pub async fn dispute(&self, paid: &Answer, amount: u64) {
        if self.kind == Kind::Http {
            return self.in_sandbox(paid, "dispute", json!({"amount": amount})).await;
        }
        let dispute = Dispute { amount, status: "needs_response" };
        self.fake().state().ledger.payments[0].disputes.push(dispute);
    }

    async fn close_dispute(&self, paid: &Answer, is_won: bool) {
        let (event, status) = if is_won { ("win", "won") } else { ("lose", "lost") };
        match self.kind {
            Kind::Http => self.in_sandbox(paid, &format!("disputes/dp_1/{event}"), json!({})).await,
            _ => self.fake().state().ledger.payments[0].disputes[0].status = status,
        }
    }

    pub async fn show_as_unpaid(&self, paid: &Answer) {
        match self.kind {
            Kind::Http => self.in_sandbox(paid, "reverse", json!({})).await,
            Kind::Stripe => self.fake().state().ledger.take(0, "canceled", 0, 0),
            Kind::Toss => self.fake().state().ledger.take(0, "EXPIRED", 0, 0),
        }
    }

    /// The provider's webhook. Stripe's names only the intent, as for a dispute.
    pub async fn notify(&self, payment: &Answer) {
        match self.kind {
            Kind::Stripe => self.prompt(payment.string("pgPaymentId")).await,
            _ => self.prompt(&self.reference(payment)).await,
        }
    }

    async fn in_sandbox(&self, payment: &Answer, event: &str, body: Value) {
        let path = format!("/sandbox{}/{event}", path(payment));
        self.world.sandbox.call("POST", &path).json(body).await.expect(200);
    }
}

/// The order's refunds that have not failed, as `origin amount status`.
async fn standing_refunds(world: &World, order: &str) -> Vec<String> {
    let order = world.gateway.admin("GET", &format!("/admin/orders/shop/{order}")).await;
    let standing =
        order["refunds"].as_array().unwrap().iter().filter(|it| it["status"] != "FAILED");
    let line = |it: &Value| format!("{} {} {}", it["origin"], it["amount"], it["status"]);
    standing.map(|refund| line(refund).replace('"', "")).collect()
}

/// Waits until the feed has as many events as `types` names, which must be theirs. Returns the
/// data of the last.
async fn announced(world: &World, types: &str) -> Value {
    let mut events = eventually(&format!("the feed has {types}"), async || {
        let events = world.gateway.get("/events").await["items"].as_array()?.clone();
        (events.len() >= types.split(' ').count()).then_some(events)
    })
    .await;
    let found: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    assert_eq!(found.join(" "), types);
    events.pop().unwrap()["data"].take()
}
