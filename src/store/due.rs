//! Finds open work by the due time that its last commit stored.

use std::time::Duration;

use jiff::Timestamp;
use payonce_core::{MerchantName, OrderId, Time};
use tokio_postgres::Row;

use super::{Parameters, Store};
use crate::error::Error;

/// How long other processes leave work alone once one has taken it. Taking it again is harmless.
const LEASE: Duration = Duration::from_secs(2);
/// Rows of `calls_in_flight` in one statement. Each lists at most a batch of payments.
const LISTS_AT_ONCE: i64 = 32;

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
    pub since: Timestamp,
}

impl Store {
    /// Makes due work of the calls that should have been answered by `now`, and were not.
    pub async fn schedule_calls_in_flight(&self, now: Timestamp) -> Result<(), Error> {
        loop {
            let rows = self.query(sql!("store/schedule_calls"), &[&now, &LISTS_AT_ONCE]).await?;
            if rows.iter().all(|row| row.get::<_, i64>(0) < LISTS_AT_ONCE) {
                return Ok(());
            }
        }
    }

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

    /// Takes a lane's work that fell due from `since` to `now`, longest due first.
    pub async fn take_due_orders(
        &self,
        lane: &Lane,
        since: Timestamp,
        now: Timestamp,
        limit: u16,
    ) -> Result<Vec<DueOrder>, Error> {
        let (merchant, limit) = (&*lane.merchant, i64::from(limit));
        let until = Timestamp::from(Time::from(now) + LEASE);
        let parameters: Parameters =
            &[&merchant, &lane.provider, &lane.saga_state, &since, &now, &limit, &until];
        let rows = self.query(sql!("store/take_due_orders"), parameters).await?;
        let due = |row: &Row| DueOrder {
            id: OrderId::from_stored(row.get("order_key")),
            since: row.get("wake_at"),
        };
        Ok(rows.iter().map(due).collect())
    }
}
