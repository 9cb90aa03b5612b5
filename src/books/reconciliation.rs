//! Our books against the providers' lists. One query filters out the payments that agree, and only
//! the rest are examined one by one.

use anyhow::anyhow;
use futures_util::TryStreamExt;
use jiff::{SignedDuration, Timestamp};
use uuid::Uuid;

use super::calendar::Period;
use super::differences::{Difference, Reconciler};
use super::listing::{Days, Freshness};
use super::session::Session;

const SUBJECTS_AT_ONCE: usize = 1000;
/// For this long, every run asks the provider again about an open difference's day.
const RELIST_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);

impl Session<'_> {
    /// Brings the review queue up to date, and reports each difference that shows in the period.
    /// If one provider fails, the others are still reconciled.
    pub async fn reconcile(
        &self,
        merchant: &str,
        period: &Period,
        mut report: impl FnMut(&Difference) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.require_history(merchant, period, "a reconciliation").await?;
        let Period { from, to, instants } = period;
        let used = self
            .query(
                sql!("books/providers_used"),
                &[&merchant, from, to, &instants.start, &instants.end],
            )
            .await?;

        let mut outcome = Ok(());
        for row in &used {
            let (name, has_bookings): (&str, bool) = (row.get(0), row.get(1));
            outcome = outcome.and(match self.books.providers.get(name) {
                Some(provider) => {
                    let reconciler = Reconciler { session: self, merchant, provider };
                    reconciler.reconcile(period, &mut report).await
                }
                None if has_bookings => Err(anyhow!(
                    "{merchant} used provider {name} from {from} to {to}, and it is not configured"
                )),
                None => Ok(()),
            });
        }
        outcome
    }
}

impl Reconciler<'_> {
    pub async fn reconcile(
        &self,
        period: &Period,
        report: &mut impl FnMut(&Difference) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut days = Days::default();
        days.add(period.instants.start, period.instants.end - SignedDuration::from_nanos(1));
        self.session.fetch_days(self.provider, days, Freshness::Current).await?;
        let mut left_to_recheck = self.left_to_recheck().await?;
        let mismatched = self.mismatched(period).await?;
        left_to_recheck.retain(|subject| mismatched.binary_search(subject).is_err());

        for (subjects, is_reported) in [(mismatched, true), (left_to_recheck, false)] {
            for (done, chunk) in subjects.chunks(SUBJECTS_AT_ONCE).enumerate() {
                let doing = format_args!("examining {} payments", subjects.len());
                self.session.progress.count(doing, done * SUBJECTS_AT_ONCE);
                let found = self.examine(chunk).await?;
                let concerns_us = |it: &&Difference| {
                    is_reported && it.owner.merchant.as_ref().is_none_or(|it| it == self.merchant)
                };
                found.iter().filter(concerns_us).try_for_each(&mut *report)?;
            }
        }
        Ok(())
    }

    /// Payments whose movements in the period differ between the two sides, sorted by id.
    async fn mismatched(
        &self,
        Period { from, to, instants }: &Period,
    ) -> anyhow::Result<Vec<Uuid>> {
        let (Self { session, merchant, .. }, name) = (self, &*self.provider.name);
        session.progress.show(format!("comparing {merchant}'s books with {name}'s list"));
        let rows = session
            .stream(
                sql!("books/mismatched_payments"),
                &[merchant, &name, from, to, &instants.start, &instants.end],
            )
            .await?;
        rows.map_ok(|row| row.get::<_, Uuid>(0)).try_collect().await
    }

    /// Returns the open differences and undecided payments of any period, and fetches their days.
    async fn left_to_recheck(&self) -> anyhow::Result<Vec<Uuid>> {
        let Self { session, merchant, provider } = self;
        let (mut subjects, mut recent, mut old) = (Vec::new(), Days::default(), Days::default());
        let mut rows =
            session.stream(sql!("books/left_to_recheck"), &[merchant, &&*provider.name]).await?;
        while let Some(row) = rows.try_next().await? {
            subjects.push(row.get("subject"));
            if let Some(at) = row.get("at") {
                let is_recent = row.get::<_, Timestamp>("found_at") + RELIST_FOR > session.started;
                if is_recent { &mut recent } else { &mut old }.add_around(at);
            }
        }
        session.fetch_days(provider, recent, Freshness::Current).await?;
        session.fetch_days(provider, old, Freshness::Complete).await?;
        subjects.sort_unstable();
        subjects.dedup();
        Ok(subjects)
    }
}
