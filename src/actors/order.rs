//! An order's actor: decide, commit, then act, one input at a time. It never waits on the network
//! with its mailbox shut, so a duplicate or a cancel is handled while a call is in flight.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use actix::prelude::*;
use opentelemetry::trace::SpanKind;
use payonce_core::{
    Awaited, Change, Decision, Effect, Env, Input, Known, Order, PaymentId, Process, Rejection,
};
use payonce_platform::clock;
use payonce_platform::traces::Trace;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::registry::{Answered, DATABASE_GRACE, Orders, TRUST};
use super::shards::Shard;
use super::{calls, report};
use crate::error::Error;
use crate::merchants::Merchant;
use crate::providers::Admission;
use crate::store::{Commit, OrderRef, Store, Write};

const REQUESTS_PER_ORDER: usize = 1024;
/// How often requests that wait on another process's work read the order again.
const POLL_OTHERS: Duration = Duration::from_millis(100);
/// While our own call is in flight, others seldom have news.
const POLL_DURING_CALL: Duration = Duration::from_secs(2);
/// A result that could not be stored is offered again for a while, which beats looking it up.
const RESULT_RETRY: Duration = Duration::from_millis(500);
const RESULT_LIFETIME: Duration = Duration::from_secs(60);
/// How long a supervisor's turn lasts if the calls that it set off take longer.
const TURN: Duration = Duration::from_secs(1);

type ReplyTo = oneshot::Sender<Result<Answered, Error>>;

#[derive(Message)]
#[rtype("()")]
pub(super) struct Command {
    pub input: Arc<Input>,
    /// `None` for the actor's own news.
    reply: Option<ReplyTo>,
    arrived: Instant,
    /// The version on which this command's last commit was built, if that commit lost.
    lost_on: Option<i32>,
    trace: Trace,
}

struct Waiter {
    reply: ReplyTo,
    awaited: Awaited,
    replayed: bool,
    deadline: Instant,
    /// A supervisor paces itself by waiting for the calls that it set off.
    waits_for_calls: bool,
}

pub(super) struct OrderActor {
    orders: Arc<Orders>,
    shard: Arc<Shard>,
    merchant: Arc<Merchant>,
    at: OrderRef,
    order: Arc<Order>,
    /// A moment at which `order` was the latest; `None` while it is a guess.
    confirmed_at: Option<Instant>,
    last_asked_store: Instant,
    is_awaiting_store: bool,
    queue: VecDeque<Command>,
    waiters: Vec<Waiter>,
    /// Results still to come.
    calls: usize,
    asking: Vec<PaymentId>,
    alarm: Option<(Instant, SpawnHandle)>,
    received: u64,
    has_left: bool,
}

impl Actor for OrderActor {
    type Context = Context<Self>;
}

impl Handler<Command> for OrderActor {
    type Result = ();

    fn handle(&mut self, command: Command, ctx: &mut Context<Self>) {
        self.react(ctx, |actor, _| {
            actor.received += 1;
            actor.shard.queued.fetch_sub(1, Relaxed);
            if actor.queue.len() + actor.waiters.len() >= REQUESTS_PER_ORDER {
                return command
                    .refuse(Error::Overloaded("too many requests are waiting for this order"));
            }
            actor.queue.push_back(command);
        });
    }
}

impl OrderActor {
    pub fn new(
        orders: Arc<Orders>,
        shard: Arc<Shard>,
        merchant: Arc<Merchant>,
        at: OrderRef,
        guess: Arc<Order>,
    ) -> Self {
        Self {
            orders,
            shard,
            merchant,
            at,
            order: guess,
            confirmed_at: None,
            last_asked_store: Instant::now(),
            is_awaiting_store: false,
            queue: VecDeque::new(),
            waiters: Vec::new(),
            calls: 0,
            asking: Vec::new(),
            alarm: None,
            received: 0,
            has_left: false,
        }
    }

