//! Finds or starts an order's actor, and answers from memory the clicks that need neither it nor
//! the database.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use actix::{Actor, Addr};
use dashmap::{DashMap, Entry};
use foldhash::fast::RandomState;
use payonce_core::{Checkout, Input, Known, Order, OrderId, OrderStatus, Policy, Rejection, Reply};
use payonce_platform::config::Config;
use payonce_platform::traces::Trace;
use quick_cache::sync::{Cache, DefaultLifecycle};
use tokio::sync::{Notify, oneshot};
use tokio::time::{timeout, timeout_at};

use super::first_clicks::FirstClicks;
use super::order::{Command, OrderActor};
use super::shards::{Shard, Shards};
use crate::error::Error;
use crate::merchants::Merchant;
use crate::store::{OrderRef, Store};

/// Another process may have moved an order on, so "in progress" and "paid" are believed this long.
pub(super) const TRUST: Duration = Duration::from_secs(1);
/// On top of the wait: time for a commit and a read that each run into their limit.
pub(super) const DATABASE_GRACE: Duration = Duration::from_secs(7);
const FOLLOW_FOR: Duration = Duration::from_millis(100);
const SECOND_OPINION: Duration = Duration::from_millis(500);
const CACHE_BYTES: u64 = 64 << 20;
/// A request that has cost this many actors their lives is not sent to another.
const DELIVERIES: usize = 3;

pub struct Orders {
    pub shards: Shards,
    pub(super) store: Arc<Store>,
    pub policy: Policy,
    pub(super) wait: Duration,
    slots: DashMap<OrderRef, Slot, RandomState>,
    /// Orders whose actors have stopped.
    cache: Cache<OrderRef, Snapshot, Footprint, RandomState>,
    pub(super) first_clicks: FirstClicks,
    active: AtomicUsize,
    /// The active orders that a request started. Due work is bounded by its supervisor instead: it
    /// must go on under any load, and at a provider that hangs it must not crowd out checkouts.
    admitted: AtomicUsize,
    max_active: usize,
    fair_share: usize,
}

struct Slot {
    actor: Addr<OrderActor>,
    shard: Arc<Shard>,
    /// Counted under the map's lock, so that an actor can tell that none is still on its way.
    sent: u64,
    was_admitted: bool,
    snapshot: Option<Snapshot>,
    /// Told of each snapshot and of the actor's end, if a checkout started it.
    followers: Option<Arc<Notify>>,
}

/// An order, and a moment at which it was the latest.
type Snapshot = (Arc<Order>, Instant);

/// What memory alone says about a click.
enum Recalled {
    Answer(Result<Answered, Error>),
    /// It loses for good, but another process may since have cancelled the order, which is the
    /// better thing to tell it if the database will say so promptly.
    Paid(Error),
    Nothing,
}

pub struct Answered {
    pub reply: Reply,
    pub replayed: bool,
    pub order: Arc<Order>,
}

impl Orders {
    pub fn new(config: &Config, store: Arc<Store>) -> Result<Self, Error> {
        let retry = &config.retry;
        let expected_orders = (CACHE_BYTES / 1500) as usize;
        Ok(Self {
            shards: Shards::start(config.actors.shards)?,
            store,
            policy: Policy {
                first_delay: retry.first_delay,
                max_delay: retry.max_delay,
                review_after: retry.review_after,
            },
            wait: config.server.wait,
            slots: DashMap::default(),
            cache: Cache::with(
                expected_orders,
                CACHE_BYTES,
                Footprint,
                RandomState::default(),
                DefaultLifecycle::default(),
            ),
            first_clicks: FirstClicks::default(),
            active: AtomicUsize::new(0),
            admitted: AtomicUsize::new(0),
            max_active: config.server.max_active_orders,
            fair_share: config.server.max_active_orders.div_ceil(config.merchants.len().max(1)),
        })
    }

