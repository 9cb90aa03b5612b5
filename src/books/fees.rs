//! Finds each settlement line's fee in its provider's list.

use std::collections::{HashMap, HashSet};

use anyhow::ensure;
use payonce_core::MovementKind::{CaptureReversal, RefundReversal};
use uuid::Uuid;

use super::column;
use super::listing::{Days, Freshness};
use super::matching::{Ours, Verdict, match_up};
use super::session::failed;
use super::settlement::Settler;
use super::totals::Line;
use crate::providers::Fee;
use crate::store::bookkeeping;

impl Settler<'_> {
    pub async fn add_fees(&self, name: &str, lines: &mut [Line]) -> anyhow::Result<()> {
        let provider = self.session.books.providers.get(name).filter(|_| self.asks_providers);
        let (reversals, mut lines): (Vec<_>, Vec<_>) = lines
            .iter_mut()
            .filter(|line| line.provider == name)
            .partition(|line| matches!(line.moved.kind, CaptureReversal | RefundReversal));
        reversals.into_iter().for_each(|line| line.fee = Some(Fee::default()));

        let near: fn(&mut Days, &Line) = |days, line| days.add_around(line.at);
        for search in [near, |days, line| days.add_lifetime(line.payment_id, line.at)] {
            if let Some(provider) = provider {
                let mut days = Days::default();
                lines.iter().for_each(|line| search(&mut days, line));
                self.session.fetch_days(provider, days, Freshness::Complete).await?;
                self.session.require_fees(name)?;
            }
            // Keep all of such a payment's lines, since a longer list may pair them differently.
            let unlisted = self.copy_fees(name, &mut lines).await?;
            lines.retain(|line| unlisted.contains(&line.payment_id));
        }
        ensure!(
            lines.is_empty() || provider.is_some() || !self.asks_providers,
            "{} used provider {name}, which is not configured; put it back, or settle --without-fees",
            self.merchant
        );
        Ok(())
    }

    /// Whether the line lacks a fee that its provider may yet list.
    pub fn awaits_fee(&self, line: &Line) -> bool {
        let provider = || self.session.books.providers.get(&line.provider);
        line.fee.is_none()
            && self.asks_providers
            && provider()
                .is_some_and(|it| line.at + it.connector.fee_delay() > self.session.started)
    }

    /// Returns the payments that have a line which our copy of the list lacks.
    async fn copy_fees(
        &self,
        provider: &str,
        lines: &mut [&mut Line],
    ) -> anyhow::Result<HashSet<Uuid>> {
        let listed = self.session.listed(provider, &column(lines, |line| line.payment_id)).await?;
        let listed = |payment: Uuid| listed.get(&payment).map_or(&[][..], Vec::as_slice);
        let mut unmatched = Vec::new();
        for line in lines {
            match line.moved.find_in(listed(line.payment_id)) {
                Some(theirs) => line.fee = theirs.fee.clone(),
                None => unmatched.push(line),
            }
        }

        // A row that has no id of ours is matched among all of its payment's, of any day.
        let movements = self.movements(column(&unmatched, |line| line.payment_id)).await?;
        let matches: HashMap<_, _> = (movements.iter())
            .map(|(payment, ours)| {
                (payment, match_up(ours, listed(*payment), self.session.started))
            })
            .collect();
        let mut unlisted = HashSet::new();
        for line in unmatched {
            let mut agreed = matches.get(&line.payment_id).into_iter().flatten();
            let found =
                agreed.find(|it| it.verdict == Verdict::Agrees && it.ours.contains(&&line.moved));
            line.fee = found.and_then(|found| found.fee_of(&line.moved));
            if found.is_none() {
                unlisted.insert(line.payment_id);
            }
        }
        Ok(unlisted)
    }

    /// Each of these payments must have at least one movement.
    async fn movements(&self, payments: Vec<Uuid>) -> anyhow::Result<HashMap<Uuid, Vec<Ours>>> {
        let mut movements: HashMap<_, Vec<_>> = HashMap::new();
        if !payments.is_empty() {
            let rows = bookkeeping::histories(&self.session.client, self.merchant, &payments);
            for row in rows.await.map_err(failed)? {
                movements.entry(row.get("payment_id")).or_default().push(Ours::from_row(&row)?);
            }
        }
        Ok(movements)
    }
}
