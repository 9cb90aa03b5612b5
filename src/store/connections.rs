//! Runs statements with a time limit, and tells whether one that failed may have committed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use deadpool_postgres::{Object, Pool};
use payonce_platform::config::DatabaseConfig;
use payonce_platform::database;
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::ToSql;

use crate::error::Error;

/// Just above the server's `statement_timeout`, whose error proves that nothing committed.
pub const TIMEOUT: Duration = Duration::from_secs(6);
/// An outage is logged this often, however many requests meet it.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// Classes of SQLSTATE: insufficient resources, such as a full disk; I/O errors; and internal
/// errors, which is how PostgreSQL reports a disk quota.
const STORAGE_FAULTS: [&str; 3] = ["53", "58", "XX"];
/// The SQLSTATE that `confirm_writes()` raises.
const PRUNED: &str = "PO410";

pub type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub struct Connections {
    pub pool: Pool,
    has_timed_out: Arc<AtomicBool>,
    last_logged: Mutex<Option<Instant>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    pub kind: FailureKind,
    /// The server could not store what it was given, as on a full disk.
    pub is_storage_fault: bool,
    cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// The statement did nothing, and any other statement would fail now too.
    Unavailable,
    /// It did nothing, because of a lock that one of its rows needed.
    Contended,
    /// It did nothing, because of one of its values.
    Refused,
    /// It did nothing, because one of its orders or keys was pruned. The next try will see that.
    Pruned,
    /// It may have committed.
    InDoubt,
}

impl Connections {
    pub fn new(
        config: &DatabaseConfig,
        size: usize,
        session_sql: &'static str,
    ) -> anyhow::Result<Self> {
        let pool = database::pool(config, size, session_sql)?;
        Ok(Self { pool, has_timed_out: Arc::default(), last_logged: Mutex::new(None) })
    }

    /// A timeout in either pool holds back the writes of both; see [`Self::check_after_timeout`].
    pub fn sharing_timeouts_with(self, other: &Self) -> Self {
        Self { has_timed_out: other.has_timed_out.clone(), ..self }
    }

    /// Prepared once for each connection.
    pub async fn query(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, Failure> {
        let mut lease = self.lease().await?;
        let prepared = timeout(TIMEOUT, lease.client().prepare_cached(sql)).await;
        let statement = self
            .classify(&mut lease, prepared)
            .map_err(|failure| Failure { kind: FailureKind::Unavailable, ..failure })?;
        lease.is_reusable = false;
        let result = timeout(TIMEOUT, lease.client().query(&statement, parameters)).await;
        self.classify(&mut lease, result)
    }

    /// A write that times out can leave its session behind on the server, so after one, no more are
    /// sent until the server can commit again.
    pub async fn check_after_timeout(&self) -> Result<(), Failure> {
        if !self.has_timed_out.load(Relaxed) {
            return Ok(());
        }
        if !self.is_writable().await {
            let cause = "the database is away, read-only, or waiting for a synchronous standby";
            return Err(self.report(FailureKind::Unavailable, cause.into()));
        }
        self.has_timed_out.store(false, Relaxed);
        Ok(())
    }

    pub async fn is_writable(&self) -> bool {
        let Ok(mut lease) = self.lease().await else { return false };
        let asked = lease.client().query_typed_one(sql!("store/writable"), &[]);
        let Ok(Ok(row)) = timeout(TIMEOUT, asked).await else { return false };
        lease.is_reusable = row.get("may_write");
        lease.is_reusable && !row.get::<_, bool>("is_stalled")
    }

    async fn lease(&self) -> Result<Lease, Failure> {
        match self.pool.get().await {
            Ok(client) => Ok(Lease { client: Some(client), is_reusable: false }),
            Err(error) => {
                Err(self.report(FailureKind::Unavailable, database::describe_pool_error(&error)))
            }
        }
    }

    fn classify<T>(
        &self,
        lease: &mut Lease,
        result: Result<Result<T, tokio_postgres::Error>, tokio::time::error::Elapsed>,
    ) -> Result<T, Failure> {
        let error = match result {
            Ok(Ok(value)) => {
                lease.is_reusable = true;
                return Ok(value);
            }
            Ok(Err(error)) => error,
            Err(_) => {
                self.has_timed_out.store(true, Relaxed);
                return Err(self.report(FailureKind::InDoubt, format!("no answer in {TIMEOUT:?}")));
            }
        };
        // A FATAL can come between the commit and its reply; only an ERROR is sure to roll back.
        let rolled_back =
            error.as_db_error().filter(|it| it.parsed_severity() == Some(Severity::Error));
        let kind = match rolled_back.map(|it| it.code()) {
            None => FailureKind::InDoubt,
            // A pooler reports this when it loses the server, perhaps after the commit.
            Some(state) if is_in(state, &["08"]) => FailureKind::InDoubt,
            Some(&SqlState::LOCK_NOT_AVAILABLE | &SqlState::T_R_DEADLOCK_DETECTED) => {
                FailureKind::Contended
            }
            Some(state) if state.code() == PRUNED => FailureKind::Pruned,
            Some(state) if is_in(state, &["21", "22", "23", "54"]) => FailureKind::Refused,
            Some(_) => FailureKind::Unavailable,
        };
        lease.is_reusable = !matches!(kind, FailureKind::Unavailable | FailureKind::InDoubt);
        let cause = database::describe(&error);
        // Usually a lost race, which is not worth a log line. Otherwise `From<Failure>` logs it.
        if error.code() == Some(&SqlState::UNIQUE_VIOLATION) || kind == FailureKind::Pruned {
            return Err(Failure { kind, is_storage_fault: false, cause });
        }
        let is_storage_fault = error.code().is_some_and(|state| is_in(state, &STORAGE_FAULTS));
        Err(Failure { is_storage_fault, ..self.report(kind, cause) })
    }

    fn report(&self, kind: FailureKind, cause: String) -> Failure {
        if let Ok(mut last) = self.last_logged.lock()
            && last.is_none_or(|last| last.elapsed() >= LOG_INTERVAL)
        {
            *last = Some(Instant::now());
            tracing::warn!(cause, "a database statement failed");
        }
        Failure { kind, is_storage_fault: false, cause }
    }
}

fn is_in(state: &SqlState, classes: &[&str]) -> bool {
    classes.iter().any(|class| state.code().starts_with(class))
}

/// A pooled connection that is closed unless it is known to be idle and sound. Otherwise one with
/// an abandoned query would return to the pool busy, and one to a demoted primary would stay.
struct Lease {
    client: Option<Object>,
    is_reusable: bool,
}

impl Lease {
    fn client(&self) -> &Object {
        self.client.as_ref().expect("a lease holds its connection until it is dropped")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(client) = self.client.take_if(|_| !self.is_reusable) {
            drop(Object::take(client));
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        if failure.kind == FailureKind::Refused {
            tracing::error!(cause = failure.cause, "the database refused a value");
            return Self::Internal;
        }
        Self::DatabaseUnavailable
    }
}
