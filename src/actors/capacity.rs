//! How many orders may have an actor, so that one merchant cannot take every slot. With 20,000
//! slots and two merchants, a busy one is refused at 15,000, and each is always allowed 2,500.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::Error;
use crate::merchants::Merchant;

const FEW_ORDERS: usize = 32;

pub(super) struct Capacity {
    active: AtomicUsize,
    /// The active orders that a request started. Due work is not counted; its supervisor bounds it.
    /// So due work goes on under any load, and cannot crowd out checkouts when a provider hangs.
    admitted: AtomicUsize,
    limit: usize,
    equal_share: usize,
    merchants: usize,
}

impl Capacity {
    pub fn new(limit: usize, merchants: usize) -> Self {
        let merchants = merchants.max(1);
        let equal_share = limit.div_ceil(merchants);
        Self { active: 0.into(), admitted: 0.into(), limit, equal_share, merchants }
    }

    pub fn active(&self) -> usize {
        self.active.load(Relaxed)
    }

    /// While the shard or the HTTP worker `is_behind`, only merchants with few active orders get a slot.
    pub fn take(
        &self,
        merchant: &Merchant,
        is_due_work: bool,
        is_behind: bool,
    ) -> Result<(), Error> {
        if !is_due_work {
            let (all, own) = (self.admitted.load(Relaxed), merchant.admitted_orders.load(Relaxed));
            let has_room = all < self.limit / 4 * 3
                || own < self.equal_share.div_ceil(4)
                || (all < self.limit && own < self.equal_share);
            if !has_room {
                return Err(Error::Overloaded("too many orders are in progress"));
            }
            if is_behind && own >= FEW_ORDERS.max(all / self.merchants) {
                return Err(Error::Overloaded("too many orders are waiting"));
            }
            self.admitted.fetch_add(1, Relaxed);
            merchant.admitted_orders.fetch_add(1, Relaxed);
        }
        self.active.fetch_add(1, Relaxed);
        Ok(())
    }

    pub fn give_back(&self, merchant: &Merchant, is_due_work: bool) {
        if !is_due_work {
            self.admitted.fetch_sub(1, Relaxed);
            merchant.admitted_orders.fetch_sub(1, Relaxed);
        }
        self.active.fetch_sub(1, Relaxed);
    }
}
