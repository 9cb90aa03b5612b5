//! One payment at one provider: what is known of its money, and what to ask the provider next.

mod api_keys;
mod disagreement;
mod dispute;
mod observe;
mod observe_refunds;
mod polling;
mod prompts;
mod provider;
mod refund;
mod sending;
mod tries;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use utoipa::ToSchema;
use uuid::Uuid;

pub use api_keys::KeyDigest;

use crate::{Amount, Failure, ProviderName, RefundId, Time, Token};
pub(crate) use disagreement::Disagreement;
pub use dispute::{Dispute, DisputeStatus};
pub(crate) use polling::PollSchedule;
pub(crate) use prompts::Prompts;
pub use provider::{
    Decline, DisputeSeen, Observation, Operation, Outcome, ProviderCall, ProviderCapabilities,
    ProviderStatus, RefundSeen, ShutOut,
};
pub(crate) use refund::{ExternalRefund, RefundAsked, Share};
pub use refund::{Refund, RefundOrigin, RefundStatus};
pub(crate) use sending::RequestKind;
pub use tries::Ticket;
pub(crate) use tries::Tries;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tender {
    /// Our name for it at the provider.
    pub reference: Uuid,
    pub route: Route,
    /// Kept only until the authorization's outcome is known.
    pub token: Option<Token>,
    pub(crate) provider_order_id: Option<Uuid>,
    /// The provider's name for it.
    pub pg_payment_id: Option<Arc<str>>,
    pub money: Money,
    pub refunds: Vec<Arc<Refund>>,
    pub disputes: Vec<Dispute>,
    /// The latest request about the payment itself. Each refund keeps its own.
    pub(crate) request: Option<(RequestKind, Tries)>,
    /// Why we are voiding it. This becomes the saga's failure, unless it is captured first.
    pub(crate) pending_void_reason: Option<Box<Failure>>,
    pub(crate) polling: Option<PollSchedule>,
    pub(crate) prompts: Option<Prompts>,
    /// The order's version at which our record last changed. An answer to an earlier call may be
    /// old news.
    pub(crate) booked_in_version: i32,
    /// What the latest look-up showed that we could not book.
    pub(crate) disagreements: Vec<Disagreement>,
    /// Those that an operator has taken note of, for as long as they last.
    pub(crate) acknowledged: Vec<Disagreement>,
    /// Money turned up after we had given the payment up, and no operator has taken note of it.
    pub(crate) unacknowledged_late_charge: bool,
}

/// The provider account that an attempt is pinned to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub provider: ProviderName,
    pub account: Arc<str>,
    /// Absent in attempts that 0.1.0 stored.
    pub kind: Option<Arc<str>>,
    /// The API key that sent the charge, or under which the provider last showed the payment.
    pub key: Option<KeyDigest>,
    /// The request named a provider other than the merchant's default.
    pub chosen: bool,
}

/// What is known of the buyer's money.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Money {
    /// No authorization can have reached the provider.
    Unsent,
    /// An authorization is on its way, and should reach the provider by `arrives_by`.
    Authorizing {
        arrives_by: Time,
    },
    Unknown {
        arrives_by: Time,
    },
    RequiresAction {
        url: Arc<str>,
        expires_at: Time,
    },
    Held {
        expires_at: Option<Time>,
    },
    Captured {
        amount: Amount,
    },
    Voided,
    /// Declined, never sent, or shut out.
    Absent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum PaymentStatus {
    Authorizing,
    Unknown,
    RequiresAction,
    Authorized,
    Captured,
    Voided,
    Refunded,
    Failed,
}

impl Tender {
    pub(crate) fn new(
        reference: Uuid,
        route: Route,
        token: Token,
        provider_order_id: Option<Uuid>,
    ) -> Self {
        Self {
            reference,
            route,
            token: Some(token),
            provider_order_id,
            pg_payment_id: None,
            money: Money::Unsent,
            refunds: Vec::new(),
            disputes: Vec::new(),
            request: None,
            pending_void_reason: None,
            polling: None,
            prompts: None,
            booked_in_version: 0,
            disagreements: Vec::new(),
            acknowledged: Vec::new(),
            unacknowledged_late_charge: false,
        }
    }

