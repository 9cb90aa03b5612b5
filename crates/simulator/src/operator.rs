//! An operator, who reports truly what the provider's dashboard shows, but takes a while to type
//! it and cannot see requests that are still on their way.

use payonce_core::ReviewOutcome::{
    AcceptProvider, Acknowledged, Captured, Charged, NotCharged, NotRefunded, RefundedExternally,
    Undone,
};
use payonce_core::{
    Attempt, Input, Money, ProviderStatus, RefundOrigin, RefundStatus, Resolution, ReviewOutcome,
    StepId, StepName, Stuck, Time, Work, major_units,
};

use crate::checker::check_case;
use crate::history::History;
use crate::personal::MARK;
use crate::scenario::{Configuration, SECOND};

pub fn resolution(outcome: ReviewOutcome, step: Option<StepName>) -> Resolution {
    Resolution { outcome, step, operator: "op".into(), note: MARK.into() }
}

impl History<'_> {
    pub fn visit_reviews(&mut self) {
        for order in 0..self.checker.orders.len() {
            for attempt in self.checker.orders[order].attempts.clone() {
                let Some(review) = attempt.review.as_ref().map(|review| review.id) else {
                    continue;
                };
                let settings = self.processes[0].settings;
                let setup = Configuration { scenario: &self.scenario, settings };
                check_case(&self.checker.orders[order], &attempt, &setup, Time(self.now));

                let input = match if self.chance(20) { None } else { self.resolve(&attempt) } {
                    Some(resolution) => Input::Resolve { review, resolution },
                    None => Input::Retry { review },
                };
                self.log(format_args!("operator: {} {input:?}", attempt.id));
                let typing = if self.is_stormy() { 15 * SECOND } else { 1 };
                self.within(typing, move |history| history.submit(order, input, None));
            }
        }
    }

    /// Such a case is so short-lived that a visit by chance would hardly ever find one.
    pub fn notice_stalled_capture(&mut self, attempt: &Attempt) {
        let is_capture = |it: &Stuck| matches!(it.work, Work::Capture { .. });
        if attempt.review.is_some() && attempt.stuck().iter().any(is_capture) && self.is_stormy() {
            self.within(SECOND, Self::visit_reviews);
        }
    }

    /// Comes back until nothing is in review or could get there.
    pub fn empty_review_queue(&mut self) {
        self.ledger.lapse_holds();
        self.reconcile();
        self.visit_reviews();
        let mut attempts = self.checker.orders.iter().flat_map(|order| &order.attempts);
        if attempts.any(|attempt| attempt.review.is_some()) {
            self.after(600 * SECOND, Self::empty_review_queue);
        } else if self.checker.orders.iter().any(|order| order.due_at().is_some()) {
            self.after(6 * 3600 * SECOND, Self::empty_review_queue);
        }
    }

    /// Undoes by hand any one of the steps that the case shows, or looks into the money.
    fn resolve(&mut self, attempt: &Attempt) -> Option<Resolution> {
        let shown = attempt.stuck();
        let undos = shown.iter().filter_map(|stuck| match &stuck.work {
            Work::Undo { step } => Some(step),
            _ => None,
        });
        let Some(step) = self.rng.choice(Vec::from_iter(undos)).filter(|_| self.rng.bool()) else {
            return self.investigate(attempt).map(|outcome| resolution(outcome, None));
        };
        let index = attempt.steps.iter().position(|it| it.plan.name == *step)?;
        self.services.undo(StepId { payment: attempt.id, index });
        let names_it = shown.len() > 1 || self.rng.bool();
        Some(resolution(Undone, names_it.then(|| step.clone())))
    }

    fn investigate(&mut self, attempt: &Attempt) -> Option<ReviewOutcome> {
        if attempt.stuck().iter().any(|it| matches!(it.work, Work::Disagreement { .. })) {
            return self.investigate_disagreement(attempt);
        }
        if attempt.tender.refunds.iter().any(|it| it.is_contradicted()) {
            let is_owed = attempt.tender.refunded() > self.ledger.payment(attempt.id)?.refunded();
            return Some(if is_owed { NotRefunded } else { RefundedExternally });
        }
        let Some(payment) = self.ledger.payment_mut(attempt.id) else {
            if !attempt.tender.money.is_in_doubt() {
                return None;
            }
            self.checker.excused.push(attempt.id.0);
            return Some(NotCharged);
        };
        match (&attempt.tender.money, &payment.status) {
            (Money::Unsent, _) => None,
            (Money::Captured { .. }, _) => self.investigate_refunds(attempt),
            // With more than the late charge in the case, this must be refused.
            (Money::Voided | Money::Absent, _) => {
                attempt.stuck().iter().any(|it| it.work == Work::LateCharge).then_some(Undone)
            }
            (Money::Held { .. }, ProviderStatus::Captured { amount }) => {
                let is_as_shown = |it: &Stuck| it.work == Work::Capture { amount: *amount };
                (!payment.was_changed_outside || attempt.stuck().iter().any(is_as_shown))
                    .then_some(Captured)
            }
            (Money::Held { .. }, ProviderStatus::Held { .. })
                if let [Stuck { work: Work::Capture { amount }, .. }] = attempt.stuck()[..] =>
            {
                (payment.status, payment.was_changed_outside) =
                    (ProviderStatus::Captured { amount }, true);
                Some(Captured)
            }
            (Money::Held { .. } | Money::RequiresAction { .. }, ProviderStatus::Held { .. })
            | (Money::RequiresAction { .. }, ProviderStatus::Captured { .. })
                if self.rng.bool() =>
            {
                Some(Charged)
            }
            (money, ProviderStatus::Held { .. } | ProviderStatus::Captured { .. })
                if money.is_in_doubt() =>
            {
                Some(Charged)
            }
            _ => payment.can_be_voided().then(|| {
                payment.status = ProviderStatus::Voided;
                NotCharged
            }),
        }
    }

    /// While the provider may be lying, the case is left to settle by itself.
    fn investigate_disagreement(&mut self, attempt: &Attempt) -> Option<ReviewOutcome> {
        let payment = self.ledger.payment(attempt.id).filter(|_| self.scenario.faults.lies == 0)?;
        if payment.captured() != attempt.tender.captured() {
            let truth = match payment.captured() {
                0 => "a voided payment".into(),
                amount => format!("{} EUR captured", major_units(amount.into(), "EUR")),
            };
            let is_true = |it: &Stuck| matches!(&it.work, Work::Disagreement { theirs, .. } if theirs.as_str() == truth);
            return attempt.stuck().iter().any(is_true).then_some(AcceptProvider);
        }
        let is_overdrawn = payment.refunded() + payment.disputed() > payment.captured();
        (is_overdrawn || !self.is_stormy()).then_some(Acknowledged)
    }

    fn investigate_refunds(&mut self, attempt: &Attempt) -> Option<ReviewOutcome> {
        let payment = self.ledger.payment_mut(attempt.id)?;
        let oldest =
            attempt.tender.refunds.iter().find(|refund| refund.status == RefundStatus::Pending);
        let is_settling = payment.refunds_that_are(RefundStatus::Pending).next().is_some();
        // The declaration covers what the case shows as owed, so that has to be right.
        let is_up_to_date = payment.disputed() == attempt.tender.disputed()
            && payment.captured() == attempt.tender.captured();
        let is_overdrawn = attempt.tender.reserved() + payment.disputed() > payment.captured();
        if attempt.failure().is_some()
            && !is_overdrawn
            && !is_settling
            && is_up_to_date
            && (oldest.is_none() || self.rng.bool())
        {
            let owed = payment.refundable() - payment.disputed();
            payment.refund_in_dashboard(owed, RefundStatus::Succeeded);
            payment.has_judged_refunds = true;
            return Some(RefundedExternally);
        }
        match payment.refund(oldest?.id).map(|refund| refund.status) {
            Some(RefundStatus::Succeeded) if attempt.failure().is_none() => {
                Some(RefundedExternally)
            }
            Some(RefundStatus::Failed) => Some(NotRefunded),
            Some(_) => None,
            None if oldest?.origin == RefundOrigin::Provider => None,
            None => {
                payment.has_judged_refunds = true;
                self.checker.excused.push(oldest?.id.0);
                Some(NotRefunded)
            }
        }
    }
}
