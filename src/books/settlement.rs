//! Puts each movement in the journal into exactly one day.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::ensure;
use futures_util::TryStreamExt;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::calendar::{Period, day_of};
use super::session::{BooksState, POLL_INTERVAL, Session};
use super::totals::{Line, Settlement, Totals, fee_in};
use super::{Books, column};
use crate::error::Error;
use crate::store;

/// Journal rows to settle in one write. This many take some tens of milliseconds.
const ROWS_PER_SPAN: i64 = 4000;
const HORIZON_TIMEOUT: Duration = Duration::from_secs(60);

/// One merchant's books, within a session.
pub struct Settler<'a> {
    pub session: &'a Session<'a>,
    pub merchant: &'a str,
    pub zone: &'a TimeZone,
    /// If false, only fees that were listed earlier are known.
    pub asks_providers: bool,
}

impl Books {
    /// Closed days, newest first.
    pub async fn settlements(
        &self,
        merchant: Option<&str>,
        limit: i64,
    ) -> Result<Vec<Settlement>, Error> {
        let any_day = None::<Date>;
        let rows = self
            .store
            .query(sql!("books/settlements"), &[&merchant, &any_day, &any_day, &limit])
            .await?;
        rows.iter().map(|row| Settlement::from_row(row).map_err(|_| Error::Internal)).collect()
    }
}

impl Session<'_> {
    /// Oldest first.
    pub(super) async fn closed_days(
        &self,
        merchant: &str,
        Period { from, to, .. }: &Period,
    ) -> anyhow::Result<Vec<Settlement>> {
        let rows = self.query(sql!("books/settlements"), &[&merchant, from, to, &i64::MAX]).await?;
        let mut days = rows.iter().map(Settlement::from_row).collect::<Result<Vec<_>, _>>()?;
        days.sort_by_key(|settlement| settlement.day);
        Ok(days)
    }
}