    pub(crate) fn status_after_refunds_of(&self, refunded: i64) -> PaymentStatus {
        match self.money {
            Money::Unsent | Money::Authorizing { .. } => PaymentStatus::Authorizing,
            Money::Unknown { .. } => PaymentStatus::Unknown,
            Money::RequiresAction { .. } => PaymentStatus::RequiresAction,
            Money::Held { .. } => PaymentStatus::Authorized,
            Money::Captured { amount } if refunded == amount.get() => PaymentStatus::Refunded,
            Money::Captured { .. } => PaymentStatus::Captured,
            Money::Voided => PaymentStatus::Voided,
            Money::Absent => PaymentStatus::Failed,
        }
    }

    pub fn provider_order_id(&self) -> Uuid {
        self.provider_order_id.unwrap_or(self.reference)
    }

    pub fn captured(&self) -> i64 {
        match self.money {
            Money::Captured { amount } => amount.get(),
            _ => 0,
        }
    }

    /// What has gone back to the buyer.
    pub fn refunded(&self) -> i64 {
        self.sum_of_refunds(|refund| refund.status == RefundStatus::Succeeded)
    }

    /// The most that the provider can still have to refund from.
    pub fn balance_at_provider(&self) -> i64 {
        let is_confirmed =
            |it: &Refund| it.status == RefundStatus::Succeeded && it.external.is_none();
        self.captured() - self.sum_of_refunds(is_confirmed)
    }

    /// What was refunded or may yet be: only a failed refund frees its amount.
    pub fn reserved(&self) -> i64 {
        self.sum_of_refunds(|refund| refund.status != RefundStatus::Failed)
    }

    /// What open and lost disputes have taken.
    pub fn disputed(&self) -> i64 {
        self.disputes.iter().map(Dispute::withdrawn).sum()
    }

    /// The one balance that refunds, cancels and compensations draw on. A dispute can overdraw it.
    pub(crate) fn refundable(&self) -> i64 {
        self.captured() - self.reserved() - self.disputed()
    }

    /// What neither a refund nor a dispute has taken back so far.
    pub(crate) fn kept(&self) -> i64 {
        self.captured() - self.refunded() - self.disputed()
    }

    fn sum_of_refunds(&self, counts: impl Fn(&Refund) -> bool) -> i64 {
        self.refunds.iter().filter(|refund| counts(refund)).map(|refund| refund.amount.get()).sum()
    }

    pub(crate) fn has_returned_the_money(&self) -> bool {
        self.money.is_released()
            || (self.captured() > 0 && self.kept() <= 0 && self.oldest_pending_refund().is_none())
    }

    pub(crate) fn open_disputes(&self) -> impl Iterator<Item = &Dispute> {
        self.disputes.iter().filter(|dispute| dispute.status == DisputeStatus::Open)
    }

    pub(crate) fn tries(&self, operation: Operation) -> Option<&Tries> {
        if let Operation::Refund { id, .. } = operation {
            return Some(&self.refunds[self.refund_number(id)?].tries);
        }
        let (request, tries) = self.request.as_ref()?;
        (Some(*request) == RequestKind::of(operation)).then_some(tries)
    }

    pub(crate) fn tries_mut(&mut self, operation: Operation) -> Option<&mut Tries> {
        if let Operation::Refund { id, .. } = operation {
            let number = self.refund_number(id)?;
            return Some(&mut self.refund_mut(number).tries);
        }
        let (request, tries) = self.request.as_mut()?;
        (Some(*request) == RequestKind::of(operation)).then_some(tries)
    }

    pub(crate) fn refund_number(&self, id: RefundId) -> Option<usize> {
        self.refunds.iter().rposition(|refund| refund.id == id)
    }

    pub(crate) fn refund_mut(&mut self, number: usize) -> &mut Refund {
        Arc::make_mut(&mut self.refunds[number])
    }

    pub(crate) fn oldest_pending_refund(&self) -> Option<usize> {
        self.refunds.iter().position(|refund| refund.is_pending())
    }

    pub(crate) fn contradicted_refund(&self) -> Option<usize> {
        self.refunds.iter().position(|refund| refund.is_contradicted())
    }
}

impl Money {
    pub(crate) fn is_approved(&self) -> bool {
        matches!(self, Self::Held { .. } | Self::Captured { .. })
    }

    pub fn is_in_doubt(&self) -> bool {
        matches!(self, Self::Authorizing { .. } | Self::Unknown { .. })
    }

    /// The provider has yet to say how the authorization ended.
    pub(crate) fn is_undecided(&self) -> bool {
        !self.is_approved() && !self.is_released()
    }

    pub(crate) fn is_released(&self) -> bool {
        matches!(self, Self::Voided | Self::Absent)
    }
}
