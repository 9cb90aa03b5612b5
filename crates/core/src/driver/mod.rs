//! Runs one order in one process: decide, commit, and only then act, one input at a time.
//!
//! It does no I/O and reads no clock. Its owner passes in each [`Event`], then calls
//! [`Driver::next_action`] until there is none, and carries out each [`Action`]. The order's actor,
//! the simulator and `try-provider` are such owners.
//!
//! It decides on a copy of the order that may be out of date. A commit checks the copy, since it
//! wins only if the next version is still free. A verdict that commits nothing needs a fresh read
//! instead, unless it is on a click that the copy recognizes.

mod snapshot;
mod waiters;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use uuid::Uuid;

use crate::{
    Awaited, Change, Decision, Effect, Env, Input, Order, PaymentId, Recognition, Rejection, Time,
};
use snapshot::is_recent;
pub use snapshot::{Recalled, SNAPSHOT_TTL, Snapshot};
pub use waiters::Answered;
use waiters::{Handled, Waiter};

/// A request is refused once it has queued this long, which is just over one database timeout.
pub const LONGEST_QUEUE_TIME: Duration = Duration::from_secs(7);
const MAX_REQUESTS: usize = 1024;
/// How often the order is read again while requests wait on another process's work.
const RELOAD_EVERY: Duration = Duration::from_millis(100);
/// The same while our own call is in flight, when other processes seldom have news.
const RELOAD_DURING_CALL: Duration = Duration::from_secs(2);
/// A call's result that could not be committed is offered again, which beats looking it up.
const RETRY_RESULT_AFTER: Duration = Duration::from_millis(500);
const RETRY_RESULT_FOR: Duration = Duration::from_secs(60);

/// `C` is whatever the owner attaches to an input, such as where its answer goes. `E` is the
/// owner's error.
pub struct Driver<C, E> {
    order: Arc<Order>,
    /// A moment at which `order` was the latest; `None` while it is a guess.
    confirmed_at: Option<Instant>,
    /// How long a request waits for its outcome before it is told how things stand.
    wait: Duration,
    queue: VecDeque<Command<C>>,
    store_request: Option<StoreRequest<C>>,
    store_asked_at: Instant,
    /// One for each call in flight: the payment for a provider's, and `None` for a step's.
    calls: Vec<Option<PaymentId>>,
    inputs_to_retry: VecDeque<(Instant, Command<C>)>,
    waiters: Vec<Waiter<C>>,
    actions: VecDeque<Action<C, E>>,
}

pub enum Event<C, E> {
    /// From a client, an operator or a supervisor. It gets exactly one [`Action::Answer`].
    Request {
        input: Arc<Input>,
        context: C,
        arrived: Instant,
    },
    /// What came of an [`Action::Call`].
    Result {
        input: Input,
        context: C,
    },
    Loaded(Result<Order, E>),
    /// An error means that nothing was written.
    Committed(Result<Commit, E>),
    /// In place of `Committed`: the owner has no room for the attempt that the commit would begin.
    NotAdmitted(E),
    /// The time that [`Driver::alarm`] asked for has come. Carries the shared clock's time.
    Alarm(Time),
}

