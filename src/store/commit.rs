//! Group commit.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

pub use payonce_core::driver::Commit;
use payonce_core::{Change, Order};
use tokio_postgres::Row;
use uuid::Uuid;

use super::OrderRef;
use super::batch::{self, drop_overdue};
use super::connections::{Connections, Failure, FailureKind};
use super::disk_space::DiskSpace;
use super::rows::Rows;
use super::statement::{self, OnConflict};
use crate::error::Error;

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

impl Write {
    /// The token's random half, which is enough to tell the writers of one version apart.
    pub(super) fn stored_token(&self) -> i64 {
        self.token.as_u64_pair().1.cast_signed()
    }
}

/// A plain insert into the journal spares the database its searches for a conflict, but one lost race
/// rolls the whole batch back. So it is tried only after this many writes in a row have won.
const WINS_BEFORE_PLAIN_INSERTS: usize = 2000;

type Job = batch::Job<Write, Commit>;
type Tokens = HashSet<i64, foldhash::fast::RandomState>;

pub struct Writer {
    connections: Arc<Connections>,
    disk_space: Arc<DiskSpace>,
    wins_in_a_row: AtomicUsize,
}

impl Writer {
    pub fn new(connections: Arc<Connections>, disk_space: Arc<DiskSpace>) -> Self {
        Self { connections, disk_space, wins_in_a_row: 0.into() }
    }
}

pub async fn commit(writer: Arc<Writer>, mut jobs: Vec<Job>) {
    // Every process takes its locks in the same order, so they seldom deadlock.
    jobs.sort_unstable_by(|a, b| a.request.at.key.cmp(&b.request.at.key));
    try_batch(writer, jobs, false).await;
}

/// `in_doubt`: an earlier try may have committed, so a failure does not prove that nothing did.
async fn try_batch(writer: Arc<Writer>, mut jobs: Vec<Job>, in_doubt: bool) {
    let failure = match write(&writer, &jobs, in_doubt).await {
        Ok(won) => {
            for job in jobs {
                let has_won = won.contains(&job.request.stored_token());
                job.finish(Ok(if has_won { Commit::Won } else { Commit::Lost }));
            }
            return;
        }
        Err(failure) => failure,
    };
    if failure.is_storage_fault {
        writer.disk_space.note_full();
    }
    match failure.kind {
        FailureKind::Contended | FailureKind::Refused if jobs.len() > 1 => {
            let second_half = jobs.split_off(jobs.len() / 2);
            retry(writer.clone(), jobs, in_doubt, Duration::ZERO);
            retry(writer, second_half, in_doubt, Duration::ZERO);
        }
        FailureKind::Contended | FailureKind::Pruned => {
            retry(writer, jobs, in_doubt, Duration::ZERO)
        }
        FailureKind::InDoubt if !in_doubt => retry(writer, jobs, true, Duration::ZERO),
        FailureKind::InDoubt | FailureKind::Unavailable if in_doubt => {
            retry(writer, jobs, true, PAUSE_WHILE_IN_DOUBT)
        }
        _ => {
            let error = Error::from(failure);
            jobs.into_iter().for_each(|job| job.finish(Err(error.clone())));
        }
    }
}

/// In a task of its own, so that other orders' batches go on meanwhile.
fn retry(writer: Arc<Writer>, mut jobs: Vec<Job>, in_doubt: bool, pause: Duration) {
    if !in_doubt {
        drop_overdue(&mut jobs);
    }
    if !jobs.is_empty() {
        tokio::spawn(async move {
            tokio::time::sleep(pause).await;
            try_batch(writer, jobs, in_doubt).await;
        });
    }
}

/// Returns the tokens of the writes that are now committed.
async fn write(writer: &Writer, jobs: &[Job], in_doubt: bool) -> Result<Tokens, Failure> {
    let Writer { connections, wins_in_a_row, .. } = writer;
    connections.check_after_timeout().await?;
    let writes = || jobs.iter().map(|job| &job.request);
    let rows = Rows::of(writes());
    let send = async |on_conflict| {
        let (sql, parameters) = statement::of(&rows, on_conflict);
        connections.query(sql, &parameters).await
    };

    if !in_doubt && wins_in_a_row.load(Relaxed) >= WINS_BEFORE_PLAIN_INSERTS {
        match send(OnConflict::FailTheBatch).await {
            Err(Failure { kind: FailureKind::Refused | FailureKind::Pruned, .. }) => {
                wins_in_a_row.store(0, Relaxed);
            }
            result => return Ok(tokens_in(&result?)),
        }
    }
    let mut rows = send(OnConflict::LoseTheChange).await?;

    // The earlier try can no longer commit, but it may have won: ask whose rows are there.
    if in_doubt {
        let merchants: Vec<&str> = writes().map(|write| &*write.at.merchant).collect();
        let keys: Vec<&str> = writes().map(|write| write.at.key.as_str()).collect();
        let versions: Vec<i32> = writes().map(|write| write.order.version).collect();
        let tokens: Vec<i64> = writes().map(Write::stored_token).collect();
        let sql = sql!("store/committed");
        rows = connections.query(sql, &[&merchants, &keys, &versions, &tokens]).await?;
    }
    let won = tokens_in(&rows);
    if won.len() == jobs.len() {
        wins_in_a_row.fetch_add(won.len(), Relaxed);
    } else {
        wins_in_a_row.store(0, Relaxed);
    }
    Ok(won)
}

fn tokens_in(rows: &[Row]) -> Tokens {
    rows.iter().flat_map(|row| row.get::<_, Vec<i64>>(0)).collect()
}
