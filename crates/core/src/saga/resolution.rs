//! What an operator may declare about a case, and what follows from it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::{
    Amount, Attempt, ExternalRefund, Failure, Money, RefundOrigin, Rejection, Saga, Setup,
    StepName, StepState, Work,
};

const DOES_NOT_FIT: Rejection =
    Rejection::InvalidState("that outcome does not fit this case as it stands now");

#[derive(Clone, Debug)]
pub struct Resolution {
    pub outcome: ReviewOutcome,
    /// For `undone`: the step that was undone by hand.
    pub step: Option<StepName>,
    pub operator: Arc<str>,
    pub note: Arc<str>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ReviewOutcome {
    /// The provider approved the authorization.
    Charged,
    /// The provider captured the hold.
    Captured,
    NotCharged,
    RefundedExternally,
    NotRefunded,
    Undone,
    /// For an event's delivery; never for a payment.
    SkipDelivery,
    /// Our books follow what the provider shows.
    AcceptProvider,
    /// For a disagreement or a reconciliation difference. Our books stay as they are.
    Acknowledged,
}

/// What an outcome means for one attempt as it stands. Each `usize` indexes its refunds or steps.
enum Finding {
    /// The authorization's result, which the provider has not told us.
    Approved(Money),
    /// We already knew of the hold, which is still to be captured.
    OnlyHeld,
    Captured(Amount),
    NoMoney(Money),
    AllReturned,
    RefundMade(usize),
    RefundNotMade(usize),
    Undone(usize),
    LateChargeNoted,
    ProviderIsRight,
    DisagreementsNoted,
}

impl Attempt {
    /// The outcomes that its case accepts now.
    pub fn outcomes(&self, setup: &dyn Setup) -> Vec<ReviewOutcome> {
        let undoing = self.steps.iter().find(|step| matches!(step.state, StepState::Undoing(_)));
        let step = undoing.map(|step| &step.plan.name);
        let fits = |outcome: &ReviewOutcome| self.finding(*outcome, step, setup).is_ok();
        ReviewOutcome::VARIANTS.iter().copied().filter(fits).collect()
    }

    fn finding(
        &self,
        outcome: ReviewOutcome,
        step: Option<&StepName>,
        setup: &dyn Setup,
    ) -> Result<Finding, Rejection> {
        use ReviewOutcome::{
            AcceptProvider, Acknowledged, Captured, Charged, NotCharged, NotRefunded,
            RefundedExternally,
        };

        if outcome == ReviewOutcome::Undone {
            return self.finding_of_undone(step);
        }
        let Ok(provider) = setup.capabilities(self) else {
            return Err(Rejection::InvalidState(
                "restore this payment's provider to the configuration first",
            ));
        };
        let is_undecided = self.tender.money.is_in_doubt()
            || matches!(self.tender.money, Money::RequiresAction { .. });
        let is_held = matches!(self.tender.money, Money::Held { .. });
        let refund = self.refund_in_review();
        let is_owed = self.failure().is_some() && self.tender.kept() > 0;
        let mut disagreements = self.tender.open_disagreements();

        Ok(match (outcome, refund) {
            (Charged, _) if is_undecided && self.captures_at_once(&provider) => {
                Finding::Approved(Money::Captured { amount: self.terms.amount })
            }
            (Charged, _) if is_undecided => Finding::Approved(Money::Held { expires_at: None }),
            (Charged, _) if is_held && !self.is_going_back() => Finding::OnlyHeld,
            (Captured, _) if is_held && let Some(amount) = self.amount_to_capture() => {
                Finding::Captured(amount)
            }
            (NotCharged, _) if is_undecided => Finding::NoMoney(Money::Absent),
            (NotCharged, _) if is_held => Finding::NoMoney(Money::Voided),
            (RefundedExternally, _) if is_held && self.is_going_back() => {
                Finding::NoMoney(Money::Voided)
            }
            (RefundedExternally, _)
                if is_owed && !refund.is_some_and(|it| it.is_contradicted()) =>
            {
                Finding::AllReturned
            }
            (RefundedExternally, Some(refund)) => Finding::RefundMade(refund.number),
            (RefundedExternally, None) if self.tender.unacknowledged_late_charge => {
                Finding::LateChargeNoted
            }
            (NotRefunded, Some(refund)) => Finding::RefundNotMade(refund.number),
            (AcceptProvider, _) if disagreements.any(|it| it.can_be_accepted(self)) => {
                Finding::ProviderIsRight
            }
            (Acknowledged, _) if disagreements.any(|it| it.can_be_acknowledged(self)) => {
                Finding::DisagreementsNoted
            }
            _ => return Err(DOES_NOT_FIT),
        })
    }

