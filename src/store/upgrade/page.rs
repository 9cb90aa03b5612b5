//! Reads 0.1.0's tables in pages of whole orders.

use std::collections::BTreeMap;

use deadpool_postgres::ClientWrapper;
use tokio_postgres::Row;

use super::failed;
use crate::store::Parameters;

/// A page ends with the order that has its 1,000th journal row. Every attempt and refund has such
/// rows, so even with 16 KB of metadata in each state, answer and event, a page is about 25 MB.
const CHANGES_PER_PAGE: i64 = 1000;

/// A page is a small part of its tables, whatever their statistics say.
const SESSION: &str = "set statement_timeout = 0; set enable_seqscan = off;
    set max_parallel_workers_per_gather = 0";

/// An order's place in the copy. The default comes before all.
#[derive(Default)]
pub struct Place {
    order_key: String,
    merchant: String,
}

pub struct Reader {
    client: ClientWrapper,
    /// `None` after the last page.
    after: Option<Place>,
}

pub struct Page {
    changes: Vec<Row>,
    attempts: Vec<Row>,
    refunds: Vec<Row>,
    terms: Vec<Row>,
}

#[derive(Default)]
pub struct OrderRows<'a> {
    /// Oldest first.
    pub changes: Vec<&'a Row>,
    pub attempts: Vec<&'a Row>,
    pub refunds: Vec<&'a Row>,
    pub terms: Option<&'a Row>,
}

impl Place {
    pub fn of(row: &Row) -> Self {
        Self { order_key: row.get("order_key"), merchant: row.get("merchant") }
    }
}

impl Reader {
    pub async fn new(client: ClientWrapper, after: Option<Place>) -> anyhow::Result<Self> {
        client.batch_execute(SESSION).await.map_err(failed)?;
        Ok(Self { client, after: Some(after.unwrap_or_default()) })
    }

    pub async fn next_page(&mut self) -> anyhow::Result<Option<Page>> {
        let Some(Place { order_key, merchant }) = self.after.take() else { return Ok(None) };
        let start: Parameters = &[&order_key, &merchant, &(CHANGES_PER_PAGE - 1)];
        let end = self.query(sql!("store/upgrade_page_end"), start).await?.first().map(Place::of);

        let (last_key, last_merchant) =
            end.as_ref().map(|it| (&it.order_key, &it.merchant)).unzip();
        let range: Parameters = &[&order_key, &merchant, &last_key, &last_merchant];
        let (changes, attempts, refunds, terms) = tokio::try_join!(
            self.query(sql!("store/upgrade_read_journal"), range),
            self.query(sql!("store/upgrade_read_attempts"), range),
            self.query(sql!("store/upgrade_read_refunds"), range),
            self.query(sql!("store/upgrade_read_orders"), range),
        )?;
        self.after = end;
        Ok(Some(Page { changes, attempts, refunds, terms }))
    }

    async fn query(&self, sql: &str, parameters: Parameters<'_>) -> anyhow::Result<Vec<Row>> {
        let statement = self.client.prepare_cached(sql).await.map_err(failed)?;
        self.client.query(&statement, parameters).await.map_err(failed)
    }
}

impl Page {
    /// By order key and merchant, so that the new indexes by order grow only at their end.
    pub fn orders(&self) -> BTreeMap<(&str, &str), OrderRows<'_>> {
        fn place(row: &Row) -> (&str, &str) {
            (row.get("order_key"), row.get("merchant"))
        }
        let mut orders = BTreeMap::<_, OrderRows>::new();
        self.changes.iter().for_each(|row| orders.entry(place(row)).or_default().changes.push(row));
        self.attempts
            .iter()
            .for_each(|row| orders.entry(place(row)).or_default().attempts.push(row));
        self.refunds.iter().for_each(|row| orders.entry(place(row)).or_default().refunds.push(row));
        self.terms.iter().for_each(|row| orders.entry(place(row)).or_default().terms = Some(row));
        for order in orders.values_mut() {
            order.changes.sort_by_cached_key(|row| row.get::<_, i32>("version"));
        }
        orders
    }
}
