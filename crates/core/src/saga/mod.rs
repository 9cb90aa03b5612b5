//! Moves one attempt along. An input only records facts; [`Saga::advance`] then works out what
//! follows from them, so a reply, a poll, a restart and an operator all have the same consequences.

mod attempt;
mod resolution;
mod review;
mod step;

use crate::{
    Audience, Env, Failure, KeyDigest, Money, Note, Operation, PaymentAnswer, Ticket, Time,
};
pub use attempt::{Attempt, CheckoutAsked, SagaPhase, SagaState};
pub(crate) use attempt::{CaptureRequest, Fingerprint};
pub use resolution::{Resolution, ReviewOutcome};
pub use review::{Review, ReviewReason, Stuck, Work};
pub(crate) use step::Progress;
pub use step::{Step, StepAction, StepCall, StepId, StepOutcome, StepPhase, StepPlan, StepState};

pub(crate) struct Saga<'a> {
    pub attempt: &'a mut Attempt,
    pub env: &'a Env<'a>,
    /// For the calls that this decision releases.
    pub ticket: Ticket,
    pub calls: Vec<Call>,
    /// The input was a look-up newer than our last request, which is what permits a resend.
    pub just_looked: bool,
    /// The input was an operator's outcome.
    pub just_resolved: bool,
}

pub(crate) enum Call {
    /// With its idempotency generation.
    Provider(Operation, i32, KeyDigest),
    Step {
        index: usize,
        action: StepAction,
        deadline: Time,
    },
}

impl Saga<'_> {
    pub fn advance(&mut self) {
        let provider = self.env.setup.capabilities(self.attempt);
        self.fail_if_taken_back();
        self.withdraw_overdrawn_refunds();
        self.attempt.tender.drop_past_acknowledgements();
        if let (None, Ok(provider)) = (self.attempt.failure(), &provider) {
            if self.missing_step().is_none() {
                self.do_next_step(provider);
            }
            self.void_abandoned_action();
            self.drop_overdue_resend(provider);
        }
        if self.attempt.failure().is_some() {
            if self.attempt.tender.money == Money::Unsent {
                self.set_money(Money::Absent);
            }
            self.compensate_capture();
            // Undo no step until the authorization's outcome is known.
            if !self.attempt.tender.money.is_in_doubt() {
                self.undo_steps();
            }
        }
        let is_going_forwards = self.attempt.phase == SagaPhase::Running;
        let mut missing = self.missing_step();
        match provider {
            Ok(provider) => self.call_provider(&provider),
            Err(why) if is_going_forwards || self.expects_news() => missing = Some(why),
            Err(_) => self.attempt.tender.stop_polling(),
        }
        let is_blocked = missing.is_some();
        self.attempt.last_error = missing.or(self.attempt.last_error.take());
        self.conclude();
        let review_at = self.update_review(is_blocked);
        self.set_due_time(review_at, is_blocked);
    }

    /// A saga must not complete, and its goods ship, for money that has all gone back to the buyer.
    fn fail_if_taken_back(&mut self) {
        let Attempt { phase, tender, .. } = &*self.attempt;
        if *phase == SagaPhase::Running && tender.captured() > 0 && tender.refundable() <= 0 {
            let why = "the payment was refunded or disputed at the provider before it completed";
            self.fail(Failure::provider("taken_back", why, None));
        }
    }

    /// Names an unfinished step that is not configured. The saga cannot complete without it, so it
    /// calls no step and takes no money. One that goes back still returns the money.
    pub fn missing_step(&self) -> Option<Note> {
        let mut to_do = self.attempt.steps.iter().filter(|step| step.state != StepState::Done);
        let missing = to_do.find(|step| !self.env.setup.has_step(&step.plan.name))?;
        (!self.attempt.is_going_back()).then(|| missing.plan.is_not_configured())
    }

    fn set_due_time(&mut self, review_at: Option<Time>, is_blocked: bool) {
        let (env, attempt) = (self.env, &mut *self.attempt);
        let steps = attempt.steps.iter().filter_map(Step::due_at);
        let work = steps
            .chain(attempt.tender.polling.as_ref().map(|polling| polling.next_at))
            .chain(review_at);
        attempt.due_at = if is_blocked {
            // Overdue work waits for a process that has the configuration.
            let later = work.chain(attempt.due_at).filter(|at| *at > env.now);
            later.chain([env.next_setup_check()]).min()
        } else {
            work.min()
        };
        if attempt.due_at.is_none() && attempt.review.is_none() {
            attempt.last_error = None;
            attempt.busy_since = None;
        }
    }

    /// Starts compensating. If the saga has already failed, it keeps its first failure.
    pub fn fail(&mut self, failure: Failure) {
        if self.attempt.failure().is_none() {
            let (failure, had_completed) = (Box::new(failure), self.attempt.has_completed());
            self.attempt.phase = SagaPhase::Compensating { failure, had_completed };
            if !self.attempt.tender.money.is_in_doubt() {
                self.attempt.busy_since = Some(self.env.now);
            }
            self.interrupt_steps();
            self.look_up_if_no_key_can_void();
        }
    }

    pub fn set_money(&mut self, money: Money) {
        let attempt = &mut *self.attempt;
        if money.is_released() || matches!(money, Money::Captured { .. }) {
            attempt.tender.pending_void_reason = None;
        }
        attempt.tender.money = money;
        attempt.tender.token = None;
        attempt.tender.request = None;
        self.note_booking();
        self.note_progress();
    }

    /// Marks the saga completed or ended once it is, and stores the answers that have become final.
    fn conclude(&mut self) {
        let attempt = &mut *self.attempt;
        match &attempt.phase {
            // Goods must not ship, nor the order be freed, on books that the provider denies.
            _ if !attempt.has_completed()
                && attempt.tender.open_disagreements().next().is_some() => {}
            SagaPhase::Running
                if attempt.tender.captured() > 0
                    && attempt.is_done_through(StepPhase::AfterCapture) =>
            {
                attempt.phase = SagaPhase::Completed;
            }
            SagaPhase::Compensating { failure, had_completed } if attempt.is_undone() => {
                let undid_something = attempt.tender.money != Money::Absent
                    || attempt.steps.iter().any(|step| step.state == StepState::Undone);
                let (failure, had_completed) = (failure.clone(), *had_completed);
                attempt.phase = SagaPhase::Ended { failure, had_completed, undid_something };
            }
            _ => {}
        }

        let is_over = attempt.has_completed() || attempt.has_ended();
        if attempt.answer.is_none() && (is_over || attempt.awaits_manual_capture()) {
            attempt.answer = Some(PaymentAnswer::now(attempt, attempt.audience()));
        }
        if is_over {
            self.answer_open_capture(None);
        }
    }

    /// `refusal` says why the capture failed, if the payment itself has not.
    pub fn answer_open_capture(&mut self, refusal: Option<Note>) {
        let captures = &self.attempt.captures;
        if let Some(open) = captures.iter().position(|request| request.answer.is_none()) {
            let answer = PaymentAnswer::now(self.attempt, Audience::Merchant);
            self.attempt.captures[open].answer = Some(PaymentAnswer { refusal, ..answer });
        }
    }
}
