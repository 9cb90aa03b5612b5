use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::prompts::Prompts;
use super::provider_calls::{Errand, Watch};
use super::tries::Tries;
use super::{
    Amount, Answer, CaptureMode, Decline, IdempotencyKey, KeyDigest, Note, OrderId, PaymentId,
    Phase, ProviderName, Refund, RefundStatus, Review, Rules, Step, StepName, StepState, Terms,
    Time, Token, is_default,
};

/// One try at paying an order: a payment, and the saga around it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub id: PaymentId,
    pub order_id: OrderId,
    /// Its place among the order's attempts, from zero.
    #[serde(default, skip_serializing_if = "is_default")]
    pub number: usize,
    pub created_at: Time,
    pub key: IdempotencyKey,
    /// The client secret that began it, if a browser did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub client_secret: Option<Uuid>,
    /// Recognizes the same request again once the token is gone.
    pub(super) fingerprint: Arc<str>,
    pub terms: Terms,
    /// The terms came from a `PUT`, so a request may leave them out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) inherits_terms: bool,
    pub route: Route,
    /// Kept only until the authorization's outcome is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub token: Option<Token>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub return_url: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) provider_order_id: Option<Uuid>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pg_payment_id: Option<Arc<str>>,

    pub money: Money,
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: Vec<Step>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) captures: Vec<CaptureRequest>,
    /// Stored in rows of their own.
    #[serde(skip)]
    pub refunds: Vec<Arc<Refund>>,

    /// The saga reached `COMPLETED` once, whatever came after.
    #[serde(default, skip_serializing_if = "is_default")]
    pub completed: bool,
    /// Once set, the saga only goes backwards.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<Box<Failure>>,
    /// Where it came to rest after its failure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) ended: Option<SagaState>,
    /// The checkout's final answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answer: Option<Answer>,

    /// The latest request about the payment itself, as opposed to a refund.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) errand: Option<(Errand, Tries)>,
    /// We are voiding it for this reason, which becomes its failure unless it was captured first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) closing: Option<Box<Failure>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) watch: Option<Watch>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) prompts: Option<Prompts>,
    /// The version at which the money was last judged absent or voided.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) closed_in: i32,
    /// Money turned up after the attempt was given up, and no operator has acknowledged it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) stray: bool,
    /// Operators' retries, each of which allows one more compensating refund.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) retries: usize,
    /// When the present stretch of work began, if later than `created_at`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) busy_since: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_error: Option<Note>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub review: Option<Review>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub due_at: Option<Time>,
}

/// The provider account that an attempt is pinned to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    pub provider: ProviderName,
    pub account: Arc<str>,
    /// Absent in attempts that 0.1.0 stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: Option<Arc<str>>,
    /// The API key that sent the charge, or under which the provider last showed the payment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<KeyDigest>,
    /// The request named a provider other than the merchant's default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chosen: bool,
}

