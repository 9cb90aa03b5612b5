//! What one commit writes. Events and money movements are read off the difference between two
//! orders, so no transition can forget its own.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    Attempt, Details, Dispute, DisputeId, DisputeStatus, DisputeView, Env, IdempotencyKey, Input,
    Note, Order, OrderId, OrderView, Outcome, PaymentView, Refund, RefundId, RefundStatus,
    RefundView, Resolution, SagaPhase, StepOutcome, Time,
};

#[derive(Clone, Debug)]
pub struct Change {
    pub at: Time,
    pub cause: &'static str,
    /// What the cause was, in words for the timeline.
    pub note: Option<String>,
    /// Claimed together with the order's version, or not at all.
    pub key: Option<RequestKey>,
    /// Those that the order did not have before.
    pub details: Option<Details>,
    /// It removes the details and notes of every earlier change.
    pub erases: bool,
    /// Its calls' results will change the order again, usually well before its due time.
    pub releases_calls: bool,
    pub order_terms_changed: bool,
    /// The last of `attempts` is new.
    pub begins_attempt: bool,
    pub attempts: Vec<Arc<Attempt>>,
    pub refunds: Vec<(Arc<Attempt>, Arc<Refund>)>,
    pub disputes: Vec<(Arc<Attempt>, Dispute)>,
    pub events: Vec<Event>,
    pub movements: Vec<Movement>,
}

