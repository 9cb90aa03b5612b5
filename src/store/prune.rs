//! Finds old orders and deletes their history. The caller passes its own connection, which has no
//! time limit.

use std::collections::HashMap;

use jiff::Timestamp;
use payonce_core::{MerchantName, Order, OrderId, Pruned};
use postgres_types::ToSql;
use serde::Serialize;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Error, Row};
use uuid::Uuid;

use super::Store;

/// Pruning this many takes some tens of milliseconds, during which events wait.
const PAGE: i64 = 250;
const WALKS: [&str; 2] = [
    concat!(sql!("store/old_payments"), sql!("store/prune_candidates")),
    concat!(sql!("store/old_terms"), sql!("store/prune_candidates")),
];

/// Meets each of a merchant's orders that began before some time once, and reads no newer one.
pub struct Walk<'a> {
    merchant: &'a str,
    left: &'static [&'static str],
    from: Uuid,
    end: Uuid,
}

/// What an order's journal said at one version.
pub struct Candidate {
    pub id: OrderId,
    pub version: i32,
    pub sequence: i32,
    /// Its last change other than an erasure.
    pub changed_at: Timestamp,
    pub last_event_position: Option<i64>,
    pub last_movement_position: Option<i64>,
    pub last_moved_at: Option<Timestamp>,
    pub is_unreadable: bool,
    /// Roughly what it takes in memory.
    pub bytes: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredMovement {
    at: Timestamp,
    #[serde(rename = "type")]
    kind: String,
    payment_id: Option<Uuid>,
    refund_id: Option<Uuid>,
    dispute_id: Option<Uuid>,
    provider: Option<String>,
    amount: i64,
    currency: Option<String>,
}

#[derive(Debug, ToSql)]
#[postgres(name = "prune_write")]
pub struct PruneRow {
    order_key: String,
    version: i32,
    sequence: i32,
    is_cancelled: bool,
    payment_id: Option<Uuid>,
    amount: Option<i64>,
    currency: Option<String>,
    changed_at: Timestamp,
    payment_ids: Vec<Uuid>,
}

impl<'a> Walk<'a> {
    pub fn new(merchant: &'a str, before: Timestamp) -> Self {
        // The lowest UUIDv7 of that millisecond.
        let end = Uuid::from_u128(u128::try_from(before.as_millisecond()).unwrap_or(0) << 80);
        Self { merchant, left: &WALKS, from: Uuid::nil(), end }
    }

    /// Oldest first. A page can be empty before the end.
    pub async fn next_page(&mut self, db: &Client) -> Result<Option<Vec<Candidate>>, Error> {
        let Some((sql, rest)) = self.left.split_first() else { return Ok(None) };
        let rows = db.query(*sql, &[&self.merchant, &self.from, &self.end, &PAGE]).await?;
        match rows.last() {
            Some(last) => self.from = Uuid::from_u128(last.get::<_, Uuid>("age").as_u128() + 1),
            None => (self.left, self.from) = (rest, Uuid::nil()),
        }
        Ok(Some(rows.iter().filter_map(Candidate::from_row).collect()))
    }
}

impl Candidate {
    fn from_row(row: &Row) -> Option<Self> {
        Some(Self {
            version: row.get::<_, Option<i32>>("version")?,
            id: OrderId::from_stored(row.get("order_key")),
            sequence: row.get("sequence"),
            changed_at: row.get("changed_at"),
            last_event_position: row.get("event_position"),
            last_movement_position: row.get("movement_position"),
            last_moved_at: row.get("moved_at"),
            is_unreadable: row.get("is_unreadable"),
            bytes: row.get("bytes"),
        })
    }
}

impl PruneRow {
    /// `None` unless the order is at rest.
    pub fn of(order: &Order, changed_at: Timestamp) -> Option<Self> {
        let Order { id, version, sequence, pruned, .. } = order.after_pruning()?;
        let paid = match &pruned {
            Some(Pruned::Paid { payment, amount, currency }) => Some((payment, amount, currency)),
            _ => None,
        };
        let payment_ids: Vec<_> = order.attempts.iter().map(|attempt| attempt.id.0).collect();
        // An id's time comes from its process's clock, which can be ahead of the change's.
        let refunds = order.attempts.iter().flat_map(|attempt| &attempt.tender.refunds);
        let ids = refunds.map(|refund| refund.id.0).chain(payment_ids.iter().copied());
        let made_at = |id: Uuid| Timestamp::from_millisecond((id.as_u128() >> 80) as i64).ok();
        Some(Self {
            order_key: id.key().to_string(),
            version,
            sequence,
            is_cancelled: pruned == Some(Pruned::Cancelled),
            payment_id: paid.map(|(payment, ..)| payment.0),
            amount: paid.map(|(_, amount, _)| amount.get()),
            currency: paid.map(|(.., currency)| currency.to_string()),
            changed_at: ids.filter_map(made_at).fold(changed_at, Timestamp::max),
            payment_ids,
        })
    }
}

/// Returns how many were pruned. The rest have changed since they were read, or are changing now.
pub async fn prune(db: &Client, merchant: &str, rows: &[&PruneRow]) -> Result<usize, Error> {
    const CONTENDED: [SqlState; 2] =
        [SqlState::LOCK_NOT_AVAILABLE, SqlState::T_R_DEADLOCK_DETECTED];
    match db.query_one(sql!("store/prune"), &[&merchant, &rows]).await {
        Ok(row) => Ok(row.get::<_, i32>(0).unsigned_abs() as usize),
        Err(error) if error.code().is_some_and(|code| CONTENDED.contains(code)) => Ok(0),
        Err(error) => Err(error),
    }
}

/// By order key, oldest first.
pub async fn movements(
    db: &Client,
    merchant: &str,
    keys: &[&str],
) -> Result<HashMap<String, Vec<StoredMovement>>, Error> {
    let mut movements: HashMap<_, Vec<_>> = HashMap::new();
    for row in db.query(sql!("store/order_movements"), &[&merchant, &keys]).await? {
        movements.entry(row.get("order_key")).or_default().push(StoredMovement {
            at: row.get("at"),
            kind: row.get("kind"),
            payment_id: row.get("payment_id"),
            refund_id: row.get("refund_id"),
            dispute_id: row.get("dispute_id"),
            provider: row.get("provider"),
            amount: row.get("amount"),
            currency: row.get("currency"),
        });
    }
    Ok(movements)
}

/// Frees the deleted rows' space for new ones, as gently as autovacuum would.
pub async fn vacuum(db: &Client) -> Result<(), Error> {
    db.batch_execute("set vacuum_cost_delay = '2ms'").await?;
    db.batch_execute(sql!("store/vacuum")).await
}

impl Store {
    /// Every merchant that has or had orders, configured or not.
    pub(crate) async fn merchants_with_history(
        &self,
    ) -> Result<Vec<MerchantName>, crate::error::Error> {
        let rows = self.query(sql!("store/merchants_with_history"), &[]).await?;
        Ok(rows.iter().map(|row| row.get::<_, &str>(0).into()).collect())
    }
}
