use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    Amount, CaptureMode, DetailsVersion, Dispute, Failure, IdempotencyKey, Money, Note, OrderId,
    PaymentAnswer, PaymentId, PaymentStatus, ProviderCapabilities, Review, Step, StepPhase,
    StepState, Tender, Terms, Time,
};

/// One try at paying an order: a saga of the merchant's steps around a tender.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub id: PaymentId,
    pub order_id: OrderId,
    /// Its place among the order's attempts, from zero.
    pub number: usize,
    pub created_at: Time,
    pub checkout: CheckoutAsked,
    pub terms: Terms,
    pub details_version: DetailsVersion,
    pub steps: Vec<Step>,
    pub tender: Tender,
    pub(crate) captures: Vec<CaptureRequest>,
    pub phase: SagaPhase,
    /// The checkout's final answer.
    pub answer: Option<PaymentAnswer>,
    /// Operators' retries, each of which allows one more compensating refund.
    pub(crate) retries: usize,
    /// When the present stretch of work began, if later than `created_at`.
    pub(crate) busy_since: Option<Time>,
    pub last_error: Option<Note>,
    pub review: Option<Review>,
    pub due_at: Option<Time>,
}

/// A saga only moves down this list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SagaPhase {
    Running,
    Completed,
    /// Undoing its steps and returning the money. If it had completed, its order was cancelled.
    Compensating {
        failure: Box<Failure>,
        had_completed: bool,
    },
    Ended {
        failure: Box<Failure>,
        had_completed: bool,
        undid_something: bool,
    },
}

/// What is kept of the request that began an attempt, to recognize a repeat of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckoutAsked {
    pub key: IdempotencyKey,
    /// The client secret that sent it, if a browser did.
    pub client_secret: Option<Uuid>,
    pub(crate) fingerprint: Fingerprint,
    /// The terms came from a `PUT`, so a repeat may leave them out.
    pub(crate) inherits_terms: bool,
    pub return_url: Option<Arc<str>>,
    /// Its details and return URL are gone, so a repeat may have any.
    pub(crate) is_erased: bool,
}

/// A digest of the token, which is not kept.
pub(crate) type Fingerprint = [u8; 12];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CaptureRequest {
    pub key: IdempotencyKey,
    pub amount: Option<Amount>,
    pub answer: Option<PaymentAnswer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum SagaState {
    Started,
    OrderCreated,
    PaymentAuthorized,
    InventoryReserved,
    Completed,
    Failed,
    Compensating,
    Compensated,
}

impl Attempt {
    /// It holds its order, because it has not ended or because it once completed.
    pub fn is_live(&self) -> bool {
        self.has_completed() || !self.has_ended()
    }

    /// The saga completed once, whatever came after.
    pub fn has_completed(&self) -> bool {
        match self.phase {
            SagaPhase::Running => false,
            SagaPhase::Completed => true,
            SagaPhase::Compensating { had_completed, .. }
            | SagaPhase::Ended { had_completed, .. } => had_completed,
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.phase, SagaPhase::Ended { .. })
    }

    pub fn failure(&self) -> Option<&Failure> {
        match &self.phase {
            SagaPhase::Running | SagaPhase::Completed => None,
            SagaPhase::Compensating { failure, .. } | SagaPhase::Ended { failure, .. } => {
                Some(failure)
            }
        }
    }

    /// The buyer has all of their money, and no step is left to undo.
    pub(crate) fn is_undone(&self) -> bool {
        self.tender.has_returned_the_money()
            && self.awaited_disputes().next().is_none()
            && !self.steps.iter().any(Step::needs_undo)
    }

    /// The disputes that keep a failed attempt from ending. Its end would free the order, and a
    /// dispute that is won would then leave two charges.
    pub(crate) fn awaited_disputes(&self) -> impl Iterator<Item = &Dispute> {
        let would_free_the_order =
            matches!(self.phase, SagaPhase::Compensating { had_completed: false, .. });
        self.tender.open_disputes().filter(move |_| would_free_the_order)
    }

    /// Where the buyer must go, unless the payment is already being voided.
    pub fn next_action(&self) -> Option<(&str, Time)> {
        let Money::RequiresAction { url, expires_at } = &self.tender.money else { return None };
        (!self.is_going_back()).then_some((url, *expires_at))
    }

    pub fn status(&self) -> PaymentStatus {
        self.tender.status_after_refunds_of(self.tender.refunded())
    }

    /// The phase as the API names it.
    pub fn saga_state(&self) -> SagaState {
        let is_approved = self.tender.money.is_approved();
        match self.phase {
            SagaPhase::Running if is_approved && self.is_done_through(StepPhase::BeforeCapture) => {
                SagaState::InventoryReserved
            }
            SagaPhase::Running if is_approved => SagaState::PaymentAuthorized,
            SagaPhase::Running if self.is_done_through(StepPhase::BeforeAuthorize) => {
                SagaState::OrderCreated
            }
            SagaPhase::Running => SagaState::Started,
            SagaPhase::Completed => SagaState::Completed,
            SagaPhase::Compensating { .. } => SagaState::Compensating,
            SagaPhase::Ended { undid_something: true, .. } => SagaState::Compensated,
            SagaPhase::Ended { undid_something: false, .. } => SagaState::Failed,
        }
    }

    pub(crate) fn is_going_back(&self) -> bool {
        self.failure().is_some() || self.tender.pending_void_reason.is_some()
    }

    /// A step or a manual capture comes between its authorization and its capture.
    pub fn needs_a_hold(&self) -> bool {
        self.terms.capture == CaptureMode::Manual
            || self.steps.iter().any(|step| step.plan.phase == StepPhase::BeforeCapture)
    }

    /// With nothing to do between authorization and capture, they are one call.
    pub(crate) fn captures_at_once(&self, provider: &ProviderCapabilities) -> bool {
        !provider.holds || !self.needs_a_hold()
    }

    pub(crate) fn is_done_through(&self, phase: StepPhase) -> bool {
        self.steps.iter().all(|step| step.plan.phase > phase || step.state == StepState::Done)
    }

    /// The money is held and the next move is the merchant's.
    pub(crate) fn awaits_manual_capture(&self) -> bool {
        self.is_ready_to_capture() && self.amount_to_capture().is_none()
    }

    pub(crate) fn is_ready_to_capture(&self) -> bool {
        matches!(self.tender.money, Money::Held { .. })
            && !self.is_going_back()
            && self.is_done_through(StepPhase::BeforeCapture)
    }

    pub(crate) fn amount_to_capture(&self) -> Option<Amount> {
        if self.terms.capture == CaptureMode::Automatic {
            return Some(self.terms.amount);
        }
        let open = self.captures.last().filter(|request| request.answer.is_none())?;
        Some(open.amount.unwrap_or(self.terms.amount))
    }
}
