//! When a payment needs a person, and what that person may declare.

use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::refund::External;
use super::saga::Saga;
use super::{Amount, Attempt, Failure, Money, Note, Refund, Rejection, StepState, Time};

const DOES_NOT_FIT: Rejection =
    Rejection::InvalidState("that outcome does not fit this case as it stands now");

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    /// New whenever the case changes, so that a decision about an older one is refused.
    pub id: Uuid,
    pub reason: ReviewReason,
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ReviewReason {
    PaymentUnknown,
    CompensationFailed,
    RefundUnresolved,
    SagaStalled,
    /// Money turned up on an attempt that had been given up.
    LateCharge,
    ConfigurationMissing,
}

#[derive(Clone, Debug)]
pub struct Resolution {
    pub outcome: ReviewOutcome,
    pub operator: Arc<str>,
    pub note: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ReviewOutcome {
    Charged,
    NotCharged,
    RefundedExternally,
    NotRefunded,
    Undone,
    /// For an event's delivery; never for a payment.
    SkipDelivery,
    /// For a reconciliation difference; never for a payment.
    Acknowledged,
}

/// An open review, and all that an operator's outcome would be taken to be about.
#[derive(PartialEq)]
pub(super) struct Case {
    review: Uuid,
    money: Option<Discriminant<Money>>,
    has_failed: bool,
    refunded: i64,
    refund: Option<usize>,
    disputed: Option<usize>,
    step: Option<usize>,
}

impl Attempt {
    pub(super) fn case(&self) -> Option<Case> {
        Some(Case {
            review: self.review.as_ref()?.id,
            money: (!self.money.is_in_doubt()).then(|| discriminant(&self.money)),
            has_failed: self.failure.is_some(),
            refunded: self.refunded(),
            refund: self.oldest_pending_refund(),
            disputed: self.disputed_refund(),
            step: self.step_being_undone(),
        })
    }

    pub(super) fn oldest_pending_refund(&self) -> Option<usize> {
        self.refunds.iter().position(|refund| refund.is_pending())
    }

    /// The refund that an operator's outcome would be taken to be about.
    pub fn refund_in_review(&self) -> Option<&Refund> {
        Some(&self.refunds[self.disputed_refund().or(self.oldest_pending_refund())?])
    }

    /// What an operator is told. Another refund's errors must not hide a dispute.
    pub fn trouble(&self) -> Option<Note> {
        let Some(number) = self.disputed_refund() else { return self.last_error.clone() };
        let id = self.refunds[number].id;
        Some(Note::new(format!("the provider failed refund {id}, which was declared made")))
    }

    fn disputed_refund(&self) -> Option<usize> {
        self.refunds.iter().position(|refund| refund.is_disputed())
    }

    fn step_being_undone(&self) -> Option<usize> {
        self.steps.iter().position(|step| matches!(step.state, StepState::Undoing(_)))
    }
}

impl Saga<'_> {
    /// Otherwise what an operator found about one step or refund would be applied to the next.
    pub(super) fn renew_review_if_moved_on(&mut self, before: Option<Case>) {
        if before.is_some()
            && before != self.attempt.case()
            && let Some(review) = &mut self.attempt.review
        {
            review.id = self.env.new_id();
        }
    }

    /// Opens, keeps or closes the attempt's case. Returns when one will open if nothing moves.
    pub(super) fn update_review(&mut self) -> Option<Time> {
        let concern = self.concern();
        let opens_at = concern.map(|(reason, since)| match reason {
            ReviewReason::LateCharge => since,
            _ => since + self.env.policy.review_after,
        });
        // A case stays open even for a process whose clock is behind.
        let is_open =
            self.attempt.review.as_ref().map(|review| (review.reason, review.since)) == concern;
        let opens_later = opens_at.filter(|at| !is_open && self.env.now < *at);
        self.set_review(concern.filter(|_| opens_later.is_none()));
        opens_later
    }

    pub(super) fn report_missing_setup(&mut self, missing: Note) {
        let (now, attempt) = (self.env.now, &mut *self.attempt);
        if attempt.due_at.is_none_or(|due_at| due_at <= now) {
            attempt.due_at = Some(now + self.env.back_off(1).max(self.env.policy.max_delay / 10));
        }
        attempt.last_error = Some(missing);
        let reason = ReviewReason::ConfigurationMissing;
        let since = attempt
            .review
            .as_ref()
            .filter(|review| review.reason == reason)
            .map_or(now, |review| review.since);
        self.set_review(Some((reason, since)));
    }

    fn set_review(&mut self, case: Option<(ReviewReason, Time)>) {
        if self.attempt.review.as_ref().map(|review| (review.reason, review.since)) != case {
            self.attempt.review =
                case.map(|(reason, since)| Review { id: self.env.new_id(), reason, since });
        }
    }

