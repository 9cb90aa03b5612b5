//! The providers' own ledger: the truth about the buyer's money.

use fastrand::Rng;
use payonce_core::{
    Decline, DisputeSeen, DisputeStatus, KeyDigest, Note, Observation, Operation, Outcome,
    PaymentId, ProviderCall, ProviderStatus, RefundId, RefundSeen, RefundStatus, Time,
};

use crate::scenario::{EXPIRY, Kind, MAX_SKEW, SECOND, Scenario, TIMEOUT};

#[derive(Default)]
pub struct Ledger {
    pub payments: Vec<Payment>,
}

#[derive(Clone, Debug)]
pub struct Payment {
    pub id: PaymentId,
    pub order: usize,
    pub status: ProviderStatus,
    pub was_approved: bool,
    pub refunds: Vec<Refund>,
    pub disputes: Vec<(i64, DisputeStatus)>,
    /// Someone refunded, captured or disputed it without the gateway.
    pub was_changed_outside: bool,
    /// The amount that it had captured, before it found that the payment was never paid.
    pub taken_back: Option<i64>,
    /// An operator judged one of its refunds, so the gateway's balance rests on their word.
    pub has_judged_refunds: bool,
    may_reverse_refunds: bool,
    pub kind: Kind,
    pub amount: i64,
    captures_at_once: bool,
    /// `None` if a void came first.
    authorized_under: Option<Key>,
}

#[derive(Clone, Debug)]
pub struct Refund {
    /// `None` if it was made in the dashboard.
    pub id: Option<RefundId>,
    pub amount: i64,
    pub status: RefundStatus,
    pub once_succeeded: bool,
    key: Option<Key>,
}

/// An idempotency key, and when the request that carried it was sent.
#[derive(Clone, Copy, Debug)]
struct Key {
    idempotency_generation: i32,
    /// Only [`Kind::Toss`] keeps each API key's idempotency keys apart.
    scope: Option<KeyDigest>,
    at: i64,
}

impl Ledger {
    pub fn payment(&self, id: PaymentId) -> Option<&Payment> {
        self.payments.iter().find(|payment| payment.id == id)
    }

    pub fn payment_mut(&mut self, id: PaymentId) -> Option<&mut Payment> {
        self.payments.iter_mut().find(|payment| payment.id == id)
    }

    pub fn serve(
        &mut self,
        call: &ProviderCall,
        order: usize,
        now: i64,
        scenario: &Scenario,
        rng: &mut Rng,
    ) -> Outcome {
        let (attempt, kind) = (&call.attempt, Kind::of(&call.attempt));
        let scope = (kind == Kind::Toss).then_some(call.key);
        let ProviderCall { idempotency_generation, ticket, .. } = *call;
        let key = Key { idempotency_generation, scope, at: ticket.at.0 };
        if let Some(payment) = self.payment_mut(attempt.id)
            && call.operation != Operation::Prepare
        {
            return payment.serve(call.operation, key, scenario, rng);
        }
        let mut payment = Payment {
            id: attempt.id,
            order,
            status: ProviderStatus::Unstated,
            was_approved: false,
            refunds: Vec::new(),
            disputes: Vec::new(),
            was_changed_outside: false,
            taken_back: None,
            has_judged_refunds: false,
            may_reverse_refunds: kind == Kind::Stripe,
            kind,
            amount: attempt.terms.amount.get(),
            captures_at_once: call.operation == Operation::Authorize { capture: true },
            authorized_under: None,
        };
        let has_expired = now >= ticket.at.0 + TIMEOUT + EXPIRY - MAX_SKEW;
        match (call.operation, kind) {
            (Operation::Prepare, _) => return payment.seen(),
            (Operation::LookUp, _) => return Outcome::NotFound,
            (Operation::Authorize { .. }, Kind::Toss) if has_expired => return refused("expired"),
            (Operation::Authorize { capture }, _) => {
                assert!(attempt.tender.token.is_some(), "an authorization has no token");
                match kind {
                    Kind::Toss => assert!(capture, "a provider without holds was asked for one"),
                    Kind::Stripe => assert!(attempt.tender.pg_payment_id.is_some(), "not prepared"),
                    Kind::Http | Kind::Bare => {}
                }
                payment.authorized_under = Some(key);
                match (rng.u8(..10), kind) {
                    (0, _) => payment.status = ProviderStatus::Pending,
                    (1 | 2, Kind::Http | Kind::Stripe | Kind::Bare) => {
                        payment.status =
                            ProviderStatus::RequiresAction { url: "https://3ds".into() }
                    }
                    _ => payment.decide(rng),
                }
            }
            (Operation::Void, Kind::Http | Kind::Stripe) => payment.status = ProviderStatus::Voided,
            _ => return refused("no_such_payment"),
        }
        let outcome = payment.seen();
        self.payments.push(payment);
        outcome
    }

