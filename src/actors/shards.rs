//! The threads that order actors run on.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, mpsc};

use actix::{Arbiter, ArbiterHandle};
use arc_swap::ArcSwap;
use payonce_platform::config::MAX_SHARDS;
use serde::Serialize;
use tokio::runtime::Handle;

use super::backlog::Backlog;
use crate::error::{Error, invalid};
use crate::store::{Channel, Store};

/// The count only decides where new actors start, so it can change under load with no hand-over.
pub struct Shards {
    state: ArcSwap<State>,
    /// Locked during a resize.
    store: Mutex<Arc<Store>>,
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
    pub channel: Arc<Channel>,
    pub actors: AtomicUsize,
    /// Messages sent to its actors and not yet received.
    pub queued: AtomicUsize,
    pub backlog: Arc<Backlog>,
    runtime: Handle,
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
    /// Without a `count`, half the cores: HTTP workers need the rest.
    pub fn start(count: Option<usize>, store: Arc<Store>) -> Result<Self, Error> {
        let shards = Self { state: ArcSwap::default(), store: store.into(), next_index: 0.into() };
        shards.resize(count.unwrap_or_else(|| half_the_cores().min(MAX_SHARDS)))?;
        Ok(shards)
    }

    pub fn resize(&self, count: usize) -> Result<(), Error> {
        if !(1..=MAX_SHARDS).contains(&count) {
            return Err(invalid(format!("count must be from 1 to {MAX_SHARDS}")));
        }
        let store = self.store.lock().unwrap_or_else(PoisonError::into_inner);
        let mut started = self.state.load().started.clone();
        while started.len() < count {
            started.push(Shard::start(started.len(), &store).map(Arc::new).map_err(|error| {
                tracing::error!("a shard could not start: {error:#}");
                Error::Internal
            })?);
        }
        self.state.store(State { count, started }.into());
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.state.load().count
    }

    pub fn loads(&self) -> Vec<ShardLoad> {
        let state = self.state.load();
        let loads = state.started.iter().enumerate().map(|(index, shard)| ShardLoad {
            shard: index,
            accepting: index < state.count,
            actors: shard.actors.load(Relaxed),
            queued: shard.queued.load(Relaxed),
            busy_seconds: shard.runtime.metrics().worker_total_busy_duration(0).as_secs_f64(),
        });
        loads.filter(|load| load.accepting || load.actors > 0).collect()
    }

    pub(super) fn next(&self) -> Arc<Shard> {
        let state = self.state.load();
        state.started[self.next_index.fetch_add(1, Relaxed) % state.count].clone()
    }
}

impl Shard {
    fn start(index: usize, store: &Store) -> anyhow::Result<Self> {
        // `payonce tune` knows a shard's thread by this name.
        let thread = Arbiter::builder().name(move |_, _| format!("shard-{index}")).try_build()?;
        let (arbiter, (sender, runtime)) = (thread.handle(), mpsc::channel());
        arbiter.spawn_fn(move || drop(sender.send(Handle::current())));
        let runtime = runtime.recv()?;
        Ok(Self {
            arbiter,
            channel: store.open_channel(index, &runtime)?,
            actors: 0.into(),
            queued: 0.into(),
            backlog: Arc::default(),
            runtime,
        })
    }

    /// A new order would wait too long for its commit.
    pub fn is_behind(&self) -> bool {
        self.backlog.is_too_long_with(self.queued.load(Relaxed))
    }
}

pub fn half_the_cores() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2))
}
