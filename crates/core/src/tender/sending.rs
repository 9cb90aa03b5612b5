//! What to ask the provider next, and when. A request is sent at once the first time. One that may
//! have run is looked up before it is resent.

use std::time::Duration;

use crate::{
    Call, Env, Failure, KeyDigest, Money, Operation, PollSchedule, ProviderCapabilities, Saga,
    ShutOut, StepPhase, Time, Tries,
};

/// How long a request may go unanswered before any process may look it up. This is what finds the
/// work of a killed process, so it is short.
const TAKE_OVER_AFTER: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RequestKind {
    Prepare,
    Authorize,
    Capture,
    Void,
}

impl RequestKind {
    pub(crate) fn of(operation: Operation) -> Option<Self> {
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
    pub(crate) fn call_provider(&mut self, provider: &ProviderCapabilities) {
        let wanted = self.wanted_request(provider);
        if wanted.is_none() && !self.expects_news() {
            return self.attempt.tender.stop_polling();
        }
        let sendable = wanted.and_then(|it| Some((it, self.key_to_send(it, provider)?)));
        let fresh = PollSchedule { next_at: self.env.now + self.pause(0), ..Default::default() };
        let is_in_flight = self.env.calls.contains(&Some(self.attempt.id));
        let tender = &mut self.attempt.tender;
        let is_new = wanted.is_some_and(|it| tender.tries(it).is_none_or(|tries| tries.count == 0));
        let is_unsent = tender.money == Money::Unsent;
        let polling = tender.polling.get_or_insert(fresh);
        let is_due = self.env.now >= polling.next_at && !is_in_flight;
        let may_send = !polling.awaits_result && (is_new || self.just_looked);

        match sendable {
            // No send has reached the provider, so a resend needs no look-up first.
            Some((operation, key)) if may_send || (is_due && is_unsent) => {
                self.send(operation, key, provider)
            }
            _ if is_due && !is_unsent => self.look_up(provider),
            _ => {}
        }
    }

    /// The request that the facts call for, if it is safe to send.
    fn wanted_request(&self, provider: &ProviderCapabilities) -> Option<Operation> {
        let (attempt, tender) = (&*self.attempt, &self.attempt.tender);
        // The provider runs a resend at most once for this long after the first send.
        let is_safe = |operation: Operation, window: Duration| {
            tender.tries(operation).filter(|tries| tries.may_have_run()).is_none_or(|tries| {
                self.env.now + provider.timeout < tries.first.at + window
                    && !self.is_awaited_by_a_peer(tries)
                    && self.key_to_send(operation, provider).is_some()
            })
        };
        let is_deduplicated =
            |operation: &Operation| is_safe(*operation, provider.deduplicates_for);
        let authorize = Operation::Authorize { capture: attempt.captures_at_once(provider) };
        let void = || Some(Operation::Void).filter(is_deduplicated);

        match tender.money {
            _ if self.missing_step().is_some() => None,
            Money::Unsent => {
                let phase = if provider.holds {
                    StepPhase::BeforeAuthorize
                } else {
                    StepPhase::BeforeCapture
                };
                let needs_preparing = provider.prepares && tender.pg_payment_id.is_none();
                let first = if needs_preparing { Operation::Prepare } else { authorize };
                attempt.is_done_through(phase).then_some(first)
            }
            _ if tender.money.is_in_doubt() && tender.pending_void_reason.is_some() => void(),
            Money::Authorizing { .. } | Money::Unknown { .. } => {
                let may_resend = !attempt.is_going_back()
                    && tender.tries(authorize).is_some_and(Tries::may_have_run)
                    && !provider.resend_authorization_for.is_zero()
                    && is_safe(authorize, provider.resend_authorization_for);
                may_resend.then_some(authorize)
            }
            Money::RequiresAction { .. } | Money::Held { .. } if attempt.is_going_back() => void(),
            Money::Voided | Money::Absent => {
                tender.polling.as_ref()?.is_payable.then_some(Operation::Void)
            }
            Money::Held { .. } if attempt.is_ready_to_capture() => {
                Some(Operation::Capture { amount: attempt.amount_to_capture()? })
                    .filter(is_deduplicated)
            }
            Money::Captured { .. } if tender.may_be_overdrawn() => None,
            // One refund at a time, taking turns so that a stuck one holds up no other.
            Money::Captured { .. } => (tender.refunds.iter())
                .filter(|refund| refund.is_pending() && !refund.accepted)
                .map(|it| (it.tries.latest, Operation::Refund { id: it.id, amount: it.amount }))
                .filter(|(_, operation)| is_deduplicated(operation))
                .min_by_key(|(last_sent, _)| *last_sent)
                .map(|(_, operation)| operation),
            _ => None,
        }
    }

    /// Another running process still waits for its answer. If we resent now, our send would be in
    /// doubt when that one's refusal came, so a slow refusal could never become final.
    fn is_awaited_by_a_peer(&self, tries: &Tries) -> bool {
        let Env { now, process, .. } = self.env;
        tries.awaited_by.is_some_and(|(peer, until)| *now < until && process.peers.contains(&peer))
    }

    fn send(&mut self, operation: Operation, key: KeyDigest, provider: &ProviderCapabilities) {
        let (now, ticket) = (self.env.now, self.ticket);
        if let Some(request) = RequestKind::of(operation)
            && self.attempt.tender.tries(operation).is_none()
        {
            self.attempt.tender.request = Some((request, Tries::default()));
        }
        let sender = self.env.process.id;
        let Some(tries) = self.attempt.tender.tries_mut(operation) else { return };
        tries.record_send(ticket);
        tries.key_scope = provider.key_scope(key);
        tries.awaited_by = Some((sender, now + provider.timeout));
        let idempotency_generation = tries.first.version;
        self.calls.push(Call::Provider(operation, idempotency_generation, key));

        if matches!(operation, Operation::Authorize { .. }) {
            let arrives_by = now + provider.timeout;
            self.attempt.tender.money = match self.attempt.tender.money {
                Money::Unsent => {
                    self.attempt.tender.route.key = Some(key);
                    Money::Authorizing { arrives_by }
                }
                _ => Money::Unknown { arrives_by },
            };
        }
        let polling = self.polling();
        polling.last_sent = ticket.version;
        polling.awaits_result = true;
        polling.next_at = now + TAKE_OVER_AFTER.min(provider.timeout);
    }

    /// A buyer who walked away could come back and pay, so the payment has to be voided.
    pub(crate) fn void_abandoned_action(&mut self) {
        if let Money::RequiresAction { expires_at, .. } = self.attempt.tender.money
            && self.env.now >= expires_at
        {
            let message = "the buyer did not finish authenticating in time";
            self.begin_void(Failure::gateway("action_timeout", message));
        }
    }

    /// "Not found" is no failure, since the request may still be on its way: it must be shut out.
    pub(crate) fn shut_out_if_overdue(&mut self, looked_at: Time, provider: &ProviderCapabilities) {
        let Money::Unknown { arrives_by } = self.attempt.tender.money else { return };
        let failure =
            Failure::gateway("provider_timeout", "the provider never received the payment");
        match provider.shut_out {
            ShutOut::Void if looked_at >= arrives_by => self.begin_void(failure),
            ShutOut::Expiry(wait) if looked_at >= arrives_by + wait => {
                self.give_up(Money::Absent, failure)
            }
            _ => {}
        }
    }

    pub(crate) fn begin_void(&mut self, failure: Failure) {
        if self.attempt.tender.pending_void_reason.is_none() {
            self.attempt.tender.pending_void_reason = Some(Box::new(failure));
            if !self.attempt.tender.money.is_in_doubt() {
                self.attempt.busy_since = Some(self.env.now);
            }
            self.look_up_if_no_key_can_void();
        }
    }

    /// Fails the attempt without the provider's word for it, and so keeps polling.
    pub(crate) fn give_up(&mut self, money: Money, failure: Failure) {
        self.settle_without_proof(|saga| saga.set_money(money));
        self.fail(failure);
        self.keep_polling();
    }

    /// Runs `settle`, but keeps the token if it may be the only way to look the payment up.
    pub(crate) fn settle_without_proof(&mut self, settle: impl FnOnce(&mut Self)) {
        let token = self.attempt.tender.token.take();
        settle(self);
        let provider = self.env.setup.capabilities(self.attempt);
        let expires =
            provider.is_ok_and(|provider| matches!(provider.shut_out, ShutOut::Expiry(_)));
        self.attempt.tender.token =
            token.filter(|_| expires && self.attempt.tender.pg_payment_id.is_none());
    }
}
