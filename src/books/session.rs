//! One settlement, reconciliation or prune, which locks the books.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::anyhow;
use deadpool_postgres::{ClientWrapper, Object};
use futures_util::{Stream, TryStreamExt};
use jiff::Timestamp;
use jiff::civil::Date;
use payonce_platform::database::{describe, describe_pool_error};
use tokio_postgres::{Client, Row};

use super::Books;
use super::progress::Progress;
use crate::store::Parameters;

pub const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// One run at a time, across all processes, holds the lock on the books. It writes only through the
/// connection that holds the lock, so a run that loses the lock can change nothing. Each write is one
/// short statement, since an open writing transaction holds back `journal_horizon()` and so events.
pub struct Session<'a> {
    pub books: &'a Books,
    pub progress: &'a Progress,
    /// Any list that this run fetches shows all that we had recorded by this time.
    pub started: Timestamp,
    pub(super) client: ClientWrapper,
    /// Why this run has a provider's transactions of a day, but not their fees.
    pub(super) days_without_fees: RefCell<BTreeMap<(String, Date), String>>,
}

/// How far one merchant's days are closed, and where its journal ends.
pub struct BooksState {
    pub closed_through: Option<Date>,
    pub closed_until: Option<Timestamp>,
    pub unsettled_from: i64,
    pub last_position: i64,
}

impl<'a> Session<'a> {
    /// `None` while another run holds the lock.
    pub async fn try_begin(
        books: &'a Books,
        progress: &'a Progress,
    ) -> anyhow::Result<Option<Self>> {
        let unreachable =
            |error| anyhow!("cannot reach the database: {}", describe_pool_error(&error));
        let client = Object::take(books.store.pool().get().await.map_err(unreachable)?);
        let session = Self {
            books,
            progress,
            started: payonce_platform::clock::timestamp(),
            client,
            days_without_fees: RefCell::default(),
        };
        if !session.query_one(sql!("books/lock"), &[]).await?.get::<_, bool>(0) {
            return Ok(None);
        }
        session.client.batch_execute(sql!("books/session")).await.map_err(failed)?;
        let configured = books.config.merchants.iter();
        let (merchants, providers): (Vec<_>, Vec<_>) = configured
            .flat_map(|(merchant, config)| config.providers.iter().map(move |it| (merchant, it)))
            .unzip();
        session.execute(sql!("books/open_books"), &[&merchants, &providers]).await?;
        Ok(Some(session))
    }

    pub async fn begin(books: &'a Books, progress: &'a Progress) -> anyhow::Result<Self> {
        loop {
            if let Some(session) = Self::try_begin(books, progress).await? {
                return Ok(session);
            }
            progress.show("waiting for another settlement, reconciliation or prune to end".into());
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    pub async fn state(&self, merchant: &str) -> anyhow::Result<BooksState> {
        let row = self.query_one(sql!("books/state"), &[&merchant]).await?;
        Ok(BooksState {
            closed_through: row.get("closed_through"),
            closed_until: row.get("closed_until"),
            unsettled_from: row.get("unsettled_from"),
            last_position: row.get("last_position"),
        })
    }

    /// For the store's statements that must run under the lock.
    pub fn client(&self) -> &Client {
        &self.client
    }

    pub async fn query(&self, sql: &str, parameters: Parameters<'_>) -> anyhow::Result<Vec<Row>> {
        self.client.query(sql, parameters).await.map_err(failed)
    }

    pub async fn query_one(&self, sql: &str, parameters: Parameters<'_>) -> anyhow::Result<Row> {
        self.client.query_one(sql, parameters).await.map_err(failed)
    }

    /// Read the stream to its end before the next statement.
    pub async fn stream(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> anyhow::Result<impl Stream<Item = anyhow::Result<Row>> + Unpin + use<>> {
        let rows = self.client.query_raw(sql, parameters.iter().copied()).await.map_err(failed)?;
        Ok(Box::pin(rows.map_err(failed)))
    }

    pub async fn execute(&self, sql: &str, parameters: Parameters<'_>) -> anyhow::Result<u64> {
        self.client.execute(sql, parameters).await.map_err(failed)
    }

    /// Repeats a bounded delete until it finds nothing.
    pub async fn delete_all(&self, sql: &str, parameters: Parameters<'_>) -> anyhow::Result<()> {
        while self.execute(sql, parameters).await? > 0 {}
        Ok(())
    }
}

pub fn failed(error: tokio_postgres::Error) -> anyhow::Error {
    anyhow!("a database statement failed: {}", describe(&error))
}
