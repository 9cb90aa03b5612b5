//! What to ask the provider next, and when. A request is sent at once the first time; after that
//! it is always read before it is resent.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::saga::{Call, Saga};
use super::tries::Tries;
use super::{Env, Failure, KeyDigest, Money, Operation, Phase, Rules, ShutOut, Time, is_default};

/// How long a request may go unanswered before any process may look it up. This is what finds the
/// work of a killed process, so it is short.
const TAKE_OVER_AFTER: Duration = Duration::from_secs(3);
/// Someone is waiting at a 3-D Secure page, so back-off stops growing at this many doublings.
const ACTION_DOUBLINGS: u32 = 4;
/// A hold can rest for days; it is looked at after up to this many times the longest delay.
const HOLD_SLOWDOWN: u32 = 12;
/// Longer than any queue between us and a provider keeps a request.
const WARY_FOR: Duration = Duration::from_hours(24);

/// Present while the provider has something left to tell us.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Watch {
    pub next_at: Time,
    /// Rounds since anything moved.
    #[serde(skip_serializing_if = "is_default")]
    pub rounds: u32,
    /// The version that released our last request.
    pub last_sent: i32,
    /// That request's result is still expected.
    #[serde(skip_serializing_if = "is_default")]
    pub awaiting: bool,
    /// A look-up released at this version or later is owed.
    #[serde(skip_serializing_if = "is_default")]
    pub owed_since: Option<i32>,
    /// Something was given up without proof, so look-ups go on until one from after this time.
    #[serde(skip_serializing_if = "is_default")]
    pub wary_until: Option<Time>,
    /// The attempt was given up, yet the provider shows that the buyer could still pay it.
    #[serde(skip_serializing_if = "is_default")]
    pub is_payable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Errand {
    Prepare,
    Authorize,
    Capture,
    Void,
}

impl Errand {
    fn of(operation: Operation) -> Option<Self> {
        match operation {
            Operation::Prepare => Some(Self::Prepare),
            Operation::Authorize { .. } => Some(Self::Authorize),
            Operation::Capture { .. } => Some(Self::Capture),
            Operation::Void => Some(Self::Void),
            Operation::LookUp | Operation::Refund { .. } => None,
        }
    }
}

