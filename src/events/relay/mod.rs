//! The outbox relay: a supervisor that shares the endpoints out among processes, runs a courier for
//! each one that it holds, and tells it of new events. A lease is only an economy: two couriers for
//! one endpoint repeat events, but lose and reorder none.

mod courier;
mod leases;
mod parking;
mod registration;
mod succession;
mod window;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use anyhow::Context as _;
use payonce_core::Policy;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::courier::Courier;
use self::leases::{Lease, Progress};
use super::endpoint::Endpoint;
use super::{Ended, outbox};
use crate::error::Error;
use crate::gateway::Gateway;
use crate::store::Connections;

/// Most of an event's delay, and two small queries.
const SCAN_EVERY: Duration = Duration::from_millis(40);
/// A crash repeats about this much.
const SAVE_EVERY: Duration = Duration::from_millis(250);
/// Its own, so that a backlog takes none from the API.
const CONNECTIONS: usize = 3;
const SESSION: &str = concat!(
    include_str!("../../../sql/store/session.sql"),
    include_str!("../../../sql/events/session.sql")
);

struct Relay {
    process: Uuid,
    db: Rc<Connections>,
    policy: Policy,
    endpoints: HashMap<Uuid, Arc<Endpoint>>,
    couriers: HashMap<Uuid, Courier>,
    stop: CancellationToken,
    _running: oneshot::Sender<()>,
}

pub async fn start(gateway: &Gateway, stop: &CancellationToken) -> anyhow::Result<Option<Ended>> {
    let endpoints = Endpoint::all(gateway);
    let registered = registration::register(&gateway.store, &endpoints).await;
    registered.context("cannot register the endpoints")?;
    if endpoints.is_empty() {
        return Ok(None);
    }
    let endpoints = endpoints.into_iter().map(|it| (it.id, Arc::new(it))).collect();

    // A pool's connections run on the thread that made it.
    let (arbiter, database) = (Arbiter::new(), gateway.config.database.clone());
    let (made, db) = oneshot::channel();
    arbiter.spawn_fn(move || drop(made.send(Connections::new(&database, CONNECTIONS, SESSION))));
    let db = db.await??;

    let (policy, stop) = (gateway.orders.policy, stop.clone());
    let (_running, ended) = oneshot::channel();
    Relay::start_in_arbiter(&arbiter.handle(), move |_| Relay {
        process: Uuid::new_v4(),
        db: Rc::new(db),
        policy,
        endpoints,
        couriers: HashMap::new(),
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

// A statement that fails has been logged, and the next round makes up for it.
impl Relay {
    fn scan(&mut self, ctx: &mut Context<Self>) {
        let merchants: HashSet<_> =
            self.couriers.values().map(|courier| courier.endpoint.merchant.clone()).collect();
        let news = latest_positions(self.db.clone(), merchants.into_iter().collect());
        ctx.spawn(news.into_actor(self).map(|news, relay, ctx| {
            let (horizon, latest) = news.unwrap_or_default();
            for courier in relay.couriers.values_mut() {
                if let Some(&position) = latest.get(&courier.endpoint.merchant) {
                    courier.announce(position, horizon);
                }
            }
            ctx.run_later(SCAN_EVERY, Self::scan);
        }));
    }

    fn renew_leases(&mut self, ctx: &mut Context<Self>) {
        let is_stopping = self.stop.is_cancelled();
        let offered: Vec<_> = self.endpoints.keys().copied().filter(|_| !is_stopping).collect();
        let progress: Vec<Progress> = self.couriers.values().map(Courier::progress).collect();
        let (db, process) = (self.db.clone(), self.process);
        let renewed = async move {
            let held = leases::renew(&db, process, &offered, &progress).await;
            held.map(|held| (held, progress))
        };
        ctx.spawn(renewed.into_actor(self).map(move |renewed, relay, ctx| {
            if let Ok((held, progress)) = renewed {
                for released in progress.iter().filter(|progress| progress.is_finished) {
                    relay.couriers.remove(&released.endpoint);
                }
                relay.serve(held);
            }
            if is_stopping && relay.couriers.is_empty() {
                return ctx.stop();
            }
            ctx.run_later(SAVE_EVERY, Self::renew_leases);
        }));
    }

    /// Leaves one courier running for each lease, and none besides.
    fn serve(&mut self, leases: Vec<Lease>) {
        let mut earlier = std::mem::take(&mut self.couriers);
        for Lease { endpoint: id, cursor, is_preferred } in leases {
            let Some(endpoint) = self.endpoints.get(&id) else { continue };
            let courier = earlier.remove(&id).unwrap_or_else(|| {
                tracing::info!(endpoint.merchant, endpoint.label, "delivering events");
                Courier::start(self.db.clone(), endpoint.clone(), self.policy, cursor)
            });
            if !is_preferred {
                courier.finish();
            }
            self.couriers.insert(id, courier);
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
    let horizon = outbox::horizon(&db.query(outbox::HORIZON, &[]).await?)?;
    let sql = include_str!("../../../sql/events/heads.sql");
    let rows = db.query(sql, &[&merchants, &horizon]).await?;
    let latest = rows.iter().filter_map(|row| Some((row.get(0), row.get::<_, Option<_>>(1)?)));
    Ok((horizon, latest.collect()))
}
