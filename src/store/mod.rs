//! PostgreSQL: where the promises become true. Writes and the hot reads travel in batches.

mod batch;
pub(crate) mod bookkeeping;
mod checks;
mod commit;
mod connections;
mod decode;
mod disk_space;
mod due;
mod load;
mod migrate;
mod overview;
mod presence;
mod rows;
mod search;
mod unreadable;

use std::sync::{Arc, RwLock};

use deadpool_postgres::Pool;
use payonce_core::{MerchantName, Order, OrderId, OrderKey, PaymentId, ProcessId, Rejection};
use payonce_platform::config::DatabaseConfig;
use tokio_postgres::Row;

use crate::error::Error;
use batch::Batcher;
pub use commit::{Commit, Write};
pub(crate) use connections::{Connections, Parameters};
pub(crate) use decode::{ShownOrder, ShownPayment};
use disk_space::DiskSpace;
pub use due::{DueOrder, Duty, Lane};
use load::{PaymentRef, Refunds};
pub(crate) use overview::OpenCounts;
pub(crate) use search::PaymentFilter;
pub(crate) use unreadable::UnreadableOrder;
use unreadable::Unreadables;

const SESSION: &str = sql!("store/session");
const BATCH_SESSION: &str = concat!(sql!("store/session"), sql!("store/batch_session"));

/// A read misses no journal row if it starts after this returns and stays below that position.
pub(crate) const HORIZON: &str = "select journal_horizon()";

/// How many batches of one kind run at once, so that a slow one does not hold up the next.
const BATCHES_AT_ONCE: usize = 2;
/// Commits and the three kinds of read are seldom all slow together.
const BATCH_CONNECTIONS: usize = 3 * BATCHES_AT_ONCE;

/// One order of one merchant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OrderRef {
    pub merchant: MerchantName,
    pub key: OrderKey,
}

pub struct Store {
    /// For everything but the batches.
    pub(crate) general: Connections,
    disk_space: Arc<DiskSpace>,
    writes: Batcher<Write, Commit>,
    orders: Batcher<(OrderRef, Refunds), Option<Row>>,
    payments: Batcher<PaymentRef, Option<Row>>,
    owners: Batcher<PaymentRef, Option<Row>>,
    unreadables: Unreadables,
    process_id: ProcessId,
    peers: RwLock<Arc<[ProcessId]>>,
}

impl Store {
    /// Connects on first use. The store's work runs on the calling runtime.
    pub fn new(config: &DatabaseConfig) -> anyhow::Result<Self> {
        let batches = Arc::new(Connections::new(config, BATCH_CONNECTIONS, BATCH_SESSION)?);
        let disk_space = Arc::<DiskSpace>::default();
        let writer = commit::Writer::new(batches.clone(), disk_space.clone());
        Ok(Self {
            general: Connections::new(config, config.pool_size, SESSION)?,
            disk_space,
            writes: Batcher::start(writer.into(), commit::commit),
            orders: Batcher::start(batches.clone(), load::orders),
            payments: Batcher::start(batches.clone(), load::payments),
            owners: Batcher::start(batches.clone(), load::owners),
            unreadables: Unreadables::start(batches),
            process_id: rand::random(),
            peers: RwLock::default(),
        })
    }

    /// Resolves only once the outcome is certain: after an error, nothing was written.
    pub fn commit(&self, write: Write) -> impl Future<Output = Result<Commit, Error>> + use<> {
        self.writes.submit(write)
    }

    /// The order as committed; at version zero if nothing has happened to it.
    pub fn order(
        &self,
        merchant: &MerchantName,
        id: &OrderId,
    ) -> impl Future<Output = Result<Order, Error>> + use<> {
        let at = OrderRef { merchant: merchant.clone(), key: id.key() };
        let row = self.orders.submit((at.clone(), Refunds::Whole));
        let (id, unreadables) = (id.clone(), self.unreadables.clone());
        async move {
            let Some(row) = row.await? else { return Ok(Order::new(id)) };
            #[cfg(feature = "failpoints")]
            fail::fail_point!("order_is_decoded");
            let Ok(order) = decode::order(id, &row) else {
                return Err(unreadables.report(at).await);
            };
            Ok(order)
        }
    }

    pub(crate) async fn shown_order(
        &self,
        merchant: &MerchantName,
        id: OrderId,
    ) -> Result<ShownOrder, Error> {
        let at = OrderRef { merchant: merchant.clone(), key: id.key() };
        let row = self.orders.submit((at.clone(), Refunds::AmountsOnly)).await?;
        let Ok(order) = ShownOrder::of(id, &row.ok_or(Rejection::NotFound("order"))?) else {
            return Err(self.unreadables.report(at).await);
        };
        Ok(order)
    }

    pub(crate) async fn shown_payment(
        &self,
        merchant: &MerchantName,
        id: PaymentId,
    ) -> Result<ShownPayment, Error> {
        let row = self.payments.submit((merchant.clone(), id)).await?;
        let row = row.ok_or(Rejection::NotFound("payment"))?;
        self.unreadables.decode(merchant, &row, ShownPayment::of).await
    }

    pub(crate) async fn order_of_payment(
        &self,
        merchant: &MerchantName,
        id: PaymentId,
    ) -> Result<OrderId, Error> {
        let row = self.owners.submit((merchant.clone(), id)).await?;
        Ok(OrderId::from_stored(row.ok_or(Rejection::NotFound("payment"))?.get("order_key")))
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
