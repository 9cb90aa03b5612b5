//! Group commit.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::OrderRef;
use super::batch::{self, drop_overdue};
use super::connections::{Connections, Failure, FailureKind};
use super::rows::Rows;
use crate::domain::{Change, Order};

const PAUSE_WHILE_IN_DOUBT: Duration = Duration::from_millis(200);

/// One order's change, written whole or not at all.
pub struct Write {
    pub at: OrderRef,
    /// The order after the change.
    pub order: Arc<Order>,
    pub change: Arc<Change>,
    /// Unique to this write.
    pub token: Uuid,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Commit {
    Won,
    /// Another write has the order's version, or the request's key.
    Lost,
}

const COMMIT: &str = concat!(include_str!("../../sql/store/commit.sql"), "select array(table won)");
const COMMIT_WITH_RARE: &str = concat!(
    include_str!("../../sql/store/commit.sql"),
    include_str!("../../sql/store/commit_rare.sql"),
    "select array(table won)"
);

type Job = batch::Job<Write, Commit>;

pub async fn commit(connections: Arc<Connections>, mut jobs: Vec<Job>) {
    // Two processes that take their locks in one order seldom deadlock.
    jobs.sort_unstable_by(|a, b| a.request.at.key.cmp(&b.request.at.key));
    try_batch(connections, jobs, false).await;
}

/// `in_doubt`: an earlier try may have committed, so no failure now proves anything.
async fn try_batch(connections: Arc<Connections>, mut jobs: Vec<Job>, in_doubt: bool) {
    let failure = match write(&connections, &jobs, in_doubt).await {
        Ok(won) => {
            for job in jobs {
                let commit =
                    if won.contains(&job.request.token) { Commit::Won } else { Commit::Lost };
                job.finish(Ok(commit));
            }
            return;
        }
        Err(failure) => failure,
    };
    match failure.kind {
        FailureKind::Contended | FailureKind::Refused if jobs.len() > 1 => {
            let second_half = jobs.split_off(jobs.len() / 2);
            retry(connections.clone(), jobs, in_doubt, Duration::ZERO);
            retry(connections, second_half, in_doubt, Duration::ZERO);
        }
        FailureKind::Contended => retry(connections, jobs, in_doubt, Duration::ZERO),
        FailureKind::InDoubt if !in_doubt => retry(connections, jobs, true, Duration::ZERO),
        FailureKind::InDoubt | FailureKind::Unavailable if in_doubt => {
            retry(connections, jobs, true, PAUSE_WHILE_IN_DOUBT)
        }
        _ => {
            let rejection = crate::domain::Rejection::from(failure);
            jobs.into_iter().for_each(|job| job.finish(Err(rejection.clone())));
        }
    }
}

/// In a task of its own, so that other orders' batches go on meanwhile.
fn retry(connections: Arc<Connections>, mut jobs: Vec<Job>, in_doubt: bool, pause: Duration) {
    if !in_doubt {
        drop_overdue(&mut jobs);
    }
    if !jobs.is_empty() {
        tokio::spawn(async move {
            tokio::time::sleep(pause).await;
            try_batch(connections, jobs, in_doubt).await;
        });
    }
}

/// Returns the tokens of the writes that are now committed.
async fn write(
    connections: &Connections,
    jobs: &[Job],
    in_doubt: bool,
) -> Result<HashSet<Uuid, foldhash::fast::RandomState>, Failure> {
    connections.check_after_timeout().await?;
    let writes = || jobs.iter().map(|job| &job.request);
    let Rows { journal, attempts, refunds, orders } = writes().collect();
    let mut rows = if refunds.is_empty() && orders.is_empty() {
        connections.query(COMMIT, &[&journal, &attempts]).await?
    } else {
        connections.query(COMMIT_WITH_RARE, &[&journal, &attempts, &refunds, &orders]).await?
    };

    // The repeat has waited for the earlier try and shut it out, but may have lost to it.
    if in_doubt {
        let merchants: Vec<&str> = writes().map(|write| &*write.at.merchant).collect();
        let keys: Vec<&str> = writes().map(|write| write.at.key.as_str()).collect();
        let versions: Vec<i32> = writes().map(|write| write.order.version).collect();
        let tokens: Vec<Uuid> = writes().map(|write| write.token).collect();
        let sql = include_str!("../../sql/store/committed.sql");
        rows = connections.query(sql, &[&merchants, &keys, &versions, &tokens]).await?;
    }
    Ok(rows.iter().flat_map(|row| row.get::<_, Vec<Uuid>>(0)).collect())
}
