//! Work that commits have left open, found by when they said it is due.

use jiff::Timestamp;

use super::Store;
use crate::domain::{Name, OrderId, PaymentId, Rejection};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Duty {
    /// Look-ups and retries of sagas that are going forwards or have ended.
    Polling,
    Compensation,
}

pub struct DueOrder {
    pub id: OrderId,
    /// Where the next page begins.
    pub place: (Timestamp, PaymentId),
}

impl Store {
    /// The merchants with work that fell due in this span, each with its oldest.
    pub async fn due_merchants(
        &self,
        duty: Duty,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<Vec<(Name, Timestamp)>, Rejection> {
        let sql = include_str!("../../sql/store/due_merchants.sql");
        let rows = self.general.query(sql, &[&from, &to, &(duty == Duty::Compensation)]).await?;
        Ok(rows
            .iter()
            .map(|row| (row.get::<_, &str>("merchant").into(), row.get("since")))
            .collect())
    }

    pub async fn due_orders(
        &self,
        duty: Duty,
        merchant: &str,
        after: (Timestamp, PaymentId),
        to: Timestamp,
        limit: u16,
    ) -> Result<Vec<DueOrder>, Rejection> {
        let sql = include_str!("../../sql/store/due_orders.sql");
        let compensating = duty == Duty::Compensation;
        let rows = self
            .query(sql, &[&merchant, &after.0, &after.1, &to, &compensating, &i64::from(limit)])
            .await?;
        let due = |row: &tokio_postgres::Row| DueOrder {
            id: OrderId::from_stored(row.get("order_key")),
            place: (row.get("due_at"), row.get("payment_id")),
        };
        Ok(rows.iter().map(due).collect())
    }
}
