//! When to look the payment up at the provider.

use std::time::Duration;

use crate::{Call, Money, Operation, Rules, Saga, Time};

/// Someone is waiting at a 3-D Secure page, so back-off stops growing at this many doublings.
const ACTION_DOUBLINGS: u32 = 4;
/// A hold can rest for days; it is looked at after up to this many times the longest delay.
const HOLD_SLOWDOWN: u32 = 12;
/// Longer than any queue between us and a provider keeps a request.
const POLL_AFTER_GIVING_UP: Duration = Duration::from_hours(24);

/// Present while the provider has something left to tell us.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PollSchedule {
    pub next_at: Time,
    /// Rounds since anything moved.
    pub rounds: u32,
    /// The version that released our last request.
    pub last_sent: i32,
    /// That request's result is still expected.
    pub awaits_result: bool,
    /// A look-up released at this version or later is owed.
    pub look_up_owed_since: Option<i32>,
    /// Something was given up without proof, so look-ups go on until one from after this time.
    pub poll_until: Option<Time>,
    /// The attempt was given up, yet the provider shows that the buyer could still pay it.
    pub is_payable: bool,
}

impl Saga<'_> {
    pub(crate) fn expects_news(&self) -> bool {
        let attempt = &*self.attempt;
        let is_owed_a_look = attempt.tender.polling.as_ref().is_some_and(|polling| {
            polling.look_up_owed_since.is_some() || polling.poll_until.is_some()
        });
        match attempt.tender.money {
            Money::Unsent => false,
            Money::Voided | Money::Absent => is_owed_a_look,
            Money::Captured { .. } => {
                is_owed_a_look
                    || attempt.tender.refunds.iter().any(|refund| refund.is_pending())
                    || (attempt.failure().is_some() && attempt.tender.refundable() > 0)
            }
            _ => true,
        }
    }

    pub(crate) fn look_up(&mut self, rules: &Rules) {
        let rounds = self.polling().rounds.saturating_add(1);
        let next_at = self.env.now + self.pause(rounds);
        let polling = self.polling();
        (polling.rounds, polling.next_at, polling.awaits_result) = (rounds, next_at, false);
        if let Some(prompts) = &mut self.attempt.tender.prompts {
            prompts.is_waiting = false;
        }
        let (idempotency_generation, key) =
            (self.ticket.version, self.key_to_look_up(rounds, rules));
        self.calls.push(Call::Provider {
            operation: Operation::LookUp,
            idempotency_generation,
            key,
        });
    }

    /// The time to the next look-up: back-off, cut short by the next moment that matters.
    pub(crate) fn pause(&self, rounds: u32) -> Duration {
        let (attempt, env) = (&*self.attempt, self.env);
        let is_settling = attempt.is_going_back()
            || attempt.tender.request.is_some()
            || attempt
                .tender
                .polling
                .as_ref()
                .is_some_and(|polling| polling.look_up_owed_since.is_some());
        let (pause, moment) = match attempt.tender.money {
            Money::Authorizing { arrives_by } | Money::Unknown { arrives_by } => {
                (env.back_off(rounds), Some(arrives_by))
            }
            Money::RequiresAction { expires_at, .. } if !is_settling => {
                (env.back_off(rounds.min(ACTION_DOUBLINGS)), Some(expires_at))
            }
            Money::Held { expires_at } if !is_settling => {
                (env.policy.max_delay.saturating_mul(rounds.clamp(1, HOLD_SLOWDOWN)), expires_at)
            }
            _ => (env.back_off(rounds), None),
        };
        moment
            .filter(|moment| *moment > env.now)
            .map_or(pause, |moment| pause.min(moment - env.now))
    }

    pub(crate) fn stop_polling(&mut self) {
        self.attempt.tender.polling = None;
        self.attempt.tender.token.take_if(|_| self.attempt.tender.money.is_released());
    }

    pub(crate) fn keep_polling(&mut self) {
        self.polling().poll_until = Some(self.env.now + POLL_AFTER_GIVING_UP);
    }

    /// Asks for a look-up that is newer than anything known now, to leave by `at`.
    pub(crate) fn demand_look_up(&mut self, at: Time) {
        let polling = self
            .attempt
            .tender
            .polling
            .get_or_insert(PollSchedule { next_at: at, ..PollSchedule::default() });
        polling.look_up_owed_since = Some(self.ticket.version);
        if !polling.awaits_result {
            polling.next_at = polling.next_at.min(at);
        }
    }

    /// Something moved, so the next question starts without back-off.
    pub(crate) fn note_progress(&mut self) {
        let next_at = self.env.now + self.pause(0);
        self.attempt.tender.prompts = None;
        if let Some(polling) = &mut self.attempt.tender.polling {
            (polling.rounds, polling.next_at, polling.awaits_result) = (0, next_at, false);
        }
    }

    pub(crate) fn polling(&mut self) -> &mut PollSchedule {
        self.attempt.tender.polling.get_or_insert_default()
    }
}
