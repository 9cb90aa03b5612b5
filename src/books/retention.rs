//! What an erasure and a prune need of the books, and what the books refuse after a prune.

use std::collections::{HashMap, HashSet};

use anyhow::bail;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use payonce_core::{Attempt, Order, OrderKey, PaymentStatus};
use serde::Serialize;
use uuid::Uuid;

use super::Books;
use super::calendar::Period;
use super::session::Session;
use crate::error::Error;
use crate::store::prune::Candidate;

/// How far one merchant's books are closed. The default is not at all.
#[derive(Default)]
pub struct Closed {
    until: Option<Timestamp>,
    read_through: i64,
}

/// A difference, with what became of it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredDifference {
    review_id: Uuid,
    reason: String,
    description: String,
    found_at: Timestamp,
    gone_at: Option<Timestamp>,
    acknowledged_at: Option<Timestamp>,
    operator: Option<String>,
    note: Option<String>,
}

impl Closed {
    /// `listed_at` is the order's [`Books::last_listed_at`].
    pub fn covers(&self, order: &Candidate, listed_at: Option<Timestamp>) -> bool {
        order.last_movement_position.is_none_or(|position| position <= self.read_through)
            && listed_at.is_none_or(|at| Some(at) < self.until)
    }
}

impl StoredDifference {
    pub fn is_open(&self) -> bool {
        self.gone_at.is_none() && self.acknowledged_at.is_none()
    }
}

impl Books {
    /// Clears what operators wrote when they acknowledged this order's differences.
    pub async fn erase_notes(&self, merchant: &str, order: &OrderKey) -> Result<(), Error> {
        self.store.query(sql!("books/erase_notes"), &[&merchant, &order.as_str()]).await.map(drop)
    }

    /// When we learned of the last thing that a provider lists for this order, if there is any.
    pub fn last_listed_at(&self, candidate: &Candidate, order: &Order) -> Option<Timestamp> {
        let is_listed_void = |attempt: &Attempt| {
            let provider = self.providers.get(&*attempt.tender.route.provider);
            attempt.status() == PaymentStatus::Voided
                && provider.is_some_and(|it| it.connector.lists_voids_as_refunds())
        };
        let has_listed_void = order.attempts.iter().any(|attempt| is_listed_void(attempt));
        has_listed_void.then_some(candidate.changed_at).max(candidate.last_moved_at)
    }
}

impl Session<'_> {
    pub async fn closed(&self, merchant: &str) -> anyhow::Result<Closed> {
        let row = self.query(sql!("books/closed_until"), &[&merchant]).await?.pop();
        Ok(row
            .map(|row| Closed { until: row.get(0), read_through: row.get(1) })
            .unwrap_or_default())
    }

    /// Where the daily run has come to, at the provider where it is furthest behind. It counts every
    /// merchant, since a day that is given up hides unknown charges from all of them.
    pub async fn reconciled_until(&self) -> anyhow::Result<Timestamp> {
        let (Books { config, providers, .. }, mut until) = (self.books, Timestamp::MAX);
        for row in self.query(sql!("books/reconciled_through"), &[]).await? {
            if config.books.daily
                && let Some(merchant) = config.merchants.get(row.get::<_, &str>("merchant"))
                && providers.contains_key(row.get::<_, &str>("provider"))
            {
                // The next run repeats that day, in case the provider listed something late.
                let day = row.get("reconciled_through");
                until = until.min(Period::new(day, day, &merchant.timezone)?.instants.start);
            }
        }
        Ok(until)
    }

    /// By order key, oldest first.
    pub async fn differences_of(
        &self,
        merchant: &str,
        keys: &[&str],
    ) -> anyhow::Result<HashMap<String, Vec<StoredDifference>>> {
        let mut differences: HashMap<_, Vec<_>> = HashMap::new();
        for row in self.query(sql!("books/order_differences"), &[&merchant, &keys]).await? {
            differences.entry(row.get("order_key")).or_default().push(StoredDifference {
                review_id: row.get("id"),
                reason: row.get("kind"),
                description: row.get("description"),
                found_at: row.get("found_at"),
                gone_at: row.get("gone_at"),
                acknowledged_at: row.get("acknowledged_at"),
                operator: row.get("operator"),
                note: row.get("note"),
            });
        }
        Ok(differences)
    }

    /// Those of these payments that the next reconciliation must compare again.
    pub async fn undecided(
        &self,
        merchant: &str,
        payments: &[Uuid],
    ) -> anyhow::Result<HashSet<Uuid>> {
        let rows = self.query(sql!("books/undecided"), &[&merchant, &payments]).await?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    /// Gives up the days through that of `at`. Call it before an order of those days is deleted.
    pub async fn mark_pruned(
        &self,
        merchant: &str,
        zone: &TimeZone,
        at: Timestamp,
    ) -> anyhow::Result<()> {
        let Period { to: day, instants, .. } = Period::of_day_with(at, zone)?;
        let until = instants.end;
        self.execute(sql!("books/mark_pruned"), &[&merchant, &day, &until]).await.map(drop)
    }

    /// Deletes the lines of the days that were given up. Their totals stay.
    pub async fn delete_pruned_lines(&self, merchant: &str) -> anyhow::Result<()> {
        self.delete_all(sql!("books/delete_pruned_lines"), &[&merchant]).await
    }

    pub async fn free_space(&self) -> anyhow::Result<()> {
        self.execute(sql!("books/delete_pruned_transactions"), &[]).await?;
        self.execute(sql!("books/vacuum"), &[]).await.map(drop)
    }

    /// Refuses a period whose report would lack the pruned orders. `report` is its name.
    pub(super) async fn require_history(
        &self,
        merchant: &str,
        period: &Period,
        report: &str,
    ) -> anyhow::Result<()> {
        let row = self.query(sql!("books/pruned_through"), &[&merchant]).await?.pop();
        if let Some(day) = row.map(|row| row.get::<_, Date>(0)).filter(|day| *day >= period.from) {
            let next = day.tomorrow()?;
            bail!(
                "{merchant}'s history through {day} was pruned; {report} needs --from {next} or later"
            );
        }
        Ok(())
    }
}
