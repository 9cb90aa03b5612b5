//! The merchant's services: the truth about the steps.

use payonce_core::{Decline, StepAction, StepCall, StepId, StepOutcome, StepPhase};

use crate::provider::Ledger;
use crate::scenario::{Kind, Scenario};

#[derive(Default)]
pub struct Services {
    done: Vec<StepId>,
    undone: Vec<StepId>,
}

impl Services {
    /// A refusal is not remembered, so a later try of the same step may succeed.
    pub fn serve(
        &mut self,
        call: &StepCall,
        is_willing: bool,
        ledger: &Ledger,
        scenario: &Scenario,
    ) -> StepOutcome {
        let id = call.id();
        match call.action {
            StepAction::Do if self.is_in_effect(id) => {}
            StepAction::Do if is_willing && !self.undone.contains(&id) => {
                self.check_turn(call, ledger);
                self.done.push(id);
            }
            StepAction::Undo if is_willing => {
                let mut later = call.attempt.steps.iter().enumerate().skip(id.index + 1);
                let is_early = later.any(|(index, step)| {
                    self.is_in_effect(StepId { index, ..id }) && !scenario.retires(step)
                });
                assert!(!is_early, "a step was undone before a later one");
                self.undo(id);
            }
            _ => return StepOutcome::Refused(Decline::new("sold_out", None)),
        }
        StepOutcome::Done
    }

    pub fn undo(&mut self, id: StepId) {
        self.undone.push(id);
    }

    pub fn was_done(&self, id: StepId) -> bool {
        self.done.contains(&id)
    }

    pub fn is_in_effect(&self, id: StepId) -> bool {
        self.was_done(id) && !self.undone.contains(&id)
    }

    fn check_turn(&self, call: &StepCall, ledger: &Ledger) {
        let (id, payment) = (call.id(), ledger.payment(call.attempt.id));
        let follows = (0..id.index).all(|index| self.was_done(StepId { index, ..id }));
        let is_paid_for = match call.plan().phase {
            StepPhase::BeforeCapture if Kind::of(&call.attempt) != Kind::Toss => {
                payment.is_some_and(|payment| payment.was_approved)
            }
            StepPhase::AfterCapture => payment
                .is_some_and(|it| it.taken_back.unwrap_or(it.captured()) == call.amount().get()),
            _ => true,
        };
        assert!(follows && is_paid_for, "a step was done out of turn");
    }
}
