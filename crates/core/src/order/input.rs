use std::sync::Arc;

use uuid::Uuid;

use crate::{
    Amount, Caller, Checkout, IdempotencyKey, KeyDigest, Metadata, Operation, Outcome, PaymentId,
    ProviderCall, Resolution, StepAction, StepCall, StepId, StepOutcome, Terms, Ticket,
};

/// Everything that can happen to an order. Its name is the cause shown in the timeline.
#[derive(Clone, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Input {
    Checkout(Checkout),
    SetTerms(Terms),
    Capture {
        payment: PaymentId,
        key: IdempotencyKey,
        amount: Option<Amount>,
    },
    Void {
        payment: PaymentId,
        caller: Caller,
    },
    Refund(RefundRequest),
    Cancel {
        reason: Option<Arc<str>>,
    },
    Erase,
    /// Some of the order's work may be due.
    Due,
    /// The provider says that the payment has changed.
    Prompt {
        payment: PaymentId,
    },
    /// The provider's list of transactions differs from our books. Its answer waits for a look-up.
    Reconcile {
        payment: PaymentId,
    },
    ProviderResult {
        payment: PaymentId,
        operation: Operation,
        ticket: Ticket,
        api_key: KeyDigest,
        outcome: Outcome,
    },
    StepResult {
        step: StepId,
        action: StepAction,
        ticket: Ticket,
        outcome: StepOutcome,
    },
    /// A step's result that came through the inbox.
    StepEvent {
        event_id: IdempotencyKey,
        step: StepId,
        action: StepAction,
        outcome: StepOutcome,
    },
    Retry {
        review: Uuid,
    },
    Resolve {
        review: Uuid,
        resolution: Resolution,
    },
}

#[derive(Clone, Debug)]
pub struct RefundRequest {
    pub payment: PaymentId,
    pub key: IdempotencyKey,
    /// `None` is all that is left.
    pub amount: Option<Amount>,
    pub reason: Option<Arc<str>>,
    pub metadata: Metadata,
}

/// A call to make once the decision's change has committed, and only if it has.
#[derive(Clone, Debug)]
pub enum Effect {
    Provider(ProviderCall),
    Step(StepCall),
}

impl ProviderCall {
    pub fn result(&self, outcome: Outcome) -> Input {
        let Self { operation, ticket, key, .. } = *self;
        Input::ProviderResult { payment: self.attempt.id, operation, ticket, api_key: key, outcome }
    }
}

impl StepCall {
    pub fn result(&self, outcome: StepOutcome) -> Input {
        Input::StepResult { step: self.id(), action: self.action, ticket: self.ticket, outcome }
    }
}
