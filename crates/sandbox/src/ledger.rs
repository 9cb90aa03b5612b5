//! What the provider did with the money. Pure, so replaying its changes rebuilds it.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::transactions::{Currency, Kind, Transaction, Transactions};

pub type Text = Arc<str>;

/// Payments and orders point at each other by position, which keeps millions of them small.
#[derive(Default)]
pub struct Ledger {
    payments: Vec<Payment>,
    by_reference: HashMap<Text, u32>,
    orders: Vec<Order>,
    by_order_id: BTreeMap<Text, u32>,
    pub transactions: Transactions,
}

#[derive(Default)]
pub struct Payment {
    position: u32,
    order: Option<u32>,
    previous_in_order: Option<u32>,
    pub reference: Text,
    pub status: Status,
    pub amount: u64,
    pub currency: Option<Currency>,
    pub captured: u64,
    capture_on_approval: bool,
    /// Voided before it arrived.
    pub shut_out: bool,
    pub refunds: Vec<Refund>,
    pub disputes: Vec<Dispute>,
    pub return_url: Option<Box<str>>,
    pub calls: Calls,
}

pub struct Order {
    pub id: Text,
    latest_payment: Option<u32>,
    /// How many of its payments hold money now.
    holding: u32,
    /// The most payments that ever held money at the same instant.
    pub most_at_once: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    /// Calls named this reference, but no authorization took effect.
    #[default]
    NotArrived,
    Pending,
    RequiresAction,
    Authorized,
    Captured,
    Voided,
    Declined,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refund {
    pub reference: Text,
    pub amount: u64,
    pub status: RefundStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum RefundStatus {
    Pending,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dispute {
    pub id: Text,
    pub amount: u64,
    pub status: DisputeStatus,
    pub reason: Text,
    pub respond_by: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum DisputeStatus {
    Open,
    Won,
    Lost,
}

/// What one change moved: its kind, its refund or dispute, and its amount.
type Moved = Option<(Kind, Option<Text>, u64)>;

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[strum(serialize_all = "lowercase")]
pub enum Operation {
    Authorize,
    Lookup,
    Capture,
    Void,
    Refund,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Calls {
    pub authorize: u32,
    pub lookup: u32,
    pub capture: u32,
    pub void: u32,
    pub refund: u32,
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    /// A call was received. It counts even if it then fails.
    Called {
        operation: Operation,
        order_id: Option<Text>,
    },
    Authorize(Authorization),
    Capture {
        amount: Option<NonZeroU64>,
    },
    Void,
    Refund {
        reference: Text,
        amount: NonZeroU64,
        status: RefundStatus,
    },
    /// The buyer's bank answered a challenge or a pending payment.
    Decide {
        approved: bool,
    },
    Lapse,
    SettleRefund {
        reference: Text,
        succeeded: bool,
    },
    Dispute(Dispute),
    CloseDispute {
        id: Text,
        is_won: bool,
    },
    /// The provider finds that a captured payment was never paid.
    Reverse,
}

#[derive(Serialize, Deserialize)]
pub struct Authorization {
    pub order_id: Text,
    pub amount: NonZeroU64,
    pub currency: Currency,
    pub capture: bool,
    pub return_url: Option<Box<str>>,
    /// `Authorized`, `Declined`, `RequiresAction` or `Pending`.
    pub outcome: Status,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Refusal {
    #[error("nothing with this reference has arrived")]
    NotFound,
    #[error("the payment does not hold this amount")]
    NotCapturable,
    #[error("the payment is captured or declined")]
    NotVoidable,
    #[error("the payment has less than this amount left to refund")]
    NotRefundable,
    #[error("the payment, refund or dispute is not waiting for this")]
    InvalidState,
}

impl Ledger {
    pub fn apply(
        &mut self,
        reference: &Text,
        change: Change,
        at: Timestamp,
    ) -> Result<&Payment, Refusal> {
        let position = self.position_for(reference, &change)?;
        let payment = &mut self.payments[position as usize];
        let (held, captured) = (payment.holds_money(), payment.captured);
        let moved = payment.change(change)?;

        if let (Some(order), Some(currency)) = (payment.order, payment.currency) {
            let order = &mut self.orders[order as usize];
            order.holding = order.holding + u32::from(payment.holds_money()) - u32::from(held);
            order.most_at_once = order.most_at_once.max(order.holding);

            if payment.captured < captured {
                self.transactions.remove(&payment.reference, None);
            }
            let capture =
                (payment.captured > captured).then_some((Kind::Capture, None, payment.captured));
            if let Some((kind, item, amount)) = capture.or(moved) {
                self.transactions.insert(Transaction {
                    reference: Some(payment.reference.clone()),
                    order_id: Some(order.id.clone()),
                    refund_reference: item.clone().filter(|_| kind == Kind::Refund),
                    dispute_reference: item.filter(|_| kind != Kind::Refund),
                    ..Transaction::new(kind, amount, currency, at)
                });
            }
        }
        Ok(payment)
    }

    /// The first payment that was made with this reference.
    pub fn payment(&self, reference: &str) -> Result<&Payment, Refusal> {
        let payment = self.by_reference.get(reference).map(|&at| &self.payments[at as usize]);
        payment.filter(|payment| payment.status != Status::NotArrived).ok_or(Refusal::NotFound)
    }

    /// Known from the moment an authorization is received, even one that never takes effect.
    pub fn order_id_of(&self, reference: &str) -> Option<Text> {
        let payment = &self.payments[*self.by_reference.get(reference)? as usize];
        self.order_of(payment).map(|order| order.id.clone())
    }

    fn order_of(&self, payment: &Payment) -> Option<&Order> {
        payment.order.map(|order| &self.orders[order as usize])
    }

    /// In the order of their ids.
    pub fn orders_from(&self, start: &str) -> impl Iterator<Item = &Order> {
        let range = self.by_order_id.range::<str, _>((Included(start), Unbounded));
        range.map(|(_, &order)| &self.orders[order as usize])
    }

    /// Newest first.
    pub fn payments_of(&self, order: &Order) -> impl Iterator<Item = &Payment> {
        let at = |position: Option<u32>| position.map(|at| &self.payments[at as usize]);
        std::iter::successors(at(order.latest_payment), move |last| at(last.previous_in_order))
    }

    /// Finds the payment that `change` is about, or opens one.
    fn position_for(&mut self, reference: &Text, change: &Change) -> Result<u32, Refusal> {
        let first = match (self.by_reference.get(reference), change) {
            (Some(&first), _) => first,
            (None, Change::Called { .. } | Change::Authorize(_) | Change::Void) => {
                let first = self.open_payment(reference);
                self.by_reference.insert(reference.clone(), first);
                first
            }
            (None, _) => return Err(Refusal::NotFound),
        };
        let (position, order_id) = match change {
            Change::Called { order_id, .. } => (first, order_id.as_ref()),
            Change::Authorize(Authorization { order_id, .. }) => {
                let payment = &self.payments[first as usize];
                let is_first_arrival = payment.status == Status::NotArrived
                    && self.order_of(payment).is_none_or(|order| order.id == *order_id);
                // A repeated authorization opens a new payment, so that the ledger shows a gateway's mistake.
                let resent = !is_first_arrival && !payment.shut_out;
                (if resent { self.open_payment(reference) } else { first }, Some(order_id))
            }
            _ => (first, None),
        };
        if let Some(order_id) = order_id {
            self.join_order(position, order_id);
        }
        Ok(position)
    }

    fn open_payment(&mut self, reference: &Text) -> u32 {
        let position = self.payments.len() as u32;
        let payment = Payment { position, reference: reference.clone(), ..Payment::default() };
        self.payments.push(payment);
        position
    }

    fn join_order(&mut self, position: u32, order_id: &Text) {
        let payment = &mut self.payments[position as usize];
        if payment.order.is_some() {
            return;
        }
        let order = *self.by_order_id.entry(order_id.clone()).or_insert_with(|| {
            let id = order_id.clone();
            self.orders.push(Order { id, latest_payment: None, holding: 0, most_at_once: 0 });
            self.orders.len() as u32 - 1
        });
        payment.order = Some(order);
        payment.previous_in_order = self.orders[order as usize].latest_payment.replace(position);
    }
}

impl Payment {
    pub fn id(&self) -> String {
        format!("pg_{}", self.position + 1)
    }

    pub fn held(&self) -> u64 {
        if self.status == Status::Authorized { self.amount } else { 0 }
    }

    pub fn refunded(&self) -> u64 {
        self.refund_total(|status| status == RefundStatus::Succeeded)
    }

    /// What open and lost disputes have taken.
    pub fn disputed(&self) -> u64 {
        let standing = self.disputes.iter().filter(|it| it.status != DisputeStatus::Won);
        standing.fold(0, |sum, dispute| sum.saturating_add(dispute.amount))
    }

    pub fn refundable(&self) -> u64 {
        self.captured - self.refund_total(|status| status != RefundStatus::Failed)
    }

    pub fn holds_money(&self) -> bool {
        self.held() > 0 || self.captured - self.refunded() > self.disputed()
    }

    fn refund_total(&self, counts: impl Fn(RefundStatus) -> bool) -> u64 {
        self.refunds.iter().filter(|refund| counts(refund.status)).map(|refund| refund.amount).sum()
    }

    /// The caller works out a capture by itself.
    fn change(&mut self, change: Change) -> Result<Moved, Refusal> {
        use Status::*;
        match (change, self.status) {
            (Change::Called { operation, .. }, _) => self.calls.count(operation),
            (Change::Authorize(authorization), _) => self.authorize(authorization),
            (Change::Void, NotArrived) => (self.status, self.shut_out) = (Voided, true),
            (_, NotArrived) => return Err(Refusal::NotFound),
            (Change::Void, Captured | Declined) => return Err(Refusal::NotVoidable),
            (Change::Void, _) | (Change::Lapse, Authorized | RequiresAction | Pending) => {
                self.status = Voided;
            }
            (Change::Capture { amount }, _) => {
                self.capture(amount.map_or(self.amount, NonZeroU64::get))?;
            }
            (Change::Decide { approved: true }, RequiresAction | Pending) => self.approve(),
            (Change::Decide { approved: false }, RequiresAction | Pending) => {
                self.status = Declined
            }
            (Change::Reverse, Captured) if self.refunds.is_empty() && self.disputes.is_empty() => {
                (self.status, self.captured) = (Voided, 0);
            }
            (Change::Dispute(dispute), Captured) => return Ok(self.dispute(dispute)),
            (Change::CloseDispute { id, is_won }, _) => return self.close_dispute(id, is_won),
            (Change::Decide { .. } | Change::Lapse | Change::Reverse | Change::Dispute(_), _) => {
                return Err(Refusal::InvalidState);
            }
            (Change::Refund { reference, amount, status }, _) => {
                return self.refund(Refund { reference, amount: amount.get(), status });
            }
            (Change::SettleRefund { reference, succeeded }, _) => {
                return self.settle_refund(&reference, succeeded);
            }
        }
        Ok(None)
    }

    fn authorize(&mut self, authorization: Authorization) {
        self.amount = authorization.amount.get();
        self.currency = Some(authorization.currency);
        self.capture_on_approval = authorization.capture;
        match authorization.outcome {
            _ if self.shut_out => {}
            Status::Authorized => self.approve(),
            outcome => (self.status, self.return_url) = (outcome, authorization.return_url),
        }
    }

    fn approve(&mut self) {
        (self.status, self.captured) = match self.capture_on_approval {
            true => (Status::Captured, self.amount),
            false => (Status::Authorized, 0),
        };
    }

    fn capture(&mut self, amount: u64) -> Result<(), Refusal> {
        let repeated = self.status == Status::Captured && amount == self.captured;
        let covered = self.status == Status::Authorized && amount <= self.amount;
        if !repeated && !covered {
            return Err(Refusal::NotCapturable);
        }
        (self.status, self.captured) = (Status::Captured, amount);
        Ok(())
    }

    /// It does not look at disputes, as a provider cannot when the two race.
    fn refund(&mut self, refund: Refund) -> Result<Moved, Refusal> {
        if self.refunds.iter().any(|earlier| earlier.reference == refund.reference) {
            return Ok(None);
        }
        if refund.amount > self.refundable() {
            return Err(Refusal::NotRefundable);
        }
        let moved = refund.moved();
        self.refunds.push(refund);
        Ok(moved)
    }

    fn settle_refund(&mut self, reference: &str, succeeded: bool) -> Result<Moved, Refusal> {
        let refund = self.refunds.iter_mut().find(|refund| *refund.reference == *reference);
        let refund = refund.ok_or(Refusal::NotFound)?;
        if refund.status != RefundStatus::Pending {
            return Err(Refusal::InvalidState);
        }
        refund.status = if succeeded { RefundStatus::Succeeded } else { RefundStatus::Failed };
        Ok(refund.moved())
    }

    fn dispute(&mut self, dispute: Dispute) -> Moved {
        let is_new = self.disputes.iter().all(|earlier| earlier.id != dispute.id);
        let moved = is_new.then(|| (Kind::Dispute, Some(dispute.id.clone()), dispute.amount));
        self.disputes.extend(is_new.then_some(dispute));
        moved
    }

    fn close_dispute(&mut self, id: Text, is_won: bool) -> Result<Moved, Refusal> {
        let dispute = self.disputes.iter_mut().find(|dispute| dispute.id == id);
        let dispute = dispute.ok_or(Refusal::NotFound)?;
        if dispute.status != DisputeStatus::Open {
            return Err(Refusal::InvalidState);
        }
        dispute.status = if is_won { DisputeStatus::Won } else { DisputeStatus::Lost };
        Ok(is_won.then_some((Kind::DisputeReversal, Some(id), dispute.amount)))
    }
}

impl Refund {
    fn moved(&self) -> Moved {
        (self.status == RefundStatus::Succeeded)
            .then(|| (Kind::Refund, Some(self.reference.clone()), self.amount))
    }
}

impl Calls {
    fn count(&mut self, operation: Operation) {
        *match operation {
            Operation::Authorize => &mut self.authorize,
            Operation::Lookup => &mut self.lookup,
            Operation::Capture => &mut self.capture,
            Operation::Void => &mut self.void,
            Operation::Refund => &mut self.refund,
        } += 1;
    }

    pub fn add(&mut self, other: Self) {
        self.authorize += other.authorize;
        self.lookup += other.lookup;
        self.capture += other.capture;
        self.void += other.void;
        self.refund += other.refund;
    }
}

#[cfg(test)]
pub(super) mod tests;
