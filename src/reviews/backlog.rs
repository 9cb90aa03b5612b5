//! What is unfinished, read from the database, so that every process reports the same.

use std::collections::BTreeMap;

use payonce_core::ReviewReason;
use serde::Serialize;
use strum::VariantArray;

use super::{Reviews, UNREADABLE};
use crate::error::Error;
use crate::store::{DisputeCounts, OpenCounts};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backlog {
    #[serde(flatten)]
    pub open: OpenCounts,
    #[serde(flatten)]
    pub disputes: DisputeCounts,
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
        // Reported at zero too, so that an alert's series exists before it is needed.
        let mut payment_reviews: BTreeMap<&str, i64> =
            ReviewReason::VARIANTS.iter().map(|reason| (reason.into(), 0)).collect();
        for reason in store.review_reasons().await? {
            *payment_reviews.entry(reason.into()).or_default() += 1;
        }
        payment_reviews.insert(UNREADABLE, store.count_unreadable_orders().await?);
        let other_cases = deliveries.count_cases().await? + books.count_cases().await?;
        Ok(Backlog {
            open,
            disputes: store.dispute_counts().await?,
            reviews_open: payment_reviews.values().sum::<i64>() + other_cases,
            payment_reviews,
            outbox_oldest_seconds: deliveries.oldest_pending_seconds().await?,
        })
    }
}
