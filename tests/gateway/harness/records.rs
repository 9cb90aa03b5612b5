//! Stored records, for tests that need a state which no request can bring about. A path is a list
//! of field numbers and array places, which `crates/core/src/stored/numbers.rs` fixes for good.

use std::ops::Range;

use minicbor::Decoder;
use minicbor::data::Type;
use uuid::Uuid;

use super::Database;

/// Of an attempt.
pub const PROVIDER_KIND: &[u8] = &[5];
pub const API_KEY: &[u8] = &[6];
pub const FIRST_SENT_AT: &[u8] = &[8, 1, 1, 1];
pub const AWAITED_BY: &[u8] = &[8, 1, 6];
const MONEY_VARIANT: &[u8] = &[3, 0];
const MONEY_TIME: &[u8] = &[3, 1];
/// Of a refund.
pub const REFUND_FIRST_SENT_AT: &[u8] = &[4, 1, 1];

/// Variants of `Money`.
const AUTHORIZING: i64 = 1;
const UNKNOWN: i64 = 2;
const HELD: i64 = 4;

pub struct Record {
    id: Uuid,
    bytes: Vec<u8>,
}

impl Database {
    pub async fn attempts(&self) -> Vec<Record> {
        self.records("payment_attempts", "payment_id").await
    }

    /// No gateway may be running, since this takes no new version of the order.
    pub async fn edit_attempts(&self, edit: impl Fn(&mut Record)) {
        self.edit_records("payment_attempts", "payment_id", edit).await;
    }

    pub async fn edit_refunds(&self, edit: impl Fn(&mut Record)) {
        self.edit_records("refunds", "refund_id", edit).await;
    }

    /// Every row of every table, with the text inside records left legible.
    pub async fn contents(&self) -> String {
        let session = self.connect().await;
        session.batch_execute("SET bytea_output = escape").await.unwrap();
        let mut contents = String::new();
        for table in self.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").await
        {
            let all = format!("SELECT it::text FROM {} AS it", table.get::<_, &str>(0));
            for row in session.query(&all, &[]).await.unwrap() {
                contents.extend([row.get(0), "\n"]);
            }
        }
        contents
    }

    async fn records(&self, table: &str, id: &str) -> Vec<Record> {
        let rows = self.rows(&format!("SELECT {id}, record FROM {table}")).await;
        rows.iter().map(|row| Record { id: row.get(0), bytes: row.get(1) }).collect()
    }

    async fn edit_records(&self, table: &str, id: &str, edit: impl Fn(&mut Record)) {
        let session = self.connect().await;
        let update = format!("UPDATE {table} SET record = $2 WHERE {id} = $1");
        for mut record in self.records(table, id).await {
            edit(&mut record);
            session.execute(&update, &[&record.id, &record.bytes]).await.unwrap();
        }
    }
}

impl Record {
    pub fn has(&self, path: &[u8]) -> bool {
        self.find(path).is_some()
    }

    /// Sets an optional field to none.
    pub fn clear(&mut self, path: &[u8]) {
        self.replace(path, None);
    }

    /// Moves a time to 1970, if the record has it.
    pub fn age(&mut self, path: &[u8]) {
        self.replace(path, Some(1000 - self.epoch()));
    }

    /// An authorization that is on its way should have arrived long ago.
    pub fn age_arrival(&mut self) {
        if matches!(self.number(MONEY_VARIANT), Some(AUTHORIZING | UNKNOWN)) {
            self.age(MONEY_TIME);
        }
    }

    /// In milliseconds.
    pub fn hold_expires_at(&self) -> Option<i64> {
        let is_held = self.number(MONEY_VARIANT) == Some(HELD);
        Some(self.epoch() + self.number(MONEY_TIME).filter(|_| is_held)?)
    }

    /// A record counts its times from the time in its id.
    fn epoch(&self) -> i64 {
        (self.id.as_u128() >> 80) as i64
    }

    fn number(&self, path: &[u8]) -> Option<i64> {
        minicbor::decode(&self.bytes[self.find(path)?]).ok()
    }

    fn replace(&mut self, path: &[u8], value: Option<i64>) {
        if let Some(span) = self.find(path) {
            self.bytes.splice(span, minicbor::to_vec(value).unwrap());
        }
    }

    fn find(&self, path: &[u8]) -> Option<Range<usize>> {
        assert_eq!(self.bytes[0], 1, "the paths are those of format 1");
        let mut cbor = Decoder::new(&self.bytes);
        cbor.set_position(1);
        for &step in path {
            let is_map = cbor.datatype().unwrap() == Type::Map;
            let length = if is_map { cbor.map() } else { cbor.array() }.ok()??;
            (0..length).find(|&place| {
                let number = if is_map { cbor.u64().unwrap() } else { place };
                let is_found = number == u64::from(step);
                if !is_found {
                    cbor.skip().unwrap();
                }
                is_found
            })?;
        }
        let start = cbor.position();
        cbor.skip().unwrap();
        Some(start..cbor.position())
    }
}
