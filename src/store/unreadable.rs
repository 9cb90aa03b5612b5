//! Orders whose stored state does not parse. The first read that meets one makes it a case.

use std::sync::Arc;

use jiff::Timestamp;
use payonce_core::stored::Unreadable;
use payonce_core::{MerchantName, OrderId};
use tokio_postgres::Row;
use uuid::Uuid;

use super::batch::{Batcher, Job};
use super::connections::Connections;
use super::{OrderRef, Store, events};
use crate::error::Error;

pub(crate) struct UnreadableOrder {
    pub review_id: Uuid,
    pub merchant: MerchantName,
    pub id: OrderId,
    pub since: Timestamp,
}

/// Records them in batches, so that a flood of them takes no connection from other work.
#[derive(Clone)]
pub(super) struct Unreadables(Arc<Batcher<OrderRef, ()>>);

impl Unreadables {
    pub fn start(connections: Arc<Connections>) -> Self {
        Self(Batcher::start(connections, open_cases).into())
    }

    pub async fn report(&self, at: OrderRef, why: Unreadable) -> Error {
        if why == Unreadable::Newer {
            return Error::NewerFormat;
        }
        let (merchant, order) = (&*at.merchant, at.key.as_str());
        tracing::error!(merchant, orderId = order, "stored state is unreadable");
        // If this fails, the next read reports it again.
        let _ = self.0.submit(at).await;
        Error::Internal
    }

    /// Decodes `row`, or reports the order in its `order_key` column as unreadable.
    pub async fn decode<T>(
        &self,
        merchant: &str,
        row: &Row,
        decode: impl FnOnce(&Row) -> Result<T, Unreadable>,
    ) -> Result<T, Error> {
        let why = match decode(row) {
            Ok(value) => return Ok(value),
            Err(why) => why,
        };
        let key = OrderId::from_stored(row.get("order_key")).key();
        Err(self.report(OrderRef { merchant: merchant.into(), key }, why).await)
    }
}

async fn open_cases(connections: Arc<Connections>, jobs: Vec<Job<OrderRef, ()>>) {
    let (merchants, keys): (Vec<&str>, Vec<&str>) =
        jobs.iter().map(|job| (&*job.request.merchant, job.request.key.as_str())).unzip();
    if connections.query(sql!("store/note_unreadable"), &[&merchants, &keys]).await.is_ok() {
        jobs.into_iter().for_each(|job| job.finish(Ok(())));
    }
}

impl Store {
    /// Oldest first; with a `review`, only that one.
    pub(crate) async fn unreadable_orders(
        &self,
        review: Option<Uuid>,
        limit: u16,
    ) -> Result<Vec<UnreadableOrder>, Error> {
        let rows =
            self.query(sql!("store/unreadable_orders"), &[&review, &i64::from(limit)]).await?;
        let order = |row: &Row| UnreadableOrder {
            review_id: row.get("review_id"),
            merchant: row.get::<_, &str>("merchant").into(),
            id: OrderId::from_stored(row.get("order_key")),
            since: row.get("since"),
        };
        Ok(rows.iter().map(order).collect())
    }

    pub(crate) async fn count_unreadable_orders(&self) -> Result<i64, Error> {
        let rows = self.query("select count(*) from unreadable_orders", &[]).await?;
        Ok(rows.first().map_or(0, |row| row.get(0)))
    }

    /// Closes its case if the whole order and its events can now be read, and returns whether it did.
    pub(crate) async fn close_if_readable(&self, order: &UnreadableOrder) -> Result<bool, Error> {
        match self.order(&order.merchant, &order.id).await {
            Err(Error::Internal) => return Ok(false),
            read => read?,
        };
        let (merchant, key) = (&*order.merchant, order.id.key());
        let rows = self.query(sql!("store/order_events"), &[&merchant, &key.as_str()]).await?;
        let changes: Vec<_> = rows.iter().map(|row| (merchant, row)).collect();
        let rendered = events::render(&self.general, &changes, usize::MAX).await?;
        if rendered.iter().flatten().any(Option::is_none) {
            return Ok(false);
        }
        self.query("delete from unreadable_orders where review_id = $1", &[&order.review_id])
            .await?;
        Ok(true)
    }
}
