//! Finds each settlement line's fee in its provider's list.

use std::collections::{HashMap, HashSet};

use anyhow::ensure;
use payonce_core::MovementKind;
use uuid::Uuid;

use super::column;
use super::listing::{Days, Freshness};
use super::matching::{Ours, Pairing};
use super::session::failed;
use super::settlement::Settler;
use super::totals::Line;
use crate::store::bookkeeping;

impl Settler<'_> {
    pub async fn add_fees(&self, name: &str, lines: &mut [Line]) -> anyhow::Result<()> {
        let provider = self.session.books.providers.get(name).filter(|_| self.asks_providers);
        let (reversals, mut lines): (Vec<_>, Vec<_>) = lines
            .iter_mut()
            .filter(|line| line.provider == name)
            .partition(|line| line.moved.kind == MovementKind::RefundReversal);
        reversals.into_iter().for_each(|line| line.fee = Some(0));

        let near: fn(&mut Days, &Line) = |days, line| days.add_around(line.at);
        for search in [near, |days, line| days.add_lifetime(line.payment_id, line.at)] {
            if let Some(provider) = provider {
                let mut days = Days::default();
                lines.iter().for_each(|line| search(&mut days, line));
                self.session.fetch_days(provider, days, Freshness::Complete).await?;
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
                Some(theirs) => line.fee = theirs.fee,
                None => unmatched.push(line),
            }
        }

        // If the list has no refund ids, pair all of a payment's refunds, of any day, at once.
        let refunds = unmatched.iter().filter(|line| line.moved.kind == MovementKind::Refund);
        let mut fees = HashMap::new();
        for (payment, ours) in self.movements(refunds.map(|it| it.payment_id).collect()).await? {
            fees.extend(Pairing::new(&ours, listed(payment), self.session.started).refund_fees());
        }
        let mut unlisted = HashSet::new();
        for line in unmatched {
            let found = line.moved.refund_id.and_then(|id| fees.get(&id).copied());
            line.fee = found.flatten();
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