    pub fn may_move(&self, id: PaymentId) -> bool {
        self.payment(id).is_some_and(|payment| match payment.status {
            ProviderStatus::Captured { .. } => payment.refunds.len() + payment.disputes.len() > 0,
            _ => payment.may_hold_money(),
        })
    }

    /// Returns whether anything happened. What is pending always settles.
    pub fn move_on(
        &mut self,
        id: PaymentId,
        is_stormy: bool,
        scenario: &Scenario,
        rng: &mut Rng,
    ) -> bool {
        let payment = self.payment_mut(id).expect("only a known payment moves");
        match payment.status {
            ProviderStatus::Pending => payment.decide(rng),
            ProviderStatus::RequiresAction { .. } if rng.u8(..4) > 0 => payment.decide(rng),
            ProviderStatus::Failing(_) if rng.bool() => payment.decide(rng),
            ProviderStatus::Held { .. } if is_stormy && rng.u8(..4) == 0 => {
                payment.status = ProviderStatus::Voided
            }
            _ => return payment.move_a_refund_on(scenario, rng) || payment.close_a_dispute(rng),
        }
        true
    }

    pub fn lapse_holds(&mut self) {
        for payment in &mut self.payments {
            if matches!(payment.status, ProviderStatus::Held { .. }) {
                payment.status = ProviderStatus::Voided;
            }
        }
    }

    pub fn end_reversals(&mut self, order: usize) {
        let payments = self.payments.iter_mut().filter(|payment| payment.order == order);
        payments.for_each(|payment| payment.may_reverse_refunds = false);
    }
}

impl Payment {
    pub fn captured(&self) -> i64 {
        if let ProviderStatus::Captured { amount } = self.status { amount } else { 0 }
    }

    pub fn refunds_that_are(&self, status: RefundStatus) -> impl Iterator<Item = &Refund> {
        self.refunds.iter().filter(move |refund| refund.status == status)
    }

    pub fn refunded(&self) -> i64 {
        self.refunds_that_are(RefundStatus::Succeeded).map(|refund| refund.amount).sum()
    }

    pub fn refundable(&self) -> i64 {
        let pending = self.refunds_that_are(RefundStatus::Pending).map(|it| it.amount);
        self.captured() - self.refunded() - pending.sum::<i64>()
    }

    pub fn disputed(&self) -> i64 {
        self.disputes.iter().filter(|it| it.1 != DisputeStatus::Won).map(|it| it.0).sum()
    }

    /// What it has captured, refunded and lost to disputes.
    pub fn books(&self) -> [i64; 3] {
        [self.captured(), self.refunded(), self.disputed()]
    }

    pub fn refund_in_dashboard(&mut self, amount: i64, status: RefundStatus) {
        let once_succeeded = status == RefundStatus::Succeeded;
        let refund = Refund { id: None, amount, status, once_succeeded, key: None };
        self.refunds.extend((amount > 0).then_some(refund));
    }

    pub fn refund(&self, id: RefundId) -> Option<&Refund> {
        self.refunds.iter().find(|refund| refund.id == Some(id))
    }

    pub fn may_hold_money(&self) -> bool {
        match self.status {
            ProviderStatus::Voided | ProviderStatus::Declined(_) => false,
            ProviderStatus::Captured { amount } => self.refunded() + self.disputed() < amount,
            _ => true,
        }
    }

    pub fn had_a_reversal(&self) -> bool {
        self.refunds_that_are(RefundStatus::Failed).any(|refund| refund.once_succeeded)
    }

    pub fn can_be_voided(&self) -> bool {
        !matches!(self.status, ProviderStatus::Pending | ProviderStatus::Captured { .. })
    }

    fn serve(&mut self, asked: Operation, key: Key, scenario: &Scenario, rng: &mut Rng) -> Outcome {
        match (asked, &self.status) {
            (Operation::Authorize { .. }, _) => assert!(
                self.authorized_under
                    .is_none_or(|first| self.kind == Kind::Toss && key.repeats(first, scenario)),
                "one charge: an authorization was resent and charged again"
            ),
            (Operation::Capture { amount }, ProviderStatus::Held { .. }) => {
                assert!(amount.get() <= self.amount, "more was captured than was held");
                self.status = ProviderStatus::Captured { amount: amount.get() };
            }
            (Operation::Capture { .. }, ProviderStatus::Captured { .. })
                if self.kind == Kind::Http => {}
            (Operation::Void, ProviderStatus::Declined(_)) | (Operation::LookUp, _) => {}
            (Operation::Void, _) if self.can_be_voided() => self.status = ProviderStatus::Voided,
            (Operation::Refund { id, amount }, ProviderStatus::Captured { .. }) => {
                return self.serve_refund(id, amount.get(), key, scenario, rng);
            }
            _ => return refused("wrong_state"),
        }
        self.seen()
    }

