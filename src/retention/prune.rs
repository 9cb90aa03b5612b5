//! One run of `payonce prune`: judge, export, then delete, a few hundred orders at a time.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use payonce_core::MerchantName;

use super::archive::Archive;
use super::verdict::{Kept, judge};
use super::{Retention, export};
use crate::books::{Period, Progress, Session, failed};
use crate::store::prune::{self, Candidate, Walk};

/// Bounds a step's memory when its orders have large metadata or hundreds of refunds.
const STEP_BYTES: i64 = 8 << 20;

#[derive(Default)]
pub struct Tally {
    pub pruned: usize,
    /// Of the orders that began before the day.
    pub kept: BTreeMap<Kept, usize>,
}

struct Run<'a> {
    /// Its lock keeps out other prunes, and reconciliations, which would miss half an order.
    session: Session<'a>,
    archive: Option<Archive>,
    tally: &'a mut Tally,
}

impl Retention {
    /// Counts into `tally`, so that a run that fails can still say what it did.
    pub async fn prune(
        &self,
        before: Date,
        out: Option<&Path>,
        progress: &Progress,
        tally: &mut Tally,
    ) -> anyhow::Result<()> {
        let session = Session::begin(&self.books, progress).await?;
        let mut run = Run { session, archive: out.map(Archive::open).transpose()?, tally };
        for merchant in self.store.merchants_with_history().await? {
            let config = self.books.config.merchants.get(&*merchant);
            let zone = config.map_or(TimeZone::UTC, |config| config.timezone.clone());
            run.prune_merchant(&merchant, &zone, before).await?;
        }
        // No promise depends on this: it only keeps cached history from being shown.
        self.store.announce_erasure().await?;
        self.store.erasure_has_spread().await;

        progress.show("freeing the space for reuse".into());
        prune::vacuum(run.session.client()).await.map_err(failed)?;
        run.session.free_space().await
    }
}

impl Run<'_> {
    async fn prune_merchant(
        &mut self,
        merchant: &MerchantName,
        zone: &TimeZone,
        day: Date,
    ) -> anyhow::Result<()> {
        let before = Period::new(day, day, zone)?.instants.start;
        let mut walk = Walk::new(merchant, before);
        while let Some(page) = walk.next_page(self.session.client()).await.map_err(failed)? {
            let mut rest = &page[..];
            while !rest.is_empty() {
                let step;
                (step, rest) = rest.split_at(step_length(rest));
                self.step(merchant, zone, before, step).await?;
            }
            let (pruned, kept) = (self.tally.pruned, self.tally.kept.values().sum::<usize>());
            self.session.progress.show(format!("pruning {merchant}: {pruned} pruned, {kept} kept"));
        }
        self.session.progress.show(format!("deleting {merchant}'s settlement lines"));
        self.session.delete_pruned_lines(merchant).await
    }

    async fn step(
        &mut self,
        merchant: &MerchantName,
        zone: &TimeZone,
        before: Timestamp,
        candidates: &[Candidate],
    ) -> anyhow::Result<()> {
        let Self { session, archive, tally } = self;
        let mut orders = Vec::new();
        for verdict in judge(session, merchant, zone, before, candidates).await? {
            match verdict {
                Ok(order) => orders.push(order),
                Err(reason) => tally.keep(reason, 1),
            }
        }
        if let Some(archive) = archive.as_mut().filter(|_| !orders.is_empty()) {
            let judged = orders.len();
            orders = export::write(session, merchant, orders, archive).await?;
            tally.keep(Kept::Unreadable, judged - orders.len());
        }
        if orders.is_empty() {
            return Ok(());
        }
        if let Some(at) = orders.iter().filter_map(|it| it.last_listed_at).max() {
            session.mark_pruned(merchant, zone, at).await?;
        }
        let rows: Vec<_> = orders.iter().map(|it| &it.row).collect();
        let pruned = prune::prune(session.client(), merchant, &rows).await.map_err(failed)?;
        tally.pruned += pruned;
        tally.keep(Kept::InUse, rows.len() - pruned);
        Ok(())
    }
}

impl Tally {
    fn keep(&mut self, reason: Kept, orders: usize) {
        if orders > 0 {
            *self.kept.entry(reason).or_default() += orders;
        }
    }
}

/// At least one order, however large it is.
fn step_length(candidates: &[Candidate]) -> usize {
    let mut bytes = 0;
    let fitting = candidates.iter().take_while(|candidate| {
        bytes += candidate.bytes;
        bytes <= STEP_BYTES
    });
    fitting.count().max(1)
}
