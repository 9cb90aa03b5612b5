//! Everything ends.

use payonce_core::{
    Attempt, CaptureMode, PaymentStatus, RefundStatus, ReviewReason, SagaState, Step, StepState,
    Stuck, Work,
};

use super::Checker;
use crate::provider::{Ledger, Payment};
use crate::scenario::{Kind, Scenario};
use crate::services::Services;

pub fn check_has_due_time(attempt: &Attempt) {
    let is_scheduled = attempt.due_at.is_some();
    assert!(is_finished(attempt) || is_scheduled, "everything ends: open work has no due time");
}

impl Checker {
    /// After the calm. The review queue is no excuse for work that the gateway could finish.
    pub fn check_unaided(&self, scenario: &Scenario, ledger: &Ledger) {
        for attempt in self.orders.iter().flat_map(|order| &order.attempts) {
            let (kind, payment) = (Kind::of(attempt), ledger.payment(attempt.id));
            let Some(review) = &attempt.review else {
                let awaits_capture = attempt.terms.capture == CaptureMode::Manual
                    && attempt.saga_state() == SagaState::InventoryReserved;
                assert!(is_finished(attempt) || awaits_capture, "everything ends: a saga is stuck");
                continue;
            };
            let failed_refunds =
                attempt.tender.refunds.iter().filter(|it| it.status == RefundStatus::Failed);
            // A retired step excuses itself alone: the rest is judged as if it were not there.
            let left = attempt.stuck();
            let is_retired = |it: &Stuck| matches!(&it.work, Work::Undo { step } if scenario.retired_step.as_ref() == Some(step));
            let is_retired_and_not_done =
                |it: &Step| scenario.retires(it) && it.state != StepState::Done;
            let needs_retired_step = match attempt.failure() {
                Some(_) => left.iter().all(is_retired),
                None => attempt.steps.iter().any(is_retired_and_not_done),
            };
            let reason = match review.reason {
                ReviewReason::ConfigurationMissing if left.iter().any(is_retired) => {
                    ReviewReason::CompensationFailed
                }
                reason => reason,
            };
            if needs_retired_step && review.reason == ReviewReason::ConfigurationMissing {
                let mut others = attempt.steps.iter().filter(|it| !scenario.retires(it));
                let holds_up =
                    attempt.failure().is_some() && others.any(|it| it.state == StepState::Done);
                assert!(!holds_up, "everything ends: a retired step holds up another's undo");
                continue;
            }
            let needs_a_person = match reason {
                ReviewReason::ConfigurationMissing => false,
                _ if attempt.tender.refunds.iter().any(|refund| refund.is_contradicted()) => true,
                ReviewReason::LateCharge => {
                    self.excused.contains(&attempt.id.0)
                        || payment.is_some_and(|it| it.taken_back.is_some())
                }
                // A dispute has overdrawn the balance, so a refund in doubt is not resent.
                ReviewReason::RefundUnresolved | ReviewReason::CompensationFailed
                    if attempt.tender.reserved() + attempt.tender.disputed()
                        > attempt.tender.captured() =>
                {
                    true
                }
                _ if kind == Kind::Toss && self.misdirected.contains(&attempt.id) => true,
                _ if kind.forgets_keys() && scenario.forgets_soon => true,
                ReviewReason::PaymentUnknown => kind == Kind::Bare && payment.is_none(),
                ReviewReason::CompensationFailed => {
                    failed_refunds.count() >= 5 || payment.is_some_and(|it| it.has_judged_refunds)
                }
                ReviewReason::RefundUnresolved => payment.is_some_and(|it| it.has_judged_refunds),
                ReviewReason::SagaStalled => false,
                ReviewReason::ProviderDisagrees => payment.is_some_and(|it| {
                    let is_overdrawn = attempt.tender.reserved() + it.disputed() > it.captured();
                    it.was_changed_outside
                        && (is_overdrawn || it.captured() != attempt.tender.captured())
                }),
            };
            assert!(needs_a_person, "everything ends: left in review as {:?}", review.reason);
        }
    }

    /// Once nothing is left to happen, our books are the ledger, and all is done or all undone.
    pub fn check_end(&self, ledger: &Ledger, services: &Services) {
        self.check_world(ledger, services);
        self.check_all_are_answered();
        for order in self.orders.iter().chain(&self.pruned) {
            for attempt in &order.attempts {
                assert!(is_at_rest(attempt), "everything ends: a saga never came to rest");

                let payment = ledger.payment(attempt.id);
                assert!(self.books_agree(attempt, ledger), "the provider's books: ours differ");
                let is_paid = attempt.saga_state() == SagaState::Completed && !order.is_cancelled();
                let kept = payment.is_some_and(Payment::may_hold_money);
                assert!(is_paid || !kept, "one charge: the buyer's money was never returned");
            }
        }
    }
}

pub fn is_at_rest(attempt: &Attempt) -> bool {
    is_finished(attempt) && attempt.review.is_none()
}

fn is_finished(attempt: &Attempt) -> bool {
    let tender = &attempt.tender;
    let has_money = attempt.status() == PaymentStatus::Authorized
        || tender.captured() > tender.refunded() + tender.disputed();
    attempt.tender.refunds.iter().all(|refund| refund.status != RefundStatus::Pending)
        && match attempt.saga_state() {
            SagaState::Completed => true,
            SagaState::Failed | SagaState::Compensated => !has_money,
            _ => false,
        }
}