impl Settler<'_> {
    /// Closes every open day up to this one, which must be over. A closed day never changes, so it
    /// stops before a day whose fees may still come, and then returns false.
    pub async fn close_through(&self, last: Date) -> anyhow::Result<bool> {
        let mut day = last;
        while let Some(waiting) = self.try_to_close_through(day).await? {
            day = waiting.yesterday()?;
        }
        Ok(day == last)
    }

    /// All close at once. Or none does, and this returns the first that awaits a fee.
    async fn try_to_close_through(&self, day: Date) -> anyhow::Result<Option<Date>> {
        let Self { session, merchant, .. } = self;
        let until = Period::new(day, day, self.zone)?.instants.end;
        let state = session.state(merchant).await?;
        if state.closed_through >= Some(day) || state.closed_until >= Some(until) {
            return Ok(None);
        }
        let last = state.last_position;
        self.await_horizon(last).await?;
        session.delete_all(sql!("books/discard_lines"), &[merchant, &state.closed_through]).await?;

        let (mut totals, mut waiting) = (Totals::default(), BTreeSet::new());
        self.read_unsettled(&state, until, false, async |lines| {
            waiting.extend(lines.iter().filter(|line| self.awaits_fee(line)).map(|line| line.day));
            lines.iter().for_each(|line| totals.add(line));
            if waiting.is_empty() { self.store(lines).await } else { Ok(()) }
        })
        .await?;
        if let Some(first) = waiting.first() {
            return Ok(Some(day.min(*first)));
        }

        let totals = serde_json::to_string(&totals.into_settlements(merchant))?;
        let row =
            session.query_one(sql!("books/first_left_open"), &[merchant, &last, &until]).await?;
        let left_open: i64 = row.get(0);
        session
            .execute(
                sql!("books/close_days"),
                &[merchant, &day, &until, &last, &left_open, &totals],
            )
            .await?;
        Ok(None)
    }

    /// The period's settlements, oldest first. An open day shows its sums so far.
    pub async fn report(
        &self,
        period: &Period,
        mut csv: Option<impl FnMut(&Line, bool) -> anyhow::Result<()>>,
    ) -> anyhow::Result<Vec<Settlement>> {
        let Self { session, merchant, .. } = self;
        if csv.is_some() {
            session.require_history(merchant, period, "a file of lines").await?;
        }
        let state = session.state(merchant).await?;
        let mut days = session.closed_days(merchant, period).await?;

        if let (Some(write), Some(last)) = (&mut csv, days.last()) {
            let mut rows = session
                .stream(sql!("books/closed_lines"), &[merchant, &period.from, &last.day])
                .await?;
            let mut count = 0_usize;
            while let Some(row) = rows.try_next().await? {
                write(&Line::from_row(&row, row.get("day"), fee_in(&row))?, true)?;
                count += 1;
                if count.is_multiple_of(10_000) {
                    session.progress.count(format_args!("writing {merchant}'s lines"), count);
                }
            }
        }
        if state.closed_through < Some(period.to) {
            let mut open = Totals::default();
            self.read_unsettled(&state, period.instants.end, csv.is_some(), async |lines| {
                lines.iter().filter(|line| line.day >= period.from).try_for_each(|line| {
                    open.add(line);
                    csv.as_mut().map_or(Ok(()), |write| write(line, false))
                })
            })
            .await?;
            days.extend(open.into_settlements(merchant));
        }
        Ok(days)
    }

    /// Waits until nothing more can commit at or below this position.
    async fn await_horizon(&self, position: i64) -> anyhow::Result<()> {
        let began = Instant::now();
        while self.session.query_one(store::HORIZON, &[]).await?.get::<_, i64>(0) <= position {
            ensure!(
                began.elapsed() < HORIZON_TIMEOUT,
                "an old writing transaction in this PostgreSQL is still open; end it and try again"
            );
            self.session.progress.show("waiting for an open transaction to end".into());
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    async fn read_unsettled(
        &self,
        state: &BooksState,
        until: Timestamp,
        with_pg_payment_ids: bool,
        mut take: impl AsyncFnMut(&[Line]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Self { session, merchant, .. } = self;
        let first_open_day = state.closed_through.map_or(Ok(Date::MIN), Date::tomorrow)?;
        let (mut after, last, mut count) = (state.unsettled_from - 1, state.last_position, 0);
        while let Some(through) = session
            .query_one(sql!("books/next_span"), &[merchant, &after, &last, &ROWS_PER_SPAN])
            .await?
            .get::<_, Option<i64>>(0)
        {
            let mut lines = Vec::new();
            for row in session
                .query(
                    sql!("books/unsettled"),
                    &[merchant, &after, &through, &until, &with_pg_payment_ids],
                )
                .await?
            {
                let day = day_of(row.get("at"), self.zone).max(first_open_day);
                lines.push(Line::from_row(&row, day, None)?);
            }
            let providers: BTreeSet<_> = lines.iter().map(|line| &line.provider).collect();
            for provider in providers.into_iter().cloned().collect::<Vec<_>>() {
                self.add_fees(&provider, &mut lines).await?;
            }
            take(&lines).await?;
            (after, count) = (through, count + lines.len());
            session.progress.count(format_args!("settling {merchant}'s movements"), count);
        }
        Ok(())
    }

    async fn store(&self, lines: &[Line]) -> anyhow::Result<()> {
        self.session
            .execute(
                sql!("books/add_lines"),
                &[
                    &self.merchant,
                    &column(lines, |line| line.day),
                    &column(lines, |line| line.at),
                    &column(lines, |line| <&str>::from(line.moved.kind)),
                    &column(lines, |line| line.payment_id),
                    &column(lines, |line| line.moved.refund_id),
                    &column(lines, |line| &line.provider),
                    &column(lines, |line| line.moved.amount),
                    &column(lines, |line| &line.moved.currency),
                    &column(lines, |line| &line.order_id),
                    &column(lines, |line| line.fee.as_ref().map(|fee| fee.amount)),
                    &column(lines, |line| line.fee.as_ref()?.other_currency.as_ref()),
                    &column(lines, |line| line.moved.dispute_id),
                ],
            )
            .await
            .map(drop)
    }
}
