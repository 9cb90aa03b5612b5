//! One shard's way to the database: its own batches and connections, all on the shard's thread.

use std::sync::Arc;

use payonce_core::{MerchantName, Order, OrderId, PaymentId};
use payonce_platform::config::DatabaseConfig;
use tokio_postgres::Row;

use super::batch::Batcher;
use super::commit::{self, Commit, Write, Writer};
use super::disk_space::DiskSpace;
use super::load::{self, PaymentRef, Refunds};
use super::unreadable::Unreadables;
use super::{BATCHES_AT_ONCE, Connections, OrderRef, ShownOrder, decode};
use crate::error::Error;

const SESSION: &str = concat!(sql!("store/session"), sql!("store/batch_session"));
/// For commits, and as many again for the three kinds of read.
pub const CONNECTIONS: usize = 2 * BATCHES_AT_ONCE;

pub struct Channel {
    writes: Batcher<Write, Commit>,
    orders: Batcher<(OrderRef, Refunds), Vec<Row>>,
    payments: Batcher<PaymentRef, Vec<Row>>,
    owners: Batcher<PaymentRef, Vec<Row>>,
    unreadables: Unreadables,
}

impl Channel {
    /// Connects on first use. Its work runs on the calling runtime.
    pub(super) fn start(
        config: &DatabaseConfig,
        general: &Connections,
        disk_space: Arc<DiskSpace>,
        unreadables: Unreadables,
    ) -> anyhow::Result<Self> {
        let connections = Connections::new(config, CONNECTIONS, SESSION)?;
        let connections = Arc::new(connections.sharing_timeouts_with(general));
        let writer = Writer::new(connections.clone(), disk_space);
        Ok(Self {
            writes: Batcher::start(writer.into(), commit::commit),
            orders: Batcher::start(connections.clone(), load::orders),
            payments: Batcher::start(connections.clone(), load::payments),
            owners: Batcher::start(connections, load::owners),
            unreadables,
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
        let read = self.read_order(merchant, id.clone(), Refunds::Whole);
        async { Ok(read.await?.0) }
    }

    pub(super) fn shown_order(
        &self,
        merchant: &MerchantName,
        id: OrderId,
    ) -> impl Future<Output = Result<ShownOrder, Error>> + use<> {
        let read = self.read_order(merchant, id, Refunds::AmountsOnly);
        async {
            let (order, rows) = read.await?;
            Ok(ShownOrder::of(order, &rows)?)
        }
    }

    pub(super) fn payment(
        &self,
        merchant: &MerchantName,
        id: PaymentId,
    ) -> impl Future<Output = Result<Vec<Row>, Error>> + use<> {
        self.payments.submit((merchant.clone(), id))
    }

    pub(super) fn owner(
        &self,
        merchant: &MerchantName,
        id: PaymentId,
    ) -> impl Future<Output = Result<Vec<Row>, Error>> + use<> {
        self.owners.submit((merchant.clone(), id))
    }

    fn read_order(
        &self,
        merchant: &MerchantName,
        id: OrderId,
        refunds: Refunds,
    ) -> impl Future<Output = Result<(Order, Vec<Row>), Error>> + use<> {
        let at = OrderRef { merchant: merchant.clone(), key: id.key() };
        let (rows, unreadables) =
            (self.orders.submit((at.clone(), refunds)), self.unreadables.clone());
        async move {
            let rows = rows.await?;
            #[cfg(feature = "failpoints")]
            if !rows.is_empty() && refunds == Refunds::Whole {
                fail::fail_point!("order_is_decoded");
            }
            match decode::order(id, &at.key, &rows) {
                Ok(order) => Ok((order, rows)),
                Err(why) => Err(unreadables.report(at, why).await),
            }
        }
    }
}
