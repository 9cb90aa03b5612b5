//! What a fake provider did with the money, in its own units. Tests assert on this.

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

#[derive(Default)]
pub struct Ledger {
    pub payments: Vec<Payment>,
    /// Orders for which two payments ever held money at the same instant.
    pub double_charged: HashSet<String>,
    /// Toss has not listed the settlements yet.
    pub hides_fees: bool,
    /// Toss answers an error for them.
    pub refuses_fees: bool,
    /// Rows of Stripe's balance list that a test adds.
    pub other_rows: Vec<serde_json::Value>,
    by_name: HashMap<String, usize>,
    by_order: HashMap<String, Vec<usize>>,
}

#[derive(Clone, Debug, Default)]
pub struct Payment {
    pub id: String,
    /// The merchant's order.
    pub order: String,
    /// The gateway's name for the attempt.
    pub reference: String,
    /// As the provider names it, such as `requires_capture` or `DONE`.
    pub status: &'static str,
    pub amount: u64,
    pub currency: String,
    pub holds_first: bool,
    pub held: u64,
    pub captured: u64,
    pub at: Timestamp,
    pub error: Option<&'static str>,
    pub is_virtual_account: bool,
    /// A token can confirm only one payment.
    pub confirmation_token: Option<String>,
    /// If false, only Stripe.js can show the 3-D Secure challenge.
    pub has_challenge_page: bool,
    /// It was made with the test card for that.
    pub will_be_disputed: bool,
    pub refunds: Vec<Refund>,
    pub disputes: Vec<Dispute>,
}

#[derive(Clone, Debug)]
pub struct Dispute {
    pub amount: u64,
    /// As Stripe names it, such as `needs_response`.
    pub status: &'static str,
}

#[derive(Clone, Debug)]
pub struct Refund {
    /// Empty if it was made in the dashboard.
    pub reference: String,
    pub amount: u64,
    /// `pending`, `succeeded` or `failed`.
    pub status: &'static str,
}

impl Ledger {
    /// Adds a payment and returns its index. [`Self::find`] takes its id or its reference.
    pub fn open(&mut self, prefix: &str, payment: Payment) -> usize {
        let place = self.payments.len();
        let payment = Payment { id: format!("{prefix}{place}"), at: Timestamp::now(), ..payment };
        self.by_name.extend([(payment.id.clone(), place), (payment.reference.clone(), place)]);
        self.by_order.entry(payment.order.clone()).or_default().push(place);
        self.payments.push(payment);
        place
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn of(&self, order: &str) -> impl Iterator<Item = &Payment> {
        self.by_order.get(order).into_iter().flatten().map(|place| &self.payments[*place])
    }

    /// Sets the money that a payment holds, and records any double charge.
    pub fn take(&mut self, place: usize, status: &'static str, held: u64, captured: u64) {
        let payment = &mut self.payments[place];
        (payment.status, payment.held, payment.captured) = (status, held, captured);
        let order = &self.payments[place].order;
        if self.of(order).filter(|it| it.held + it.balance() > 0).count() > 1 {
            self.double_charged.insert(order.clone());
        }
    }
}

impl Payment {
    pub fn refunded(&self) -> u64 {
        self.refunds.iter().filter(|it| it.status == "succeeded").map(|it| it.amount).sum()
    }

    pub fn balance(&self) -> u64 {
        let not_failed = self.refunds.iter().filter(|it| it.status != "failed");
        self.captured - not_failed.map(|it| it.amount).sum::<u64>()
    }
}

impl Dispute {
    /// An inquiry is not: it takes no money.
    pub fn is_formal(&self) -> bool {
        !self.status.starts_with("warning_")
    }
}
