//! Our copy of a provider's list of transactions, fetched a UTC day at a time as it is needed.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{anyhow, ensure};
use futures_util::future::join;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use payonce_core::Note;
use uuid::Uuid;

use super::calendar::{Period, day_of};
use super::session::{Session, failed};
use super::totals::fee_in;
use super::{column, digest};
use crate::providers::{Listed, Provider, Transaction, TransactionPage, TransactionQuery};
use crate::store::bookkeeping;

/// Allows for a provider's list being late, and for its clock differing from ours.
pub const LAG: SignedDuration = SignedDuration::from_hours(1);
/// How long before and after we learned of a movement a provider may have dated it.
const MAX_DATED_BEFORE: SignedDuration = SignedDuration::from_hours(92 * 24);
const MAX_DATED_AFTER: SignedDuration = SignedDuration::from_hours(3 * 24);
const TRIES_PER_PAGE: u32 = 4;

/// UTC days.
#[derive(Default)]
pub struct Days(BTreeSet<Date>);

impl Days {
    pub fn add(&mut self, first: Timestamp, last: Timestamp) {
        let [first, last] = [first, last].map(|at| day_of(at, &TimeZone::UTC));
        self.0.extend(first.series(1.day()).take_while(|day| *day <= last));
    }

    /// Adds the days on which a provider nearly always lists a movement that we learned of at `at`.
    pub fn add_around(&mut self, at: Timestamp) {
        self.add(at - LAG, at + LAG);
    }

    /// Adds every day on which the movement could be listed, back to when its payment began.
    pub fn add_lifetime(&mut self, payment: Uuid, at: Timestamp) {
        let second = payment.get_timestamp().and_then(|time| time.to_unix().0.try_into().ok());
        let began = second.and_then(|second| Timestamp::from_second(second).ok()).unwrap_or(at);
        self.add(began.clamp(at - MAX_DATED_BEFORE, at) - LAG, at + MAX_DATED_AFTER);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// Fetched by this run.
    Current,
    /// Fetched by this run, or by an earlier one after the day was over and its fees were due.
    Complete,
}

impl Session<'_> {
    /// The last day that providers have had time to list in full. No later one may be closed.
    pub fn last_listed_day(&self, zone: &TimeZone) -> Date {
        day_of(self.started - LAG, zone).saturating_sub(1.day())
    }

    /// Returns whether anything had to be fetched.
    pub async fn fetch_days(
        &self,
        provider: &Provider,
        days: Days,
        freshness: Freshness,
    ) -> anyhow::Result<bool> {
        let mut has_fetched = false;
        let lag = LAG.max(provider.connector.fee_delay());
        let last_day = day_of(self.started + LAG, &TimeZone::UTC);
        for day in days.0.into_iter().filter(|day| *day <= last_day) {
            let period = Period::new(day, day, &TimeZone::UTC)?;
            let stored = self.query(sql!("books/listed_at"), &[&&*provider.name, &day]).await?;
            let is_fresh = stored.first().map(|row| row.get::<_, Timestamp>(0)).is_some_and(|at| {
                at.as_microsecond() == self.started.as_microsecond()
                    || (freshness == Freshness::Complete && at >= period.instants.end + lag)
            });
            let key = (provider.name.to_string(), day);
            if !is_fresh && !self.days_without_fees.borrow().contains_key(&key) {
                self.fetch_day(provider, &period).await?;
                has_fetched = true;
            }
        }
        Ok(has_fetched)
    }

    pub fn require_fees(&self, provider: &str) -> anyhow::Result<()> {
        let failed = self.days_without_fees.borrow();
        let cause = failed.iter().find(|((name, _), _)| name == provider);
        cause.map_or(Ok(()), |(_, cause)| Err(anyhow!("{cause}, in the list of fees")))
    }

    /// These payments' transactions in our copy of the list, oldest first.
    pub async fn listed(
        &self,
        provider: &str,
        subjects: &[Uuid],
    ) -> anyhow::Result<HashMap<Uuid, Vec<Transaction>>> {
        let mut listed: HashMap<_, Vec<_>> = HashMap::with_capacity(subjects.len());
        for row in self.query(sql!("books/transactions"), &[&provider, &subjects]).await? {
            listed.entry(row.get("subject")).or_default().push(Transaction {
                id: None,
                reference: row.get("reference"),
                kind: Listed::named(row.get("kind")),
                refund_id: row.get("refund_id"),
                order_id: row.get("order_id"),
                amount: row.get("amount"),
                fee: fee_in(&row),
                currency: row.get("currency"),
                at: row.get("at"),
            });
        }
        Ok(listed)
    }

