//! Whether the database has free space. A full one still answers reads and reports itself writable,
//! so we learn that it is full from a failed commit, and that it has recovered from a trial write.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::connections::Connections;

/// Anyone may ask for `/readyz`, and must not be able to make us write without limit.
const TRIAL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct DiskSpace {
    is_full: AtomicBool,
    last_trial: Mutex<Option<Instant>>,
}

impl DiskSpace {
    pub fn note_full(&self) {
        self.is_full.store(true, Relaxed);
    }

    /// Makes a trial write, since a process that is not ready gets no requests that would write.
    pub async fn is_available(&self, connections: &Connections) -> bool {
        if !self.is_full.load(Relaxed) {
            return true;
        }
        let Ok(mut last_trial) = self.last_trial.try_lock() else { return false };
        if last_trial.is_some_and(|at| at.elapsed() < TRIAL_INTERVAL) {
            return false;
        }
        *last_trial = Some(Instant::now());
        let trial = connections.query(sql!("store/trial_write"), &[]).await;
        self.is_full.store(trial.is_err(), Relaxed);
        trial.is_ok()
    }
}
