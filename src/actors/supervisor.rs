//! Finds due work in PostgreSQL and wakes its orders. It holds no payment logic, and it is safe for
//! every process to run one: the order's version decides who acts.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use payonce_core::{Input, PaymentId, Time};
use payonce_platform::clock;
use tokio_util::sync::CancellationToken;

use super::Orders;
use crate::merchants::{Merchant, Merchants};
use crate::store::{DueOrder, Duty, Lane, Store};

const TICK: Duration = Duration::from_millis(200);
/// Every finished checkout leaves a dead index entry until the next vacuum, so most ticks read only
/// recently due work, and one tick in this many reads all of it.
const TICKS_PER_FULL_SCAN: u32 = 15;
const RECENT: Duration = Duration::from_secs(1);
/// For each lane, so that a backlog drains without a stampede and delays no other lane.
const ORDERS_AT_ONCE: usize = 64;
/// The gap between one lane's compensation retries, so that thousands of sagas stuck on a dead
/// service do not slow other work. A first try never waits for a supervisor.
const COMPENSATION_PACE: Duration = Duration::from_millis(8);
const PAGE: u16 = 1024;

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

        let found = async move { store.due_lanes(duty, from, now).await };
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
    let (mut after, until) = ((since, PaymentId::default()), clock::timestamp());
    while let Ok(page) = store.due_orders(&lane, after, until, PAGE).await {
        let began = tokio::time::Instant::now();
        let wake = async |(due, index): (&DueOrder, u32)| {
            if duty == Duty::Compensation {
                tokio::time::sleep_until(began + COMPENSATION_PACE * index).await;
            }
            // If this fails, the work stays due and a later scan finds it.
            let _ = orders.submit(&owner, &due.id, Input::Due).await;
        };
        stream::iter(page.iter().zip(0..)).for_each_concurrent(ORDERS_AT_ONCE, wake).await;
        match page.get(usize::from(PAGE) - 1) {
            Some(last) => after = last.place,
            None => break,
        }
    }
}
