//! A heartbeat that reads from the database the time and which other processes run.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use payonce_core::ProcessId;
use payonce_platform::clock;

use super::Store;
use crate::error::Error;

/// Well within the three seconds after which a process takes over another's call.
const HEARTBEAT_EVERY: Duration = Duration::from_millis(500);

impl Store {
    pub(crate) fn process_id(&self) -> ProcessId {
        self.process_id
    }

    /// The other processes that were connected a moment ago.
    pub(crate) fn peers(&self) -> Arc<[ProcessId]> {
        self.peers.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Sets the clock, and keeps it and the peers up to date from then on. Await this before
    /// deciding anything.
    pub(crate) async fn join(self: &Arc<Self>) -> Result<(), Error> {
        // The first heartbeat also opens a connection, so it is too slow to set the clock exactly.
        self.heartbeat().await?;
        self.heartbeat().await?;
        let store = self.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT_EVERY).await;
                // The store logs a failure, and we keep the last clock and peers.
                let _ = store.heartbeat().await;
            }
        });
        Ok(())
    }

    async fn heartbeat(&self) -> Result<(), Error> {
        let (us, asked) = (self.process_id, Instant::now());
        for row in self.query(sql!("store/presence"), &[&us.cast_signed()]).await? {
            clock::correct(row.get("now"), asked);
            let all: Vec<ProcessId> = row.get("processes");
            let peers = all.into_iter().filter(|id| *id != us).collect();
            *self.peers.write().unwrap_or_else(PoisonError::into_inner) = peers;
        }
        Ok(())
    }
}
