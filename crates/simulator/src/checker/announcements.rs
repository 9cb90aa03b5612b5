//! A merchant who follows only the events, and a bookkeeper who follows only the movements, must
//! know all that the stored state knows.

use payonce_core::{
    Attempt, Change, DisputeStatus, Event, EventType, Json, MovementKind, Order, PaymentId,
    RefundStatus, SagaState,
};
use serde::Deserialize;
use uuid::Uuid;

use crate::reach::Reach;

#[derive(Default)]
pub struct Announcements {
    /// Each with the payment or refund that it is about.
    events: Vec<(Uuid, EventType)>,
    event_ids: Vec<Uuid>,
    movements: Vec<(PaymentId, MovementKind, i64)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    refund_id: Option<Uuid>,
    dispute_id: Option<Uuid>,
    payment_id: Option<Uuid>,
    status: &'a str,
    saga_state: Option<&'a str>,
    next_action: Option<serde::de::IgnoredAny>,
}

impl Announcements {
    pub fn check(&mut self, before: &Order, after: &Order, change: &Change, reach: &mut Reach) {
        let sequences = change.events.iter().map(|event| event.sequence);
        assert!(sequences.eq(before.sequence + 1..=after.sequence), "events skip or repeat");
        let cancellations = change.events.iter().filter(|it| it.kind == EventType::OrderCancelled);
        let cancelled = after.is_cancelled() && !before.is_cancelled();
        assert_eq!(cancellations.count(), usize::from(cancelled), "order.cancelled is wrong");

        change.events.iter().for_each(|event| self.check_event(event, reach));
        for movement in &change.movements {
            reach.count("movement", movement.kind);
            self.movements.push((movement.attempt.id, movement.kind, movement.amount));
        }
        change.attempts.iter().for_each(|attempt| self.check_announced(attempt));
    }

    fn check_event(&mut self, event: &Event, reach: &mut Reach) {
        assert!(!self.event_ids.contains(&event.id), "two events have one id");
        self.event_ids.push(event.id);
        let json = Json::of(&event.data);
        let data: Data = serde_json::from_str(json.as_str()).expect("an event is readable");
        let is_in = |state| data.saga_state == Some(state);
        let (name, is_true) = match event.kind {
            EventType::PaymentActionRequired => ("action_required", data.next_action.is_some()),
            EventType::PaymentAuthorized => ("authorized", data.status == "AUTHORIZED"),
            EventType::PaymentCompleted => ("completed", is_in("COMPLETED")),
            EventType::PaymentFailed => ("failed", is_in("FAILED")),
            EventType::PaymentCompensated => ("compensated", is_in("COMPENSATED")),
            EventType::RefundSucceeded => ("refund_succeeded", data.status == "SUCCEEDED"),
            EventType::RefundFailed => ("refund_failed", data.status == "FAILED"),
            EventType::PaymentReversed => ("reversed", data.status == "VOIDED"),
            EventType::DisputeOpened => ("dispute_opened", data.dispute_id.is_some()),
            EventType::DisputeClosed => ("dispute_closed", ["WON", "LOST"].contains(&data.status)),
            EventType::OrderCancelled => ("order_cancelled", data.status == "CANCELLED"),
        };
        assert!(is_true, "the event {name} belies its data: {}", json.as_str());
        reach.count("event", name);
        if let Some(subject) = data.refund_id.or(data.dispute_id).or(data.payment_id) {
            let is_repeat = match data.refund_id {
                Some(_) => self.latest(subject) == Some(event.kind),
                None => self.events.contains(&(subject, event.kind)),
            };
            assert!(!is_repeat, "the event {name} was written twice");
            self.events.push((subject, event.kind));
        }
    }

    fn check_announced(&self, attempt: &Attempt) {
        for (kind, has_happened) in [
            (EventType::PaymentCompleted, attempt.has_completed()),
            (EventType::PaymentFailed, attempt.saga_state() == SagaState::Failed),
            (EventType::PaymentCompensated, attempt.saga_state() == SagaState::Compensated),
        ] {
            assert_eq!(self.events.contains(&(attempt.id.0, kind)), has_happened, "event {kind:?}");
        }
        if attempt.next_action().is_some() {
            assert_eq!(self.latest(attempt.id.0), Some(EventType::PaymentActionRequired));
        }
        for refund in &attempt.tender.refunds {
            let expected = match refund.status {
                _ if refund.is_compensation() => None,
                RefundStatus::Pending => None,
                RefundStatus::Succeeded => Some(EventType::RefundSucceeded),
                RefundStatus::Failed => Some(EventType::RefundFailed),
            };
            assert_eq!(self.latest(refund.id.0), expected, "a refund's events are wrong");
        }
        for dispute in &attempt.tender.disputes {
            let is_open = dispute.status == DisputeStatus::Open;
            let latest = if is_open { EventType::DisputeOpened } else { EventType::DisputeClosed };
            assert_eq!(self.latest(dispute.id.0), Some(latest), "a dispute's events are wrong");
            assert!(self.events.contains(&(dispute.id.0, EventType::DisputeOpened)));
        }
        let sum = |kind| -> i64 {
            let own = self.movements.iter().filter(|it| (it.0, it.1) == (attempt.id, kind));
            own.map(|it| it.2).sum()
        };
        let booked = [
            (MovementKind::Capture, MovementKind::CaptureReversal),
            (MovementKind::Refund, MovementKind::RefundReversal),
            (MovementKind::Dispute, MovementKind::DisputeReversal),
        ]
        .map(|(kind, reversal)| sum(kind) - sum(reversal));
        let tender = &attempt.tender;
        let stored = [tender.captured(), tender.refunded(), tender.disputed()];
        assert_eq!(booked, stored, "the movements are wrong");
    }

    fn latest(&self, subject: Uuid) -> Option<EventType> {
        self.events.iter().rev().find(|event| event.0 == subject).map(|event| event.1)
    }
}
