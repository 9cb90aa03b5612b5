//! PostgreSQL: where the promises become true. Writes and the hot reads travel in batches.

mod batch;
pub(crate) mod bookkeeping;
mod channel;
mod checks;
mod commit;
mod connections;
mod customers;
mod decode;
mod digests;
mod disk_space;
mod disputes;
mod due;
pub mod events;
mod load;
mod migrate;
mod overview;
mod presence;
pub mod prune;
mod rows;
mod search;
mod statement;
mod unreadable;
mod upgrade;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arc_swap::ArcSwap;
use deadpool_postgres::Pool;
use jiff::Timestamp;
use payonce_core::{MerchantName, Order, OrderId, OrderKey, PaymentId, Rejection};
use payonce_platform::config::DatabaseConfig;
use tokio::runtime::Handle;
use tokio_postgres::Row;
use uuid::Uuid;

use crate::error::Error;
pub(crate) use channel::CONNECTIONS as CONNECTIONS_PER_CHANNEL;
pub use channel::Channel;
pub use commit::{Commit, Write};
pub(crate) use connections::{Connections, Parameters};
pub(crate) use decode::{ShownOrder, ShownPayment};
use disk_space::DiskSpace;
pub(crate) use disputes::{DisputeCounts, DisputeFilter};
pub use due::{DueOrder, Duty, Lane};
pub(crate) use overview::OpenCounts;
use presence::Presence;
pub(crate) use search::PaymentFilter;
pub(crate) use unreadable::UnreadableOrder;
use unreadable::Unreadables;

const SESSION: &str = sql!("store/session");

/// A read misses no journal row if it starts after this returns and stays below that position.
pub(crate) const HORIZON: &str = "select journal_horizon()";

/// How many batches of one kind run at once, so that a slow one does not hold up the next.
const BATCHES_AT_ONCE: usize = 2;

/// One order of one merchant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OrderRef {
    pub merchant: MerchantName,
    pub key: OrderKey,
}

pub struct Store {
    /// For everything but the batches and the heartbeat.
    pub general: Arc<Connections>,
    pub(crate) presence: Presence,
    config: DatabaseConfig,
    channels: ArcSwap<Vec<Arc<Channel>>>,
    disk_space: Arc<DiskSpace>,
    unreadables: Unreadables,
}

impl Store {
    /// Connects on first use. All but its channels' work runs on the calling runtime.
    pub fn new(config: &DatabaseConfig) -> anyhow::Result<Self> {
        let general = Arc::new(Connections::new(config, config.pool_size, SESSION)?);
        Ok(Self {
            unreadables: Unreadables::start(general.clone()),
            general,
            presence: Presence::new(config)?,
            config: config.clone(),
            channels: ArcSwap::default(),
            disk_space: Arc::default(),
        })
    }

    /// Call it for one shard after another, from zero. Past `max_writers`, shards share channels.
    pub fn open_channel(&self, shard: usize, runtime: &Handle) -> anyhow::Result<Arc<Channel>> {
        let mut channels = Vec::clone(&self.channels.load());
        if let Some(shared) = channels.get(shard % self.config.max_writers) {
            return Ok(shared.clone());
        }
        let _on_the_shard = runtime.enter();
        let Self { config, general, disk_space, unreadables, .. } = self;
        let channel = Channel::start(config, general, disk_space.clone(), unreadables.clone());
        let channel = Arc::new(channel?);
        channels.push(channel.clone());
        self.channels.store(channels.into());
        Ok(channel)
    }

    /// Threads take the channels in turn, and each keeps its own so that its reads share batches.
    fn read<T>(&self, read: impl FnOnce(&Channel) -> T) -> T {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static TURN: usize = THREADS.fetch_add(1, Relaxed));
        let channels = self.channels.load();
        read(&channels[TURN.with(|turn| turn % channels.len())])
    }

    /// See [`Channel::order`]. This and the reads below need an open channel.
    pub fn order(
        &self,
        merchant: &MerchantName,
        id: &OrderId,
    ) -> impl Future<Output = Result<Order, Error>> + use<> {
        self.read(|channel| channel.order(merchant, id))
    }

    pub(crate) async fn shown_order(
        &self,
        merchant: &MerchantName,
        id: OrderId,
    ) -> Result<ShownOrder, Error> {
        self.read(|channel| channel.shown_order(merchant, id)).await
    }

    pub(crate) async fn shown_payment(
        &self,
        merchant: &MerchantName,
        id: PaymentId,
    ) -> Result<ShownPayment, Error> {
        match self.read(|channel| channel.payment(merchant, id)).await?.first() {
            Some(row) => self.unreadables.decode(merchant, row, ShownPayment::of).await,
            None => Err(self.why_missing(merchant, "payment", id.0).await),
        }
    }

    pub(crate) async fn order_of_payment(
        &self,
        merchant: &MerchantName,
        id: PaymentId,
    ) -> Result<OrderId, Error> {
        match self.read(|channel| channel.owner(merchant, id)).await?.first() {
            Some(row) => Ok(OrderId::from_stored(row.get("order_key"))),
            None => Err(self.why_missing(merchant, "payment", id.0).await),
        }
    }

    /// Pruned ids are not kept, but an id begins with the time of its creation.
    async fn why_missing(&self, merchant: &str, what: &'static str, id: Uuid) -> Error {
        let Some(created_at) = created_at(id) else { return Rejection::NotFound(what).into() };
        match self.query(sql!("store/pruned_through"), &[&merchant]).await {
            Ok(rows) if rows.iter().any(|row| created_at <= row.get::<_, Timestamp>(0)) => {
                Rejection::Pruned(what).into()
            }
            Ok(_) => Rejection::NotFound(what).into(),
            Err(error) => error,
        }
    }

    /// Runs one statement, planned for these parameters, within five seconds.
    pub(crate) async fn query(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, Error> {
        Ok(self.general.query(sql, parameters).await?)
    }

    /// For work that needs a transaction or a stream.
    pub(crate) fn pool(&self) -> &Pool {
        &self.general.pool
    }

    pub(crate) async fn is_writable(&self) -> bool {
        self.general.is_writable().await && self.disk_space.is_available(&self.general).await
    }
}

fn created_at(id: Uuid) -> Option<Timestamp> {
    let (seconds, nanoseconds) = id.get_timestamp()?.to_unix();
    Timestamp::new(seconds.try_into().ok()?, nanoseconds.try_into().ok()?).ok()
}