/// What is known of the buyer's money.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Money {
    /// No authorization can have reached the provider.
    Unsent,
    /// One is on its way, and will have arrived by then if it ever does in good order.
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct CaptureRequest {
    pub key: IdempotencyKey,
    pub amount: Option<Amount>,
    pub answer: Option<Answer>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub source: FailureSource,
    #[schema(value_type = String)]
    pub code: Note,
    #[schema(value_type = Option<String>)]
    pub provider_code: Option<Note>,
    #[schema(value_type = Option<String>)]
    pub step: Option<StepName>,
    #[schema(value_type = String)]
    pub message: Note,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureSource {
    Provider,
    Step,
    Gateway,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    utoipa::ToSchema,
)]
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

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    utoipa::ToSchema,
)]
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
    /// It holds its order: it is not yet proven harmless, or it once completed.
    pub fn is_live(&self) -> bool {
        self.completed || self.ended.is_none()
    }

    pub fn status(&self) -> PaymentStatus {
        match self.money {
            Money::Unsent | Money::Authorizing { .. } => PaymentStatus::Authorizing,
            Money::Unknown { .. } => PaymentStatus::Unknown,
            Money::RequiresAction { .. } => PaymentStatus::RequiresAction,
            Money::Held { .. } => PaymentStatus::Authorized,
            Money::Captured { amount } if self.refunded() == amount.get() => {
                PaymentStatus::Refunded
            }
            Money::Captured { .. } => PaymentStatus::Captured,
            Money::Voided => PaymentStatus::Voided,
            Money::Absent => PaymentStatus::Failed,
        }
    }

    pub fn saga_state(&self) -> SagaState {
        if let Some(ended) = self.ended {
            ended
        } else if self.failure.is_some() {
            SagaState::Compensating
        } else if self.completed {
            SagaState::Completed
        } else if self.money.is_in_hand() && self.is_done_through(Phase::BeforeCapture) {
            SagaState::InventoryReserved
        } else if self.money.is_in_hand() {
            SagaState::PaymentAuthorized
        } else if self.is_done_through(Phase::BeforeAuthorize) {
            SagaState::OrderCreated
        } else {
            SagaState::Started
        }
    }

    pub(super) fn is_going_back(&self) -> bool {
        self.failure.is_some() || self.closing.is_some()
    }

    /// Something comes between its authorization and its capture.
    pub fn needs_a_hold(&self) -> bool {
        self.terms.capture == CaptureMode::Manual
            || self.steps.iter().any(|step| step.plan.phase == Phase::BeforeCapture)
    }

    /// With nothing to do between authorization and capture, they are one call.
    pub(super) fn captures_at_once(&self, rules: &Rules) -> bool {
        !rules.holds || !self.needs_a_hold()
    }

    pub fn provider_order_id(&self) -> Uuid {
        self.provider_order_id.unwrap_or(self.id.0)
    }

    pub fn captured(&self) -> i64 {
        match self.money {
            Money::Captured { amount } => amount.get(),
            _ => 0,
        }
    }

    /// What has gone back to the buyer.
    pub fn refunded(&self) -> i64 {
        self.sum_of_refunds(|status| status == RefundStatus::Succeeded)
    }

    /// The most that the provider can still have to refund from.
    pub fn balance_at_provider(&self) -> i64 {
        let confirmed = self
            .refunds
            .iter()
            .filter(|it| it.status == RefundStatus::Succeeded && it.external.is_none());
        self.captured() - confirmed.map(|refund| refund.amount.get()).sum::<i64>()
    }

    /// What has gone back or may yet: only a failed refund frees its amount.
    pub fn reserved(&self) -> i64 {
        self.sum_of_refunds(|status| status != RefundStatus::Failed)
    }

    /// The one balance that refunds, cancels and compensations draw on.
    pub(super) fn refundable(&self) -> i64 {
        self.captured() - self.reserved()
    }

    fn sum_of_refunds(&self, counts: impl Fn(RefundStatus) -> bool) -> i64 {
        let counted = self.refunds.iter().filter(|refund| counts(refund.status));
        counted.map(|refund| refund.amount.get()).sum()
    }

    pub(super) fn is_done_through(&self, phase: Phase) -> bool {
        self.steps.iter().all(|step| step.plan.phase > phase || step.state == StepState::Done)
    }

    /// The money is held and the next move is the merchant's.
    pub(super) fn awaits_manual_capture(&self) -> bool {
        self.is_ready_to_capture() && self.amount_to_capture().is_none()
    }

    pub(super) fn is_ready_to_capture(&self) -> bool {
        matches!(self.money, Money::Held { .. })
            && self.failure.is_none()
            && self.closing.is_none()
            && self.is_done_through(Phase::BeforeCapture)
    }

    pub(super) fn amount_to_capture(&self) -> Option<Amount> {
        if self.terms.capture == CaptureMode::Automatic {
            return Some(self.terms.amount);
        }
        let open = self.captures.last().filter(|request| request.answer.is_none())?;
        Some(open.amount.unwrap_or(self.terms.amount))
    }
}

impl Money {
    pub(super) fn is_in_hand(&self) -> bool {
        matches!(self, Self::Held { .. } | Self::Captured { .. })
    }

    pub fn is_in_doubt(&self) -> bool {
        matches!(self, Self::Authorizing { .. } | Self::Unknown { .. })
    }

    pub(super) fn is_gone(&self) -> bool {
        matches!(self, Self::Voided | Self::Absent)
    }
}

impl Failure {
    pub(super) fn gateway(code: &str, message: &str) -> Self {
        Self {
            source: FailureSource::Gateway,
            code: Note::new(code),
            provider_code: None,
            step: None,
            message: Note::new(message),
        }
    }

    /// `message` stands in when the provider gave none.
    pub(super) fn provider(code: &str, message: &str, decline: Option<&Decline>) -> Self {
        let theirs = decline.and_then(|decline| decline.message.as_ref());
        Self {
            source: FailureSource::Provider,
            provider_code: decline.map(|decline| decline.code.clone()),
            ..Self::gateway(code, theirs.map_or(message, Note::as_str))
        }
    }

    pub(super) fn step(step: &StepName, code: &str, message: &str) -> Self {
        Self {
            source: FailureSource::Step,
            step: Some(step.clone()),
            ..Self::gateway(code, message)
        }
    }
}
