//! What memory has of each order: its actor, or else the snapshot that its last actor left.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use actix::Addr;
use dashmap::{DashMap, Entry};
use foldhash::fast::RandomState;
use payonce_core::driver::Snapshot;
use payonce_core::{Input, Order};
use quick_cache::sync::Cache;
use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;

use super::capacity::Capacity;
use super::order::{OrderActor, Request};
use super::shards::{Shard, Shards};
use super::worker_queue;
use crate::error::Error;
use crate::merchants::Merchant;
use crate::store::OrderRef;

const CACHE_BYTES: u64 = 64 << 20;
const TYPICAL_ORDER_BYTES: u64 = 1500;

pub(super) struct Registry {
    slots: DashMap<OrderRef, Slot, RandomState>,
    cache: Cache<OrderRef, Snapshot, Footprint, RandomState>,
    pub capacity: Capacity,
}

struct Slot {
    actor: Addr<OrderActor>,
    shard: Arc<Shard>,
    /// Messages sent, counted under the map's lock so that the actor can tell when it has them all.
    sent: u64,
    is_due_work: bool,
    snapshot: Option<Snapshot>,
    /// Notified of each snapshot and of the actor's stop. `None` unless a checkout started it.
    watchers: Option<Arc<Notify>>,
}

impl Registry {
    pub fn new(max_active_orders: usize, merchants: usize) -> Self {
        let orders = (CACHE_BYTES / TYPICAL_ORDER_BYTES) as usize;
        let cache =
            Cache::with(orders, CACHE_BYTES, Footprint, RandomState::default(), Default::default());
        let capacity = Capacity::new(max_active_orders, merchants);
        Self { slots: DashMap::default(), cache, capacity }
    }

    pub fn empty_cache(&self) {
        self.cache.clear();
    }

    pub fn knows(&self, at: &OrderRef) -> bool {
        self.cache.contains_key(at) || self.slots.contains_key(at)
    }

    /// The latest snapshot, whether a running actor made it, and a signal of the next one.
    pub fn snapshot(&self, at: &OrderRef) -> (Option<Snapshot>, bool, Option<OwnedNotified>) {
        // Subscribed under the map's lock, so that no later snapshot goes unnoticed.
        let (live, next) = self.slots.get(at).map_or((None, None), |slot| {
            (slot.snapshot.clone(), slot.watchers.clone().map(Notify::notified_owned))
        });
        let has_actor = live.is_some();
        (live.or_else(|| self.cache.get(at)), has_actor, next)
    }

    /// Caches the snapshot, unless an actor has cached one meanwhile, which may be newer.
    pub fn offer(&self, at: &OrderRef, snapshot: Snapshot) {
        if snapshot.order.exists() {
            let Ok(_) = self.cache.get_or_insert_with(at, || Ok::<_, Infallible>(snapshot));
        }
    }

    /// If the order has no actor, `start` makes one on the next shard, from the cached order.
    pub fn deliver(
        &self,
        at: &OrderRef,
        merchant: &Merchant,
        request: Request,
        shards: &Shards,
        start: impl FnOnce(&Arc<Shard>, Option<Arc<Order>>) -> Addr<OrderActor>,
    ) -> Result<(), Error> {
        let mut slot = match self.slots.entry(at.clone()) {
            Entry::Occupied(slot) => slot.into_ref(),
            Entry::Vacant(vacant) => {
                let is_due_work = matches!(*request.input, Input::Due);
                let shard = shards.next();
                let is_checkout = matches!(*request.input, Input::Checkout(_));
                // Other inputs finish work that was already taken on.
                let is_new_work = is_checkout || matches!(*request.input, Input::SetTerms(_));
                let is_behind = is_new_work && (shard.is_behind() || worker_queue::is_behind());
                self.capacity.take(merchant, is_due_work, is_behind)?;
                let actor = start(&shard, self.cache.peek(at).map(|cached| cached.order));
                shard.actors.fetch_add(1, Relaxed);
                let watchers = is_checkout.then(Arc::default);
                vacant.insert(Slot { actor, shard, sent: 0, is_due_work, snapshot: None, watchers })
            }
        };
        slot.sent += 1;
        slot.shard.queued.fetch_add(1, Relaxed);
        slot.actor.do_send(request);
        Ok(())
    }

    pub fn publish(&self, at: &OrderRef, snapshot: Snapshot) {
        if let Some(mut slot) = self.slots.get_mut(at) {
            slot.snapshot = Some(snapshot);
            slot.watchers.iter().for_each(|watchers| watchers.notify_waiters());
        }
    }

    /// Removes an idle actor and returns true, unless a message is still on its way to it.
    pub fn retire(
        &self,
        at: &OrderRef,
        merchant: &Merchant,
        snapshot: Option<Snapshot>,
        received: u64,
    ) -> bool {
        if let Some(snapshot) = snapshot.filter(|snapshot| snapshot.order.exists()) {
            self.cache.insert(at.clone(), snapshot);
        }
        let slot = self.slots.remove_if(at, |_, slot| slot.sent == received);
        slot.map(|(_, slot)| self.release(slot, merchant, received)).is_some()
    }

    /// Removes an actor that panicked, and its order's cached snapshot.
    pub fn evict(&self, at: &OrderRef, merchant: &Merchant, received: u64) {
        self.cache.remove(at);
        if let Some((_, slot)) = self.slots.remove(at) {
            self.release(slot, merchant, received);
        }
    }

    fn release(&self, slot: Slot, merchant: &Merchant, received: u64) {
        self.capacity.give_back(merchant, slot.is_due_work);
        slot.shard.actors.fetch_sub(1, Relaxed);
        slot.shard.queued.fetch_sub((slot.sent - received) as usize, Relaxed);
        slot.watchers.iter().for_each(|watchers| watchers.notify_waiters());
    }
}

/// Roughly an order's bytes in memory.
#[derive(Clone)]
struct Footprint;

impl quick_cache::Weighter<OrderRef, Snapshot> for Footprint {
    fn weight(&self, _: &OrderRef, snapshot: &Snapshot) -> u64 {
        snapshot.order.footprint() as u64
    }
}
