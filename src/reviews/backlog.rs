//! What is unfinished, read from the database, so that every process reports the same.

use std::collections::BTreeMap;

use payonce_core::ReviewReason;
use serde::Serialize;

use super::{Reviews, UNREADABLE};
use crate::error::Error;
use crate::store::OpenCounts;

/// Reported at zero too, so that an alert's series exists before it is needed.
const REASONS: [ReviewReason; 6] = [
    ReviewReason::PaymentUnknown,
    ReviewReason::CompensationFailed,
    ReviewReason::RefundUnresolved,
    ReviewReason::SagaStalled,
    ReviewReason::LateCharge,
    ReviewReason::ConfigurationMissing,
];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backlog {
    #[serde(flatten)]
    pub open: OpenCounts,
    /// Cases of every kind.
    pub reviews_open: i64,
    /// Payments' cases, by reason.
    pub payment_reviews: BTreeMap<&'static str, i64>,
    pub outbox_oldest_seconds: f64,
}

impl Reviews {
    pub async fn backlog(&self) -> Result<Backlog, Error> {
        let Self { store, deliveries, books, .. } = self;
        // One after another, so that monitoring never takes more than one of the pool's connections.
        let open = store.open_counts().await?;
        let mut payment_reviews = BTreeMap::from(REASONS.map(|reason| (reason.into(), 0)));
        for reason in store.review_reasons().await? {
            *payment_reviews.entry(reason.into()).or_default() += 1;
        }
        payment_reviews.insert(UNREADABLE, store.count_unreadable_orders().await?);
        let other_cases = deliveries.count_cases().await? + books.count_cases().await?;
        Ok(Backlog {
            open,
            reviews_open: payment_reviews.values().sum::<i64>() + other_cases,
            payment_reviews,
            outbox_oldest_seconds: deliveries.oldest_pending_seconds().await?,
        })
    }
}