    async fn fetch_day(&self, provider: &Provider, period: &Period) -> anyhow::Result<()> {
        let (name, day, instants) = (&*provider.name, period.from, &period.instants);
        let fetch = async |cursor| {
            let query = TransactionQuery { from: instants.start, to: instants.end, cursor };
            self.fetch_page(provider, &query).await.map_err(|cause| {
                anyhow!("cannot list the transactions of provider {name} on {day}: {cause}")
            })
        };
        let mut next = Some(fetch(None).await?);
        self.delete_all(sql!("books/delete_listed_day"), &[&name, &day]).await?;

        let (mut cursors, mut count) = (HashSet::new(), 0);
        while let Some(TransactionPage { mut items, fees, next_cursor, only_fees_follow }) = next {
            ensure!(
                next_cursor.as_deref().is_none_or(|cursor| cursors.insert(digest(cursor))),
                "the list of provider {name} on {day} never ends: it repeats a cursor"
            );
            // A transaction on two days' pages must not look like two charges.
            items.retain(|item| instants.contains(&item.at));
            let stored = async {
                self.store(name, day, &items).await?;
                self.store_fees(name, &fees).await
            };
            let following = async {
                match next_cursor {
                    Some(cursor) => fetch(Some(cursor)).await.map(Some),
                    None => Ok(None),
                }
            };
            let (stored, following) = join(stored, following).await;
            next = match (stored?, following) {
                // A reconciliation can do without fees.
                ((), Err(error)) if only_fees_follow => {
                    tracing::warn!("{error}");
                    let mut failed = self.days_without_fees.borrow_mut();
                    failed.insert((name.into(), day), error.to_string());
                    return Ok(());
                }
                ((), following) => following?,
            };
            count += items.len();
            self.progress.count(format_args!("listing {name}'s transactions of {day}"), count);
        }
        let listed_at = Timestamp::from_microsecond(self.started.as_microsecond())?;
        self.execute(sql!("books/mark_listed"), &[&name, &day, &listed_at]).await.map(drop)
    }

    async fn fetch_page(
        &self,
        provider: &Provider,
        query: &TransactionQuery,
    ) -> Result<TransactionPage, Note> {
        let retry = &self.books.config.retry;
        for tries in 1..TRIES_PER_PAGE {
            if let Ok(page) = provider.transactions(query).await {
                return Ok(page);
            }
            tokio::time::sleep(retry.first_delay.saturating_mul(tries).min(retry.max_delay)).await;
        }
        provider.transactions(query).await
    }

    async fn store_fees(&self, name: &str, fees: &[(String, i64)]) -> anyhow::Result<()> {
        if !fees.is_empty() {
            let (ids, fees) = (column(fees, |it| printable(&it.0)), column(fees, |it| it.1));
            self.execute(sql!("books/add_fees"), &[&name, &ids, &fees]).await?;
        }
        Ok(())
    }

    async fn store(&self, name: &str, day: Date, items: &[Transaction]) -> anyhow::Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        let merchants = bookkeeping::merchants(&self.client).await.map_err(failed)?;
        self.execute(
            sql!("books/add_transactions"),
            &[
                &name,
                &day,
                &merchants,
                &column(items, |item| bookkeeping::reference(&item.reference)),
                &column(items, |item| digest(&item.reference)),
                &column(items, |item| printable(&item.reference)),
                &column(items, |item| item.kind.name()),
                &column(items, |item| item.refund_id),
                &column(items, |item| item.order_id.as_deref().map(printable)),
                &column(items, |item| item.amount),
                &column(items, |item| item.fee.as_ref().map(|fee| fee.amount)),
                &column(items, |item| printable(&item.currency)),
                &column(items, |item| item.at),
                &column(items, |it| it.fee.as_ref()?.other_currency.as_deref().map(printable)),
                &column(items, |item| item.id.as_deref().map(printable)),
            ],
        )
        .await
        .map(drop)
    }
}

/// PostgreSQL refuses a NUL in text, and one such row must not fail the whole day.
fn printable(text: &str) -> String {
    Note::new(text).to_string()
}
