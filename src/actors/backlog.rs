//! How long a shard's next change would wait for its commit: the changes ahead of it, times what each
//! has lately taken.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A checkout waits twice, for its claim and for its result.
const LONGEST_WAIT: Duration = Duration::from_millis(80);
/// A shorter backlog is never too long, so a database that pauses under a light load refuses nobody.
const SHORT: usize = 512;
/// The weight of the pace so far, against one new measurement.
const SMOOTHING: u32 = 255;
/// An older pace says nothing about a new burst.
const PACE_HOLDS_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Backlog {
    changes: AtomicUsize,
    pace: Mutex<Option<Pace>>,
}

#[derive(Clone, Copy)]
struct Pace {
    per_change: Duration,
    holds_until: Instant,
}

/// One change in the backlog, until it is dropped.
pub(super) struct Place {
    backlog: Arc<Backlog>,
    ahead: usize,
    /// Only in a backlog long enough to measure. In a short one, the wait is mostly the round trip.
    joined: Option<Instant>,
}

impl Backlog {
    pub fn join(self: &Arc<Self>) -> Place {
        let ahead = self.changes.fetch_add(1, Relaxed);
        Place { backlog: self.clone(), ahead, joined: (ahead >= SHORT / 2).then(Instant::now) }
    }

    /// `queued` more changes are on their way to it.
    pub fn is_too_long_with(&self, queued: usize) -> bool {
        let ahead = self.changes.load(Relaxed).saturating_add(queued);
        ahead > SHORT && self.wait_behind(ahead, Instant::now()) > LONGEST_WAIT
    }

    fn wait_behind(&self, ahead: usize, now: Instant) -> Duration {
        let pace = *self.pace.lock().unwrap_or_else(PoisonError::into_inner);
        let per_change = pace.filter(|pace| now < pace.holds_until).map(|pace| pace.per_change);
        per_change.unwrap_or_default().saturating_mul(ahead.try_into().unwrap_or(u32::MAX))
    }

    fn measure(&self, ahead: usize, waited: Duration, now: Instant) {
        let mut pace = self.pace.lock().unwrap_or_else(PoisonError::into_inner);
        let measured = waited / ahead.try_into().unwrap_or(u32::MAX);
        let so_far =
            pace.filter(|pace| now < pace.holds_until).map_or(measured, |it| it.per_change);
        *pace = Some(Pace {
            per_change: (so_far * SMOOTHING + measured) / (SMOOTHING + 1),
            holds_until: now + PACE_HOLDS_FOR + waited,
        });
    }
}

impl Place {
    /// Its commit has ended.
    pub fn leave(self) {
        if let Some(joined) = self.joined {
            let now = Instant::now();
            self.backlog.measure(self.ahead, now - joined, now);
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.backlog.changes.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_follows_the_recent_pace_and_an_old_pace_is_forgotten() {
        let (backlog, start, ms) = (Backlog::default(), Instant::now(), Duration::from_millis);
        assert_eq!(backlog.wait_behind(2000, start), Duration::ZERO);
        backlog.measure(1000, ms(50), start);
        assert_eq!(backlog.wait_behind(2000, start), ms(100));
        (0..2000).for_each(|_| backlog.measure(1000, ms(10), start));
        assert_eq!(backlog.wait_behind(2000, start).as_millis(), 20);
        assert_eq!(backlog.wait_behind(2000, start + ms(1100)), Duration::ZERO);
    }
}
