//! The time, by PostgreSQL's clock: the one that all processes share. A process that went by its own
//! would void payments that are still in time, and close days that have not ended.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use payonce_core::Time;

/// Smaller corrections are routine.
const WORTH_A_WARNING: Duration = Duration::from_secs(2);

/// Counts on from its last correction, so it does not jump when the machine's clock is set.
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
    timestamp().into()
}

pub fn timestamp() -> Timestamp {
    let now = CLOCK.started_at.load(Relaxed).saturating_add(microseconds(CLOCK.started.elapsed()));
    Timestamp::from_microsecond(now).unwrap_or(Timestamp::MAX)
}

/// The database read `theirs` at some moment since `asked`. Moves our clock no further than that
/// proves necessary, so a slow answer does not disturb it.
pub fn correct(theirs: Timestamp, asked: Instant) {
    let (ours, theirs) = (timestamp().as_microsecond(), theirs.as_microsecond());
    let ahead = ours - ours.clamp(theirs, theirs.saturating_add(microseconds(asked.elapsed())));
    CLOCK.started_at.fetch_sub(ahead, Relaxed);

    let error = SignedDuration::from_micros(ahead);
    if error.unsigned_abs() >= WORTH_A_WARNING {
        tracing::warn!(
            secondsAhead = error.as_secs(),
            "this machine's clock differs from the database's, which payonce follows"
        );
    }
}

fn microseconds(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}
