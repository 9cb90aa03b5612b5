//! The calls that the saga asks a connector to make, and the outcomes that it gets back.

use std::sync::Arc;
use std::time::Duration;

use crate::{Amount, Attempt, KeyDigest, Note, RefundId, RefundStatus, Ticket, Time};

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

#[derive(Clone, Debug)]
pub struct Observation {
    /// The provider's id for the payment.
    pub id: Option<Arc<str>>,
    pub status: ProviderStatus,
    /// The payment's amount in our minor units, and its currency. The saga believes that money
    /// is held or captured only if they are ours.
    pub total: Option<(i64, String)>,
    pub refunds: Vec<RefundSeen>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProviderStatus {
    /// The answer is about refunds alone, or about a prepared payment.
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
}

#[derive(Clone, Debug)]
pub struct RefundSeen {
    pub id: RefundId,
    pub amount: i64,
    pub status: RefundStatus,
}

/// A provider's or a step's reason for saying no.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decline {
    pub code: Note,
    pub message: Option<Note>,
}

impl Decline {
    /// The buyer chose a way to pay that the connector cannot complete.
    pub const NOT_SUPPORTED: &str = "not_supported";

    pub fn new(code: &str, message: Option<&str>) -> Self {
        Self { code: Note::new(code), message: message.map(Note::new) }
    }
}
