//! What is unfinished, read from the database, so that every process reports the same.

use std::collections::BTreeMap;

use payonce_core::ReviewReason;
use serde::Serialize;

use crate::error::Error;
use crate::gateway::Gateway;
use crate::{books, events};

/// Bounds a scrape's cost. Those left out are due last, as holds that wait for a capture are.
const OPEN_PAYMENTS_COUNTED: i64 = 50_000;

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
    pub payments_open: i64,
    pub payments_unknown: i64,
    pub payments_compensating: i64,
    /// How long ago the most overdue work should have been done.
    pub overdue_seconds: f64,
    /// Of every kind.
    pub reviews_open: i64,
    /// Payments' cases, by reason.
    pub payment_reviews: BTreeMap<String, i64>,
    pub outbox_oldest_seconds: f64,
}

impl Backlog {
    pub async fn read(gateway: &Gateway) -> Result<Self, Error> {
        // One after another, so that watching never takes more than one of the pool's connections.
        let (store, open) = (&gateway.store, include_str!("../../sql/admin/open_counts.sql"));
        let open = store.query(open, &[&OPEN_PAYMENTS_COUNTED]).await?;
        let open = open.first().ok_or(Error::Internal)?;
        let cases = store.query(include_str!("../../sql/admin/review_counts.sql"), &[]).await?;

        let none = REASONS.map(|reason| (<&str>::from(reason).to_owned(), 0));
        let mut payment_reviews = BTreeMap::from(none);
        payment_reviews
            .extend(cases.iter().map(|row| (row.get("reason"), row.get::<_, i64>("cases"))));
        let other_cases =
            events::open_reviews(gateway).await? + books::open_reviews(gateway).await?;
        Ok(Self {
            payments_open: open.get("open"),
            payments_unknown: open.get("unknown"),
            payments_compensating: open.get("compensating"),
            overdue_seconds: open.get("overdue_seconds"),
            reviews_open: payment_reviews.values().sum::<i64>() + other_cases,
            payment_reviews,
            outbox_oldest_seconds: events::oldest_pending_seconds(gateway).await?,
        })
    }
}
