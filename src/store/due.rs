//! Finds open work by the due time that its last commit stored.

use jiff::Timestamp;
use payonce_core::{MerchantName, OrderId, PaymentId};
use tokio_postgres::Row;

use super::{Parameters, Store};
use crate::error::Error;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Duty {
    /// Look-ups and retries of sagas that are going forwards or have ended.
    Polling,
    Compensation,
}

/// Sagas that wait for the same party, and so are slow together. No lane waits for another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Lane {
    pub merchant: MerchantName,
    provider: String,
    saga_state: String,
}

pub struct DueOrder {
    pub id: OrderId,
    /// Where the next page begins.
    pub place: (Timestamp, PaymentId),
}

impl Store {
    /// The lanes with work that fell due in this span, each with its earliest due time.
    pub async fn due_lanes(
        &self,
        duty: Duty,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<Vec<(Lane, Timestamp)>, Error> {
        let is_compensation = duty == Duty::Compensation;
        let rows = self.query(sql!("store/due_lanes"), &[&from, &to, &is_compensation]).await?;
        let lane = |row: &Row| Lane {
            merchant: row.get::<_, &str>("merchant").into(),
            provider: row.get("provider"),
            saga_state: row.get("saga_state"),
        };
        Ok(rows.iter().map(|row| (lane(row), row.get("since"))).collect())
    }

    pub async fn due_orders(
        &self,
        lane: &Lane,
        after: (Timestamp, PaymentId),
        to: Timestamp,
        limit: u16,
    ) -> Result<Vec<DueOrder>, Error> {
        let (merchant, limit) = (&*lane.merchant, i64::from(limit));
        let parameters: Parameters =
            &[&merchant, &lane.provider, &lane.saga_state, &after.0, &after.1.0, &to, &limit];
        let rows = self.query(sql!("store/due_orders"), parameters).await?;
        let due = |row: &Row| DueOrder {
            id: OrderId::from_stored(row.get("order_key")),
            place: (row.get("due_at"), PaymentId(row.get("payment_id"))),
        };
        Ok(rows.iter().map(due).collect())
    }
}
