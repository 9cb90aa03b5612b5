//! An order's actor, which does the I/O for its [`Driver`]. It keeps reading its mailbox while it
//! waits on the network, so it handles a duplicate or a cancel while a call is in flight.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use actix::prelude::*;
use opentelemetry::trace::SpanKind;
use payonce_core::driver::{self, Action, Commit, Refusal};
use payonce_core::{Change, Effect, Env, Input, Order, Process};
use payonce_platform::clock;
use payonce_platform::traces::Trace;
use uuid::Uuid;

use super::backlog::Backlog;
use super::orders::Orders;
use super::reply::Reply;
use super::shards::Shard;
use super::{calls, report};
use crate::error::Error;
use crate::merchants::Merchant;
use crate::providers::Admission;
use crate::store::{OrderRef, Write};

type Driver = driver::Driver<Origin, Error>;
type Event = driver::Event<Origin, Error>;

#[derive(Message)]
#[rtype("()")]
pub(super) struct Request {
    pub input: Arc<Input>,
    pub origin: Origin,
    pub arrived: Instant,
}

/// Where an input came from.
#[derive(Default)]
pub(super) struct Origin {
    pub reply: Option<Reply>,
    pub trace: Trace,
}

pub(super) struct OrderActor {
    orders: Arc<Orders>,
    shard: Arc<Shard>,
    merchant: Arc<Merchant>,
    order_ref: OrderRef,
    driver: Driver,
    /// The span and provider admission of the commit that has just won. Its calls use them.
    last_commit: (Trace, Option<Admission>),
    alarm: Option<(Instant, SpawnHandle)>,
    received: u64,
    has_stopped: bool,
}

impl Actor for OrderActor {
    type Context = Context<Self>;
}

impl Handler<Request> for OrderActor {
    type Result = ();

    fn handle(&mut self, Request { input, origin, arrived }: Request, ctx: &mut Context<Self>) {
        self.drive(ctx, |actor| {
            actor.received += 1;
            actor.shard.queued.fetch_sub(1, Relaxed);
            Event::Request { input, context: origin, arrived }
        });
    }
}

impl OrderActor {
    pub fn spawn(
        orders: Arc<Orders>,
        shard: &Arc<Shard>,
        merchant: Arc<Merchant>,
        order_ref: OrderRef,
        guess: Arc<Order>,
    ) -> Addr<Self> {
        let actor = Self {
            driver: Driver::new(guess, orders.wait, Instant::now()),
            orders,
            shard: shard.clone(),
            merchant,
            order_ref,
            last_commit: Default::default(),
            alarm: None,
            received: 0,
            has_stopped: false,
        };
        Self::start_in_arbiter(&shard.arbiter, |_| actor)
    }

