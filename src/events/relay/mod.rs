//! The outbox relay. Processes divide the endpoints by leases. Each runs a worker for every endpoint
//! that it leases, and wakes the worker when there are new events. Leases only save work: two
//! workers for one endpoint repeat events, but lose and reorder none.

mod leases;
mod parking;
mod registration;
mod succession;
mod window;
mod worker;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use anyhow::Context as _;
use payonce_core::RetryPolicy;
use payonce_platform::config::DatabaseConfig;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::leases::{Lease, Progress};
use self::worker::Worker;
use super::endpoint::Endpoint;
use super::{Ended, outbox};
use crate::error::Error;
use crate::store::{Connections, Store};

/// This interval is most of an event's delay. Each scan costs two small queries.
const SCAN_EVERY: Duration = Duration::from_millis(40);
/// A crash repeats the deliveries that were made since the last save.
const SAVE_EVERY: Duration = Duration::from_millis(250);
/// The relay has its own pool, so that a backlog takes no connection from the API.
const CONNECTIONS: usize = 3;
const SESSION: &str = concat!(sql!("store/session"), sql!("events/session"));

struct Relay {
    process: Uuid,
    db: Rc<Connections>,
    policy: RetryPolicy,
    endpoints: HashMap<Uuid, Arc<Endpoint>>,
    workers: HashMap<Uuid, Worker>,
    stop: CancellationToken,
    _running: oneshot::Sender<()>,
}

pub async fn start(
    store: &Store,
    database: &DatabaseConfig,
    endpoints: Vec<Endpoint>,
    policy: RetryPolicy,
    stop: &CancellationToken,
) -> anyhow::Result<Option<Ended>> {
    let registered = registration::register(store, &endpoints).await;
    registered.context("cannot register the endpoints")?;
    if endpoints.is_empty() {
        return Ok(None);
    }
    let endpoints = endpoints.into_iter().map(|it| (it.id, Arc::new(it))).collect();

    // A pool's connections run on the thread that made it.
    let arbiter = Arbiter::builder().name(|_, _| "relay".into()).build();
    let database = database.clone();
    let (made, db) = oneshot::channel();
    arbiter.spawn_fn(move || drop(made.send(Connections::new(&database, CONNECTIONS, SESSION))));
    let db = db.await??;

    let stop = stop.clone();
    let (_running, ended) = oneshot::channel();
    Relay::start_in_arbiter(&arbiter.handle(), move |_| Relay {
        process: Uuid::new_v4(),
        db: Rc::new(db),
        policy,
        endpoints,
        workers: HashMap::new(),
        stop,
        _running,
    });
    Ok(Some(ended))
}

impl Actor for Relay {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.renew_leases(ctx);
        self.scan(ctx);
    }
}

// Errors are ignored here: the store logs a failed statement, and the next round repeats it.
impl Relay {
    fn scan(&mut self, ctx: &mut Context<Self>) {
        let merchants: HashSet<_> =
            self.workers.values().map(|worker| worker.endpoint.merchant.clone()).collect();
        let positions = latest_positions(self.db.clone(), merchants.into_iter().collect());
        ctx.spawn(positions.into_actor(self).map(|positions, relay, ctx| {
            let (horizon, latest) = positions.unwrap_or_default();
            for worker in relay.workers.values_mut() {
                if let Some(&position) = latest.get(&worker.endpoint.merchant) {
                    worker.wake_if_new(position, horizon);
                }
            }
            ctx.run_later(SCAN_EVERY, Self::scan);
        }));
    }

    fn renew_leases(&mut self, ctx: &mut Context<Self>) {
        let is_stopping = self.stop.is_cancelled();
        let offered: Vec<_> = self.endpoints.keys().copied().filter(|_| !is_stopping).collect();
        let progress: Vec<Progress> = self.workers.values().map(Worker::progress).collect();
        let (db, process) = (self.db.clone(), self.process);
        let renewed = async move {
            let held = leases::renew(&db, process, &offered, &progress).await;
            held.map(|held| (held, progress))
        };
        ctx.spawn(renewed.into_actor(self).map(move |renewed, relay, ctx| {
            if let Ok((held, progress)) = renewed {
                for released in progress.iter().filter(|progress| progress.is_finished) {
                    relay.workers.remove(&released.endpoint);
                }
                relay.update_workers(held);
            }
            if is_stopping && relay.workers.is_empty() {
                return ctx.stop();
            }
            ctx.run_later(SAVE_EVERY, Self::renew_leases);
        }));
    }

    /// Starts a worker for each new lease, and drops the workers whose lease is gone.
    fn update_workers(&mut self, leases: Vec<Lease>) {
        let mut earlier = std::mem::take(&mut self.workers);
        for Lease { endpoint: id, cursor, is_preferred } in leases {
            let Some(endpoint) = self.endpoints.get(&id) else { continue };
            let worker = earlier.remove(&id).unwrap_or_else(|| {
                tracing::info!(endpoint.merchant, endpoint.label, "delivering events");
                Worker::start(self.db.clone(), endpoint.clone(), self.policy, cursor)
            });
            if !is_preferred {
                worker.finish();
            }
            self.workers.insert(id, worker);
        }
    }
}

/// The horizon, and each merchant's latest position below it.
async fn latest_positions(
    db: Rc<Connections>,
    merchants: Vec<String>,
) -> Result<(i64, HashMap<String, i64>), Error> {
    if merchants.is_empty() {
        return Ok(Default::default());
    }
    let horizon = outbox::horizon(&db).await?;
    let rows = db.query(sql!("events/latest_positions"), &[&merchants, &horizon]).await?;
    let latest = rows.iter().filter_map(|row| Some((row.get(0), row.get::<_, Option<_>>(1)?)));
    Ok((horizon, latest.collect()))
}