pub enum Action<C, E> {
    /// Read the order. `was_guessed_new` if it is for a checkout that took the order to be new.
    Load {
        was_guessed_new: bool,
    },
    /// Write `change` on top of the version before `order`'s. `token` is unique to this write.
    Commit {
        order: Arc<Order>,
        change: Arc<Change>,
        token: Uuid,
    },
    /// Other clicks on the order may be answered from this.
    Publish(Snapshot),
    Call(Effect),
    Answer(C, Result<Answered, Refusal<E>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Commit {
    Won,
    /// Another write has the order's version, or the request's key.
    Lost,
}

#[derive(Debug)]
pub enum Refusal<E> {
    Rejected(Rejection),
    TooManyRequests,
    /// It queued for [`LONGEST_QUEUE_TIME`].
    TimedOut,
    Failed(E),
}

struct Command<C> {
    input: Arc<Input>,
    context: C,
    /// Someone waits for its answer.
    is_request: bool,
    arrived: Instant,
    /// The version on which its last commit was built, if that commit lost.
    lost_on: Option<i32>,
}

enum StoreRequest<C> {
    /// The command is decided again afterwards.
    Load(Option<Command<C>>),
    Commit {
        command: Command<C>,
        order: Arc<Order>,
        effects: Vec<Effect>,
        awaited: Awaited,
    },
}

impl<C: Default, E> Driver<C, E> {
    /// `guess` may be any earlier state of the order, including a new, empty one.
    pub fn new(guess: Arc<Order>, wait: Duration, now: Instant) -> Self {
        Self {
            order: guess,
            confirmed_at: None,
            wait,
            queue: VecDeque::new(),
            store_request: None,
            store_asked_at: now,
            calls: Vec::new(),
            inputs_to_retry: VecDeque::new(),
            waiters: Vec::new(),
            actions: VecDeque::new(),
        }
    }

    pub fn handle(&mut self, event: Event<C, E>, now: Instant) {
        match event {
            Event::Request { input, context, arrived } => {
                let command = Command { input, context, is_request: true, arrived, lost_on: None };
                if self.queue.len() + self.waiters.len() >= MAX_REQUESTS {
                    return self.refuse(command, Refusal::TooManyRequests);
                }
                self.queue.push_back(command);
            }
            Event::Result { input, context } => {
                let payment = match input {
                    Input::ProviderResult { payment, .. } => Some(payment),
                    _ => None,
                };
                if let Some(place) = self.calls.iter().position(|call| *call == payment) {
                    self.calls.swap_remove(place);
                }
                self.queue.push_back(Command::unasked(input, context, now));
            }
            Event::Alarm(time) => self.on_alarm(now, time),
            store_answer => self.on_store_answer(store_answer, now),
        }
    }

    /// `env` must be new for each call, since a commit takes its ids from it.
    pub fn next_action(&mut self, now: Instant, env: &Env) -> Option<Action<C, E>> {
        while self.actions.is_empty()
            && self.store_request.is_none()
            && let Some(command) = self.queue.pop_front()
        {
            self.run(command, now, env);
        }
        self.actions.pop_front().or_else(|| self.answer_a_waiter(now))
    }

    /// When the driver wants an [`Event::Alarm`]. `time` is `now` by the shared clock.
    pub fn alarm(&self, now: Instant, time: Time) -> Option<Instant> {
        let retry = self.inputs_to_retry.front().map(|(at, _)| *at);
        let deadlines = self.waiters.iter().map(|waiter| waiter.deadline).chain(retry);
        if self.waiters.is_empty() || self.store_request.is_some() {
            return deadlines.min();
        }
        let due_at = self.order.due_at().filter(|_| !self.expects_results());
        let due = due_at.map(|at| now + (at - time).clamp(Duration::from_millis(1), RELOAD_EVERY));
        deadlines.chain([self.next_reload()]).chain(due).min()
    }

    /// The owner can drop an idle driver once it has taken every action.
    pub fn is_idle(&self) -> bool {
        self.waiters.is_empty() && !self.expects_results() && self.store_request.is_none()
    }

    pub fn order(&self) -> &Arc<Order> {
        &self.order
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        Some(Snapshot { order: self.order.clone(), confirmed_at: self.confirmed_at? })
    }

    /// The context of the input that is being committed.
    pub fn commit_context(&self) -> Option<&C> {
        match &self.store_request {
            Some(StoreRequest::Commit { command, .. }) => Some(&command.context),
            _ => None,
        }
    }

    fn run(&mut self, command: Command<C>, now: Instant, env: &Env) {
        if command.is_request && now - command.arrived >= LONGEST_QUEUE_TIME {
            return self.refuse(command, Refusal::TimedOut);
        }
        if let Input::Checkout(checkout) = &*command.input {
            let is_recent = self.confirmed_at.is_some_and(|at| is_recent(at, now));
            match self.order.recognize(checkout, is_recent) {
                // An older copy may since have been erased. "The buyer must act" is answered at
                // once, so it has to be current.
                Recognition::Repeat(attempt) if is_recent && attempt.next_action().is_none() => {
                    return self.add_waiter(
                        command,
                        Awaited::Checkout(attempt.id),
                        Handled::AsReplay,
                    );
                }
                Recognition::Rejected(why) => return self.refuse(command, Refusal::Rejected(why)),
                Recognition::Repeat(_) | Recognition::Nothing => {}
            }
        }
        let verdict = match self.order.decide(&command.input, &env.with_calls(&self.calls)) {
            // Its commit lost although the order has not moved, so another order has its key.
            Ok(Decision { change: Some(Change { key: Some(_), .. }), .. })
                if command.lost_on == Some(self.order.version) =>
            {
                Err(Refusal::Rejected(Rejection::KeyReused))
            }
            Ok(Decision { order, change: Some(change), effects, awaited, .. }) => {
                let (order, change) = (Arc::new(order), Arc::new(change));
                let commit = Action::Commit { order: order.clone(), change, token: env.seed };
                let request = StoreRequest::Commit { command, order, effects, awaited };
                return self.ask_store(commit, request, now);
            }
            Ok(Decision { awaited, replayed: true, .. }) => Ok((awaited, Handled::AsReplay)),
            Ok(Decision { awaited, .. }) => Ok((awaited, Handled::WithoutCalls)),
            Err(rejection) => Err(Refusal::Rejected(rejection)),
        };
        self.answer_if_fresh(command, verdict, now);
    }

    /// No commit will check this verdict, so the copy must have been read after the request came.
    fn answer_if_fresh(
        &mut self,
        command: Command<C>,
        verdict: Result<(Awaited, Handled), Refusal<E>>,
        now: Instant,
    ) {
        let is_fresh = self.confirmed_at.is_some_and(|at| at >= command.arrived);
        // A supervisor wakes an order again and again while its call is slow.
        let may_skip_the_read = matches!(*command.input, Input::Due)
            && self.expects_results()
            && now < self.next_reload();
        if command.is_request && !is_fresh && !may_skip_the_read {
            return self.load(Some(command), now);
        }
        match verdict {
            Ok((awaited, handled)) => self.add_waiter(command, awaited, handled),
            Err(refusal) => self.refuse(command, refusal),
        }
    }

    fn on_store_answer(&mut self, answer: Event<C, E>, now: Instant) {
        use StoreRequest::Load;

        match (self.store_request.take(), answer) {
            (Some(Load(command)), Event::Loaded(Ok(order))) => {
                self.adopt(Arc::new(order));
                command.into_iter().for_each(|command| self.queue.push_front(command));
            }
            (
                Some(StoreRequest::Commit { command, order, effects, awaited }),
                Event::Committed(Ok(Commit::Won)),
            ) => {
                self.adopt(order);
                let handled =
                    if effects.is_empty() { Handled::WithoutCalls } else { Handled::WithCalls };
                self.add_waiter(command, awaited, handled);
                self.calls.extend(effects.iter().map(|effect| match effect {
                    Effect::Provider(call) => Some(call.attempt.id),
                    Effect::Step(_) => None,
                }));
                self.actions.extend(effects.into_iter().map(Action::Call));
            }
            (Some(StoreRequest::Commit { command, .. }), Event::Committed(Ok(Commit::Lost))) => {
                self.load(Some(Command { lost_on: Some(self.order.version), ..command }), now);
            }
            (Some(StoreRequest::Commit { command, .. }), Event::NotAdmitted(error)) => {
                self.answer_if_fresh(command, Err(Refusal::Failed(error)), now);
            }
            (
                Some(StoreRequest::Commit { command, .. } | Load(Some(command))),
                Event::Committed(Err(error)) | Event::Loaded(Err(error)),
            ) => {
                if command.is_request || now - command.arrived >= RETRY_RESULT_FOR {
                    return self.refuse(command, Refusal::Failed(error));
                }
                let again = Command { lost_on: None, ..command };
                self.inputs_to_retry.push_back((now + RETRY_RESULT_AFTER, again));
            }
            // A reload for those who wait has failed. The next alarm tries again.
            (Some(Load(None)), Event::Loaded(Err(_))) => {}
            _ => unreachable!("the owner answered what the driver had not asked"),
        }
    }

    fn on_alarm(&mut self, now: Instant, time: Time) {
        while let Some((_, result)) = self.inputs_to_retry.pop_front_if(|(at, _)| *at <= now) {
            self.queue.push_back(result);
        }
        if self.store_request.is_some() || !self.queue.is_empty() || self.waiters.is_empty() {
            return;
        }
        if now >= self.next_reload() {
            self.load(None, now);
        }
        // Someone is waiting, so due work need not wait for a supervisor.
        if !self.expects_results() && self.order.due_at().is_some_and(|at| at <= time) {
            self.queue.push_back(Command::unasked(Input::Due, C::default(), now));
        }
    }

    fn load(&mut self, command: Option<Command<C>>, now: Instant) {
        let is_click = command.as_ref().is_some_and(|it| matches!(*it.input, Input::Checkout(_)));
        let load = Action::Load { was_guessed_new: is_click && !self.order.exists() };
        self.ask_store(load, StoreRequest::Load(command), now);
    }

    fn ask_store(&mut self, action: Action<C, E>, request: StoreRequest<C>, now: Instant) {
        (self.store_request, self.store_asked_at) = (Some(request), now);
        self.actions.push_back(action);
    }

    /// `order` was the latest at some moment after we asked the store.
    fn adopt(&mut self, order: Arc<Order>) {
        (self.order, self.confirmed_at) = (order, Some(self.store_asked_at));
        self.actions.extend(self.snapshot().map(Action::Publish));
    }

    fn refuse(&mut self, command: Command<C>, refusal: Refusal<E>) {
        if command.is_request {
            self.actions.push_back(Action::Answer(command.context, Err(refusal)));
        }
    }

    fn expects_results(&self) -> bool {
        !self.calls.is_empty() || !self.inputs_to_retry.is_empty()
    }

    fn next_reload(&self) -> Instant {
        self.store_asked_at + if self.expects_results() { RELOAD_DURING_CALL } else { RELOAD_EVERY }
    }
}

impl<C> Command<C> {
    fn unasked(input: Input, context: C, now: Instant) -> Self {
        Self { input: Arc::new(input), context, is_request: false, arrived: now, lost_on: None }
    }
}