    /// Gives the driver an event, then carries out its actions. Every event comes through here.
    fn drive(&mut self, ctx: &mut Context<Self>, event: impl FnOnce(&mut Self) -> Event) {
        if self.has_stopped {
            return;
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let event = event(self);
            if let Event::Request { .. } | Event::Result { .. } = event {
                #[cfg(feature = "failpoints")]
                fail::fail_point!("order_actor_receives");
            }
            let now = Instant::now();
            self.driver.handle(event, now);
            while let Some(action) = self.next_action(now) {
                self.carry_out(action, ctx);
            }
            self.last_commit = Default::default();
            self.stop_or_set_alarm(now, ctx);
        }));
        if outcome.is_err() {
            // Callers send their requests again, and the database says what else is due.
            let (merchant, id) = (&*self.order_ref.merchant, self.driver.order().id.as_str());
            tracing::error!(merchant, orderId = id, "an order's actor panicked");
            self.orders.registry.evict(&self.order_ref, &self.merchant, self.received);
            self.stop(ctx);
        }
    }

    fn next_action(&mut self, now: Instant) -> Option<Action<Origin, Error>> {
        let (time, presence) = (clock::at(now), &self.orders.store.presence);
        // A payment's id begins with its `createdAt`, so the two sort alike.
        let seed =
            uuid::Builder::from_unix_timestamp_millis(time.0.unsigned_abs(), &rand::random());
        let process = Process { id: presence.process_id, peers: &presence.heard().peers };
        let env = Env::new(time, seed.into_uuid(), &self.orders.policy, &*self.merchant, process);
        self.driver.next_action(now, &env)
    }

    fn carry_out(&mut self, action: Action<Origin, Error>, ctx: &mut Context<Self>) {
        match action {
            Action::Load { was_guessed_new } => {
                let load =
                    self.shard.channel.order(&self.order_ref.merchant, &self.driver.order().id);
                self.when_done(load, ctx, move |actor, loaded| {
                    if let (true, Ok(order)) = (was_guessed_new, &loaded) {
                        actor.orders.read_before_claim.note(order.exists());
                    }
                    Event::Loaded(loaded)
                });
            }
            Action::Commit { order, change, token } => match self.admit(&order) {
                Ok(admission) => self.commit(order, change, token, admission, ctx),
                Err(error) => self.driver.handle(Event::NotAdmitted(error), Instant::now()),
            },
            Action::Publish(snapshot) => self.orders.registry.publish(&self.order_ref, snapshot),
            Action::Call(effect) => {
                let (trace, admission) = &mut self.last_commit;
                let admission = admission.take_if(|_| matches!(effect, Effect::Provider(_)));
                let call = calls::make(self.merchant.clone(), effect, admission, trace.clone());
                let context = Origin { reply: None, trace: trace.clone() };
                self.when_done(call, ctx, |_, input| Event::Result { input, context });
            }
            Action::Answer(origin, answer) => {
                if let Some(reply) = origin.reply {
                    reply.send(answer.map_err(to_error));
                }
            }
        }
    }

    /// A new attempt needs room at its provider before it claims the order.
    fn admit(&self, next: &Order) -> Result<Option<Admission>, Error> {
        let new_attempt = next.attempts.get(self.driver.order().attempts.len());
        let provider = new_attempt.and_then(|it| self.merchant.provider(&it.tender.route).ok());
        provider.map(|provider| provider.admit()).transpose()
    }

    fn commit(
        &mut self,
        order: Arc<Order>,
        change: Arc<Change>,
        token: Uuid,
        admission: Option<Admission>,
        ctx: &mut Context<Self>,
    ) {
        let (nobody, subject) = (Origin::default(), change.attempts.last().map(Arc::as_ref));
        let Origin { reply, trace } = self.driver.commit_context().unwrap_or(&nobody);
        let span = trace.child(SpanKind::Internal, || format!("order {}", change.cause), subject);
        if let Some(attempt) = subject.filter(|_| reply.is_some()) {
            trace.tag(attempt);
        }
        let write = Write { at: self.order_ref.clone(), order, change: change.clone(), token };
        let place = Backlog::join(&self.shard.backlog);
        self.when_done(self.shard.channel.commit(write), ctx, move |actor, result| {
            place.leave();
            if result == Ok(Commit::Won) {
                span.end();
                report::change(&actor.order_ref.merchant, actor.driver.order(), &change);
                actor.last_commit = (span, admission);
            }
            Event::Committed(result)
        });
    }

    fn when_done<T: 'static>(
        &self,
        work: impl Future<Output = T> + 'static,
        ctx: &mut Context<Self>,
        event: impl FnOnce(&mut Self, T) -> Event + 'static,
    ) {
        // A panic must go through `drive`, or the registry would keep sending to a dead actor.
        let work = futures_util::FutureExt::catch_unwind(AssertUnwindSafe(work)).into_actor(self);
        ctx.spawn(work.map(|output, actor, ctx| {
            actor.drive(ctx, |actor| event(actor, output.unwrap_or_else(|it| resume_unwind(it))));
        }));
    }

    fn stop_or_set_alarm(&mut self, now: Instant, ctx: &mut Context<Self>) {
        if self.driver.is_idle() {
            #[cfg(feature = "failpoints")]
            fail::fail_point!("order_actor_stops");
            let (registry, snapshot) = (&self.orders.registry, self.driver.snapshot());
            if registry.retire(&self.order_ref, &self.merchant, snapshot, self.received) {
                self.stop(ctx);
            }
            return;
        }
        let is_sooner = |at: &Instant| self.alarm.is_none_or(|(set_for, _)| *at < set_for);
        let Some(at) = self.driver.alarm(now, clock::at(now)).filter(is_sooner) else { return };
        let alarm = ctx.run_later(at.saturating_duration_since(now), |actor, ctx| {
            actor.alarm = None;
            actor.drive(ctx, |_| Event::Alarm(clock::now()));
        });
        if let Some((_, later)) = self.alarm.replace((at, alarm)) {
            ctx.cancel_future(later);
        }
    }

    fn stop(&mut self, ctx: &mut Context<Self>) {
        self.has_stopped = true;
        ctx.stop();
    }
}

fn to_error(refusal: Refusal<Error>) -> Error {
    match refusal {
        Refusal::Rejected(rejection) => rejection.into(),
        Refusal::TooManyRequests => {
            Error::Overloaded("too many requests are waiting for this order")
        }
        Refusal::TimedOut => Error::DatabaseUnavailable,
        Refusal::Failed(error) => error,
    }
}
