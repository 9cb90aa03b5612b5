//! Connections to PostgreSQL.

mod connection_string;
mod tls;

use std::error::Error as _;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use deadpool_postgres::{Connect, Manager, ManagerConfig, Pool, PoolError, QueueMode, Runtime};
use futures_util::StreamExt;
use futures_util::stream::{FuturesUnordered, poll_fn};
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, JoinSet};
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{AsyncMessage, Client, Config, Connection, Error, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::config::DatabaseConfig;

pub(crate) use connection_string::ConnectionString;
use connection_string::Verify;
pub(crate) use tls::read_roots;

/// Short enough that a request without a database gets its 503 well within its wait.
const POOL_TIMEOUT: Duration = Duration::from_secs(3);
/// After this delay, also try the next host.
const NEXT_HOST_DELAY: Duration = Duration::from_secs(1);

/// A pool that connects on first use, and runs `session_sql` on each new connection.
///
/// Every connection runs on the runtime that calls this, so none dies with an HTTP worker or a
/// shard that happened to open it.
pub fn pool(
    config: &DatabaseConfig,
    size: usize,
    session_sql: &'static str,
) -> anyhow::Result<Pool> {
    let server = |url| {
        let url = ConnectionString::parse(url, config.ca_file.as_deref());
        Server::new(url.map_err(|cause| anyhow!("database.url: {cause}"))?)
    };
    let connector = Connector {
        servers: config.url.iter().map(server).collect::<Result<_, _>>()?,
        session_sql,
        runtime: Handle::try_current().context("a database pool needs a runtime")?,
    };
    let pool =
        Pool::builder(Manager::from_connect(Config::new(), connector, ManagerConfig::default()))
            .max_size(size)
            // Reuse the latest connection: its backend has the tables' pages mapped and cached.
            .queue_mode(QueueMode::Lifo)
            .runtime(Runtime::Tokio1)
            .create_timeout(Some(POOL_TIMEOUT))
            .wait_timeout(Some(POOL_TIMEOUT));
    Ok(pool.build()?)
}

/// The cause, safe to log: it omits the server's DETAIL, which can hold a row's values.
pub fn describe(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => format!("{} (SQLSTATE {})", refusal.message(), refusal.code().code()),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// [`describe`], for a failure to get a connection.
pub fn describe_pool_error(error: &PoolError) -> String {
    match error {
        PoolError::Backend(error) => describe(error),
        PoolError::Timeout(_) => format!("no database connection within {POOL_TIMEOUT:?}"),
        other => other.to_string(),
    }
}

type TlsStream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;
type Opened = Result<(Client, JoinHandle<()>), Error>;

struct Connector {
    /// One for each URL, so never empty.
    servers: Arc<[Server]>,
    session_sql: &'static str,
    runtime: Handle,
}

impl Connect for Connector {
    fn connect(&self, _: &Config) -> Pin<Box<dyn Future<Output = Opened> + Send + '_>> {
        // A socket belongs to the runtime that opens it. The set aborts its task on a timeout.
        let mut opening = JoinSet::new();
        opening.spawn_on(open_any(self.servers.clone(), self.session_sql), &self.runtime);
        Box::pin(async move {
            match opening.join_next().await {
                Some(Ok(opened)) => opened,
                // The runtime has stopped, and the pool's timeout reports it.
                _ => std::future::pending().await,
            }
        })
    }
}

/// Moves on to the next URL only when a login is refused, as while a password is rotated. After
/// any other failure, two processes could end up on two databases.
async fn open_any(servers: Arc<[Server]>, session_sql: &str) -> Opened {
    let refused = |error: &Error| error.code().is_some_and(|state| state.code().starts_with("28"));
    let mut opened = servers[0].open(session_sql).await;
    for next in &servers[1..] {
        if opened.as_ref().is_err_and(refused) {
            opened = next.open(session_sql).await;
        }
    }
    opened
}

struct Server {
    /// Never empty.
    hosts: Vec<Config>,
    tls: MakeRustlsConnect,
    /// False if a CA file is given: a certificate that fails its check must stop the connection.
    retries_in_plain_text: bool,
}

impl Server {
    fn new(ConnectionString { config, verify }: ConnectionString) -> anyhow::Result<Self> {
        Ok(Self {
            hosts: connection_string::each_host(&config),
            tls: tls::connector(&verify).context("database.ca_file")?,
            retries_in_plain_text: config.get_ssl_mode() == SslMode::Prefer
                && verify == Verify::Nothing,
        })
    }

    /// Races the hosts, since the driver would wait for ever on one that accepts and stays silent.
    async fn open(&self, session_sql: &str) -> Opened {
        let mut waiting = self.hosts.iter().map(|host| self.open_host(host, session_sql));
        let mut trying = FuturesUnordered::new();
        loop {
            trying.extend(waiting.next());
            if let Ok(Some(opened)) = tokio::time::timeout(NEXT_HOST_DELAY, trying.next()).await
                && (opened.is_ok() || trying.len() + waiting.len() == 0)
            {
                return opened;
            }
        }
    }

    /// Retries without TLS when the handshake fails or `pg_hba.conf` rejects the encrypted
    /// connection. libpq does this for `sslmode=prefer`, but the driver does not.
    async fn log_in(
        &self,
        host: &Config,
    ) -> Result<(Client, Connection<Socket, TlsStream>), Error> {
        let has_no_hba_entry =
            |error: &Error| error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
        // The driver exposes an error's kind only in its message.
        let is_handshake = |error: &Error| error.to_string() == "error performing TLS handshake";

        let with_tls = match host.connect(self.tls.clone()).await {
            Err(error)
                if self.retries_in_plain_text
                    && (is_handshake(&error) || has_no_hba_entry(&error)) =>
            {
                error
            }
            outcome => return outcome,
        };
        match host.clone().ssl_mode(SslMode::Disable).connect(self.tls.clone()).await {
            Ok(opened) => {
                let cause = describe(&with_tls);
                tracing::warn!(cause, "connected to the database without TLS, as prefer allows");
                Ok(opened)
            }
            // The server insists on TLS, so report why TLS failed.
            Err(error) if has_no_hba_entry(&error) => Err(with_tls),
            Err(error) => Err(error),
        }
    }

    async fn open_host(&self, host: &Config, session_sql: &str) -> Opened {
        let (client, mut connection) = self.log_in(host).await?;
        let task = tokio::spawn(async move {
            let mut messages = poll_fn(|context| connection.poll_message(context));
            while let Some(message) = messages.next().await {
                let cause = match message {
                    // The server gave up on its standby and will report success. Hang up, so that
                    // the caller treats the commit as in doubt.
                    Ok(AsyncMessage::Notice(it)) if it.routine() == Some("SyncRepWaitForLSN") => {
                        it.message().to_owned()
                    }
                    Ok(_) => continue,
                    Err(error) => describe(&error),
                };
                return tracing::warn!(cause, "lost a database connection");
            }
        });
        // If the server hangs now and the pool times out, the task must not keep running.
        let mut guard = AbortUnlessOpened(Some(task.abort_handle()));
        client.batch_execute(session_sql).await?;
        guard.0 = None;
        Ok((client, task))
    }
}

struct AbortUnlessOpened(Option<tokio::task::AbortHandle>);

impl Drop for AbortUnlessOpened {
    fn drop(&mut self) {
        if let Some(task) = &self.0 {
            task.abort();
        }
    }
}
