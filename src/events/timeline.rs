//! One order's changes and events, with the deliveries that an operator skipped.

use jiff::Timestamp;
use payonce_core::OrderKey;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio_postgres::Row;
use uuid::Uuid;

use crate::error::Error;
use crate::store::Store;

const PAGE: i64 = 1000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    version: i32,
    at: Timestamp,
    cause: String,
    note: Option<String>,
    payment_id: Option<Uuid>,
    status: Option<String>,
    saga_state: Option<String>,
    idempotency_key: Option<String>,
    events: Vec<Box<RawValue>>,
}

/// The latest entries before a version, oldest first.
pub async fn read(
    store: &Store,
    merchant: &str,
    order: &OrderKey,
    before: i32,
) -> Result<Vec<Entry>, Error> {
    let rows =
        store.query(sql!("events/timeline"), &[&merchant, &order.as_str(), &before, &PAGE]).await?;
    Ok(rows.iter().rev().map(entry).collect())
}

fn entry(row: &Row) -> Entry {
    let events = row.get::<_, Option<Vec<&str>>>("events").unwrap_or_default();
    Entry {
        version: row.get("version"),
        at: row.get("at"),
        cause: row.get("cause"),
        note: row.get("note"),
        payment_id: row.get("payment_id"),
        status: row.get("status"),
        saga_state: row.get("saga_state"),
        idempotency_key: row.get("key"),
        events: events.into_iter().filter_map(|event| serde_json::from_str(event).ok()).collect(),
    }
}
