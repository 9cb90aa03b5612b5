//! When to look the payment up at the provider.

use std::time::Duration;

use crate::{Call, Money, Operation, ProviderCapabilities, Saga, Tender, Ticket, Time};

/// Someone is waiting at a 3-D Secure page, so back-off stops growing at this many doublings.
const ACTION_DOUBLINGS: u32 = 4;
/// A hold can rest for days; it is looked at after up to this many times the longest delay.
const HOLD_SLOWDOWN: u32 = 12;
/// The same for an open dispute, which can rest for months. Six hours by default.
const DISPUTE_SLOWDOWN: u32 = 72;
/// Longer than any queue between us and a provider keeps a request.
const POLL_AFTER_GIVING_UP: Duration = Duration::from_hours(24);

/// Present while the provider has something left to tell us.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PollSchedule {
    pub next_at: Time,
    /// Look-ups since the payment last changed, which set the back-off.
    pub rounds: u32,
    /// The version that released our last request.
    pub last_sent: i32,
    /// That request's result is still expected.
    pub awaits_result: bool,
    /// A look-up is owed, as after a webhook. Only one sent at this order version or later counts.
    pub look_up_owed_since: Option<i32>,
    /// We gave something up without proof, so we poll until a look-up after this time is answered.
    pub poll_until: Option<Time>,
    /// The attempt was given up, yet the provider shows that the buyer could still pay it.
    pub is_payable: bool,
}

impl Tender {
    pub(crate) fn is_owed_a_look_up(&self) -> bool {
        self.polling.as_ref().is_some_and(|polling| polling.look_up_owed_since.is_some())
    }

    pub(crate) fn stop_polling(&mut self) {
        self.polling = None;
        self.token.take_if(|_| self.money.is_released());
    }

    /// Ends polling that has reached its limit, on any answer from the provider, believed or not.
    /// The clock alone cannot end it, since every process may have been down meanwhile.
    pub(crate) fn expire_polling(&mut self, answered: Ticket) {
        let Some(polling) = &mut self.polling else { return };
        if polling.poll_until.take_if(|until| answered.at >= *until).is_some() {
            polling.is_payable = false;
        }
    }

    pub(crate) fn settle_owed_look_up(&mut self, answered: Ticket) {
        if let Some(polling) = &mut self.polling {
            polling.look_up_owed_since.take_if(|since| answered.version >= *since);
        }
    }
}

impl Saga<'_> {
    pub(crate) fn expects_news(&self) -> bool {
        self.expects_news_soon() || self.attempt.tender.polled_disputes().next().is_some()
    }

    fn expects_news_soon(&self) -> bool {
        let tender = &self.attempt.tender;
        let is_polled = tender.is_owed_a_look_up()
            || tender.disagreements.iter().any(|it| !tender.acknowledged.contains(it))
            || tender.polling.as_ref().is_some_and(|polling| polling.poll_until.is_some());
        match tender.money {
            Money::Unsent => false,
            Money::Voided | Money::Absent => is_polled,
            Money::Captured { .. } => {
                is_polled
                    || tender.oldest_pending_refund().is_some()
                    || (self.attempt.failure().is_some() && tender.refundable() > 0)
            }
            _ => true,
        }
    }

    pub(crate) fn look_up(&mut self, provider: &ProviderCapabilities) {
        let rounds = self.polling().rounds.saturating_add(1);
        let next_at = self.env.now + self.pause(rounds);
        // A dispute's look-ups must not add to a later refund's back-off. Keys still take turns.
        let counted = if self.dispute_pause().is_some() { rounds % 2 } else { rounds };
        let polling = self.polling();
        (polling.rounds, polling.next_at, polling.awaits_result) = (counted, next_at, false);
        if let Some(prompts) = &mut self.attempt.tender.prompts {
            prompts.is_waiting = false;
        }
        let key = self.key_to_look_up(rounds, provider);
        self.calls.push(Call::Provider(Operation::LookUp, self.ticket.version, key));
    }

    /// The time to the next look-up: back-off, cut short by the next moment that matters.
    pub(crate) fn pause(&self, rounds: u32) -> Duration {
        let (tender, env) = (&self.attempt.tender, self.env);
        let is_settling =
            self.attempt.is_going_back() || tender.request.is_some() || tender.is_owed_a_look_up();
        let (pause, moment) = match tender.money {
            Money::Authorizing { arrives_by } | Money::Unknown { arrives_by } => {
                (env.back_off(rounds), Some(arrives_by))
            }
            Money::RequiresAction { expires_at, .. } if !is_settling => {
                (env.back_off(rounds.min(ACTION_DOUBLINGS)), Some(expires_at))
            }
            Money::Held { expires_at } if !is_settling => {
                (env.policy.max_delay.saturating_mul(rounds.clamp(1, HOLD_SLOWDOWN)), expires_at)
            }
            _ => (self.dispute_pause().unwrap_or_else(|| env.back_off(rounds)), None),
        };
        moment
            .filter(|moment| *moment > env.now)
            .map_or(pause, |moment| pause.min(moment - env.now))
    }

    /// Present if only disputes are left to follow. It grows with the age of the newest.
    fn dispute_pause(&self) -> Option<Duration> {
        let newest = self.attempt.tender.polled_disputes().last()?;
        let (age, shortest) = (self.env.now - newest.created_at, self.env.policy.max_delay);
        let longest = shortest.saturating_mul(DISPUTE_SLOWDOWN);
        (!self.expects_news_soon()).then(|| (age / 4).clamp(shortest, longest))
    }

    /// Polls for another day, because a payment or refund was given up without proof.
    pub(crate) fn keep_polling(&mut self) {
        self.polling().poll_until = Some(self.env.now + POLL_AFTER_GIVING_UP);
    }

    /// Asks for a new look-up by `at`. One that is already in flight does not count.
    pub(crate) fn demand_look_up(&mut self, at: Time) {
        let fresh = PollSchedule { next_at: at, ..PollSchedule::default() };
        let polling = self.attempt.tender.polling.get_or_insert(fresh);
        polling.look_up_owed_since = Some(self.ticket.version);
        if !polling.awaits_result {
            polling.next_at = polling.next_at.min(at);
        }
    }

    /// The payment has changed, so the next look-up comes without back-off.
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
