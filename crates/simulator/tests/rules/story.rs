//! Tells one order's story, a line at a time. Each line ends by reloading the order from the store.

use payonce_core::*;
use payonce_simulator::scenario::{
    Configuration, Faults, Kind, SECOND, Scenario, Settings, span, step,
};
use payonce_simulator::store::ModelStore;
use uuid::Uuid;

use crate::questions::Question;

/// What happens; the latest payment's status and saga state, and any review; what follows.
pub type Line = (Move, &'static str, &'static str);

#[derive(Clone, Debug)]
pub enum Move {
    Pay(&'static str),
    Hold(&'static str),
    /// Any other input.
    Sends(Input),
    /// The merchant sets the order's amount.
    Put(i64),
    /// The browser gets a new client secret.
    NewSecret,
    BrowserPays(&'static str),
    BrowserVoids,
    /// An amount of zero is left out.
    Capture(&'static str, i64),
    Refund(&'static str, i64),
    Void,
    Cancel,
    Erase,
    Prune,
    Webhook,
    /// Seconds pass, and a supervisor wakes the order.
    Wait(i64),
    /// The answer to the latest provider call.
    Sees(ProviderStatus),
    /// The same, showing the whole capture and these statuses for the refunds.
    SeesRefunds(&'static [RefundStatus]),
    /// The same, from words: `c60` is the capture (100 unless given), `r30` a refund made at the
    /// provider, `r30#0` our first refund, and `d40` a dispute. `?` after one marks it pending,
    /// `!` failed or lost, and `+` won.
    Shows(&'static str),
    Hears(Outcome),
    /// The answer to the latest step call.
    Service(StepOutcome),
    /// An operator opens the case as it is now.
    OpenCase,
    Resolve(ReviewOutcome),
    /// `undone`, naming the step.
    UndoneByHand(&'static str),
    Retry,
    Configured(bool),
    /// This step leaves the configuration.
    Retire(&'static str),
    /// The provider's keys change to these.
    Keys(&'static [KeyDigest]),
    /// This process takes the inputs from now on, while the other one is running or not.
    AtProcess(ProcessId, bool),
    /// The latest provider and step calls are slow; `Late` is an answer to one of them.
    Overtake,
    Late(Box<Move>),
    /// Changes nothing; what follows is the answer.
    Ask(Question),
}

pub const DAY: i64 = 86_400;
pub const PAID: ProviderStatus = ProviderStatus::Captured { amount: 100 };
pub const HELD: ProviderStatus = ProviderStatus::Held { expires_at: None };
pub const VOIDED: ProviderStatus = ProviderStatus::Voided;
pub const DONE: Move = Move::Service(StepOutcome::Done);
pub const NOT_FOUND: Move = Move::Hears(Outcome::NotFound);

pub fn no() -> Decline {
    Decline::new("no", None)
}

pub fn lost() -> Move {
    Move::Hears(Outcome::Unknown(Note::new("timed out")))
}

pub fn down() -> Move {
    Move::Hears(Outcome::NotSent(Note::new("down")))
}

pub fn refused() -> Move {
    Move::Hears(Outcome::Refused(no()))
}

pub fn late(answer: Move) -> Move {
    Move::Late(Box::new(answer))
}

pub fn paid(kind: Kind) -> Story {
    Story::new(kind, &[]).after([Move::Pay("k"), Move::Sees(PAID)])
}

/// The money is held for a manual capture.
pub fn held() -> Story {
    Story::new(Kind::Http, &[]).after([Move::Hold("k"), Move::Sees(HELD)])
}

pub fn challenge() -> Move {
    Move::Sees(ProviderStatus::RequiresAction { url: "https://3ds".into() })
}

pub struct Story {
    scenario: Scenario,
    settings: Settings,
    process: ProcessId,
    peers: Vec<ProcessId>,
    slow_calls: (Option<ProviderCall>, Option<StepCall>),
    browser: Caller,
    pub store: ModelStore,
    pub order: Order,
    pub now: Time,
    /// What the latest accepted request waits for.
    pub awaited: Awaited,
    pub change: Option<Change>,
    lines: u128,
    pub provider_call: Option<ProviderCall>,
    step_call: Option<StepCall>,
    case: Uuid,
}

impl Story {
    /// The steps are called a, b and c. Calls time out after 10 seconds, and reviews open after 60.
    pub fn new(kind: Kind, phases: &[StepPhase]) -> Self {
        let steps = phases.iter().zip(["a", "b", "c"]).map(|(phase, name)| step(name, *phase, 2));
        let (first_delay, minute) = (span(SECOND), span(60 * SECOND));
        Self {
            scenario: Scenario {
                providers: [kind; 2],
                steps: steps.collect(),
                policy: RetryPolicy { first_delay, max_delay: minute, review_after: minute },
                forgets_soon: true,
                refuses_slowly: false,
                retired_step: None,
                faults: Faults::default(),
                forgetting: 0,
                outside_acts: 0,
                storm: 0,
            },
            settings: Settings::default(),
            process: 0,
            peers: Vec::new(),
            slow_calls: (None, None),
            browser: Caller::Merchant,
            store: ModelStore::default(),
            order: Order::new(OrderId::from_stored("order")),
            now: Time(0),
            awaited: Awaited::Nothing,
            change: None,
            lines: 0,
            provider_call: None,
            step_call: None,
            case: Uuid::nil(),
        }
    }

    /// Plays the moves that only set the scene.
    pub fn after(mut self, moves: impl IntoIterator<Item = Move>) -> Self {
        moves.into_iter().for_each(|what| drop(self.play(what)));
        self
    }

    #[track_caller]
    pub fn check(&mut self, lines: impl IntoIterator<Item = Line>) {
        for (number, (what, state, follows)) in lines.into_iter().enumerate() {
            let followed = self.play(what.clone());
            let line = number + 1;
            assert_eq!((&*self.state(), &*followed), (state, follows), "line {line}: {what:?}");
        }
    }

    /// Returns the calls and events that follow, the rejection's code, or why the commit loses.
    pub fn play(&mut self, what: Move) -> String {
        if let Move::Ask(question) = what {
            return self.answer(question);
        }
        if let Move::Prune = what {
            let outcome = self.store.prune(&self.order).map_or("kept", |_| "pruned");
            self.order = self.store.load(&self.order.id);
            return outcome.into();
        }
        let Some(input) = self.input(what) else { return String::new() };
        self.lines += 1;
        let token = Uuid::from_u128(self.lines << 64);
        let process = Process { id: self.process, peers: &self.peers };
        let setup = self.setup();
        let env = Env::new(self.now, token, &self.scenario.policy, &setup, process);
        let decision = match self.order.decide(&input, &env) {
            Ok(decision) => decision,
            Err(rejection) => return rejection.code().into(),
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
            if let Some(guard) = self.store.guard_against(&decision.order, change.key.as_ref()) {
                return guard.into();
            }
            assert_eq!(self.store.commit(&decision.order, change, token), Ok(driver::Commit::Won));
            let name = |event: &Event| Json::of(&event.kind).as_str().replace('"', "");
            follows.extend(change.events.iter().map(name));
        }
        if decision.awaited != Awaited::Nothing {
            self.awaited = decision.awaited;
        }
        self.change = decision.change;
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

    pub fn setup(&self) -> Configuration<'_> {
        Configuration { scenario: &self.scenario, settings: self.settings }
    }

    pub fn payment(&self) -> &Attempt {
        self.order.attempts.last().expect("a payment")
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
        let seen = |status, refunds| {
            let (id, total) = (Some("pg".into()), Some((100, "EUR".into())));
            answer(Outcome::Seen(Observation {
                id,
                status,
                total,
                refunds,
                ..Observation::default()
            }))
        };
        let resolve = |outcome, step| Input::Resolve {
            review: self.case,
            resolution: Resolution { outcome, step, operator: "op".into(), note: "seen".into() },
        };
        Some(match what {
            Move::Pay(name) => Input::Checkout(click(name)),
            Move::Hold(name) => {
                let terms = StatedTerms { capture: Some(CaptureMode::Manual), ..stated(100) };
                Input::Checkout(Checkout { terms, ..click(name) })
            }
            Move::Sends(input) => input,
            Move::Put(amount) => Input::SetTerms(stated(amount).resolve(None).unwrap()),
            Move::NewSecret => {
                let revision = self.order.order_terms.as_ref().expect("a PUT").revision;
                self.browser = Caller::Browser { secret: Uuid::from_u128(self.lines), revision };
                return None;
            }
            Move::BrowserPays(name) => {
                let (caller, terms) = (self.browser, StatedTerms::default());
                Input::Checkout(Checkout { caller, terms, ..click(name) })
            }
            Move::BrowserVoids => Input::Void { payment, caller: self.browser },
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
            Move::Erase => Input::Erase,
            Move::Webhook => Input::Prompt { payment },
            Move::Wait(seconds) => {
                self.now = self.now + span(seconds * SECOND);
                Input::Due
            }
            Move::Sees(status) => seen(status, Vec::new()),
            Move::SeesRefunds(statuses) => {
                let refunds =
                    attempt.iter().flat_map(|attempt| &attempt.tender.refunds).zip(statuses);
                let refunds = refunds.map(|(refund, &status)| RefundSeen {
                    reference: Note::new(refund.id.to_string()),
                    id: Some(refund.id),
                    amount: refund.amount.get(),
                    status,
                });
                seen(PAID, refunds.collect())
            }
            Move::Shows(words) => answer(Outcome::Seen(shown(words, attempt.as_ref()?))),
            Move::Hears(outcome) => answer(outcome),
            Move::Service(outcome) => self.step_call.as_ref().expect("a step call").result(outcome),
            Move::OpenCase => {
                self.case = attempt.and_then(|it| Some(it.review.as_ref()?.id)).expect("a review");
                return None;
            }
            Move::Resolve(outcome) => resolve(outcome, None),
            Move::UndoneByHand(step) => resolve(ReviewOutcome::Undone, Some(step.into())),
            Move::Retry => Input::Retry { review: self.case },
            Move::Retire(step) => {
                self.scenario.retired_step = Some(step.into());
                self.settings.has_retired_step = false;
                return None;
            }
            Move::AtProcess(id, has_peer) => {
                (self.process, self.peers) = (id, Vec::from_iter(has_peer.then_some(1 - id)));
                return None;
            }
            Move::Keys(keys) => {
                self.settings.keys = keys;
                return None;
            }
            Move::Overtake => {
                self.slow_calls = (self.provider_call.clone(), self.step_call.clone());
                return None;
            }
            Move::Late(answer) => {
                let latest = (self.provider_call.take(), self.step_call.take());
                (self.provider_call, self.step_call) = self.slow_calls.clone();
                let input = self.input(*answer);
                (self.provider_call, self.step_call) = latest;
                return input;
            }
            Move::Ask(_) | Move::Prune => return None,
            Move::Configured(is_configured) => {
                self.settings.has_providers = is_configured;
                return None;
            }
        })
    }
}

fn shown(words: &str, attempt: &Attempt) -> Observation {
    let (id, total) = (Some("pg".into()), Some((100, "EUR".into())));
    let mut seen = Observation { id, status: PAID, total, ..Observation::default() };
    for word in words.split_whitespace() {
        let name = word.trim_end_matches(['?', '!', '+']);
        let (amount, number) = name[1..].split_once('#').unwrap_or((&name[1..], ""));
        let (reference, amount) = (Note::new(name), amount.parse().unwrap());
        let (refund_status, status) = match &word[name.len()..] {
            "?" => (RefundStatus::Pending, DisputeStatus::Open),
            "!" => (RefundStatus::Failed, DisputeStatus::Lost),
            "+" => (RefundStatus::Succeeded, DisputeStatus::Won),
            _ => (RefundStatus::Succeeded, DisputeStatus::Open),
        };
        match &name[..1] {
            "c" => seen.status = ProviderStatus::Captured { amount },
            "r" => {
                let id = number.parse().ok().map(|it: usize| attempt.tender.refunds[it].id);
                seen.refunds.push(RefundSeen { reference, id, amount, status: refund_status });
            }
            _ => {
                let (currency, reason, respond_by) = Default::default();
                let dispute =
                    DisputeSeen { reference, amount, currency, status, reason, respond_by };
                seen.disputes.push(dispute);
            }
        }
    }
    seen
}

pub fn key(name: &str) -> IdempotencyKey {
    IdempotencyKey::parse(name).unwrap()
}

pub fn stated(amount: i64) -> StatedTerms {
    let (amount, currency) = (Amount::new(amount).ok(), Currency::parse("EUR").ok());
    StatedTerms { amount, currency, ..StatedTerms::default() }
}

/// The checkout that `Pay` sends.
pub fn click(name: &str) -> Checkout {
    Checkout {
        caller: Caller::Merchant,
        key: key(name),
        terms: stated(100),
        token: Token::parse("tok").unwrap(),
        provider: None,
        return_url: None,
    }
}
