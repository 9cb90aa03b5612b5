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
use super::statement::{ListedSum, Statement};
use crate::providers::Listed;

const SUBJECTS_AT_ONCE: usize = 1000;
/// For this long, every run asks the provider again about an open difference's day.
const RELIST_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);

impl Session<'_> {
    /// Brings the review queue up to date, and reports each difference that shows in the period.
    /// Returns a statement for each provider. If one fails, the others are still reconciled.
    pub async fn reconcile(
        &self,
        merchant: &str,
        period: &Period,
        mut report: impl FnMut(&Difference) -> anyhow::Result<()>,
    ) -> anyhow::Result<Vec<Statement>> {
        self.require_history(merchant, period, "a reconciliation").await?;
        let Period { from, to, instants } = period;
        let used = self
            .query(
                sql!("books/providers_used"),
                &[&merchant, from, to, &instants.start, &instants.end],
            )
            .await?;

        let (mut statements, mut outcome) = (Vec::new(), Ok(()));
        for row in &used {
            let (name, has_bookings): (&str, bool) = (row.get(0), row.get(1));
            outcome = outcome.and(match self.books.providers.get(name) {
                Some(provider) => {
                    let reconciler = Reconciler { session: self, merchant, provider };
                    reconciler.reconcile(period, &mut report).await.map(|it| statements.push(it))
                }
                None if has_bookings => Err(anyhow!(
                    "{merchant} used provider {name} from {from} to {to}, and it is not configured"
                )),
                None => Ok(()),
            });
        }
        outcome.map(|()| statements)
    }
}

impl Reconciler<'_> {
    pub async fn reconcile(
        &self,
        period: &Period,
        report: &mut impl FnMut(&Difference) -> anyhow::Result<()>,
    ) -> anyhow::Result<Statement> {
        let mut days = Days::default();
        days.add(period.instants.start, period.instants.end - SignedDuration::from_nanos(1));
        self.session.fetch_days(self.provider, days, Freshness::Current).await?;
        let mut left_to_recheck = self.left_to_recheck().await?;
        let closed_until = self.session.state(self.merchant).await?.closed_until;
        let open_from = closed_until.unwrap_or(period.instants.start);
        let mismatched = self.mismatched(period, open_from).await?;
        let mut statement = self.begin_statement(period, open_from).await?;
        left_to_recheck.retain(|subject| mismatched.binary_search(subject).is_err());

        for (subjects, is_reported) in [(mismatched, true), (left_to_recheck, false)] {
            for (done, chunk) in subjects.chunks(SUBJECTS_AT_ONCE).enumerate() {
                let doing = format_args!("examining {} payments", subjects.len());
                self.session.progress.count(doing, done * SUBJECTS_AT_ONCE);
                let found = self.examine(chunk, Some(&mut statement)).await?;
                let concerns_us = |it: &&Difference| {
                    is_reported && it.owner.merchant.as_ref().is_none_or(|it| it == self.merchant)
                };
                found.iter().filter(concerns_us).try_for_each(&mut *report)?;
            }
        }
        Ok(statement)
    }

    async fn begin_statement(
        &self,
        period: &Period,
        open_from: Timestamp,
    ) -> anyhow::Result<Statement> {
        let (Self { session, merchant, .. }, name) = (self, &*self.provider.name);
        let instants = &period.instants;
        let mut statement = Statement::new(name, instants.clone(), open_from);
        let closed = session.closed_days(merchant, period).await?;
        closed
            .iter()
            .filter(|day| day.provider == name)
            .for_each(|it| statement.add_closed_day(it));
        let sql = sql!("books/listed_sums");
        for row in session
            .query(sql, &[merchant, &name, &instants.start, &instants.end, &open_from])
            .await?
        {
            let sum = |name| row.get::<_, &str>(name).parse();
            statement.add_listed(&ListedSum {
                kind: Listed::named(row.get("kind")),
                type_name: row.get("type_name"),
                is_another_merchants: row.get("is_another_merchants"),
                is_in_open_days: row.get("is_in_open_days"),
                amount: (sum("amount")?, row.get("currency")),
                fee: (sum("fee")?, row.get("fee_currency")),
            });
        }
        Ok(statement)
    }

    /// Payments whose movements in the period differ between the two sides, sorted by id.
    async fn mismatched(
        &self,
        Period { from, to, instants }: &Period,
        open_from: Timestamp,
    ) -> anyhow::Result<Vec<Uuid>> {
        let (Self { session, merchant, .. }, name) = (self, &*self.provider.name);
        session.progress.show(format!("comparing {merchant}'s books with {name}'s list"));
        let rows = session
            .stream(
                sql!("books/mismatched_payments"),
                &[merchant, &name, from, to, &instants.start, &instants.end, &open_from],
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
