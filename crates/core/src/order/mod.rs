//! An order, and [`Order::decide`]: what each input does to it, and what its callers are told.

mod answer;
mod change;
mod checkout;
mod decide;
mod footprint;
mod forget;
mod input;
mod requests;
mod view;

pub(crate) use answer::RefundAnswer;
pub use answer::{Answer, Awaited, PaymentAnswer, Reply};
pub use change::{Change, Event, EventData, EventType, Movement, MovementKind, RequestKey};
pub use checkout::{Caller, Checkout, Recognition};
pub use decide::Decision;
pub(crate) use decide::Draft;
pub use forget::Pruned;
pub use input::{Effect, Input, RefundRequest};
pub(crate) use view::OptionalTerms;
pub use view::{Audience, DisputeView, NextAction, OrderView, PaymentView, RefundView};

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    Amount, Attempt, Currency, DetailsVersion, OrderId, PaymentId, Rejection, Terms, Time,
};

/// One order and all that was tried for it. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    /// As it was first spelled.
    pub id: OrderId,
    /// The number of changes so far. Each change expects the one before it.
    pub version: i32,
    /// The number of events so far.
    pub sequence: i32,
    pub order_terms: Option<Arc<OrderTerms>>,
    /// Oldest first. Only the last can be live.
    pub attempts: Vec<Arc<Attempt>>,
    /// If this is set, the order has neither terms nor attempts.
    pub pruned: Option<Pruned>,
}

/// What a `PUT` or a cancel has said about an order. One that was only checked out has none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OrderTerms {
    pub terms: Option<Terms>,
    pub details_version: DetailsVersion,
    /// The details of `terms` are gone, so a repeat may have any.
    pub is_erased: bool,
    /// New whenever the terms change; a client secret pays only under the one it was made for.
    pub revision: Uuid,
    pub cancelled_at: Option<Time>,
    pub cancel_reason: Option<Arc<str>>,
    pub cancel_details_version: DetailsVersion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum OrderStatus {
    Open,
    InProgress,
    Paid,
    Cancelled,
}

impl Order {
    /// An order that nothing has happened to.
    pub fn new(id: OrderId) -> Self {
        Self { id, version: 0, sequence: 0, order_terms: None, attempts: Vec::new(), pruned: None }
    }

    pub fn exists(&self) -> bool {
        self.version > 0
    }

    pub fn status(&self) -> OrderStatus {
        match self.require_open() {
            Ok(()) => OrderStatus::Open,
            Err(Rejection::OrderCancelled) => OrderStatus::Cancelled,
            Err(Rejection::OrderAlreadyPaid(_)) => OrderStatus::Paid,
            Err(_) => OrderStatus::InProgress,
        }
    }

    /// The one-charge rule.
    fn require_open(&self) -> Result<(), Rejection> {
        if self.is_cancelled() {
            return Err(Rejection::OrderCancelled);
        }
        if let Some(Pruned::Paid { payment, .. }) = self.pruned {
            return Err(Rejection::OrderAlreadyPaid(payment));
        }
        match self.live_attempt() {
            Some(live) if live.has_completed() => Err(Rejection::OrderAlreadyPaid(live.id)),
            Some(live) => Err(Rejection::OrderInProgress(live.id)),
            None => Ok(()),
        }
    }

    /// A 409 tells the caller to follow the payment that holds the order. A caller who states
    /// another price gets a mismatch instead, or a dearer order could ship for that payment.
    pub(crate) fn require_open_for(
        &self,
        amount: Option<Amount>,
        currency: Option<&Currency>,
    ) -> Result<(), Rejection> {
        let price = match &self.pruned {
            Some(Pruned::Paid { amount, currency, .. }) => Some((*amount, currency)),
            _ => self.live_attempt().map(|live| (live.terms.amount, &live.terms.currency)),
        };
        match price.filter(|_| !self.is_cancelled()) {
            Some((paid, _)) if amount.is_some_and(|amount| amount != paid) => {
                Err(Rejection::OrderMismatch("amount"))
            }
            Some((_, paid)) if currency.is_some_and(|currency| currency != paid) => {
                Err(Rejection::OrderMismatch("currency"))
            }
            _ => self.require_open(),
        }
    }

    pub fn live_attempt(&self) -> Option<&Attempt> {
        self.attempts.iter().rev().find(|attempt| attempt.is_live()).map(Arc::as_ref)
    }

    pub fn attempt(&self, id: PaymentId) -> Option<&Arc<Attempt>> {
        self.attempts.iter().rev().find(|attempt| attempt.id == id)
    }

    pub fn is_cancelled(&self) -> bool {
        self.order_terms.as_ref().is_some_and(|order_terms| order_terms.cancelled_at.is_some())
            || self.pruned == Some(Pruned::Cancelled)
    }

    /// The terms that a `PUT` set.
    pub fn agreed_terms(&self) -> Option<&Terms> {
        self.order_terms.as_ref()?.terms.as_ref()
    }

    pub fn due_at(&self) -> Option<Time> {
        self.attempts.iter().filter_map(|attempt| attempt.due_at).min()
    }

    /// The order's id in a provider's payment window: the live attempt's, or else the next one's.
    pub fn provider_order_id(&self) -> Option<Uuid> {
        if let Some(live) = self.live_attempt() {
            return Some(live.tender.provider_order_id());
        }
        let revision = self.order_terms.as_ref().map(|order_terms| order_terms.revision);
        let last_attempt = self.attempts.last().map(|attempt| attempt.id.0);
        if revision.is_none() && last_attempt.is_none() {
            return None;
        }
        let parts = [revision, last_attempt].map(|id| id.unwrap_or_default().into_bytes());
        let mut digest = [0; 16];
        blake3::Hasher::new().update(parts.as_flattened()).finalize_xof().fill(&mut digest);
        Some(uuid::Builder::from_custom_bytes(digest).into_uuid())
    }
}
