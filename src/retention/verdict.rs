//! Which old orders may be pruned, and why the others are kept.

use futures_util::future::join_all;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use payonce_core::{MerchantName, Order};

use crate::books::{Period, Session, StoredDifference};
use crate::error::Error;
use crate::events;
use crate::store::prune::{Candidate, PruneRow};

/// An order with several reasons is counted under the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Kept {
    #[strum(to_string = "changed on or after that day")]
    TooRecent,
    #[strum(to_string = "unreadable")]
    Unreadable,
    #[strum(to_string = "not at rest")]
    NotAtRest,
    #[strum(to_string = "not settled")]
    Unsettled,
    #[strum(to_string = "not reconciled")]
    Unreconciled,
    #[strum(to_string = "with undelivered events")]
    Undelivered,
    #[strum(to_string = "with an open difference")]
    OpenDifference,
    #[strum(to_string = "to be reconciled again")]
    Undecided,
    #[strum(to_string = "in use during the prune")]
    InUse,
}

/// An order that may go, for as long as it stays at this version.
pub struct Prunable<'a> {
    pub key: &'a str,
    pub order: Order,
    pub row: PruneRow,
    pub last_listed_at: Option<Timestamp>,
    pub differences: Vec<StoredDifference>,
}

/// The session keeps the books from changing, and deliveries only move on. So only a change to the
/// order itself can overturn a verdict, and that takes the version which the prune needs.
pub async fn judge<'a>(
    session: &Session<'_>,
    merchant: &MerchantName,
    zone: &TimeZone,
    before: Timestamp,
    candidates: &'a [Candidate],
) -> anyhow::Result<Vec<Result<Prunable<'a>, Kept>>> {
    let books = session.books;
    let (mut verdicts, mut old, mut payments) = (Vec::new(), Vec::new(), Vec::new());
    for (candidate, order) in
        candidates.iter().zip(read(session, merchant, before, candidates).await?)
    {
        match order {
            Ok(order) => {
                payments.extend(order.attempts.iter().map(|attempt| attempt.id.0));
                old.push((candidate, order));
            }
            Err(reason) => verdicts.push(Err(reason)),
        }
    }
    if old.is_empty() {
        return Ok(verdicts);
    }
    let (candidates, keys): (Vec<_>, Vec<_>) =
        old.iter().map(|(it, _)| (*it, it.id.as_str())).unzip();
    let closed = session.closed(merchant).await?;
    let reconciled_until = session.reconciled_until().await?;
    let undelivered = events::retention::undelivered(&books.store, merchant, &candidates).await?;
    let mut differences = session.differences_of(merchant, &keys).await?;
    let undecided = session.undecided(merchant, &payments).await?;

    verdicts.extend(old.into_iter().map(|(candidate, order)| {
        let key = candidate.id.as_str();
        let row = PruneRow::of(&order, candidate.changed_at).ok_or(Kept::NotAtRest)?;
        let last_listed_at = books.last_listed_at(candidate, &order);
        let differences = differences.remove(key).unwrap_or_default();
        if !closed.covers(candidate, last_listed_at) {
            return Err(Kept::Unsettled);
        }
        // Pruning an order gives up its whole day.
        let end_of_day = |at| Period::of_day_with(at, zone).map(|day| day.instants.end);
        if last_listed_at.is_some_and(|at| !end_of_day(at).is_ok_and(|end| end <= reconciled_until))
        {
            return Err(Kept::Unreconciled);
        }
        if undelivered.contains(key) {
            return Err(Kept::Undelivered);
        }
        if differences.iter().any(StoredDifference::is_open) {
            return Err(Kept::OpenDifference);
        }
        if order.attempts.iter().any(|attempt| undecided.contains(&attempt.id.0)) {
            return Err(Kept::Undecided);
        }
        Ok(Prunable { key, order, row, last_listed_at, differences })
    }));
    Ok(verdicts)
}

/// Each candidate's order at the candidate's version, unless its journal already rules it out.
async fn read(
    session: &Session<'_>,
    merchant: &MerchantName,
    before: Timestamp,
    candidates: &[Candidate],
) -> Result<Vec<Result<Order, Kept>>, Error> {
    let read = async |candidate: &Candidate| {
        if candidate.changed_at >= before {
            return Ok(Err(Kept::TooRecent));
        }
        if candidate.is_unreadable {
            return Ok(Err(Kept::Unreadable));
        }
        match session.books.store.order(merchant, &candidate.id).await {
            Ok(order) if !order.is_at_rest() => Ok(Err(Kept::NotAtRest)),
            Ok(order) if order.version == candidate.version => Ok(Ok(order)),
            Ok(_) => Ok(Err(Kept::InUse)),
            Err(Error::Internal) => Ok(Err(Kept::Unreadable)),
            Err(error) => Err(error),
        }
    };
    join_all(candidates.iter().map(read)).await.into_iter().collect()
}