impl Saga<'_> {
    pub(super) fn talk_to_provider(&mut self, rules: &Rules) {
        let wanted = self.wanted(rules);
        if wanted.is_none() && !self.expects_news() {
            return self.stop_watching();
        }
        let now = self.env.now;
        let is_asking = self.env.process.asking.contains(&self.attempt.id);
        let wanted = wanted.and_then(|it| Some((it, self.key_to_send(it, rules)?)));
        let is_new = wanted
            .is_some_and(|(operation, _)| self.tries(operation).is_none_or(|it| it.count == 0));
        let first_look = now + self.pause(0);
        let watch = self
            .attempt
            .watch
            .get_or_insert_with(|| Watch { next_at: first_look, ..Watch::default() });
        let is_due = now >= watch.next_at && !is_asking;

        match wanted {
            Some((operation, key)) if !watch.awaiting && (is_new || self.just_looked) => {
                self.send(operation, key, rules)
            }
            // Nothing has left yet, so there is nothing to look up.
            Some((operation, key)) if is_due && self.attempt.money == Money::Unsent => {
                self.send(operation, key, rules)
            }
            _ if is_due && self.attempt.money != Money::Unsent => self.look_up(rules),
            _ => {}
        }
    }

    pub(super) fn stop_watching(&mut self) {
        self.attempt.watch = None;
        self.attempt.token.take_if(|_| self.attempt.money.is_gone());
    }

    /// The request that the facts call for, if it is safe to send.
    fn wanted(&self, rules: &Rules) -> Option<Operation> {
        let attempt = &*self.attempt;
        let is_safe = |operation: Operation, window: Duration| {
            let in_doubt = self.tries(operation).filter(|tries| tries.may_have_run());
            in_doubt.is_none_or(|tries| {
                self.env.now + rules.timeout < tries.first.at + window
                    && !self.is_awaited_by_a_peer(tries)
                    && self.key_to_send(operation, rules).is_some()
            })
        };
        let is_deduplicated = |operation: &Operation| is_safe(*operation, rules.deduplicates_for);
        let authorize = Operation::Authorize { capture: attempt.captures_at_once(rules) };
        let is_going_back = attempt.is_going_back();

        match attempt.money {
            _ if self.missing_step().is_some() => None,
            Money::Unsent => {
                let phase = if rules.holds { Phase::BeforeAuthorize } else { Phase::BeforeCapture };
                let needs_preparing = rules.prepares && attempt.pg_payment_id.is_none();
                attempt.is_done_through(phase).then_some(if needs_preparing {
                    Operation::Prepare
                } else {
                    authorize
                })
            }
            Money::Authorizing { .. } | Money::Unknown { .. } if attempt.closing.is_some() => {
                Some(Operation::Void).filter(is_deduplicated)
            }
            Money::Authorizing { .. } | Money::Unknown { .. } => {
                let may_resend = !is_going_back
                    && self.tries(authorize).is_some_and(Tries::may_have_run)
                    && !rules.resend_authorization_for.is_zero()
                    && is_safe(authorize, rules.resend_authorization_for);
                may_resend.then_some(authorize)
            }
            Money::RequiresAction { .. } | Money::Held { .. } if is_going_back => {
                Some(Operation::Void).filter(is_deduplicated)
            }
            Money::Voided | Money::Absent => {
                attempt.watch.as_ref().filter(|watch| watch.is_payable).map(|_| Operation::Void)
            }
            Money::Held { .. } if attempt.is_ready_to_capture() => attempt
                .amount_to_capture()
                .map(|amount| Operation::Capture { amount })
                .filter(is_deduplicated),
            // One refund at a time, taking turns so that a stuck one holds up no other.
            Money::Captured { .. } => (attempt.refunds.iter())
                .filter(|refund| refund.is_pending() && !refund.accepted)
                .map(|refund| {
                    (
                        refund.tries.latest,
                        Operation::Refund { id: refund.id, amount: refund.amount },
                    )
                })
                .filter(|(_, operation)| is_deduplicated(operation))
                .min_by_key(|(last_sent, _)| *last_sent)
                .map(|(_, operation)| operation),
            _ => None,
        }
    }

    /// A resend would be in doubt itself when the first send's refusal came, so a slow refusal
    /// could never become final.
    fn is_awaited_by_a_peer(&self, tries: &Tries) -> bool {
        let Env { now, process, .. } = self.env;
        tries.awaited_by.is_some_and(|(peer, until)| *now < until && process.peers.contains(&peer))
    }

    pub(super) fn expects_news(&self) -> bool {
        let attempt = &*self.attempt;
        let is_owed_a_look = attempt
            .watch
            .as_ref()
            .is_some_and(|watch| watch.owed_since.is_some() || watch.wary_until.is_some());
        match attempt.money {
            Money::Unsent => false,
            Money::Voided | Money::Absent => is_owed_a_look,
            Money::Captured { .. } => {
                is_owed_a_look
                    || attempt.refunds.iter().any(|refund| refund.is_pending())
                    || (attempt.failure.is_some() && attempt.refundable() > 0)
            }
            _ => true,
        }
    }

    fn send(&mut self, operation: Operation, key: KeyDigest, rules: &Rules) {
        let (now, ticket) = (self.env.now, self.ticket);
        if let Some(errand) = Errand::of(operation)
            && self.tries(operation).is_none()
        {
            self.attempt.errand = Some((errand, Tries::default()));
        }
        let sender = self.env.process.id;
        let Some(tries) = self.tries_mut(operation) else { return };
        tries.record_send(ticket);
        tries.key_scope = rules.key_scope(key);
        tries.awaited_by = Some((sender, now + rules.timeout));
        let series = tries.first.version;
        self.calls.push(Call::Provider { operation, series, key });

        if matches!(operation, Operation::Authorize { .. }) {
            let arrives_by = now + rules.timeout;
            self.attempt.money = match self.attempt.money {
                Money::Unsent => {
                    self.attempt.route.key = Some(key);
                    Money::Authorizing { arrives_by }
                }
                _ => Money::Unknown { arrives_by },
            };
        }
        let watch = self.watch();
        watch.last_sent = ticket.version;
        watch.awaiting = true;
        watch.next_at = now + TAKE_OVER_AFTER.min(rules.timeout);
    }

    fn look_up(&mut self, rules: &Rules) {
        let rounds = self.watch().rounds.saturating_add(1);
        let next_at = self.env.now + self.pause(rounds);
        let watch = self.watch();
        (watch.rounds, watch.next_at, watch.awaiting) = (rounds, next_at, false);
        if let Some(prompts) = &mut self.attempt.prompts {
            prompts.is_waiting = false;
        }
        let (series, key) = (self.ticket.version, self.key_to_look_up(rounds, rules));
        self.calls.push(Call::Provider { operation: Operation::LookUp, series, key });
    }

    /// The time to the next look-up: back-off, cut short by the next moment that matters.
    pub(super) fn pause(&self, rounds: u32) -> Duration {
        let (attempt, env) = (&*self.attempt, self.env);
        let is_settling = attempt.is_going_back()
            || attempt.errand.is_some()
            || attempt.watch.as_ref().is_some_and(|watch| watch.owed_since.is_some());
        let (pause, moment) = match attempt.money {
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

    /// A buyer who walked away could come back and pay, so the payment has to be voided.
    pub(super) fn close_abandoned_action(&mut self) {
        if matches!(self.attempt.money, Money::RequiresAction { expires_at, .. } if self.env.now >= expires_at)
        {
            self.begin_closing(Failure::gateway(
                "action_timeout",
                "the buyer did not finish authenticating in time",
            ));
        }
    }

    /// "Not found" is no failure, since the request may still be on its way: it must be shut out.
    pub(super) fn shut_out_if_overdue(&mut self, looked_at: Time, rules: &Rules) {
        let Money::Unknown { arrives_by } = self.attempt.money else { return };
        let failure =
            Failure::gateway("provider_timeout", "the provider never received the payment");
        match rules.shut_out {
            ShutOut::Void if looked_at >= arrives_by => self.begin_closing(failure),
            ShutOut::Expiry(wait) if looked_at >= arrives_by + wait => {
                self.give_up(Money::Absent, failure)
            }
            _ => {}
        }
    }

    pub(super) fn begin_closing(&mut self, failure: Failure) {
        if self.attempt.closing.is_none() {
            self.attempt.closing = Some(Box::new(failure));
            if !self.attempt.money.is_in_doubt() {
                self.attempt.busy_since = Some(self.env.now);
            }
            self.seek_a_key_to_void();
        }
    }

    /// Fails the attempt without the provider's word for it, and so keeps looking.
    pub(super) fn give_up(&mut self, money: Money, failure: Failure) {
        self.without_proof(|saga| saga.set_money(money));
        self.fail(failure);
        self.stay_wary();
    }

    /// Keeps the token through `settle`, where the provider may know the payment by nothing else.
    pub(super) fn without_proof(&mut self, settle: impl FnOnce(&mut Self)) {
        let token = self.attempt.token.take();
        settle(self);
        let rules = self.env.setup.rules(self.attempt);
        let expires = rules.is_ok_and(|rules| matches!(rules.shut_out, ShutOut::Expiry(_)));
        self.attempt.token = token.filter(|_| expires && self.attempt.pg_payment_id.is_none());
    }

    pub(super) fn authorization(&self) -> Option<&Tries> {
        self.tries(Operation::Authorize { capture: true })
    }

    pub(super) fn stay_wary(&mut self) {
        self.watch().wary_until = Some(self.env.now + WARY_FOR);
    }

    /// Asks for a look-up that is newer than anything known now, to leave by `at`.
    pub(super) fn demand_look_up(&mut self, at: Time) {
        let watch = self.attempt.watch.get_or_insert(Watch { next_at: at, ..Watch::default() });
        watch.owed_since = Some(self.ticket.version);
        if !watch.awaiting {
            watch.next_at = watch.next_at.min(at);
        }
    }

    /// Something moved, so the next question starts without back-off.
    pub(super) fn note_progress(&mut self) {
        let next_at = self.env.now + self.pause(0);
        self.attempt.prompts = None;
        if let Some(watch) = &mut self.attempt.watch {
            (watch.rounds, watch.next_at, watch.awaiting) = (0, next_at, false);
        }
    }

    pub(super) fn watch(&mut self) -> &mut Watch {
        self.attempt.watch.get_or_insert_default()
    }

    pub(super) fn tries(&self, operation: Operation) -> Option<&Tries> {
        if let Operation::Refund { id, .. } = operation {
            return Some(&self.attempt.refunds[self.refund_number(id)?].tries);
        }
        let (errand, tries) = self.attempt.errand.as_ref()?;
        (Some(*errand) == Errand::of(operation)).then_some(tries)
    }

    pub(super) fn tries_mut(&mut self, operation: Operation) -> Option<&mut Tries> {
        if let Operation::Refund { id, .. } = operation {
            let number = self.refund_number(id)?;
            return Some(&mut self.refund_mut(number).tries);
        }
        let (errand, tries) = self.attempt.errand.as_mut()?;
        (Some(*errand) == Errand::of(operation)).then_some(tries)
    }
}