    /// Has the order's actor decide on `input`, and waits for the outcome or for the wait to end.
    /// The work is the actor's, and goes on if this future is dropped.
    pub async fn submit(
        self: &Arc<Self>,
        merchant: &Arc<Merchant>,
        id: &OrderId,
        input: Input,
    ) -> Result<Answered, Error> {
        let at = OrderRef { merchant: merchant.name.clone(), key: id.key() };
        let recalled = match &input {
            Input::Checkout(checkout) => {
                if self.first_clicks.are_worth_a_read() && self.is_unknown(&at) {
                    self.read_ahead(&at, id).await?;
                }
                self.recall_or_follow(&at, checkout).await
            }
            _ => Recalled::Nothing,
        };
        match recalled {
            Recalled::Answer(answer) => answer,
            Recalled::Paid(already_paid) => {
                match timeout(SECOND_OPINION, self.ask(merchant, &at, id, input)).await {
                    Ok(Err(rejection)) if rejection.is_temporary() => Err(already_paid),
                    Ok(current) => current,
                    Err(_) => Err(already_paid),
                }
            }
            Recalled::Nothing => self.ask(merchant, &at, id, input).await,
        }
    }

    pub fn active(&self) -> usize {
        self.active.load(Relaxed)
    }

    fn is_unknown(&self, at: &OrderRef) -> bool {
        !self.cache.contains_key(at) && !self.slots.contains_key(at)
    }

    async fn read_ahead(&self, at: &OrderRef, id: &OrderId) -> Result<(), Error> {
        let asked = Instant::now();
        let order = self.store.order(&at.merchant, id).await?;
        self.first_clicks.note(order.exists());
        if order.exists() {
            // What an actor has left there meanwhile may be newer.
            let Ok(_) =
                self.cache.get_or_insert_with(at, || Ok::<_, Infallible>((Arc::new(order), asked)));
        }
        Ok(())
    }

    /// Clicks that come while another is being paid are mostly answered by what that one commits, so
    /// they watch for it briefly on their own thread, and spare the actor a message each.
    async fn recall_or_follow(&self, at: &OrderRef, checkout: &Checkout) -> Recalled {
        let mut until = None;
        loop {
            // Subscribed under the map's lock, so that no later snapshot goes unnoticed.
            let (live, news) = self.slots.get(at).map_or((None, None), |slot| {
                (slot.snapshot.clone(), slot.followers.clone().map(Notify::notified_owned))
            });
            let recalled = self.recall(at, live, checkout);
            let (Recalled::Nothing, Some(news)) = (&recalled, news) else { return recalled };
            let until = *until
                .get_or_insert_with(|| tokio::time::Instant::now() + FOLLOW_FOR.min(self.wait));
            if timeout_at(until, news).await.is_err() {
                return Recalled::Nothing;
            }
        }
    }

    fn recall(&self, at: &OrderRef, live: Option<Snapshot>, checkout: &Checkout) -> Recalled {
        let has_actor = live.is_some();
        let Some((order, confirmed_at)) = live.or_else(|| self.cache.get(at)) else {
            return Recalled::Nothing;
        };
        let (is_recent, is_paid) =
            (confirmed_at.elapsed() < TRUST, order.status() == OrderStatus::Paid);
        // With no actor here, it is another process that moves an order in progress along.
        match order.recognize(checkout, is_paid || (is_recent && has_actor)) {
            Known::Repeat(attempt) => {
                let Some(answer) = attempt.answer.clone() else { return Recalled::Nothing };
                Trace::current().tag(attempt);
                Recalled::Answer(Ok(Answered { reply: answer.into(), replayed: true, order }))
            }
            Known::Rejected(
                paid @ (Rejection::OrderAlreadyPaid(_) | Rejection::OrderMismatch(_)),
            ) if !is_recent => Recalled::Paid(paid.into()),
            Known::Rejected(rejection) => Recalled::Answer(Err(rejection.into())),
            Known::Nothing => Recalled::Nothing,
        }
    }

    async fn ask(
        self: &Arc<Self>,
        merchant: &Arc<Merchant>,
        at: &OrderRef,
        id: &OrderId,
        input: Input,
    ) -> Result<Answered, Error> {
        let input = Arc::new(input);
        // Every input is safe to repeat, so one that an actor dropped as it panicked is sent again.
        for _ in 0..DELIVERIES {
            let (reply, answer) = oneshot::channel();
            let command = Command::new(input.clone(), Some(reply), Trace::current());
            self.deliver(merchant, at, id, command)?;
            match timeout(self.wait + DATABASE_GRACE, answer).await {
                Ok(Ok(answer)) => return answer,
                Ok(Err(_)) => {}
                Err(_) => return Err(Error::DatabaseUnavailable),
            }
        }
        Err(Error::Internal)
    }

