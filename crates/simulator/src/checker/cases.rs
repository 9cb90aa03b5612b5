//! A case shows all that is left, offers what it will accept, and stays until nothing is left.

use payonce_core::{
    Attempt, Env, Input, Order, Process, RefundStatus, ReviewOutcome, StepState, Time, Work,
};
use strum::VariantArray;
use uuid::Uuid;

use crate::operator::resolution;
use crate::scenario::Configuration;

pub fn check_case(order: &Order, attempt: &Attempt, setup: &Configuration, now: Time) {
    let Some(review) = attempt.review.as_ref().map(|review| review.id) else { return };
    let shown: Vec<Work> = attempt.stuck().into_iter().map(|stuck| stuck.work).collect();
    let undoing = attempt.steps.iter().filter(|it| matches!(it.state, StepState::Undoing(_)));
    let undoing: Vec<_> = undoing.map(|step| step.plan.name.clone()).collect();
    let pending =
        attempt.tender.refunds.iter().filter(|refund| refund.status == RefundStatus::Pending);
    let mut left = (undoing.iter().map(|step| Work::Undo { step: step.clone() }))
        .chain(pending.map(|it| Work::Refund { refund_id: Some(it.id), amount: it.amount.get() }));
    assert!(left.all(|work| shown.contains(&work)), "a case hides something: {shown:?}");

    let env = Env::new(now, Uuid::max(), &setup.scenario.policy, setup, Process::default());
    let accepts = |outcome, step| {
        let resolution = resolution(outcome, step);
        order.decide(&Input::Resolve { review, resolution }, &env).is_ok()
    };
    let accepted = ReviewOutcome::VARIANTS.iter().copied().filter(|outcome| {
        accepts(*outcome, undoing.last().filter(|_| *outcome == ReviewOutcome::Undone).cloned())
    });
    assert_eq!(attempt.outcomes(setup), Vec::from_iter(accepted), "a case offers other outcomes");
    let guesses = shown.len() > 1 && accepts(ReviewOutcome::Undone, None);
    assert!(!guesses, "undone was taken for one of {shown:?}");
}

pub fn check_resolved(attempt: &Attempt) {
    let is_visible = attempt.review.is_some() || attempt.stuck().is_empty();
    assert!(is_visible, "everything ends: a case left the queue with work undone");
}