/// A key is unique within its merchant and scope.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RequestKey {
    pub scope: Cow<'static, str>,
    pub key: IdempotencyKey,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub id: Uuid,
    #[serde(rename = "type")]
    pub kind: EventType,
    #[serde(serialize_with = "crate::time::as_text")]
    #[schema(value_type = String, format = DateTime)]
    pub timestamp: Time,
    #[schema(value_type = String)]
    pub order_id: OrderId,
    /// Counts the order's events, from one.
    pub sequence: i32,
    /// The payment, refund, dispute or order.
    #[schema(value_type = Object)]
    pub data: EventData,
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum EventData {
    Payment(PaymentView),
    Refund(RefundView),
    Dispute(DisputeView),
    Order(OrderView),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub enum EventType {
    #[serde(rename = "payment.action_required")]
    PaymentActionRequired,
    #[serde(rename = "payment.authorized")]
    PaymentAuthorized,
    #[serde(rename = "payment.completed")]
    PaymentCompleted,
    #[serde(rename = "payment.failed")]
    PaymentFailed,
    #[serde(rename = "payment.compensated")]
    PaymentCompensated,
    #[serde(rename = "payment.reversed")]
    PaymentReversed,
    #[serde(rename = "refund.succeeded")]
    RefundSucceeded,
    #[serde(rename = "refund.failed")]
    RefundFailed,
    #[serde(rename = "dispute.opened")]
    DisputeOpened,
    #[serde(rename = "dispute.closed")]
    DisputeClosed,
    #[serde(rename = "order.cancelled")]
    OrderCancelled,
}

/// Money that moved, for the books.
#[derive(Clone, Debug)]
pub struct Movement {
    pub kind: MovementKind,
    pub attempt: Arc<Attempt>,
    pub refund_id: Option<RefundId>,
    pub dispute_id: Option<DisputeId>,
    pub amount: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum MovementKind {
    Capture,
    /// An operator accepted that the provider does not have this much of a capture.
    CaptureReversal,
    Refund,
    /// A refund that had succeeded came back.
    RefundReversal,
    Dispute,
    /// A dispute was won.
    DisputeReversal,
}

type News = Vec<(EventType, EventData)>;

impl MovementKind {
    /// What this much adds to the merchant's balance.
    pub fn signed(self, amount: i128) -> i128 {
        match self {
            Self::Capture | Self::RefundReversal | Self::DisputeReversal => amount,
            Self::CaptureReversal | Self::Refund | Self::Dispute => -amount,
        }
    }
}

impl Movement {
    fn new(kind: MovementKind, attempt: &Arc<Attempt>, amount: i64) -> Self {
        Self { kind, attempt: attempt.clone(), refund_id: None, dispute_id: None, amount }
    }
}

impl Change {
    pub(crate) fn between(before: &Order, after: &Order, input: &Input, env: &Env) -> Self {
        let mut change = Self {
            at: env.now,
            cause: input.into(),
            note: note(input, after),
            key: None,
            details: None,
            erases: matches!(input, Input::Erase),
            releases_calls: false,
            order_terms_changed: before.order_terms != after.order_terms,
            begins_attempt: after.attempts.len() > before.attempts.len(),
            attempts: Vec::new(),
            refunds: Vec::new(),
            disputes: Vec::new(),
            events: Vec::new(),
            movements: Vec::new(),
        };
        let mut news = Vec::new();
        if after.is_cancelled() && !before.is_cancelled() {
            news.push((EventType::OrderCancelled, EventData::Order(after.view())));
        }
        for attempt in &after.attempts {
            let old = before.attempts.get(attempt.number);
            if old != Some(attempt) {
                change.add_attempt(old.map(Arc::as_ref), attempt, &mut news);
            }
        }
        let event = |((kind, data), sequence)| {
            let order_id = after.id.clone();
            Event { id: env.new_id(), kind, timestamp: env.now, order_id, sequence, data }
        };
        change.events = news.into_iter().zip(before.sequence + 1..).map(event).collect();
        change
    }

    fn add_attempt(&mut self, old: Option<&Attempt>, new: &Arc<Attempt>, news: &mut News) {
        self.attempts.push(new.clone());
        let reached = milestone(new).filter(|event| old.and_then(milestone) != Some(*event));
        let announce = |event| (event, EventData::Payment(new.view()));
        // A payment is announced before its refunds and disputes, and its end after them.
        let is_completion = |event: &EventType| *event == EventType::PaymentCompleted;
        news.extend(reached.filter(is_completion).map(announce));

        let captured = new.tender.captured() - old.map_or(0, |old| old.tender.captured());
        if captured > 0 {
            self.movements.push(Movement::new(MovementKind::Capture, new, captured));
        }
        self.add_refunds(old, new, news);
        self.add_disputes(old, new, news);
        if captured < 0 {
            self.movements.push(Movement::new(MovementKind::CaptureReversal, new, -captured));
            news.push(announce(EventType::PaymentReversed));
        }
        news.extend(reached.filter(|event| !is_completion(event)).map(announce));
    }

    fn add_refunds(&mut self, old: Option<&Attempt>, new: &Arc<Attempt>, news: &mut News) {
        use RefundStatus::{Failed, Pending, Succeeded};

        for refund in &new.tender.refunds {
            let earlier = old.and_then(|old| old.tender.refunds.get(refund.number));
            if earlier == Some(refund) {
                continue;
            }
            self.refunds.push((new.clone(), refund.clone()));
            let (movement, event) = match (earlier.map_or(Pending, |it| it.status), refund.status) {
                (Pending | Failed, Succeeded) => {
                    (Some(MovementKind::Refund), EventType::RefundSucceeded)
                }
                (Pending, Failed) => (None, EventType::RefundFailed),
                (Succeeded, Failed) => {
                    (Some(MovementKind::RefundReversal), EventType::RefundFailed)
                }
                _ => continue,
            };
            self.movements.extend(movement.map(|kind| Movement {
                refund_id: Some(refund.id),
                ..Movement::new(kind, new, refund.amount.get())
            }));
            // A compensation is announced once, as `payment.compensated`.
            if !refund.is_compensation() {
                news.push((event, EventData::Refund(refund.view(new))));
            }
        }
    }

    fn add_disputes(&mut self, old: Option<&Attempt>, new: &Arc<Attempt>, news: &mut News) {
        for (place, dispute) in new.tender.disputes.iter().enumerate() {
            let earlier = old.and_then(|old| old.tender.disputes.get(place));
            if earlier == Some(dispute) {
                continue;
            }
            self.disputes.push((new.clone(), dispute.clone()));
            let mut moved = |kind, amount| {
                let movement = Movement::new(kind, new, amount);
                let movement = Movement { dispute_id: Some(dispute.id), ..movement };
                self.movements.extend((amount > 0).then_some(movement));
            };
            // One that we first see closed was open all the same, and the provider lists it so.
            let (was, was_withdrawn) = match earlier {
                Some(earlier) => (earlier.status, earlier.withdrawn()),
                None => {
                    moved(MovementKind::Dispute, dispute.claimed());
                    news.push((EventType::DisputeOpened, EventData::Dispute(dispute.view(new))));
                    (DisputeStatus::Open, dispute.claimed())
                }
            };
            if was_withdrawn != dispute.withdrawn() {
                moved(MovementKind::DisputeReversal, was_withdrawn);
                moved(MovementKind::Dispute, dispute.withdrawn());
            }
            let event = match dispute.status {
                is if is == was => continue,
                DisputeStatus::Open => EventType::DisputeOpened,
                DisputeStatus::Won | DisputeStatus::Lost => EventType::DisputeClosed,
            };
            news.push((event, EventData::Dispute(dispute.view(new))));
        }
    }
}

/// The event for the furthest point that an attempt has reached.
fn milestone(attempt: &Attempt) -> Option<EventType> {
    match attempt.phase {
        SagaPhase::Ended { undid_something: false, .. } => Some(EventType::PaymentFailed),
        SagaPhase::Ended { .. } => Some(EventType::PaymentCompensated),
        _ if attempt.has_completed() => Some(EventType::PaymentCompleted),
        _ if attempt.answer.is_some() => Some(EventType::PaymentAuthorized),
        _ => attempt.next_action().map(|_| EventType::PaymentActionRequired),
    }
}

fn note(input: &Input, order: &Order) -> Option<String> {
    match input {
        Input::ProviderResult { operation, outcome, .. } => {
            let operation: &str = operation.into();
            Some(match outcome {
                Outcome::Seen(_) => format!("{operation}: answered"),
                Outcome::NotFound => format!("{operation}: not found"),
                Outcome::Refused(refusal) | Outcome::Misconfigured(refusal) => {
                    format!("{operation}: refused ({})", refusal.code)
                }
                Outcome::NotSent(error) | Outcome::Unknown(error) => {
                    format!("{operation}: {error}")
                }
            })
        }
        Input::StepResult { step, action, outcome, .. }
        | Input::StepEvent { step, action, outcome, .. } => {
            let name = &order.attempt(step.payment)?.steps.get(step.index)?.plan.name;
            let action: &str = action.into();
            Some(match outcome {
                StepOutcome::Done => format!("{name} {action}: done"),
                StepOutcome::Accepted => format!("{name} {action}: accepted"),
                StepOutcome::Refused(why) => format!("{name} {action}: refused ({})", why.code),
                StepOutcome::NotSent(error)
                | StepOutcome::HeldBack(error)
                | StepOutcome::Unknown(error) => format!("{name} {action}: {error}"),
            })
        }
        Input::Resolve { resolution: Resolution { outcome, step, operator, note }, .. } => {
            let outcome: &str = outcome.into();
            let step = step.as_ref().map(|step| format!(" ({step})")).unwrap_or_default();
            Some(format!("{outcome}{step}, by {}: {}", Note::new(operator), Note::new(note)))
        }
        _ => None,
    }
}
