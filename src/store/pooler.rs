//! Refuses a pooler that shares sessions. Through one, our settings, prepared statements and the
//! migration lock would land on other clients' sessions.

use std::collections::HashSet;

use anyhow::{anyhow, ensure};
use deadpool_postgres::{Object, Pool};
use payonce_platform::database::{describe, describe_pool_error};
use tokio_postgres::SimpleQueryMessage;

/// Two connections ask in turn which server session they have. A pooler that reuses its latest
/// session gives both the same one, and a round-robin pooler gives one of them several.
pub async fn require_own_sessions(pool: &Pool) -> anyhow::Result<()> {
    let unreachable = |cause| anyhow!("cannot reach the database: {cause}");
    let connect = async || {
        pool.get().await.map(Object::take).map_err(|error| unreachable(describe_pool_error(&error)))
    };
    let clients = [connect().await?, connect().await?];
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
