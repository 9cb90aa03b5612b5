//! The merchant's own services: done in order, undone in reverse.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use utoipa::ToSchema;

use crate::{
    Amount, Attempt, Call, Decline, Failure, Invalid, Money, Note, PaymentId, ProviderCapabilities,
    Saga, StepName, Ticket, Time, Tries,
};

/// Time for the calling process to report a timeout, before another treats the call as lost.
const REPORTING_MARGIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepPhase {
    BeforeAuthorize,
    BeforeCapture,
    AfterCapture,
}

/// The part of a step's configuration that an attempt keeps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepPlan {
    pub name: StepName,
    pub phase: StepPhase,
    pub attempts: u32,
    /// For one call.
    pub timeout_ms: u64,
    /// For all tries of a `do` together, or for the result that follows a 202.
    pub deadline_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub plan: StepPlan,
    pub state: StepState,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum StepState {
    #[default]
    Waiting,
    Doing(Progress),
    Done,
    /// Certainly not done.
    Refused,
    /// Perhaps done, so it gets its `undo`.
    Uncertain,
    Undoing(Progress),
    Undone,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub(crate) tries: Tries,
    pub(crate) deadline: Time,
    pub(crate) next_at: Time,
    /// The service answered 202.
    pub(crate) accepted: bool,
    /// It could not be sent, since the step has left the configuration.
    pub(crate) is_unconfigured: bool,
    /// How many of its tries were [`StepOutcome::HeldBack`].
    pub(crate) held_back: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepAction {
    Do,
    Undo,
}

/// One step of one attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StepId {
    pub payment: PaymentId,
    pub index: usize,
}

#[derive(Clone, Debug)]
pub struct StepCall {
    pub attempt: Arc<Attempt>,
    pub index: usize,
    pub action: StepAction,
    pub ticket: Ticket,
    pub deadline: Time,
}

#[derive(Clone, Debug)]
pub enum StepOutcome {
    Done,
    /// The result follows through the inbox.
    Accepted,
    Refused(Decline),
    NotSent(Note),
    /// Not sent, because this process had no room for it. This costs the step no attempt.
    HeldBack(Note),
    Unknown(Note),
}

impl StepCall {
    pub fn id(&self) -> StepId {
        StepId { payment: self.attempt.id, index: self.index }
    }

    pub fn plan(&self) -> &StepPlan {
        &self.attempt.steps[self.index].plan
    }

    /// After a partial capture, later steps hear of what was really charged.
    pub fn amount(&self) -> Amount {
        match (self.plan().phase, &self.attempt.tender.money) {
            (StepPhase::AfterCapture, Money::Captured { amount }) => *amount,
            _ => self.attempt.terms.amount,
        }
    }
}

impl StepPlan {
    pub(crate) fn is_not_configured(&self) -> Note {
        Note::new(format!("step {} is not configured", self.name))
    }
}

impl Progress {
    fn attempts(&self) -> u32 {
        self.tries.count.saturating_sub(self.held_back)
    }
}

impl Step {
    pub(crate) fn awaits_configuration(&self) -> bool {
        matches!(&self.state, StepState::Undoing(progress) if progress.is_unconfigured)
    }

    pub(crate) fn needs_undo(&self) -> bool {
        !matches!(self.state, StepState::Waiting | StepState::Refused | StepState::Undone)
    }

    pub(crate) fn due_at(&self) -> Option<Time> {
        match &self.state {
            StepState::Doing(progress) => Some(progress.next_at.min(progress.deadline)),
            StepState::Undoing(progress) => Some(progress.next_at),
            _ => None,
        }
    }

    /// For an operator's retry. A `do` is left alone, since hurrying it would use up its attempts.
    pub(crate) fn hurry(&mut self, now: Time) {
        if let StepState::Undoing(progress) = &mut self.state {
            progress.next_at = now;
        }
    }

    fn progress(&mut self, action: StepAction) -> Option<&mut Progress> {
        match (&mut self.state, action) {
            (StepState::Doing(progress), StepAction::Do)
            | (StepState::Undoing(progress), StepAction::Undo) => Some(progress),
            _ => None,
        }
    }
}

