//! Moves one attempt along. An input only records facts; [`Saga::advance`] then works out what
//! follows from them, so a reply, a poll, a restart and an operator all have the same consequences.

use super::{
    Answer, Attempt, Env, Failure, KeyDigest, Money, Note, Operation, Phase, SagaState, Step,
    StepAction, StepState, Ticket, Time,
};

pub(super) struct Saga<'a> {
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

pub(super) enum Call {
    Provider { operation: Operation, series: i32, key: KeyDigest },
    Step { index: usize, action: StepAction, deadline: Time },
}

impl Saga<'_> {
    pub fn advance(&mut self) {
        let rules = self.env.setup.rules(self.attempt);
        if let (None, Ok(rules)) = (&self.attempt.failure, &rules) {
            if self.missing_step().is_none() {
                self.do_next_step(rules);
            }
            self.close_abandoned_action();
            self.drop_overdue_resend(rules);
        }
        if self.attempt.failure.is_some() {
            if self.attempt.money == Money::Unsent {
                self.set_money(Money::Absent);
            }
            self.compensate_capture();
            // Until the outcome is known there is no telling what is to be undone.
            if !self.attempt.money.is_in_doubt() {
                self.undo_steps();
            }
        }
        let is_going_forwards = !self.attempt.completed && self.attempt.failure.is_none();
        let mut missing = self.missing_step();
        match rules {
            Ok(rules) => self.talk_to_provider(&rules),
            Err(provider) if is_going_forwards || self.expects_news() => missing = Some(provider),
            Err(_) => self.stop_watching(),
        }
        let is_blocked = missing.is_some();
        self.attempt.last_error = missing.or(self.attempt.last_error.take());
        self.conclude();
        let review_at = self.update_review(is_blocked);
        self.set_due_time(review_at, is_blocked);
    }

    /// A saga that still has such a step to do cannot complete, so it calls no step and takes no
    /// money meanwhile. One that goes back needs no step to return the money.
    pub fn missing_step(&self) -> Option<Note> {
        let mut to_do = self.attempt.steps.iter().filter(|step| step.state != StepState::Done);
        let missing = to_do.find(|step| !self.env.setup.has_step(&step.plan.name))?;
        (!self.attempt.is_going_back()).then(|| missing.plan.is_not_configured())
    }

    fn set_due_time(&mut self, review_at: Option<Time>, is_blocked: bool) {
        let (env, attempt) = (self.env, &mut *self.attempt);
        let steps = attempt.steps.iter().filter_map(Step::due_at);
        let work = steps.chain(attempt.watch.as_ref().map(|watch| watch.next_at)).chain(review_at);
        attempt.due_at = if is_blocked {
            // What is overdue waits for a process that has the configuration.
            let later = work.chain(attempt.due_at).filter(|at| *at > env.now);
            later.chain([env.next_check_of_setup()]).min()
        } else {
            work.min()
        };
        if attempt.due_at.is_none() && attempt.review.is_none() {
            attempt.last_error = None;
            attempt.busy_since = None;
        }
    }

    /// Turns the saga around. The first reason stands.
    pub fn fail(&mut self, failure: Failure) {
        if self.attempt.failure.is_none() {
            self.attempt.failure = Some(Box::new(failure));
            if !self.attempt.money.is_in_doubt() {
                self.attempt.busy_since = Some(self.env.now);
            }
            self.interrupt_steps();
            self.seek_a_key_to_void();
        }
    }

    pub fn set_money(&mut self, money: Money) {
        let attempt = &mut *self.attempt;
        if money.is_gone() {
            attempt.closed_in = self.ticket.version;
        }
        if money.is_gone() || matches!(money, Money::Captured { .. }) {
            attempt.closing = None;
        }
        attempt.money = money;
        attempt.token = None;
        attempt.errand = None;
        self.note_progress();
    }

    /// Marks the saga completed or ended once it is, and fixes the answers that have become final.
    fn conclude(&mut self) {
        let attempt = &mut *self.attempt;
        if attempt.failure.is_none() {
            attempt.completed =
                attempt.captured() > 0 && attempt.is_done_through(Phase::AfterCapture);
        } else if attempt.ended.is_none() && attempt.is_undone() {
            let undid_something = attempt.money != Money::Absent
                || attempt.steps.iter().any(|step| step.state == StepState::Undone);
            attempt.ended =
                Some(if undid_something { SagaState::Compensated } else { SagaState::Failed });
        }

        let is_over = attempt.completed || attempt.ended.is_some();
        if attempt.answer.is_none() && (is_over || attempt.awaits_manual_capture()) {
            attempt.answer = Some(Answer::to_checkout(attempt));
        }
        if is_over {
            let failure = attempt.failure.clone();
            self.answer_open_capture(failure.as_deref());
        }
    }

    pub fn answer_open_capture(&mut self, failure: Option<&Failure>) {
        let captures = &self.attempt.captures;
        if let Some(open) = captures.iter().position(|request| request.answer.is_none()) {
            self.attempt.captures[open].answer = Some(Answer::to_capture(self.attempt, failure));
        }
    }
}

impl Attempt {
    /// The buyer has all of their money, and no step is left to undo.
    pub(super) fn is_undone(&self) -> bool {
        self.has_returned_the_money() && !self.steps.iter().any(Step::needs_undo)
    }

    pub(super) fn has_returned_the_money(&self) -> bool {
        self.money.is_gone() || (self.captured() > 0 && self.refunded() == self.captured())
    }
}
