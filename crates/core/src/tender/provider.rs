//! The calls that the saga asks a connector to make, and the outcomes that it gets back.

use std::sync::Arc;
use std::time::Duration;

use crate::{
    Amount, Attempt, DisputeStatus, KeyDigest, Note, RefundId, RefundStatus, Ticket, Time,
};

/// What a provider can do for one attempt.
#[derive(Clone, Copy, Debug)]
pub struct ProviderCapabilities {
    /// It can hold money and capture it later.
    pub holds: bool,
    /// It needs [`Operation::Prepare`] before [`Operation::Authorize`].
    pub prepares: bool,
    pub shut_out: ShutOut,
    /// For how long a resent authorization is known to run at most once. Usually zero.
    pub resend_authorization_for: Duration,
    /// For how long a resent capture, void or refund runs at most once.
    pub deduplicates_for: Duration,
    /// It recognizes a resend only under the API key of the first send.
    pub deduplicates_per_key: bool,
    pub timeout: Duration,
    pub action_timeout: Duration,
}

/// How an authorization that has not arrived is kept from ever charging.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ShutOut {
    /// A void closes the reference, even one the provider has never seen.
    Void,
    /// The provider refuses it once this long has passed after the call's timeout.
    Expiry(Duration),
    /// The provider offers no way, so only an operator frees the order.
    Operator,
}

#[derive(Clone, Debug)]
pub struct ProviderCall {
    /// As committed.
    pub attempt: Arc<Attempt>,
    pub operation: Operation,
    pub ticket: Ticket,
    /// For idempotency keys: the same on every resend while any send may have run, and new once
    /// all are proven to have done nothing.
    pub idempotency_generation: i32,
    pub key: KeyDigest,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Operation {
    /// Creates the provider's object without moving money.
    Prepare,
    Authorize {
        capture: bool,
    },
    LookUp,
    Capture {
        amount: Amount,
    },
    Void,
    Refund {
        id: RefundId,
        amount: Amount,
    },
}

#[derive(Clone, Debug)]
pub enum Outcome {
    /// The provider's own account of our payment. The connector has checked that it is ours.
    Seen(Observation),
    /// A look-up found no sign of the authorization, which may still be on its way.
    NotFound,
    /// This request did nothing, and the same request will fare no better.
    Refused(Decline),
    /// This request did nothing because our credentials or account are wrong.
    Misconfigured(Decline),
    /// This request did nothing, and may work later.
    NotSent(Note),
    /// Money may have moved.
    Unknown(Note),
}

#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// The provider's id for the payment.
    pub id: Option<Arc<str>>,
    pub status: ProviderStatus,
    /// The payment's amount in our minor units, and its currency. The saga believes that money
    /// is held or captured only if they are ours.
    pub total: Option<(i64, String)>,
    /// A look-up of a captured payment must list all its refunds and disputes, whoever made them.
    pub refunds: Vec<RefundSeen>,
    pub disputes: Vec<DisputeSeen>,
    /// Refunds and disputes that those lists lack, as the connector could not read them.
    pub left_out: Vec<Note>,
    /// Whatever else it shows that a person must see, such as an inquiry.
    pub unbookable: Vec<Note>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum ProviderStatus {
    /// The answer is about refunds alone, or about a prepared payment.
    #[default]
    Unstated,
    Pending,
    RequiresAction {
        url: Arc<str>,
    },
    Held {
        expires_at: Option<Time>,
    },
    Captured {
        amount: i64,
    },
    Voided,
    /// Failed, and can never charge.
    Declined(Decline),
    /// Failed, but could still be made to charge until it is voided.
    Failing(Decline),
    /// One that the connector does not know, as the provider names it.
    Other(Note),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefundSeen {
    /// The provider's name for it, unique within the payment.
    pub reference: Note,
    /// The id that we sent with it, if it carries one.
    pub id: Option<RefundId>,
    /// In the payment's currency.
    pub amount: i64,
    pub status: RefundStatus,
}

#[derive(Clone, Debug)]
pub struct DisputeSeen {
    pub reference: Note,
    pub amount: i64,
    /// `None` is the payment's.
    pub currency: Option<String>,
    pub status: DisputeStatus,
    pub reason: Option<Note>,
    pub respond_by: Option<Time>,
}

/// A provider's or a step's reason for saying no.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decline {
    pub code: Note,
    pub message: Option<Note>,
}

impl From<ProviderStatus> for Outcome {
    fn from(status: ProviderStatus) -> Self {
        Self::Seen(Observation { status, ..Observation::default() })
    }
}

impl Decline {
    /// The buyer chose a way to pay that the connector cannot complete.
    pub const NOT_SUPPORTED: &str = "not_supported";

    pub fn new(code: &str, message: Option<&str>) -> Self {
        Self { code: Note::new(code), message: message.map(Note::new) }
    }
}
