//! What a provider's answer proves. Results come late, twice and out of order, so each moves the
//! money only forwards, and one that cannot be trusted proves nothing.

use std::collections::HashMap;

use crate::{
    Amount, CaptureMode, Decline, Disagreement, Failure, FailureSource, KeyDigest, Money, Note,
    Observation, Operation, Outcome, ProviderCapabilities, ProviderStatus, RequestKind, Saga,
    Ticket, major_units,
};

/// Rides out a dropped connection or a rate limit while the buyer is still waiting.
const SENDS_BEFORE_GIVING_UP: u32 = 3;

impl Saga<'_> {
    pub(crate) fn on_provider_result(
        &mut self,
        operation: Operation,
        ticket: Ticket,
        key: KeyDigest,
        outcome: &Outcome,
    ) {
        let Ok(provider) = self.env.setup.capabilities(self.attempt) else { return };
        if operation != Operation::LookUp {
            self.stop_awaiting(operation, ticket);
        }
        let authorization = self.attempt.tender.tries(Operation::Authorize { capture: true });
        let was_resent_since = authorization.is_some_and(|tries| ticket.version < tries.latest);
        let look_up = (operation == Operation::LookUp).then_some(ticket);
        let proved = match outcome {
            _ if operation == Operation::Prepare => {
                return self.on_prepared(ticket, outcome, &provider);
            }
            Outcome::Seen(Observation { status: ProviderStatus::Declined(_), .. })
                if operation == Operation::LookUp && was_resent_since =>
            {
                Err(Note::new("the decline was read before the authorization was resent"))
            }
            Outcome::Seen(seen) => self
                .observe(seen, ticket, look_up, &provider)
                .map(|()| self.attempt.tender.route.key = Some(key)),
            Outcome::NotFound if self.doubts_absence(key, &provider) => Err(Note::new(
                "not found, but under another key than the one that sent it; if the old key still \
                works, list it after the new one",
            )),
            Outcome::NotFound if operation == Operation::LookUp => {
                self.observe_absence(ticket, key, &provider)
            }
            Outcome::NotFound => Err(Note::new("the provider does not know the payment")),
            Outcome::Refused(refusal) => {
                self.record_no_effect(operation, ticket, Some(refusal));
                Err(describe(refusal))
            }
            // The fault is ours, and the request may work once that is mended.
            Outcome::Misconfigured(fault) => {
                self.record_no_effect(operation, ticket, None);
                Err(describe(fault))
            }
            Outcome::NotSent(error) => {
                self.record_no_effect(operation, ticket, None);
                Err(error.clone())
            }
            Outcome::Unknown(error) => Err(error.clone()),
        };
        if let Money::Authorizing { arrives_by } = self.attempt.tender.money {
            self.attempt.tender.money = Money::Unknown { arrives_by };
        }
        if matches!(outcome, Outcome::Seen(_) | Outcome::NotFound) {
            self.attempt.tender.expire_polling(ticket);
        }
        match proved {
            Ok(()) if operation == Operation::LookUp => self.on_looked_up(ticket, outcome),
            Ok(()) => {}
            Err(error) => self.on_proved_nothing(operation, outcome, &error, &provider),
        }
    }

    /// Notes the error. If no send of the authorization can have run, the payment is unsent again.
    fn on_proved_nothing(
        &mut self,
        operation: Operation,
        outcome: &Outcome,
        error: &Note,
        provider: &ProviderCapabilities,
    ) {
        let error = Note::new(format!("{}: {error}", <&str>::from(operation)));
        let tender = &mut self.attempt.tender;
        if tender.polling.is_some() {
            self.attempt.last_error = Some(error.clone());
        }
        let Some(tries) = tender.tries_mut(operation).filter(|tries| tries.count > 0) else {
            return;
        };
        tries.error = Some(error);
        let is_authorization = matches!(operation, Operation::Authorize { .. });
        if is_authorization && !tries.may_have_run() && tender.money.is_in_doubt() {
            tender.money = Money::Unsent;
            self.retry_or_fail_unsent(operation, outcome, provider);
        }
    }

    /// Unless this result settles the request, a look-up follows: at once, and then with back-off.
    fn stop_awaiting(&mut self, operation: Operation, ticket: Ticket) {
        let (env, tender) = (self.env, &mut self.attempt.tender);
        if let Some(tries) = tender.tries_mut(operation).filter(|tries| tries.is_latest(ticket)) {
            tries.awaited_by = None;
        }
        if let Some(polling) = tender.polling.as_mut().filter(|it| it.last_sent == ticket.version) {
            polling.awaits_result = false;
            polling.next_at =
                if polling.rounds == 0 { env.now } else { env.now + env.back_off(polling.rounds) };
        }
    }

    fn record_no_effect(
        &mut self,
        operation: Operation,
        ticket: Ticket,
        refusal: Option<&Decline>,
    ) {
        if let Some(tries) = self.attempt.tender.tries_mut(operation) {
            tries.record_no_effect(ticket, refusal);
        }
    }

    /// Preparing moves no money, so even an unknown outcome may simply be tried again.
    fn on_prepared(&mut self, ticket: Ticket, outcome: &Outcome, provider: &ProviderCapabilities) {
        let Some(tries) = self.attempt.tender.tries(Operation::Prepare) else { return };
        match outcome {
            Outcome::Seen(seen) if seen.id.is_some() && self.has_our_total(seen) => {
                self.attempt.tender.pg_payment_id = seen.id.clone();
                self.attempt.tender.request = None;
                self.note_progress();
            }
            _ if tries.is_latest(ticket) => {
                self.record_no_effect(Operation::Prepare, ticket, None);
                self.retry_or_fail_unsent(Operation::Prepare, outcome, provider);
            }
            _ => {}
        }
    }

    fn retry_or_fail_unsent(
        &mut self,
        operation: Operation,
        outcome: &Outcome,
        provider: &ProviderCapabilities,
    ) {
        let Some(tries) = self.attempt.tender.tries(operation) else { return };
        // A buyer who was told nothing for this long has left, and must not be charged now.
        let is_timely = self.env.now < tries.first.at + provider.timeout;
        let failure = match outcome {
            Outcome::Refused(refusal) => {
                Failure::provider("rejected", "the provider rejected the request", Some(refusal))
            }
            Outcome::Misconfigured(refusal) => Failure {
                provider_code: Some(refusal.code.clone()),
                ..Failure::gateway(
                    "provider_misconfigured",
                    "the provider refused the gateway's credentials or account",
                )
            },
            _ if tries.count < SENDS_BEFORE_GIVING_UP && is_timely => {
                self.polling().next_at = self.env.now + self.env.back_off(tries.count);
                return;
            }
            _ => provider_unreachable(),
        };
        self.fail(failure);
    }

    /// A resend that is long overdue, as after our own outage, would charge a buyer who has left.
    pub(crate) fn drop_overdue_resend(&mut self, provider: &ProviderCapabilities) {
        let was_due = self.attempt.tender.polling.as_ref().map(|polling| polling.next_at);
        if self.attempt.tender.money == Money::Unsent
            && was_due.is_some_and(|at| self.env.now >= at + provider.timeout)
        {
            self.fail(provider_unreachable());
        }
    }

    fn on_looked_up(&mut self, ticket: Ticket, outcome: &Outcome) {
        self.attempt.tender.settle_owed_look_up(ticket);
        let Some(polling) = &self.attempt.tender.polling else { return };
        // An authorization that the provider has is waited for, never resent.
        let is_being_processed = matches!(outcome, Outcome::Seen(_))
            && self.attempt.tender.money.is_in_doubt()
            && self.attempt.tender.pending_void_reason.is_none();
        self.just_looked = ticket.version > polling.last_sent
            && !is_being_processed
            && self.attempt.tender.money != Money::Unsent;
        if self.just_looked {
            self.fail_refused_refunds();
            self.fail_refused_capture();
        }
    }

    /// The provider refused a capture, and has since shown that it still only holds the money.
    fn fail_refused_capture(&mut self) {
        let Some((RequestKind::Capture, tries)) = &self.attempt.tender.request else { return };
        let failure = |refusal| {
            Failure::provider("capture_refused", "the provider refused the capture", Some(refusal))
        };
        match (self.attempt.terms.capture, &tries.refusal, tries.certain_refusal()) {
            // The void that follows also settles any earlier try.
            (CaptureMode::Automatic, Some(refusal), _) => self.fail(failure(refusal)),
            (CaptureMode::Manual, _, Some(refusal)) => {
                self.answer_open_capture(Some(failure(refusal).message));
                self.attempt.tender.request = None;
                self.note_progress();
            }
            _ => {}
        }
    }

    fn observe_absence(
        &mut self,
        ticket: Ticket,
        key: KeyDigest,
        provider: &ProviderCapabilities,
    ) -> Result<(), Note> {
        match self.attempt.tender.money {
            Money::Authorizing { arrives_by } | Money::Unknown { arrives_by } => {
                self.attempt.tender.money = Money::Unknown { arrives_by };
                self.attempt.last_error =
                    Some(Note::new("the provider has not received the payment"));
                self.shut_out_if_overdue(ticket.at, provider);
                Ok(())
            }
            ref money => {
                let has_arrived = !money.is_released() && *money != Money::Unsent;
                let is_current = ticket.version >= self.attempt.tender.booked_in_version;
                let about_payment =
                    has_arrived.then(|| Disagreement::not_found(self.trusts(key, provider)));
                self.judge(about_payment, Vec::new(), is_current.then_some(ticket))
            }
        }
    }

    /// `look_up` is the ticket again, if the call was one.
    fn observe(
        &mut self,
        seen: &Observation,
        ticket: Ticket,
        look_up: Option<Ticket>,
        provider: &ProviderCapabilities,
    ) -> Result<(), Note> {
        let current = look_up.filter(|it| it.version >= self.attempt.tender.booked_in_version);
        let is_captured = matches!(seen.status, ProviderStatus::Captured { .. });
        let needs_total = is_captured || matches!(seen.status, ProviderStatus::Held { .. });
        let left_out = numbered(&seen.left_out).map(Disagreement::LeftOut);
        let unbookable = numbered(&seen.unbookable).map(Disagreement::Unbookable);
        let mut found: Vec<_> = left_out.chain(unbookable).collect();
        if (needs_total || seen.total.is_some()) && !self.has_our_total(seen) {
            found.extend(self.unknown_items(seen));
            return self.judge(Some(other_total(seen)), found, current);
        }
        let follows = self.observe_status(&seen.status, ticket, look_up.is_some(), provider);
        let tender = &mut self.attempt.tender;
        if follows && tender.pg_payment_id.is_none() {
            tender.pg_payment_id = seen.id.clone();
        }
        if !tender.money.is_undecided() {
            tender.token.take_if(|_| follows);
            let whole = look_up.filter(|_| is_captured && seen.left_out.is_empty());
            self.observe_refunds(&seen.refunds, whole, &mut found);
            self.observe_disputes(&seen.disputes, whole.is_some(), &mut found);
        }
        self.judge((!follows).then(|| Disagreement::about(&seen.status)), found, current)
    }

    /// An answer that contradicts the payment itself proves nothing, until an operator has seen it.
    /// While the outcome is unknown, there is no record yet for it to disagree with.
    fn judge(
        &mut self,
        about_payment: Option<Disagreement>,
        mut found: Vec<Disagreement>,
        current_look_up: Option<Ticket>,
    ) -> Result<(), Note> {
        let unseen = about_payment.as_ref();
        let unseen = unseen.filter(|it| !self.attempt.tender.acknowledged.contains(it));
        let error = unseen.map(|disagreement| disagreement.describe(self.attempt));
        if !self.attempt.tender.money.is_undecided() {
            found.splice(..0, about_payment);
            self.note_disagreements(found, current_look_up);
        }
        error.map_or(Ok(()), Err)
    }

    /// The refunds that we did not send and the disputes, in an answer that we cannot book.
    fn unknown_items(&self, seen: &Observation) -> impl Iterator<Item = Disagreement> {
        let is_ours = |id| self.attempt.tender.refund_number(id).is_some();
        let refunds = seen.refunds.iter().filter(move |refund| !refund.id.is_some_and(is_ours));
        let refunds = refunds.map(|refund| format!("refund {}", refund.reference));
        let disputes = seen.disputes.iter().map(|it| format!("dispute {}", it.reference));
        refunds.chain(disputes).map(|item| Disagreement::LeftOut(Note::new(item)))
    }

    fn has_our_total(&self, seen: &Observation) -> bool {
        let terms = &self.attempt.terms;
        seen.total.as_ref().is_some_and(|(amount, currency)| {
            *amount == terms.amount.get() && currency.eq_ignore_ascii_case(terms.currency.as_str())
        })
    }

    /// Lists the moves that the provider's word can cause. Returns false for anything else, which
    /// contradicts our record.
    fn observe_status(
        &mut self,
        status: &ProviderStatus,
        ticket: Ticket,
        is_look_up: bool,
        provider: &ProviderCapabilities,
    ) -> bool {
        let money = &self.attempt.tender.money;
        let is_undecided = money.is_undecided();
        let was_reversed = money.is_released() && self.attempt.failure().is_none();
        let declined = |decline: &Decline| {
            let is_unsupported = decline.code.as_str() == Decline::NOT_SUPPORTED;
            let code = if is_unsupported { Decline::NOT_SUPPORTED } else { "declined" };
            Failure::provider(code, "the payment was declined", Some(decline))
        };

        match (status, money) {
            (ProviderStatus::Unstated, _) | (ProviderStatus::Held { .. }, Money::Held { .. }) => {}
            (ProviderStatus::Captured { amount }, Money::Captured { amount: ours })
                if *amount == ours.get() => {}
            (_, Money::Captured { .. }) | (ProviderStatus::Other(_), _) => return false,
            _ if was_reversed => return !matches!(status, ProviderStatus::Captured { .. }),
            (ProviderStatus::Captured { amount }, _) => {
                return self.observe_capture(*amount, is_look_up);
            }
            // This may be old news of a hold that has since been voided.
            (ProviderStatus::Held { .. }, gone)
                if gone.is_released() && ticket.version < self.attempt.tender.booked_in_version =>
            {
                self.demand_look_up(self.env.now)
            }
            (ProviderStatus::Held { expires_at }, _) => {
                self.take_money(Money::Held { expires_at: *expires_at })
            }
            (_, gone) if gone.is_released() => self.observe_given_up(status),
            (ProviderStatus::Voided, _) => self.on_voided(),
            (ProviderStatus::Declined(decline), _) if is_undecided => {
                self.set_money(Money::Absent);
                self.fail(declined(decline));
            }
            (ProviderStatus::Failing(decline), _) if is_undecided => {
                self.begin_void(declined(decline))
            }
            (ProviderStatus::RequiresAction { url }, _) if money.is_in_doubt() => {
                self.set_money(Money::RequiresAction {
                    url: url.clone(),
                    expires_at: self.env.now + provider.action_timeout,
                });
            }
            (ProviderStatus::Pending | ProviderStatus::RequiresAction { .. }, _)
                if is_undecided => {}
            // The provider is working on our capture or void.
            (ProviderStatus::Pending, _) => return self.attempt.tender.request.is_some(),
            _ => return false,
        }
        true
    }

    /// Polls a payment that arrived after we gave it up while it is open, and voids it if possible.
    fn observe_given_up(&mut self, status: &ProviderStatus) {
        let polling = self.attempt.tender.polling.as_mut();
        let Some(polling) = polling.filter(|polling| polling.poll_until.is_some()) else { return };
        polling.is_payable =
            matches!(status, ProviderStatus::RequiresAction { .. } | ProviderStatus::Failing(_));
        if polling.is_payable || *status == ProviderStatus::Pending {
            self.keep_polling();
        }
    }

    /// A failed saga takes any capture up to its amount, since it refunds whatever was taken. So
    /// does a manual hold, which the merchant may capture at the provider, once a look-up shows it.
    fn observe_capture(&mut self, captured: i64, is_look_up: bool) -> bool {
        let attempt = &*self.attempt;
        let Some(amount) = Amount::new(captured).ok().filter(|it| *it <= attempt.terms.amount)
        else {
            return false;
        };
        let is_as_asked = amount == attempt.amount_to_capture().unwrap_or(attempt.terms.amount);
        let is_expected = is_as_asked || attempt.failure().is_some();
        let is_the_merchants = is_look_up && attempt.terms.capture == CaptureMode::Manual;
        if is_expected || is_the_merchants {
            self.take_money(Money::Captured { amount });
        }
        if !is_expected && is_the_merchants {
            let money = self.attempt.in_words(captured);
            let why = format!("the provider has captured another amount: {money}");
            self.answer_open_capture(Some(Note::new(why)));
        }
        is_expected || is_the_merchants
    }

    pub(crate) fn take_money(&mut self, money: Money) {
        let attempt = &mut *self.attempt;
        attempt.tender.unacknowledged_late_charge |= attempt.tender.money.is_released();
        if !matches!(attempt.tender.money, Money::Authorizing { .. } | Money::Held { .. }) {
            attempt.busy_since = Some(self.env.now);
        }
        self.set_money(money);
    }

    fn on_voided(&mut self) {
        let tender = &mut self.attempt.tender;
        let reason = tender.pending_void_reason.take();
        let never_held = match &reason {
            Some(reason) => tender.money.is_in_doubt() || reason.source == FailureSource::Provider,
            None => tender.money == Money::Unsent,
        };
        self.set_money(if never_held { Money::Absent } else { Money::Voided });
        let expired = || {
            let message = "the provider released the payment before it was captured";
            Failure::provider("hold_expired", message, None)
        };
        self.fail(reason.map_or_else(expired, |reason| *reason));
    }
}

/// Tells equal notes apart, so that acknowledging one does not hide the next.
fn numbered(notes: &[Note]) -> impl Iterator<Item = Note> {
    let mut counts = HashMap::new();
    notes.iter().map(move |note| {
        match *counts.entry(note.as_str()).and_modify(|count| *count += 1).or_insert(1) {
            1 => note.clone(),
            count => Note::new(format!("{note} ({count})")),
        }
    })
}

fn other_total(seen: &Observation) -> Disagreement {
    Disagreement::Unbookable(Note::new(match &seen.total {
        Some((amount, currency)) => {
            let currency = currency.to_ascii_uppercase();
            let total = major_units((*amount).into(), &currency);
            format!("another amount or currency: {total} {currency}")
        }
        None => "no amount or currency".into(),
    }))
}

fn provider_unreachable() -> Failure {
    Failure::gateway("provider_unavailable", "the provider could not be reached")
}

fn describe(refusal: &Decline) -> Note {
    match &refusal.message {
        Some(message) => Note::new(format!("{}: {message}", refusal.code)),
        None => refusal.code.clone(),
    }
}
