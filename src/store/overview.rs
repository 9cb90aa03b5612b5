//! Lists, searches and counts across all merchants, using only the indexes that checkouts need.

use jiff::Timestamp;
use payonce_core::{OrderId, ReviewReason};
use serde::Serialize;
use tokio_postgres::Row;
use uuid::Uuid;

use super::{Store, created_at, decode, digests};
use crate::error::Error;

/// Bounds a count's cost. The payments left out are due last, such as holds that await a capture.
const OPEN_PAYMENTS_COUNTED: i64 = 50_000;
/// Bounds the memory that counting a long review queue takes.
const STATES_AT_ONCE: i64 = 500;

/// A payment, or an order that has none yet.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    merchant: String,
    order_id: String,
    pub payment_id: Option<Uuid>,
    status: Option<String>,
    saga_state: Option<String>,
    provider: Option<String>,
    amount: Option<i64>,
    currency: Option<String>,
    created_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    matched: Option<String>,
}

/// Payments with work ahead.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenCounts {
    pub payments_open: i64,
    pub payments_unknown: i64,
    pub payments_compensating: i64,
    /// How long ago the most overdue work should have been done.
    pub overdue_seconds: f64,
}

impl Store {
    pub(crate) async fn latest_payments(
        &self,
        merchant: Option<&str>,
        before: Option<Uuid>,
        limit: i64,
    ) -> Result<Vec<Summary>, Error> {
        let sql = concat!(sql!("store/with_merchants"), sql!("store/latest_payments"));
        let rows = self.query(sql, &[&merchant, &before.unwrap_or(Uuid::max()), &limit]).await?;
        Ok(rows.iter().map(summary).collect())
    }

    /// Soonest due first.
    pub(crate) async fn open_payments(
        &self,
        merchant: Option<&str>,
        limit: i64,
    ) -> Result<Vec<Summary>, Error> {
        let rows = self.query(sql!("store/open_payments"), &[&merchant, &limit]).await?;
        Ok(rows.iter().map(summary).collect())
    }

    /// By any id or idempotency key, or by the start of an order id.
    pub(crate) async fn search(&self, text: &str, limit: i64) -> Result<Vec<Summary>, Error> {
        let (order, id) = (OrderId::from_stored(text).key(), text.parse::<Uuid>().ok());
        let sql = concat!(sql!("store/with_merchants"), sql!("store/search"));
        let rows = self
            .query(sql, &[&text, &order.as_str(), &id, &limit, &digests::key_hint(text)])
            .await?;
        Ok(rows.iter().map(|row| Summary { matched: row.get("matched"), ..summary(row) }).collect())
    }

    pub(crate) async fn open_counts(&self) -> Result<OpenCounts, Error> {
        let rows = self.query(sql!("store/open_counts"), &[&OPEN_PAYMENTS_COUNTED]).await?;
        let row = rows.first().ok_or(Error::Internal)?;
        Ok(OpenCounts {
            payments_open: row.get("open"),
            payments_unknown: row.get("unknown"),
            payments_compensating: row.get("compensating"),
            overdue_seconds: row.get("overdue_seconds"),
        })
    }

    /// One for each payment in review. An unreadable one becomes its own case.
    pub(crate) async fn review_reasons(&self) -> Result<Vec<ReviewReason>, Error> {
        let (mut reasons, mut after) = (Vec::new(), Uuid::nil());
        loop {
            let rows = self.query(sql!("store/review_reasons"), &[&after, &STATES_AT_ONCE]).await?;
            for row in &rows {
                let attempt = self.unreadables.decode(row.get("merchant"), row, decode::attempt);
                reasons.extend(attempt.await.ok().and_then(|it| Some(it.review?.reason)));
            }
            let Some(last) = rows.get(STATES_AT_ONCE as usize - 1) else { return Ok(reasons) };
            after = last.get("review_id");
        }
    }
}

fn summary(row: &Row) -> Summary {
    let payment_id: Option<Uuid> = row.get("payment_id");
    Summary {
        merchant: row.get("merchant"),
        order_id: row.get("order_key"),
        payment_id,
        status: row.get("status"),
        saga_state: row.get("saga_state"),
        provider: row.get("provider"),
        amount: row.get("amount"),
        currency: row.get("currency"),
        created_at: payment_id.and_then(created_at),
        matched: None,
    }
}
