//! Copies the orders that V5 set aside into their new tables, a page at a time. Three pages are under
//! way at once: one is read, one converted, and one written.

mod convert;
mod page;

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{anyhow, ensure};
use deadpool_postgres::{Object, Pool};
use futures_util::future::try_join;
use payonce_platform::database::{describe, describe_pool_error};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_postgres::Client;

use convert::Converted;
use page::{Place, Reader};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, Default, PartialEq)]
struct Counts {
    payments: i64,
    changes: i64,
    refunds: i64,
    terms: i64,
}

/// `locked` holds the migration lock and makes every write, so a process that has lost the lock can
/// change nothing. Returns whether there were any orders.
pub async fn copy_orders(locked: &Client, pool: &Pool) -> anyhow::Result<bool> {
    let exists = "select to_regclass('released_journal') is not null";
    if !locked.query_one(exists, &[]).await.map_err(failed)?.get::<_, bool>(0) {
        return Ok(false);
    }
    let released = Counts::read(locked, sql!("store/upgrade_count_released")).await?;
    if released == Counts::default() {
        return Ok(false);
    }
    let copied = Counts::read(locked, sql!("store/upgrade_count_copied")).await?;
    let done = AtomicI64::new(copied.payments);
    let report = || {
        let (done, total) = (done.load(Relaxed), released.payments);
        tracing::info!("upgrading the database: {done} of {total} payments are copied");
    };
    report();
    let work = async {
        copy_pages(locked, pool, &done).await?;
        // V6 is about to drop the only other copy.
        let copied = Counts::read(locked, sql!("store/upgrade_count_copied")).await?;
        ensure!(copied == released, "the copy has {copied:?}, and the original {released:?}");
        let analyze = "analyze order_journal, incomplete_attempts, incomplete_refunds, orders";
        locked.batch_execute(analyze).await.map_err(failed)
    };
    reporting(work, report).await?;
    Ok(true)
}

/// Calls `report` every two seconds until `work` ends.
pub async fn reporting<T>(work: impl Future<Output = T>, report: impl Fn()) -> T {
    let mut work = std::pin::pin!(work);
    loop {
        match tokio::time::timeout(PROGRESS_INTERVAL, &mut work).await {
            Ok(result) => return result,
            Err(_) => report(),
        }
    }
}

async fn copy_pages(locked: &Client, pool: &Pool, done: &AtomicI64) -> anyhow::Result<()> {
    let last = locked.query_opt(sql!("store/upgrade_last_copied"), &[]).await.map_err(failed)?;
    let write = locked.prepare(sql!("store/upgrade_write")).await.map_err(failed)?;
    let client = pool.get().await.map_err(|error| anyhow!(describe_pool_error(&error)))?;
    let mut reader = Reader::new(Object::take(client), last.as_ref().map(Place::of)).await?;

    let (sender, mut pages) = mpsc::channel::<JoinHandle<anyhow::Result<Converted>>>(1);
    let types = write.params().to_vec();
    let reading = async move {
        while let Some(page) = reader.next_page().await? {
            let types = types.clone();
            sender.send(spawn_blocking(move || Converted::of(&page, &types))).await?;
        }
        anyhow::Ok(())
    };
    // One page at a time. If the next were already sent when one fails, it would leave a gap.
    let writing = async {
        while let Some(page) = pages.recv().await {
            let Converted { parameters, payments } = page.await??;
            locked.execute_raw(&write, parameters).await.map_err(failed)?;
            done.fetch_add(payments, Relaxed);
        }
        Ok(())
    };
    try_join(reading, writing).await.map(drop)
}

impl Counts {
    async fn read(client: &Client, sql: &str) -> anyhow::Result<Self> {
        let row = client.query_one(sql, &[]).await.map_err(failed)?;
        let [payments, changes, refunds, terms] =
            ["payments", "changes", "refunds", "terms"].map(|column| row.get(column));
        Ok(Self { payments, changes, refunds, terms })
    }
}

fn failed(error: tokio_postgres::Error) -> anyhow::Error {
    anyhow!(describe(&error))
}