    fn deliver(
        self: &Arc<Self>,
        merchant: &Arc<Merchant>,
        at: &OrderRef,
        id: &OrderId,
        command: Command,
    ) -> Result<(), Error> {
        let was_admitted = !matches!(*command.input, Input::Due);
        let mut slot = match self.slots.entry(at.clone()) {
            Entry::Occupied(slot) => slot.into_ref(),
            Entry::Vacant(_) if was_admitted && !self.has_room_for(merchant) => {
                return Err(Error::Overloaded("too many orders are in progress"));
            }
            Entry::Vacant(vacant) => {
                // A guess is enough to start from: the version guard catches a wrong one.
                let guess =
                    self.cache.peek(at).map_or_else(|| Arc::new(Order::new(id.clone())), |it| it.0);
                let shard = self.shards.next();
                let actor = OrderActor::new(
                    self.clone(),
                    shard.clone(),
                    merchant.clone(),
                    at.clone(),
                    guess,
                );
                let actor = OrderActor::start_in_arbiter(&shard.arbiter, |_| actor);
                let followers = matches!(*command.input, Input::Checkout(_)).then(Arc::default);
                let slot = Slot { actor, shard, sent: 0, was_admitted, snapshot: None, followers };
                for count in self.counts(merchant, &slot) {
                    count.fetch_add(1, Relaxed);
                }
                vacant.insert(slot)
            }
        };
        slot.sent += 1;
        slot.shard.queued.fetch_add(1, Relaxed);
        slot.actor.do_send(command);
        Ok(())
    }

    /// The last quarter is kept for merchants below their share, so that one cannot starve the rest.
    /// Several merchants in trouble can fill that too, so each is sure of a little.
    fn has_room_for(&self, merchant: &Merchant) -> bool {
        let (active, own) = (self.admitted.load(Relaxed), merchant.admitted_orders.load(Relaxed));
        active < self.max_active / 4 * 3
            || own < self.fair_share.div_ceil(4)
            || (active < self.max_active && own < self.fair_share)
    }

    /// Those that include this actor.
    fn counts<'a>(
        &'a self,
        merchant: &'a Merchant,
        slot: &'a Slot,
    ) -> impl Iterator<Item = &'a AtomicUsize> {
        let admitted = slot.was_admitted.then_some([&self.admitted, &merchant.admitted_orders]);
        [&self.active, &slot.shard.actors].into_iter().chain(admitted.into_iter().flatten())
    }

    pub(super) fn publish(&self, at: &OrderRef, order: &Arc<Order>, confirmed_at: Instant) {
        if let Some(mut slot) = self.slots.get_mut(at) {
            slot.snapshot = Some((order.clone(), confirmed_at));
            slot.tell_followers();
        }
    }

    /// Lets an idle actor go, unless a message beyond the `received` ones is on its way to it.
    pub(super) fn retire(
        &self,
        at: &OrderRef,
        merchant: &Merchant,
        snapshot: Option<Snapshot>,
        received: u64,
    ) -> bool {
        if let Some(snapshot) = snapshot.filter(|(order, _)| order.exists()) {
            self.cache.insert(at.clone(), snapshot);
        }
        self.vacate(at, merchant, received, |slot| slot.sent == received)
    }

    /// Forgets an actor that panicked, and all that it knew.
    pub(super) fn evict(&self, at: &OrderRef, merchant: &Merchant, received: u64) {
        self.cache.remove(at);
        self.vacate(at, merchant, received, |_| true);
    }

    fn vacate(
        &self,
        at: &OrderRef,
        merchant: &Merchant,
        received: u64,
        may_go: impl FnOnce(&Slot) -> bool,
    ) -> bool {
        let Some((_, slot)) = self.slots.remove_if(at, |_, slot| may_go(slot)) else {
            return false;
        };
        for count in self.counts(merchant, &slot) {
            count.fetch_sub(1, Relaxed);
        }
        slot.shard.queued.fetch_sub((slot.sent - received) as usize, Relaxed);
        slot.tell_followers();
        true
    }
}

impl Slot {
    fn tell_followers(&self) {
        if let Some(followers) = &self.followers {
            followers.notify_waiters();
        }
    }
}

/// Roughly an order's bytes in memory.
#[derive(Clone)]
struct Footprint;

impl quick_cache::Weighter<OrderRef, Snapshot> for Footprint {
    fn weight(&self, _: &OrderRef, (order, _): &Snapshot) -> u64 {
        order.footprint() as u64
    }
}
