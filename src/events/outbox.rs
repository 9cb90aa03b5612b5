//! The journal, read as one stream of events for each merchant.

use std::sync::Arc;

use jiff::Timestamp;
use payonce_core::Json;
use serde::Deserialize;
use tokio_postgres::Row;
use uuid::Uuid;

use crate::error::Error;
use crate::store::{Connections, HORIZON, Parameters, events};

/// A page ends with the change that brings it to this size. 1,000 ordinary events fit.
const PAGE_BYTES: usize = 1 << 20;

/// Where an event stands in its merchant's stream. The default comes before all of them.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub position: i64,
    pub order_key: Arc<str>,
    pub sequence: i32,
}

#[derive(Clone)]
pub struct Entry {
    pub cursor: Cursor,
    pub at: Timestamp,
    /// `None` if it cannot be read.
    pub json: Option<Json>,
    /// Its order is waiting for a retry at [`Page::endpoint`].
    pub is_parked: bool,
}

/// The events after a cursor. `size` counts changes, each of which has one event or more.
pub struct Page<'a> {
    pub merchant: &'a str,
    pub after: &'a Cursor,
    pub horizon: i64,
    pub size: i64,
    pub endpoint: Option<Uuid>,
}

pub struct Entries {
    pub entries: Vec<Entry>,
    /// The page reached `size` or `PAGE_BYTES`, so more may follow below the horizon.
    pub is_full: bool,
}

/// The fields of an event that say what it is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EventHeader<'a> {
    pub id: &'a str,
    #[serde(rename = "type")]
    pub kind: &'a str,
}

impl Cursor {
    pub fn from_row(row: &Row) -> Self {
        Self {
            position: row.get("position"),
            order_key: row.get::<_, &str>("order_key").into(),
            sequence: row.get("sequence"),
        }
    }
}

impl Page<'_> {
    pub async fn read(&self, db: &Connections) -> Result<Entries, Error> {
        let Self { merchant, after, horizon, size, endpoint } = self;
        let Cursor { position, order_key, sequence } = after;
        let order = &&**order_key;
        let with: Parameters = &[merchant, position, order, sequence, horizon, size, endpoint];
        let rows = db.query(sql!("events/page"), with).await?;

        let changes: Vec<_> = rows.iter().map(|row| (*merchant, row)).collect();
        let rendered = events::render(db, &changes, PAGE_BYTES).await?;
        let is_full = rendered.len() < rows.len() || rows.len() as i64 >= *size;

        let mut entries = Vec::with_capacity(rendered.len());
        for (row, events) in rows.iter().zip(rendered) {
            let last = Cursor::from_row(row);
            let (at, is_parked) = (row.get("at"), row.get("is_parked"));
            let sequences = last.sequence + 1 - events.len() as i32..;
            for (sequence, json) in sequences.zip(events) {
                let cursor = Cursor { sequence, ..last.clone() };
                if cursor > *self.after {
                    entries.push(Entry { cursor, at, json, is_parked });
                }
            }
        }
        Ok(Entries { entries, is_full })
    }
}

pub async fn horizon(db: &Connections) -> Result<i64, Error> {
    db.query(HORIZON, &[]).await?.first().map(|row| row.get(0)).ok_or(Error::Internal)
}
