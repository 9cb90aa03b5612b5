//! The threads that order actors run on.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use actix::{Arbiter, ArbiterHandle};
use payonce_platform::config::MAX_SHARDS;
use serde::Serialize;
use tokio::runtime::Handle;

use crate::error::{Error, invalid};

/// The count only decides where new actors start, so it can change under load with no hand-over.
pub struct Shards {
    state: RwLock<State>,
    next_index: AtomicUsize,
}

#[derive(Default)]
struct State {
    count: usize,
    /// Shards beyond `count` finish their actors, and then idle until the count rises again.
    started: Vec<Arc<Shard>>,
}

pub(super) struct Shard {
    pub arbiter: ArbiterHandle,
    pub actors: AtomicUsize,
    /// Messages sent to its actors and not yet received.
    pub queued: AtomicUsize,
    runtime: OnceLock<Handle>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ShardLoad {
    pub shard: usize,
    /// New actors start here.
    pub accepting: bool,
    pub actors: usize,
    pub queued: usize,
    /// Since the shard started.
    pub busy_seconds: f64,
}

impl Shards {
    /// Without a `count`, half the cores: HTTP workers and the store need the rest.
    pub fn start(count: Option<usize>) -> Result<Self, Error> {
        let shards = Self { state: RwLock::default(), next_index: AtomicUsize::new(0) };
        shards.resize(count.unwrap_or_else(|| half_the_cores().min(MAX_SHARDS)))?;
        Ok(shards)
    }

    pub fn resize(&self, count: usize) -> Result<(), Error> {
        if !(1..=MAX_SHARDS).contains(&count) {
            return Err(invalid(format!("count must be from 1 to {MAX_SHARDS}")));
        }
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        while state.started.len() < count {
            state.started.push(Shard::start());
        }
        state.count = count;
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.read().count
    }

    pub fn loads(&self) -> Vec<ShardLoad> {
        let state = self.read();
        let busy_seconds = |it: &Handle| it.metrics().worker_total_busy_duration(0).as_secs_f64();
        let loads = state.started.iter().enumerate().map(|(index, shard)| ShardLoad {
            shard: index,
            accepting: index < state.count,
            actors: shard.actors.load(Relaxed),
            queued: shard.queued.load(Relaxed),
            busy_seconds: shard.runtime.get().map_or(0.0, busy_seconds),
        });
        loads.filter(|load| load.accepting || load.actors > 0).collect()
    }

    pub(super) fn next(&self) -> Arc<Shard> {
        let state = self.read();
        state.started[self.next_index.fetch_add(1, Relaxed) % state.count].clone()
    }

    fn read(&self) -> std::sync::RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shard {
    fn start() -> Arc<Self> {
        let shard = Arc::new(Self {
            arbiter: Arbiter::new().handle(),
            actors: 0.into(),
            queued: 0.into(),
            runtime: OnceLock::new(),
        });
        let itself = shard.clone();
        shard.arbiter.spawn_fn(move || drop(itself.runtime.set(Handle::current())));
        shard
    }
}

pub fn half_the_cores() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2))
}