    /// Every event comes through here, and is followed by all the work that it makes possible.
    fn react(
        &mut self,
        ctx: &mut Context<Self>,
        event: impl FnOnce(&mut Self, &mut Context<Self>),
    ) {
        if self.has_left {
            return;
        }
        let reaction = catch_unwind(AssertUnwindSafe(|| {
            event(self, ctx);
            while !self.is_awaiting_store
                && let Some(command) = self.queue.pop_front()
            {
                self.run(command, ctx);
            }
            self.answer_waiters();
            self.rest(ctx);
        }));
        if reaction.is_err() {
            // Callers send their requests again, and the database says what else is due.
            tracing::error!(
                merchant = &*self.at.merchant,
                orderId = self.order.id.as_str(),
                "an order's actor panicked"
            );
            self.orders.evict(&self.at, &self.merchant, self.received);
            self.leave(ctx);
        }
    }

    fn run(&mut self, command: Command, ctx: &mut Context<Self>) {
        if command.reply.is_some() && command.arrived.elapsed() >= DATABASE_GRACE {
            return command.refuse(Error::DatabaseUnavailable);
        }
        #[cfg(feature = "failpoints")]
        fail::fail_point!("order_actor_decides");
        if let Input::Checkout(checkout) = &*command.input {
            let is_recent = self.confirmed_at.is_some_and(|at| at.elapsed() < TRUST);
            match self.order.recognize(checkout, is_recent) {
                // "The buyer must act" is answered at once, so it has to be current.
                Known::Repeat(attempt)
                    if attempt.answer.is_some()
                        || (is_recent && attempt.next_action().is_none()) =>
                {
                    return self.add_waiter(command, Awaited::Checkout(attempt.id), true);
                }
                Known::Rejected(rejection) => return command.refuse(rejection.into()),
                Known::Repeat(_) | Known::Nothing => {}
            }
        }
        // A payment's id begins with its `createdAt`, so the two sort alike.
        let now = clock::now();
        let seed = uuid::Builder::from_unix_timestamp_millis(now.0.unsigned_abs(), &rand::random())
            .into_uuid();
        let (id, peers) = (self.orders.store.process_id(), self.orders.store.peers());
        let process = Process { id, asking: &self.asking, peers: &peers };
        let env = Env::new(now, seed, &self.orders.policy, &*self.merchant, process);

        let verdict = match self.order.decide(&command.input, &env) {
            Ok(mut decision) => match decision.change.take() {
                Some(change) => match self.admit(&command, &decision, &change) {
                    Ok(admission) => {
                        return self.commit(command, decision, change, seed, admission, ctx);
                    }
                    Err(rejection) => Err(rejection),
                },
                None => Ok(decision),
            },
            Err(rejection) => Err(rejection.into()),
        };
        // No commit will check this verdict, so it must not rest on what another process has changed.
        if !self.is_fresh_enough_for(&command) {
            return self.reload(Some(command), ctx);
        }
        match verdict {
            Ok(decision) => self.add_waiter(command, decision.awaited, decision.replayed),
            Err(rejection) => command.refuse(rejection),
        }
    }

    fn admit(
        &self,
        command: &Command,
        decision: &Decision,
        change: &Change,
    ) -> Result<Option<Admission>, Error> {
        // It lost although the order has not moved, so another order's request has its key.
        if command.lost_on == Some(self.order.version) && change.key.is_some() {
            return Err(Rejection::KeyReused.into());
        }
        let new_attempt = decision.order.attempts.get(self.order.attempts.len());
        let provider = new_attempt.and_then(|attempt| self.merchant.provider(&attempt.route).ok());
        provider.map(|provider| provider.admit()).transpose()
    }

    fn is_fresh_enough_for(&self, command: &Command) -> bool {
        command.reply.is_none()
            || self.confirmed_at.is_some_and(|at| at >= command.arrived)
            || (matches!(*command.input, Input::Due)
                && self.calls > 0
                && self.last_asked_store.elapsed() < POLL_DURING_CALL)
    }

