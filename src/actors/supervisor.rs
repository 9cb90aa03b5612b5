//! Finds due work in PostgreSQL and wakes its orders. It holds no payment logic, and every process
//! runs one. They take turns at the work, and the order's version decides who acts if two meet.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use payonce_core::{Input, Time};
use payonce_platform::clock;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use super::Orders;
use crate::merchants::{Merchant, Merchants};
use crate::store::{Duty, Lane, Store};

const TICK: Duration = Duration::from_millis(200);
/// A long backlog is slow to read, so most ticks read only recently due work, and one tick in this
/// many reads all of it.
const TICKS_PER_FULL_SCAN: u32 = 15;
const RECENT: Duration = Duration::from_secs(1);
/// For each lane, so that a backlog drains without a stampede and delays no other lane.
const ORDERS_AT_ONCE: u16 = 64;
/// The gap between one lane's compensation retries, so that thousands of sagas stuck on a dead
/// service do not slow other work. A first try never waits for a supervisor.
const COMPENSATION_PACE: Duration = Duration::from_millis(8);

pub struct Supervisor {
    store: Arc<Store>,
    merchants: Arc<Merchants>,
    orders: Arc<Orders>,
    duty: Duty,
    stopping: CancellationToken,
    ticks: u32,
    /// Lanes whose due work is being worked through.
    busy: HashSet<Lane>,
    /// Busy lanes in which more work has fallen due.
    behind: HashSet<Lane>,
}

impl Supervisor {
    pub fn start_all(
        store: &Arc<Store>,
        merchants: &Arc<Merchants>,
        orders: &Arc<Orders>,
        stopping: &CancellationToken,
    ) {
        for duty in [Duty::Polling, Duty::Compensation] {
            let (store, merchants, orders) = (store.clone(), merchants.clone(), orders.clone());
            let (stopping, busy, behind) = (stopping.clone(), HashSet::new(), HashSet::new());
            Self { store, merchants, orders, stopping, duty, ticks: 0, busy, behind }.start();
        }
    }

    fn scan(&mut self, ctx: &mut Context<Self>) {
        if self.stopping.is_cancelled() {
            return ctx.stop();
        }
        let (store, duty, now) = (self.store.clone(), self.duty, clock::timestamp());
        let is_full = self.ticks.is_multiple_of(TICKS_PER_FULL_SCAN);
        let from = if is_full {
            Timestamp::UNIX_EPOCH
        } else {
            Time(now.as_millisecond() - RECENT.as_millis() as i64).into()
        };
        self.ticks = self.ticks.wrapping_add(1);

        let found = async move {
            if duty == Duty::Polling {
                // If this fails, the store logs why, and other due work goes on.
                let _ = store.schedule_calls_in_flight(now).await;
            }
            store.due_lanes(duty, from, now).await
        };
        ctx.spawn(found.into_actor(self).map(|found, supervisor, ctx| {
            match found {
                Ok(lanes) => lanes
                    .into_iter()
                    .for_each(|(lane, since)| supervisor.work_through(lane, since, ctx)),
                // The store has logged why. Only a full scan finds what fell due in an outage.
                Err(_) => supervisor.ticks = 0,
            }
            ctx.run_later(TICK, Self::scan);
        }));
    }

    fn work_through(&mut self, lane: Lane, since: Timestamp, ctx: &mut Context<Self>) {
        if !self.busy.insert(lane.clone()) {
            self.behind.insert(lane);
            return;
        }
        let (store, orders) = (self.store.clone(), self.orders.clone());
        let owner = self.merchants.owner(&lane.merchant);
        let round = wake_due_orders(store, orders, owner, self.duty, lane.clone(), since);
        // A draining process leaves the rest to others, since it might cut off a call that it began.
        let round = self.stopping.clone().run_until_cancelled_owned(round);
        ctx.spawn(round.into_actor(self).map(move |_, supervisor, _| {
            supervisor.busy.remove(&lane);
            if supervisor.behind.remove(&lane) {
                supervisor.ticks = 0;
            }
        }));
    }
}

impl Actor for Supervisor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.scan(ctx);
    }
}

async fn wake_due_orders(
    store: Arc<Store>,
    orders: Arc<Orders>,
    owner: Arc<Merchant>,
    duty: Duty,
    lane: Lane,
    since: Timestamp,
) {
    // Each page is taken only when there is room for it, so that other processes can take the rest.
    let pages = stream::unfold(Some(since), async |since| {
        let now = clock::timestamp();
        let page = store.take_due_orders(&lane, since?, now, ORDERS_AT_ONCE).await.ok()?;
        let next = page.get(usize::from(ORDERS_AT_ONCE) - 1).map(|last| last.since);
        Some((stream::iter(page), next))
    });
    let mut pace = tokio::time::interval(COMPENSATION_PACE);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let turns = stream::poll_fn(|context| match duty {
        Duty::Compensation => pace.poll_tick(context).map(|_| Some(())),
        Duty::Polling => Some(()).into(),
    });
    let due = pages.flatten().zip(turns);
    due.for_each_concurrent(usize::from(ORDERS_AT_ONCE), async |(due, ())| {
        // If this fails, the work stays due and a later scan finds it.
        let _ = orders.submit(&owner, &due.id, Input::Due).await;
    })
    .await;
}
