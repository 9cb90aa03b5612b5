//! The time by PostgreSQL's clock, which all processes share. A process that trusted its own clock
//! could void payments too early, or close a day that has not ended.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use payonce_core::Time;

/// Smaller corrections are routine.
const WARN_AT_SKEW: Duration = Duration::from_secs(2);

/// Adds monotonic time to the last correction, so setting the machine's clock does not move it.
struct Clock {
    started: Instant,
    /// What the time was at `started`, in microseconds since the Unix epoch.
    started_at: AtomicI64,
}

static CLOCK: LazyLock<Clock> = LazyLock::new(|| Clock {
    started: Instant::now(),
    started_at: Timestamp::now().as_microsecond().into(),
});

pub fn now() -> Time {
    at(Instant::now())
}

/// The time at an instant that has passed.
pub fn at(instant: Instant) -> Time {
    Time(microseconds_at(instant).div_euclid(1000))
}

pub fn timestamp() -> Timestamp {
    Timestamp::from_microsecond(microseconds_at(Instant::now())).unwrap_or(Timestamp::MAX)
}

fn microseconds_at(instant: Instant) -> i64 {
    CLOCK.started_at.load(Relaxed).saturating_add(microseconds(instant - CLOCK.started))
}

/// The database read `theirs` between `asked` and now, so the true time is at most one round trip
/// past `theirs`. Our clock moves only if it is outside that range, so a slow answer does no harm.
pub fn correct(theirs: Timestamp, asked: Instant) {
    let (ours, theirs) = (timestamp().as_microsecond(), theirs.as_microsecond());
    let ahead = ours - ours.clamp(theirs, theirs.saturating_add(microseconds(asked.elapsed())));
    CLOCK.started_at.fetch_sub(ahead, Relaxed);

    let error = SignedDuration::from_micros(ahead);
    if error.unsigned_abs() >= WARN_AT_SKEW {
        tracing::warn!(
            secondsAhead = error.as_secs(),
            "this machine's clock differs from the database's, which payonce follows"
        );
    }
}

fn microseconds(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}
