//! Whether the database has room. A full one still answers reads and calls itself writable, so only
//! a commit finds out, and only a write can show that it is over.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::connections::Connections;

/// Anyone may ask for `/readyz`, and must not be able to make us write without limit.
const BETWEEN_TRIALS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Room {
    has_run_out: AtomicBool,
    last_trial: Mutex<Option<Instant>>,
}

impl Room {
    pub fn note_run_out(&self) {
        self.has_run_out.store(true, Relaxed);
    }

    /// Makes a write of its own to find out, since a process that is not ready is sent none.
    pub async fn is_left(&self, connections: &Connections) -> bool {
        if !self.has_run_out.load(Relaxed) {
            return true;
        }
        let Ok(mut last_trial) = self.last_trial.try_lock() else { return false };
        if last_trial.is_some_and(|at| at.elapsed() < BETWEEN_TRIALS) {
            return false;
        }
        *last_trial = Some(Instant::now());
        let trial = connections.query(include_str!("../../sql/store/trial_write.sql"), &[]).await;
        self.has_run_out.store(trial.is_err(), Relaxed);
        trial.is_ok()
    }
}