    /// If several things are stuck, the operator must name the step.
    fn finding_of_undone(&self, named: Option<&StepName>) -> Result<Finding, Rejection> {
        let stuck: Vec<Work> = self.stuck().into_iter().map(|stuck| stuck.work).collect();
        let name = match (named, stuck.as_slice()) {
            (Some(step), _) | (None, [Work::Undo { step }]) => step,
            (None, [Work::LateCharge]) => return Ok(Finding::LateChargeNoted),
            (None, _) if stuck.iter().any(|work| matches!(work, Work::Undo { .. })) => {
                let why = "step is required, since more than one thing is stuck in this case";
                return Err(Rejection::InvalidRequest(why.into()));
            }
            (None, _) => return Err(DOES_NOT_FIT),
        };
        let place = (self.steps.iter())
            .position(|it| it.plan.name == *name && matches!(it.state, StepState::Undoing(_)));
        place.map(Finding::Undone).ok_or(Rejection::InvalidState("that step's undo is not stuck"))
    }
}

impl Saga<'_> {
    pub(crate) fn retry_now(&mut self) {
        let now = self.env.now;
        self.attempt.retries += 1;
        self.attempt.steps.iter_mut().for_each(|step| step.hurry(now));
        if let Some(polling) = &mut self.attempt.tender.polling {
            (polling.rounds, polling.next_at) = (0, now);
        }
    }

    /// Takes an operator's word for what the provider or a step would not tell us.
    pub(crate) fn resolve(&mut self, resolution: &Resolution) -> Result<(), Rejection> {
        let Resolution { outcome, step, .. } = resolution;
        let finding = self.attempt.finding(*outcome, step.as_ref(), self.env.setup)?;
        self.just_resolved = true;
        let refunds = &self.attempt.tender.refunds;
        match finding {
            Finding::Undone(place) => {
                self.attempt.steps[place].state = StepState::Undone;
                return Ok(());
            }
            Finding::Approved(money) => self.settle_without_proof(|saga| saga.take_money(money)),
            Finding::OnlyHeld => self.retry_now(),
            Finding::Captured(amount) => self.take_money(Money::Captured { amount }),
            Finding::NoMoney(money) => {
                let why = "an operator found that the buyer was not charged";
                self.give_up(money, Failure::gateway("not_charged", why));
            }
            Finding::AllReturned => self.record_all_returned(),
            Finding::RefundMade(number) if refunds[number].is_contradicted() => {
                self.attempt.tender.refund_mut(number).external = Some(ExternalRefund::Upheld);
                self.merge_outside_twin(number);
            }
            Finding::RefundMade(number) => {
                self.settle_externally(number);
                self.merge_outside_twin(number);
            }
            Finding::RefundNotMade(number) if refunds[number].is_contradicted() => {
                let refund = self.attempt.tender.refund_mut(number);
                refund.external = None;
                // The look-up books the parts of it that the provider did make.
                refund.shares.retain(|share| share.amount == 0);
                self.demand_look_up(self.env.now);
                self.fail_refund_for_provider(number);
            }
            Finding::RefundNotMade(number) => {
                let why = "an operator found that the refund was not made";
                self.settle_refund(number, Some(Failure::gateway("not_refunded", why)));
                self.keep_polling();
            }
            Finding::ProviderIsRight => {
                self.accept_disagreements();
                return Ok(());
            }
            Finding::DisagreementsNoted => {
                self.acknowledge_disagreements();
                return Ok(());
            }
            Finding::LateChargeNoted => {}
        }
        // An operator who declares a late charge returned has also acknowledged it.
        self.attempt.tender.unacknowledged_late_charge &=
            !self.attempt.tender.has_returned_the_money();
        Ok(())
    }

    fn record_all_returned(&mut self) {
        if let Ok(rest) = Amount::new(self.attempt.tender.refundable()) {
            self.add_refund(rest, RefundOrigin::Gateway);
        }
        while let Some(number) = self.attempt.tender.oldest_pending_refund() {
            self.settle_externally(number);
        }
    }
}
