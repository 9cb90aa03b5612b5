//! A heartbeat that reads from the database the time, which other processes run, and whether any has
//! erased an order.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, Guard};
use payonce_core::ProcessId;
use payonce_core::driver::SNAPSHOT_TTL;
use payonce_platform::clock;
use payonce_platform::config::DatabaseConfig;
use tokio::sync::{Mutex, Notify};

use super::{Connections, SESSION, Store};
use crate::error::Error;

/// Well within the three seconds after which a process takes over another's call, and within
/// `SNAPSHOT_TTL`.
const HEARTBEAT_EVERY: Duration = Duration::from_millis(400);
/// How long a click waits for a late heartbeat, before memory answers it anyway.
const HEARTBEAT_WAIT: Duration = Duration::from_millis(500);

pub struct Presence {
    pub process_id: ProcessId,
    /// Its own, so that other work cannot delay a heartbeat.
    connection: Mutex<Connections>,
    heard: ArcSwap<Heard>,
    beat: Notify,
    erasure: Notify,
}

/// What the latest heartbeat found.
#[derive(Clone)]
pub struct Heard {
    /// The other processes that were connected.
    pub peers: Vec<ProcessId>,
    /// A copy of an order from before this may hold something that has been erased.
    pub last_erasure: Instant,
    erasures: Option<i64>,
    /// `None` if the database did not answer.
    asked_at: Option<Instant>,
}

impl Presence {
    pub(super) fn new(config: &DatabaseConfig) -> anyhow::Result<Self> {
        let heard = Heard {
            peers: Vec::new(),
            last_erasure: Instant::now(),
            erasures: None,
            asked_at: None,
        };
        Ok(Self {
            process_id: rand::random(),
            connection: Connections::new(config, 1, SESSION)?.into(),
            heard: ArcSwap::from_pointee(heard),
            beat: Notify::new(),
            erasure: Notify::new(),
        })
    }

    pub fn heard(&self) -> Guard<Arc<Heard>> {
        self.heard.load()
    }

    /// Waits briefly if the heartbeat is late, as after a freeze, so that no erasure is missed.
    pub async fn catch_up(&self) {
        let is_late = || self.heard().asked_at.is_some_and(|at| at.elapsed() >= SNAPSHOT_TTL);
        if is_late() {
            let until = Instant::now() + HEARTBEAT_WAIT;
            loop {
                let beat = self.beat.notified();
                if !is_late() || tokio::time::timeout_at(until.into(), beat).await.is_err() {
                    return;
                }
            }
        }
    }

    /// Resolves once for each heartbeat that finds a new erasure. It serves one caller.
    pub async fn next_erasure(&self) {
        self.erasure.notified().await;
    }

    async fn heartbeat(&self) -> Result<(), Error> {
        let connection = self.connection.lock().await;
        let (us, asked, before) = (self.process_id, Instant::now(), self.heard.load_full());
        let answer = connection.query(sql!("store/presence"), &[&us.cast_signed()]).await;
        let mut heard = Heard { asked_at: None, ..Heard::clone(&before) };
        for row in answer.iter().flatten() {
            clock::correct(row.get("now"), asked);
            heard.peers = row.get("processes");
            heard.peers.retain(|id| *id != us);
            (heard.erasures, heard.asked_at) = (row.get("erasures"), Some(asked));
        }
        let is_erasure = heard.erasures != before.erasures;
        if is_erasure {
            heard.last_erasure = Instant::now();
        }
        self.heard.store(heard.into());
        self.beat.notify_waiters();
        if is_erasure {
            self.erasure.notify_one();
        }
        Ok(answer.map(drop)?)
    }
}

impl Store {
    /// Sets the clock, and keeps it and the peers up to date from then on. Await this before
    /// deciding anything.
    pub(crate) async fn join(self: &Arc<Self>) -> Result<(), Error> {
        // The first heartbeat also opens a connection, so it is too slow to set the clock exactly.
        self.presence.heartbeat().await?;
        self.presence.heartbeat().await?;
        let store = self.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT_EVERY).await;
                // The store logs a failure, and we keep the last clock and peers.
                let _ = store.presence.heartbeat().await;
            }
        });
        Ok(())
    }

    /// Makes every process empty its cache, as the commit of an erasure does.
    pub(crate) async fn announce_erasure(&self) -> Result<(), Error> {
        self.query(sql!("store/announce_erasure"), &[]).await.map(drop)
    }

    /// Resolves once no process that can reach the database answers from a copy of an order that
    /// is older than the latest erasure.
    pub(crate) async fn erasure_has_spread(&self) {
        // By then each has either had a heartbeat, or waits for one.
        let spread = tokio::time::sleep(SNAPSHOT_TTL);
        if self.presence.heartbeat().await.is_err() || !self.presence.heard().peers.is_empty() {
            spread.await;
        }
    }
}
