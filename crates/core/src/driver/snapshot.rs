//! Which clicks a copy of an order can answer by itself, with neither a driver nor the database.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Answered;
use crate::{Awaited, Checkout, Order, OrderStatus, Recognition, Rejection};

/// Another process may have moved an order on, so "in progress" and "paid" are believed this long.
pub const SNAPSHOT_TTL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Snapshot {
    pub order: Arc<Order>,
    /// A moment at which `order` was the latest.
    pub confirmed_at: Instant,
}

pub enum Recalled {
    Answer(Result<Answered, Rejection>),
    /// The order was paid, so the click loses for good. It may since have been cancelled, so the
    /// owner reads it again, and gives this rejection if that read fails or is slow.
    WasPaid(Rejection),
    Nothing,
}

impl Snapshot {
    /// `has_driver`: this process is driving the order. If not, "in progress" is not believed,
    /// since we would not hear when another process finishes the order.
    pub fn recall(self, checkout: &Checkout, has_driver: bool, now: Instant) -> Recalled {
        let Self { order, confirmed_at } = self;
        let is_recent = is_recent(confirmed_at, now);
        let is_paid = order.status() == OrderStatus::Paid;
        match order.recognize(checkout, is_paid || (is_recent && has_driver)) {
            Recognition::Repeat(attempt) if let Some(answer) = attempt.checkout_answer() => {
                let (reply, awaited) = (answer.into(), Awaited::Checkout(attempt.id));
                Recalled::Answer(Ok(Answered { reply, awaited, replayed: true, order }))
            }
            Recognition::Rejected(Rejection::KeyReused) => {
                Recalled::Answer(Err(Rejection::KeyReused))
            }
            // Even a 403 needs the read: a `PUT` in another process may have made the secret.
            Recognition::Rejected(why) if is_paid && !is_recent => Recalled::WasPaid(why),
            Recognition::Rejected(why) => Recalled::Answer(Err(why)),
            Recognition::Repeat(_) | Recognition::Nothing => Recalled::Nothing,
        }
    }
}

pub(super) fn is_recent(confirmed_at: Instant, now: Instant) -> bool {
    now - confirmed_at < SNAPSHOT_TTL
}