    fn commit(
        &mut self,
        mut command: Command,
        decision: Decision,
        change: Change,
        token: Uuid,
        admission: Option<Admission>,
        ctx: &mut Context<Self>,
    ) {
        let Decision { order, effects, awaited, replayed, .. } = decision;
        let (order, change) = (Arc::new(order), Arc::new(change));
        let name = || format!("order {}", change.cause);
        let subject = change.attempts.last().map(Arc::as_ref);
        let span = command.trace.child(SpanKind::Internal, name, subject);
        if let Some(attempt) = subject.filter(|_| command.reply.is_some()) {
            command.trace.tag(attempt);
        }
        let write =
            Write { at: self.at.clone(), order: order.clone(), change: change.clone(), token };
        self.ask_store(
            |store| store.commit(write),
            ctx,
            move |actor, result, ctx| match result {
                Ok(Commit::Won) => {
                    span.end();
                    report::change(&actor.at.merchant, &actor.order, &change);
                    actor.adopt(order);
                    actor.waiters.extend(command.into_waiter(
                        awaited,
                        replayed,
                        actor.orders.wait,
                        !effects.is_empty(),
                    ));
                    actor.act(effects, admission, &span, ctx);
                }
                Ok(Commit::Lost) => {
                    command.lost_on = Some(actor.order.version);
                    actor.reload(Some(command), ctx);
                }
                Err(rejection) => actor.give_up_on(command, rejection, ctx),
            },
        );
    }

    fn reload(&mut self, then: Option<Command>, ctx: &mut Context<Self>) {
        let (merchant, id) = (self.at.merchant.clone(), self.order.id.clone());
        self.ask_store(
            |store| store.order(&merchant, &id),
            ctx,
            |actor, result, ctx| match (result, then) {
                (Ok(order), then) => {
                    let is_click =
                        then.as_ref().is_some_and(|it| matches!(*it.input, Input::Checkout(_)));
                    if is_click && !actor.order.exists() {
                        actor.orders.first_clicks.note(order.exists());
                    }
                    actor.adopt(Arc::new(order));
                    then.into_iter().for_each(|command| actor.queue.push_front(command));
                }
                (Err(rejection), Some(command)) => actor.give_up_on(command, rejection, ctx),
                (Err(_), None) => {}
            },
        );
    }

