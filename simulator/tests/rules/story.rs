//! Tells one order's story, a line at a time. After each line the order is read back from the store.

use payonce_simulator::domain::*;
use payonce_simulator::scenario::{Configuration, Faults, Kind, SECOND, Scenario, span, step};
use payonce_simulator::store::{ModelStore, Written};
use uuid::Uuid;

/// What happens; the latest payment's status and saga state, and any review; what follows.
pub type Line = (Move, &'static str, &'static str);

#[derive(Clone, Debug)]
pub enum Move {
    Pay(&'static str),
    Hold(&'static str),
    Capture(&'static str, i64),
    Refund(&'static str, i64),
    Void,
    Cancel,
    Webhook,
    /// Seconds pass, and a supervisor wakes the order.
    Wait(i64),
    /// The answer to the latest provider call.
    Sees(Standing),
    /// The same, showing the whole capture and these statuses for the refunds.
    SeesRefunds(&'static [RefundStatus]),
    Hears(Outcome),
    /// The answer to the latest step call.
    Service(StepOutcome),
    /// An operator opens the case as it is now.
    OpenCase,
    Resolve(ReviewOutcome),
    Configured(bool),
    /// The provider's key changes.
    NewKey,
    /// The latest provider call is slow; `SlowCallSees` is its answer.
    Overtake,
    SlowCallSees(Standing),
}

pub const PAID: Standing = Standing::Captured { amount: 100 };
pub const HELD: Standing = Standing::Held { expires_at: None };
pub const DONE: Move = Move::Service(StepOutcome::Done);
pub const NOT_FOUND: Move = Move::Hears(Outcome::NotFound);

pub fn no() -> Decline {
    Decline::new("no", None)
}

pub fn lost() -> Move {
    Move::Hears(Outcome::Unknown(Note::new("timed out")))
}

pub fn challenge() -> Move {
    Move::Sees(Standing::RequiresAction { url: "https://3ds".into() })
}

pub struct Story {
    scenario: Scenario,
    is_configured: bool,
    key_scope: u32,
    slow_call: Option<ProviderCall>,
    store: ModelStore,
    order: Order,
    now: Time,
    lines: u128,
    provider_call: Option<ProviderCall>,
    step_call: Option<StepCall>,
    case: Uuid,
}

impl Story {
    /// The steps are called a, b and c. Calls time out after 10 seconds, and reviews open after 60.
    pub fn new(kind: Kind, phases: &[Phase]) -> Self {
        let steps = phases.iter().zip(["a", "b", "c"]).map(|(phase, name)| step(name, *phase, 2));
        let (first_delay, minute) = (span(SECOND), span(60 * SECOND));
        Self {
            scenario: Scenario {
                providers: [kind; 2],
                steps: steps.collect(),
                policy: Policy { first_delay, max_delay: minute, review_after: minute },
                forgets_soon: true,
                faults: Faults::default(),
                storm: 0,
            },
            is_configured: true,
            key_scope: 0,
            slow_call: None,
            store: ModelStore::default(),
            order: Order::new(OrderId::from_stored("order")),
            now: Time(0),
            lines: 0,
            provider_call: None,
            step_call: None,
            case: Uuid::nil(),
        }
    }

    #[track_caller]
    pub fn check(&mut self, lines: impl IntoIterator<Item = Line>) {
        for (number, (what, state, follows)) in lines.into_iter().enumerate() {
            let followed = self.play(what.clone());
            let line = number + 1;
            assert_eq!((&*self.state(), &*followed), (state, follows), "line {line}: {what:?}");
        }
    }

    /// Returns the calls and events that follow, or the rejection's code.
    pub fn play(&mut self, what: Move) -> String {
        let Some(input) = self.input(what) else { return String::new() };
        self.lines += 1;
        let token = Uuid::from_u128(self.lines << 64);
        let setup = Configuration {
            scenario: &self.scenario,
            is_complete: self.is_configured,
            key_scope: self.key_scope,
        };
        let env = Env::new(self.now, token, &self.scenario.policy, &setup, &[]);
        let decision = match self.order.decide(&input, &env) {
            Ok(decision) => decision,
            Err(rejection) => return rejection.status_and_code().1.into(),
        };

        let mut follows = Vec::from_iter(decision.replayed.then(|| "replay".to_owned()));
        for effect in decision.effects {
            follows.push(match effect {
                Effect::Provider(call) => match self.provider_call.insert(call).operation {
                    Operation::Authorize { capture: true } => "charge".into(),
                    Operation::Capture { amount } => format!("capture {}", amount.get()),
                    Operation::Refund { amount, .. } => format!("refund {}", amount.get()),
                    operation => <&str>::from(operation).into(),
                },
                Effect::Step(call) => {
                    let call = self.step_call.insert(call);
                    format!("{} {}", <&str>::from(call.action), call.plan().name)
                }
            });
        }
        if let Some(change) = &decision.change {
            assert_eq!(self.store.commit(&decision.order, change, token), Written::Won);
            let name = |event: &Event| Json::of(&event.kind).as_str().replace('"', "");
            follows.extend(change.events.iter().map(name));
        }
        self.order = self.store.load(&self.order.id);
        assert_eq!(self.order, decision.order);
        follows.join(", ")
    }

    pub fn state(&self) -> String {
        let Some(attempt) = self.order.attempts.last() else { return String::new() };
        let review = attempt.review.as_ref().map(|review| review.reason.into());
        let words: [&str; 2] = [attempt.status().into(), attempt.saga_state().into()];
        Vec::from_iter(words.into_iter().chain(review)).join(" ").to_lowercase()
    }

    pub fn is_at_rest(&self) -> bool {
        self.order.due_at().is_none()
    }

    /// Forgets the calls in flight, and wakes the order when the store says that it is due.
    pub fn restart(&mut self) -> String {
        (self.provider_call, self.step_call) = (None, None);
        self.now = self.store.due_at(&self.order.id).expect("unfinished work has a due time");
        self.play(Move::Wait(0))
    }

    fn input(&mut self, what: Move) -> Option<Input> {
        let attempt = self.order.attempts.last().cloned();
        let payment = attempt.as_ref().map(|attempt| attempt.id).unwrap_or_default();
        let answer =
            |outcome| self.provider_call.as_ref().expect("a call was made").result(outcome);
        let seen = |standing, refunds| {
            let (id, total) = (Some("pg".into()), Some((100, "EUR".into())));
            answer(Outcome::Seen(Observation { id, standing, total, refunds }))
        };
        Some(match what {
            Move::Pay(name) => checkout(name, CaptureMode::Automatic),
            Move::Hold(name) => checkout(name, CaptureMode::Manual),
            Move::Capture(name, amount) => {
                Input::Capture { payment, key: key(name), amount: Amount::new(amount).ok() }
            }
            Move::Refund(name, amount) => Input::Refund(RefundRequest {
                payment,
                key: key(name),
                amount: Amount::new(amount).ok(),
                reason: None,
                metadata: Metadata::default(),
            }),
            Move::Void => Input::Void { payment, caller: Caller::Merchant },
            Move::Cancel => Input::Cancel { reason: None },
            Move::Webhook => Input::Prompt { payment },
            Move::Wait(seconds) => {
                self.now = self.now + span(seconds * SECOND);
                Input::Due
            }
            Move::Sees(standing) => seen(standing, Vec::new()),
            Move::SeesRefunds(statuses) => {
                let refunds = attempt.iter().flat_map(|attempt| &attempt.refunds).zip(statuses);
                let refunds = refunds.map(|(refund, &status)| RefundSeen {
                    id: refund.id,
                    amount: refund.amount.get(),
                    status,
                });
                seen(PAID, refunds.collect())
            }
            Move::Hears(outcome) => answer(outcome),
            Move::Service(outcome) => self.step_call.as_ref().expect("a step call").result(outcome),
            Move::OpenCase => {
                self.case = attempt.and_then(|it| Some(it.review.as_ref()?.id)).expect("a review");
                return None;
            }
            Move::Resolve(outcome) => Input::Resolve {
                review: self.case,
                resolution: Resolution { outcome, operator: "op".into(), note: "".into() },
            },
            Move::NewKey => {
                self.key_scope += 1;
                return None;
            }
            Move::Overtake => {
                self.slow_call = self.provider_call.clone();
                return None;
            }
            Move::SlowCallSees(standing) => {
                self.provider_call = self.slow_call.take();
                return self.input(Move::Sees(standing));
            }
            Move::Configured(is_configured) => {
                self.is_configured = is_configured;
                return None;
            }
        })
    }
}

fn key(name: &str) -> IdempotencyKey {
    IdempotencyKey::parse(name).unwrap()
}

fn checkout(name: &str, capture: CaptureMode) -> Input {
    Input::Checkout(Checkout {
        caller: Caller::Merchant,
        key: key(name),
        terms: StatedTerms {
            amount: Amount::new(100).ok(),
            currency: Currency::parse("EUR").ok(),
            capture: Some(capture),
            ..StatedTerms::default()
        },
        token: Token::parse("tok").unwrap(),
        provider: None,
        return_url: None,
    })
}
