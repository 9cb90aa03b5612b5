//! Checks the database server before we rely on it.

use std::collections::HashSet;

use anyhow::{anyhow, ensure};
use deadpool_postgres::{Object, Pool};
use payonce_platform::database::{describe, describe_pool_error};
use tokio_postgres::SimpleQueryMessage;

use super::Store;

impl Store {
    /// Connects, and refuses a server that cannot hold our data.
    pub(crate) async fn check_server(&self) -> anyhow::Result<Object> {
        require_own_sessions(self.pool()).await?;
        let client = connect(self.pool()).await?;
        let sql =
            "select current_setting('server_version_num')::int, current_setting('server_encoding')";
        let server = client.query_one(sql, &[]).await.map_err(|it| unreachable(describe(&it)))?;
        let (major, encoding) = (server.get::<_, i32>(0) / 10_000, server.get::<_, &str>(1));
        ensure!(major >= 14, "payonce needs PostgreSQL 14 or later, and this server is {major}");
        ensure!(
            encoding == "UTF8",
            "the database's encoding is {encoding}; create it with ENCODING 'UTF8'"
        );
        Ok(client)
    }

    /// A warning for each database setting that could lose a committed payment.
    pub(crate) async fn durability_warnings(&self) -> anyhow::Result<Vec<String>> {
        let rows = self.general.query(sql!("store/durability"), &[]).await?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }
}

/// Refuses a pooler that shares sessions. Through one, our settings, prepared statements and the
/// migration lock would land on other clients' sessions.
///
/// Two connections ask in turn which server session they have. A pooler that reuses its latest
/// session gives both the same one, and a round-robin pooler gives one of them several.
async fn require_own_sessions(pool: &Pool) -> anyhow::Result<()> {
    let clients = [Object::take(connect(pool).await?), Object::take(connect(pool).await?)];
    let mut sessions = [HashSet::new(), HashSet::new()];
    for turn in [0, 0, 1, 1].repeat(3) {
        let answer = clients[turn].simple_query("select pg_backend_pid()").await;
        for message in answer.map_err(|error| unreachable(describe(&error)))? {
            if let SimpleQueryMessage::Row(row) = message {
                sessions[turn].extend(row.get(0).map(str::to_owned));
            }
        }
    }
    ensure!(
        sessions.iter().all(|seen| seen.len() == 1) && sessions[0] != sessions[1],
        "database.url leads to a pooler in transaction or statement mode, and payonce needs \
         sessions of its own: set pool_mode = session, or connect to PostgreSQL directly"
    );
    Ok(())
}

async fn connect(pool: &Pool) -> anyhow::Result<Object> {
    pool.get().await.map_err(|error| unreachable(describe_pool_error(&error)))
}

fn unreachable(cause: String) -> anyhow::Error {
    anyhow!("cannot reach the database: {cause}")
}