impl Saga<'_> {
    pub(crate) fn do_next_step(&mut self, provider: &ProviderCapabilities) {
        let Some(index) = self.attempt.steps.iter().position(|step| step.state != StepState::Done)
        else {
            return;
        };
        let (now, step) = (self.env.now, &self.attempt.steps[index]);
        match &step.state {
            StepState::Waiting if self.has_reached(step.plan.phase, provider) => {
                self.call_step(index, StepAction::Do);
            }
            StepState::Doing(progress) if now >= progress.deadline => {
                self.abandon_step(index, "step_timed_out", "gave no result before its deadline");
            }
            StepState::Doing(progress) if now >= progress.next_at => {
                if progress.attempts() >= step.plan.attempts {
                    self.abandon_step(index, "step_unavailable", "failed on every attempt");
                } else {
                    self.call_step(index, StepAction::Do);
                }
            }
            _ => {}
        }
    }

    /// One at a time and in reverse, except that a step which is not configured holds up no other.
    pub(crate) fn undo_steps(&mut self) {
        let mut is_its_turn = true;
        for index in (0..self.attempt.steps.len()).rev() {
            let step = &self.attempt.steps[index];
            let is_due = match &step.state {
                StepState::Undoing(progress) => self.env.now >= progress.next_at,
                _ => is_its_turn && step.needs_undo(),
            };
            if is_due && self.env.setup.has_step(&step.plan.name) {
                self.call_step(index, StepAction::Undo);
            } else if is_due {
                self.put_off_undo(index);
            }
            let step = &self.attempt.steps[index];
            is_its_turn &= !step.needs_undo() || step.awaits_configuration();
        }
    }

    fn put_off_undo(&mut self, index: usize) {
        let step = &mut self.attempt.steps[index];
        let (next_at, error) = (self.env.next_setup_check(), step.plan.is_not_configured());
        let mut progress = step.progress(StepAction::Undo).cloned().unwrap_or_default();
        (progress.next_at, progress.is_unconfigured) = (next_at, true);
        progress.tries.error = Some(error.clone());
        step.state = StepState::Undoing(progress);
        self.attempt.last_error = Some(error);
    }

    /// A result without a ticket came through the inbox, and counts for the latest try.
    pub(crate) fn on_step_result(
        &mut self,
        index: usize,
        action: StepAction,
        ticket: Option<Ticket>,
        outcome: &StepOutcome,
    ) {
        let env = self.env;
        let Some(step) = self.attempt.steps.get_mut(index) else { return };
        let (name, attempts) = (step.plan.name.clone(), step.plan.attempts);
        let Some(progress) = step.progress(action) else { return };
        let ticket = ticket.unwrap_or(Ticket { version: progress.tries.latest, at: env.now });

        match (outcome, action) {
            (StepOutcome::Done, StepAction::Do) => step.state = StepState::Done,
            (StepOutcome::Done, StepAction::Undo) => step.state = StepState::Undone,
            (StepOutcome::Accepted, _) => {
                progress.accepted = true;
                progress.next_at = progress.deadline;
            }
            (StepOutcome::Refused(refusal), StepAction::Do) => {
                progress.tries.record_no_effect(ticket, None);
                let uncertain = progress.tries.may_have_run();
                step.state = if uncertain { StepState::Uncertain } else { StepState::Refused };
                let message = refusal.message.as_ref().map_or("the step was refused", Note::as_str);
                self.fail(Failure::step(&name, refusal.code.as_str(), message));
            }
            // An undo cannot be refused: it is sent again when its time is up.
            (StepOutcome::Refused(_), StepAction::Undo) => {}
            (
                StepOutcome::NotSent(error)
                | StepOutcome::HeldBack(error)
                | StepOutcome::Unknown(error),
                _,
            ) => {
                if progress.accepted || !progress.tries.is_latest(ticket) {
                    return;
                }
                if !matches!(outcome, StepOutcome::Unknown(_)) {
                    progress.tries.record_no_effect(ticket, None);
                }
                progress.held_back += u32::from(matches!(outcome, StepOutcome::HeldBack(_)));
                let was_last = action == StepAction::Do && progress.attempts() >= attempts;
                let pause =
                    if was_last { Duration::ZERO } else { env.back_off(progress.tries.count) };
                progress.next_at = env.now + pause;
                progress.tries.error = Some(Note::new(format!("step {name}: {error}")));
                self.attempt.last_error = progress.tries.error.clone();
            }
        }
    }

    fn has_reached(&self, phase: StepPhase, provider: &ProviderCapabilities) -> bool {
        match phase {
            StepPhase::BeforeAuthorize => true,
            StepPhase::BeforeCapture => {
                !provider.holds
                    || (self.attempt.tender.money.is_approved()
                        && self.attempt.tender.pending_void_reason.is_none())
            }
            StepPhase::AfterCapture => matches!(self.attempt.tender.money, Money::Captured { .. }),
        }
    }

    fn call_step(&mut self, index: usize, action: StepAction) {
        let (now, step) = (self.env.now, &mut self.attempt.steps[index]);
        let earlier = step.progress(action).cloned();
        let deadline = match &earlier {
            Some(earlier) if action == StepAction::Do => earlier.deadline,
            _ => now + Duration::from_millis(step.plan.deadline_ms),
        };
        let next_at = now + Duration::from_millis(step.plan.timeout_ms) + REPORTING_MARGIN;
        let earlier = earlier.unwrap_or_default();
        let mut progress =
            Progress { deadline, next_at, accepted: false, is_unconfigured: false, ..earlier };
        progress.tries.record_send(self.ticket);
        step.state = match action {
            StepAction::Do => StepState::Doing(progress),
            StepAction::Undo => StepState::Undoing(progress),
        };
        self.calls.push(Call::Step { index, action, deadline });
    }

    fn abandon_step(&mut self, index: usize, code: &str, what_happened: &str) {
        let name = self.attempt.steps[index].plan.name.clone();
        self.fail(Failure::step(&name, code, &format!("step {name} {what_happened}")));
    }

    /// A `do` that is under way when the saga fails may still happen.
    pub(crate) fn interrupt_steps(&mut self) {
        for step in &mut self.attempt.steps {
            if matches!(step.state, StepState::Doing(_)) {
                step.state = StepState::Uncertain;
            }
        }
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.payment, self.index)
    }
}

impl FromStr for StepId {
    type Err = Invalid;

    fn from_str(id: &str) -> Result<Self, Invalid> {
        id.split_once('_')
            .and_then(|(payment, index)| {
                Some(Self { payment: payment.parse().ok()?, index: index.parse().ok()? })
            })
            .ok_or(Invalid("must be the stepId of a step call"))
    }
}