    fn concern(&self) -> Option<(ReviewReason, Time)> {
        let attempt = &*self.attempt;
        let since = attempt.busy_since.unwrap_or(attempt.created_at);
        let waits_for_buyer =
            matches!(attempt.money, Money::RequiresAction { .. }) && attempt.closing.is_none();
        if let Some(number) = attempt.disputed_refund() {
            return Some((ReviewReason::RefundUnresolved, attempt.refunds[number].created_at));
        }
        let reason = if attempt.stray {
            ReviewReason::LateCharge
        } else if attempt.money.is_in_doubt() {
            ReviewReason::PaymentUnknown
        } else if attempt.failure.is_some() {
            (!attempt.is_undone()).then_some(ReviewReason::CompensationFailed)?
        } else if attempt.completed {
            let oldest = attempt.refunds.iter().find(|refund| refund.is_pending())?;
            return Some((ReviewReason::RefundUnresolved, oldest.created_at));
        } else {
            (!waits_for_buyer && !attempt.awaits_manual_capture())
                .then_some(ReviewReason::SagaStalled)?
        };
        Some((reason, since))
    }

    pub(super) fn retry_now(&mut self) {
        let now = self.env.now;
        self.attempt.retries += 1;
        self.attempt.steps.iter_mut().for_each(|step| step.hurry(now));
        if let Some(watch) = &mut self.attempt.watch {
            (watch.rounds, watch.next_at) = (0, now);
        }
    }

    /// Takes an operator's word for what the provider or a step would not tell us.
    pub(super) fn resolve(&mut self, outcome: ReviewOutcome) -> Result<(), Rejection> {
        let Ok(rules) = self.env.setup.rules(self.attempt) else {
            return Err(Rejection::InvalidState(
                "restore this payment's provider and steps to the configuration first",
            ));
        };
        let attempt = &*self.attempt;
        let (oldest_pending, undoing) =
            (attempt.oldest_pending_refund(), attempt.step_being_undone());
        let is_failed = attempt.failure.is_some();
        let not_charged =
            Failure::gateway("not_charged", "an operator found that the buyer was not charged");

        match (outcome, &attempt.money) {
            _ if let Some(number) = attempt.disputed_refund() => {
                self.settle_dispute(number, outcome)?
            }
            (ReviewOutcome::Charged, money) if money.is_in_doubt() => {
                let captured = Money::Captured { amount: attempt.terms.amount };
                let money = if self.captures_at_once(&rules) {
                    captured
                } else {
                    Money::Held { expires_at: None }
                };
                self.without_proof(|saga| saga.take_money(money));
            }
            (ReviewOutcome::Charged, Money::Held { .. })
                if let Some(amount) = attempt.amount_to_capture() =>
            {
                self.take_money(Money::Captured { amount });
            }
            (
                ReviewOutcome::NotCharged,
                Money::Authorizing { .. } | Money::Unknown { .. } | Money::RequiresAction { .. },
            ) => {
                self.give_up(Money::Absent, not_charged);
            }
            (ReviewOutcome::NotCharged | ReviewOutcome::RefundedExternally, Money::Held { .. }) => {
                self.give_up(Money::Voided, not_charged);
            }
            (ReviewOutcome::RefundedExternally, Money::Captured { .. })
                if is_failed && !attempt.has_returned_the_money() =>
            {
                self.record_all_returned();
            }
            (ReviewOutcome::RefundedExternally, _) if let Some(number) = oldest_pending => {
                self.settle_externally(number)
            }
            (ReviewOutcome::NotRefunded, _) if let Some(number) = oldest_pending => {
                let failure = Failure::gateway(
                    "not_refunded",
                    "an operator found that the refund was not made",
                );
                self.settle_refund(number, Some(failure));
                self.stay_wary();
            }
            (ReviewOutcome::Undone, _) if let Some(index) = undoing => {
                self.attempt.steps[index].state = StepState::Undone
            }
            (ReviewOutcome::Undone | ReviewOutcome::RefundedExternally, _)
                if attempt.stray && attempt.has_returned_the_money() => {}
            _ => return Err(DOES_NOT_FIT),
        }
        self.attempt.stray &= !self.attempt.has_returned_the_money();
        self.attempt.busy_since = Some(self.env.now);
        self.attempt.review = None;
        Ok(())
    }

    fn settle_dispute(&mut self, number: usize, outcome: ReviewOutcome) -> Result<(), Rejection> {
        match outcome {
            ReviewOutcome::RefundedExternally => {
                self.refund_mut(number).external = Some(External::Upheld)
            }
            ReviewOutcome::NotRefunded => {
                self.refund_mut(number).external = None;
                self.fail_refund_for_provider(number);
            }
            _ => return Err(DOES_NOT_FIT),
        }
        Ok(())
    }

    fn record_all_returned(&mut self) {
        if let Ok(rest) = Amount::new(self.attempt.refundable()) {
            self.add_refund(rest, None);
        }
        while let Some(number) = self.attempt.oldest_pending_refund() {
            self.settle_externally(number);
        }
    }
}
