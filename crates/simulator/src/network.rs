//! Carries calls to providers and services, and loses, delays or falsifies some.

use payonce_core::{
    Decline, IdempotencyKey, Input, Note, Operation, Outcome, PaymentId, ProviderCall,
    ProviderStatus, RefundStatus, StepAction, StepCall, StepOutcome,
};

use crate::history::History;
use crate::process::Address;
use crate::scenario::{Kind, MAX_LATENESS, MAX_SKEW, SECOND, STEP_TIMEOUT, STRANGERS_KEY, TIMEOUT};

/// What becomes of one request.
enum Fate {
    NotSent,
    Lost,
    /// It arrives after this long, and its sender never hears of it.
    Unanswered(i64),
    /// The time there, and the time back.
    Answered(i64, i64),
}

impl History<'_> {
    pub fn call_provider(&mut self, from: Address, call: ProviderCall) {
        let time_left = call.ticket.at.0 + TIMEOUT - self.now - self.processes[from.process].skew;
        let timed_out = || call.result(Outcome::Unknown(Note::new("timed out")));
        if self.scenario.refuses_slowly && is_refused_slowly(&call) {
            self.reach.count("fault", "slow refusal");
            let request = (call.attempt.id, call.operation);
            let is_awaited = self.slow_refusals.iter().any(|it| it.0 == request && self.now < it.1);
            assert!(!is_awaited, "a request was resent while its answer was awaited");
            let (takes, refusal) = (self.rng.i64(3 * SECOND..TIMEOUT), Decline::new("never", None));
            // A process whose clock is ahead may take the sender's time to be up a little early.
            self.slow_refusals
                .push((request, self.now + takes.min(TIMEOUT - 2 * MAX_SKEW - SECOND)));
            return self.report(from, takes, call.result(Outcome::Refused(refusal)));
        }
        match self.fate(time_left, self.scenario.faults.network) {
            Fate::NotSent => self.report(from, 1, call.result(Outcome::NotSent(Note::new("down")))),
            Fate::Lost => self.report(from, time_left, timed_out()),
            Fate::Unanswered(there) => {
                let gives_up = self.rng.i64(0..=time_left);
                self.report(from, gives_up, timed_out());
                self.after(there, move |history| drop(history.reach_provider(from.order, &call)));
            }
            Fate::Answered(there, back) => self.after(there, move |history| {
                let outcome = history.reach_provider(from.order, &call);
                let outcome = history.perhaps_lie(&call, outcome);
                history.report(from, back, call.result(outcome));
            }),
        }
    }

    pub fn call_service(&mut self, from: Address, call: StepCall) {
        let timed_out = || call.result(StepOutcome::Unknown(Note::new("timed out")));
        match self.fate(STEP_TIMEOUT, self.scenario.faults.services) {
            Fate::NotSent => {
                let unsent =
                    if self.rng.bool() { StepOutcome::NotSent } else { StepOutcome::HeldBack };
                self.report(from, 1, call.result(unsent(Note::new("down"))))
            }
            Fate::Lost => self.report(from, STEP_TIMEOUT, timed_out()),
            Fate::Unanswered(there) => {
                self.report(from, STEP_TIMEOUT, timed_out());
                self.after(there, move |history| drop(history.reach_service(from.order, call)));
            }
            Fate::Answered(there, back) => self.after(there, move |history| {
                let outcome = history.reach_service(from.order, call.clone());
                history.report(from, back, call.result(outcome));
            }),
        }
    }

    fn fate(&mut self, time_left: i64, percent: u8) -> Fate {
        if time_left <= 0 || self.fault("not sent", percent / 3) {
            Fate::NotSent
        } else if self.fault("request lost", percent / 2) {
            Fate::Lost
        } else if self.fault("request late", percent / 2) {
            Fate::Unanswered(self.rng.i64(0..time_left + MAX_LATENESS))
        } else if self.fault("reply lost", percent / 2) {
            Fate::Unanswered(self.rng.i64(0..50))
        } else if self.fault("slow call", percent) {
            Fate::Answered(self.rng.i64(0..=time_left / 2), self.rng.i64(0..=time_left / 2))
        } else {
            Fate::Answered(self.rng.i64(0..50), self.rng.i64(0..50))
        }
    }

    fn reach_provider(&mut self, order: usize, call: &ProviderCall) -> Outcome {
        let refusals = self.scenario.faults.refusals;
        let outcome = if self.fault("credentials refused", refusals / 6) {
            Outcome::Misconfigured(Decline::new("unauthorized", None))
        } else if self.fault("request refused", refusals / 2) {
            Outcome::Refused(Decline::new("refused", Some("not now")))
        } else if call.key == STRANGERS_KEY {
            strangers_answer(call)
        } else {
            self.ledger.serve(call, order, self.now, &self.scenario, &mut self.rng)
        };
        self.reach.count("call", call.operation);
        self.log(format_args!("provider: {} {:?}: {outcome:?}", call.attempt.id, call.operation));
        if call.operation != Operation::LookUp {
            self.plan_provider_news(order, call.attempt.id);
        }
        outcome
    }

    /// Buyers and banks move a payment on in their own time.
    pub fn plan_provider_news(&mut self, order: usize, payment: PaymentId) {
        if !self.ledger.may_move(payment) {
            return;
        }
        self.within(50 * SECOND, move |history| {
            let is_stormy = history.is_stormy();
            if history.ledger.move_on(payment, is_stormy, &history.scenario, &mut history.rng) {
                let now = history.ledger.payment(payment).cloned();
                history.log(format_args!("provider, unasked: {now:?}"));
                if history.rng.bool() {
                    history.send_webhook(order, payment);
                }
                history.plan_provider_news(order, payment);
            }
        });
    }

    /// Tells only lies that a gateway can detect, since none could survive the others.
    fn perhaps_lie(&mut self, call: &ProviderCall, outcome: Outcome) -> Outcome {
        let Outcome::Seen(mut seen) = outcome else { return outcome };
        if !self.fault("lie", self.scenario.faults.lies) {
            return Outcome::Seen(seen);
        }
        let amount = call.attempt.terms.amount.get();
        let paid = ProviderStatus::Captured { amount };
        match self.rng.u8(..7) {
            0 => (seen.status, seen.total) = (paid, Some((amount + 1, "EUR".into()))),
            1 => (seen.status, seen.total) = (paid, Some((amount, "USD".into()))),
            2 => (seen.status, seen.total) = (ProviderStatus::Held { expires_at: None }, None),
            3 => (seen.status, seen.total) = (ProviderStatus::Voided, Some((1, "EUR".into()))),
            4 => seen.status = ProviderStatus::Captured { amount: amount + 1 },
            5 => seen.refunds.iter_mut().filter(|it| it.id.is_some()).for_each(|refund| {
                refund.amount += 1;
                refund.status = RefundStatus::Succeeded;
            }),
            // A provider that shuts out by expiry has to be believed when it finds nothing.
            _ if Kind::of(&call.attempt) == Kind::Toss => {
                return Outcome::Unknown(Note::new("garbage"));
            }
            _ => return Outcome::NotFound,
        }
        Outcome::Seen(seen)
    }

    fn reach_service(&mut self, order: usize, call: StepCall) -> StepOutcome {
        if !self.chance(20) {
            return self.serve_step(&call);
        }
        self.reach.count("step", "accepted");
        // The result may overtake the 202.
        let longest = if self.rng.bool() { 40 } else { 6 * SECOND };
        self.within(longest, move |history| {
            let event = Input::StepEvent {
                event_id: IdempotencyKey::parse(&history.rng.u64(..).to_string()).expect("a key"),
                step: call.id(),
                action: call.action,
                outcome: history.serve_step(&call),
            };
            let percent = history.scenario.faults.services;
            if history.fault("step event repeated", percent) {
                let event = event.clone();
                history.within(30 * SECOND, move |history| history.submit(order, event, None));
            }
            if !history.fault("step event lost", percent) {
                history.submit(order, event, None);
            }
        });
        StepOutcome::Accepted
    }

    fn serve_step(&mut self, call: &StepCall) -> StepOutcome {
        let percent = self.scenario.faults.services / 3;
        let percent = if call.action == StepAction::Do { percent + 5 } else { percent };
        let is_willing = !self.fault("step refused", percent);
        let outcome = self.services.serve(call, is_willing, &self.ledger, &self.scenario);
        self.log(format_args!("service: {} {:?}: {outcome:?}", call.id(), call.action));
        outcome
    }
}

fn is_refused_slowly(call: &ProviderCall) -> bool {
    match call.operation {
        Operation::Capture { .. } => true,
        Operation::Refund { id, .. } => {
            call.attempt.tender.refunds.iter().any(|it| it.id == id && !it.is_compensation())
        }
        _ => false,
    }
}

/// Another account has none of our payments, and takes none.
fn strangers_answer(call: &ProviderCall) -> Outcome {
    match call.operation {
        Operation::LookUp => Outcome::NotFound,
        Operation::Void if Kind::of(&call.attempt) == Kind::Http => ProviderStatus::Voided.into(),
        _ => Outcome::Refused(Decline::new("no_such_payment", None)),
    }
}
