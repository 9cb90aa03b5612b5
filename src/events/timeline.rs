//! One order's changes and events, with the deliveries that an operator skipped.

use jiff::Timestamp;
use payonce_core::{Details, Json, Note, Order, OrderKey};
use serde::Serialize;
use tokio_postgres::Row;
use uuid::Uuid;

use crate::error::Error;
use crate::store::Store;
use crate::store::events::{self, Rendered};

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
    events: Vec<Json>,
}

/// The latest entries before a version, oldest first.
pub async fn read(
    store: &Store,
    merchant: &str,
    order: &OrderKey,
    before: i32,
) -> Result<Vec<Entry>, Error> {
    let (rows, rendered) = fetch(store, merchant, order, before, PAGE).await?;
    Ok(entries(&rows, rendered))
}

/// Every entry up to the order's version. It fails rather than leave out an unreadable event.
pub async fn whole(store: &Store, merchant: &str, order: &Order) -> Result<Vec<Entry>, Error> {
    let (key, before) = (order.id.key(), order.version + 1);
    let (rows, rendered) = fetch(store, merchant, &key, before, i64::MAX).await?;
    if rendered.len() < rows.len() {
        return Err(Error::NewerFormat);
    }
    if rendered.iter().flatten().any(Option::is_none) {
        return Err(Error::Internal);
    }
    Ok(entries(&rows, rendered))
}

/// Newest first.
async fn fetch(
    store: &Store,
    merchant: &str,
    order: &OrderKey,
    before: i32,
    limit: i64,
) -> Result<(Vec<Row>, Vec<Rendered>), Error> {
    let sql = sql!("events/timeline");
    let rows = store.query(sql, &[&merchant, &order.as_str(), &before, &limit]).await?;
    let changes: Vec<_> = rows.iter().map(|row| (merchant, row)).collect();
    let rendered = events::render(&store.general, &changes, usize::MAX).await?;
    if rendered.len() < rows.len() {
        return Err(Error::NewerFormat);
    }
    Ok((rows, rendered))
}

fn entries(rows: &[Row], rendered: Vec<Rendered>) -> Vec<Entry> {
    rows.iter().zip(rendered).rev().map(|(row, events)| entry(row, events)).collect()
}

fn entry(row: &Row, events: Rendered) -> Entry {
    let cancel_reason = Details::load(row.get("cancel_details")).ok().and_then(|it| it.reason);
    Entry {
        version: row.get("version"),
        at: row.get("at"),
        cause: row.get("cause"),
        note: cancel_reason.map(|it| Note::new(it).to_string()).or_else(|| row.get("note")),
        payment_id: row.get("payment_id"),
        status: row.get("status"),
        saga_state: row.get("saga_state"),
        idempotency_key: row.get("idempotency_key"),
        events: events.into_iter().flatten().collect(),
    }
}