    fn ask_store<F: Future + 'static>(
        &mut self,
        ask: impl FnOnce(&Store) -> F,
        ctx: &mut Context<Self>,
        then: impl FnOnce(&mut Self, F::Output, &mut Context<Self>) + 'static,
    ) {
        self.is_awaiting_store = true;
        self.last_asked_store = Instant::now();
        self.when_done(ask(&self.orders.store), ctx, |actor, answer, ctx| {
            actor.is_awaiting_store = false;
            then(actor, answer, ctx);
        });
    }

    fn when_done<T: 'static>(
        &self,
        work: impl Future<Output = T> + 'static,
        ctx: &mut Context<Self>,
        then: impl FnOnce(&mut Self, T, &mut Context<Self>) + 'static,
    ) {
        ctx.spawn(
            work.into_actor(self)
                .map(|output, actor, ctx| actor.react(ctx, |actor, ctx| then(actor, output, ctx))),
        );
    }

    fn adopt(&mut self, order: Arc<Order>) {
        self.order = order;
        self.confirmed_at = Some(self.last_asked_store);
        self.orders.publish(&self.at, &self.order, self.last_asked_store);
    }

    fn act(
        &mut self,
        effects: Vec<Effect>,
        mut admission: Option<Admission>,
        trace: &Trace,
        ctx: &mut Context<Self>,
    ) {
        for effect in effects {
            let asked = match &effect {
                Effect::Provider(call) => Some(call.attempt.id),
                Effect::Step(_) => None,
            };
            self.calls += 1;
            self.asking.extend(asked);
            let (admission, trace) = (admission.take_if(|_| asked.is_some()), trace.clone());
            let call = calls::make(self.merchant.clone(), effect, admission, trace.clone());
            self.when_done(call, ctx, move |actor, result, _| {
                actor.calls -= 1;
                if let Some(place) = actor.asking.iter().position(|payment| Some(*payment) == asked)
                {
                    actor.asking.swap_remove(place);
                }
                actor.queue.push_back(Command::new(Arc::new(result), None, trace));
            });
        }
    }

    fn give_up_on(&mut self, mut command: Command, rejection: Error, ctx: &mut Context<Self>) {
        if command.reply.is_some() || command.arrived.elapsed() >= RESULT_LIFETIME {
            return command.refuse(rejection);
        }
        command.lost_on = None;
        self.calls += 1;
        self.when_done(tokio::time::sleep(RESULT_RETRY), ctx, |actor, (), _| {
            actor.calls -= 1;
            actor.queue.push_back(command);
        });
    }

    fn add_waiter(&mut self, command: Command, awaited: Awaited, replayed: bool) {
        self.waiters.extend(command.into_waiter(awaited, replayed, self.orders.wait, false));
    }

    fn answer_waiters(&mut self) {
        let (now, order) = (Instant::now(), &self.order);
        let is_calling = self.calls > 0 || self.is_awaiting_store;
        let mut place = 0;
        while let Some(waiter) = self.waiters.get(place) {
            let settled = if waiter.waits_for_calls && is_calling {
                None
            } else {
                order.settled_reply(waiter.awaited)
            };
            match settled
                .or_else(|| (now >= waiter.deadline).then(|| order.interim_reply(waiter.awaited)))
            {
                Some(reply) => {
                    let Waiter { reply: to, replayed, .. } = self.waiters.swap_remove(place);
                    // The client may have gone.
                    let _ = to.send(Ok(Answered { reply, replayed, order: order.clone() }));
                }
                None => place += 1,
            }
        }
    }

    /// Stops if there is nothing left to do, or sets the alarm for those who wait.
    fn rest(&mut self, ctx: &mut Context<Self>) {
        let Some(first_deadline) = self.waiters.iter().map(|waiter| waiter.deadline).min() else {
            if self.calls == 0 && !self.is_awaiting_store {
                #[cfg(feature = "failpoints")]
                fail::fail_point!("order_actor_stops");
                let snapshot = self.confirmed_at.map(|at| (self.order.clone(), at));
                if self.orders.retire(&self.at, &self.merchant, snapshot, self.received) {
                    self.leave(ctx);
                }
            }
            return;
        };
        let at = if self.is_awaiting_store {
            first_deadline
        } else {
            first_deadline.min(self.next_check())
        };
        if self.alarm.is_some_and(|(set_for, _)| set_for <= at) {
            return;
        }
        let alarm = ctx.run_later(at.saturating_duration_since(Instant::now()), |actor, ctx| {
            actor.alarm = None;
            actor.react(ctx, Self::check);
        });
        if let Some((_, later)) = self.alarm.replace((at, alarm)) {
            ctx.cancel_future(later);
        }
    }

    fn next_check(&self) -> Instant {
        if self.calls > 0 {
            return self.last_asked_store + POLL_DURING_CALL;
        }
        let poll = self.last_asked_store + POLL_OTHERS;
        self.time_until_due().map_or(poll, |left| {
            poll.min(Instant::now() + left.clamp(Duration::from_millis(1), POLL_OTHERS))
        })
    }

    /// Someone is waiting, so due work need not wait for a supervisor.
    fn check(&mut self, ctx: &mut Context<Self>) {
        if self.is_awaiting_store || self.waiters.is_empty() {
            return;
        }
        let poll = if self.calls > 0 { POLL_DURING_CALL } else { POLL_OTHERS };
        if self.last_asked_store.elapsed() >= poll {
            self.reload(None, ctx);
        }
        if self.calls == 0 && self.time_until_due().is_some_and(|left| left.is_zero()) {
            self.queue.push_back(Command::new(Arc::new(Input::Due), None, Trace::default()));
        }
    }

    fn time_until_due(&self) -> Option<Duration> {
        self.order.due_at().map(|due_at| due_at - clock::now())
    }

    fn leave(&mut self, ctx: &mut Context<Self>) {
        self.has_left = true;
        self.queue.clear();
        self.waiters.clear();
        ctx.stop();
    }
}

impl Command {
    pub fn new(input: Arc<Input>, reply: Option<ReplyTo>, trace: Trace) -> Self {
        Self { input, reply, arrived: Instant::now(), lost_on: None, trace }
    }

    fn refuse(self, rejection: Error) {
        if let Some(reply) = self.reply {
            // The client may have gone.
            let _ = reply.send(Err(rejection));
        }
    }

    fn into_waiter(
        self,
        awaited: Awaited,
        replayed: bool,
        wait: Duration,
        made_calls: bool,
    ) -> Option<Waiter> {
        let waits_for_calls = made_calls && matches!(*self.input, Input::Due);
        let deadline = self.arrived + if waits_for_calls { TURN } else { wait };
        Some(Waiter { reply: self.reply?, awaited, replayed, deadline, waits_for_calls })
    }
}