    fn serve_refund(
        &mut self,
        id: RefundId,
        amount: i64,
        key: Key,
        scenario: &Scenario,
        rng: &mut Rng,
    ) -> Outcome {
        if let Some(first) = self.refund(id) {
            let is_repeat =
                !self.kind.forgets_keys() || first.key.is_some_and(|it| key.repeats(it, scenario));
            assert!(is_repeat, "one balance: a refund was resent and ran again");
        } else if amount > self.refundable() {
            let is_excused = self.has_judged_refunds || self.was_changed_outside;
            assert!(is_excused, "one balance: refunds exceed the capture");
            return refused("not_refundable");
        } else {
            let mut refund = Refund {
                id: Some(id),
                amount,
                status: RefundStatus::Pending,
                once_succeeded: false,
                key: Some(key),
            };
            if self.kind == Kind::Toss || rng.u8(..3) > 0 {
                refund.settle(scenario, rng);
            }
            self.refunds.push(refund);
        }
        if self.kind != Kind::Stripe {
            return self.seen();
        }
        let refunds = self.refunds_seen().filter(|seen| seen.id == Some(id)).collect();
        Outcome::Seen(Observation { refunds, ..Observation::default() })
    }

    fn decide(&mut self, rng: &mut Rng) {
        let decline = || Decline::new("insufficient_funds", None);
        self.was_approved = rng.u8(..5) > 0;
        self.status = match (self.was_approved, self.kind) {
            (true, _) if self.captures_at_once => ProviderStatus::Captured { amount: self.amount },
            (true, Kind::Stripe) => ProviderStatus::Held {
                expires_at: self.authorized_under.map(|key| Time(key.at + 600 * SECOND)),
            },
            (true, _) => ProviderStatus::Held { expires_at: None },
            (false, Kind::Stripe) => ProviderStatus::Failing(decline()),
            (false, _) => ProviderStatus::Declined(decline()),
        };
    }

    fn move_a_refund_on(&mut self, scenario: &Scenario, rng: &mut Rng) -> bool {
        let reverses = self.may_reverse_refunds && rng.u8(..100) < scenario.faults.failed_refunds;
        for refund in &mut self.refunds {
            match refund.status {
                RefundStatus::Pending => refund.settle(scenario, rng),
                RefundStatus::Succeeded if reverses => refund.status = RefundStatus::Failed,
                _ => continue,
            }
            return true;
        }
        false
    }

    fn close_a_dispute(&mut self, rng: &mut Rng) -> bool {
        let open = self.disputes.iter_mut().find(|it| it.1 == DisputeStatus::Open);
        let verdict = if rng.bool() { DisputeStatus::Won } else { DisputeStatus::Lost };
        open.map(|dispute| dispute.1 = verdict).is_some()
    }

    fn refunds_seen(&self) -> impl Iterator<Item = RefundSeen> {
        self.refunds.iter().enumerate().map(|(place, &Refund { id, amount, status, .. })| {
            RefundSeen { reference: Note::new(format!("re_{place}")), id, amount, status }
        })
    }

    fn seen(&self) -> Outcome {
        let dispute = |(place, &(amount, status))| DisputeSeen {
            reference: Note::new(format!("dp_{place}")),
            amount,
            currency: None,
            status,
            reason: None,
            respond_by: None,
        };
        Outcome::Seen(Observation {
            id: Some("pg".into()),
            status: self.status.clone(),
            total: Some((self.amount, "eur".into())),
            refunds: self.refunds_seen().collect(),
            disputes: self.disputes.iter().enumerate().map(dispute).collect(),
            left_out: Vec::new(),
            unbookable: Vec::new(),
        })
    }
}

impl Refund {
    fn settle(&mut self, scenario: &Scenario, rng: &mut Rng) {
        self.once_succeeded = rng.u8(..100) >= scenario.faults.failed_refunds;
        self.status =
            if self.once_succeeded { RefundStatus::Succeeded } else { RefundStatus::Failed };
    }
}

impl Key {
    /// The provider forgets a key as soon as its connector's window allows.
    fn repeats(self, first: Self, scenario: &Scenario) -> bool {
        (self.idempotency_generation, self.scope) == (first.idempotency_generation, first.scope)
            && self.at - first.at <= scenario.window()
    }
}

fn refused(code: &str) -> Outcome {
    Outcome::Refused(Decline::new(code, None))
}
