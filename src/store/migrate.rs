use anyhow::{Context, anyhow, ensure};
use deadpool_postgres::Object;
use payonce_platform::database::{describe, describe_pool_error};

use super::Store;

refinery::embed_migrations!("sql/migrations");

/// Held until its connection closes, as it does if this process freezes. The number spells "payonce".
const LOCK: &str = "set statement_timeout = 0; set idle_session_timeout = '30s';
    select pg_advisory_lock(x'7061796f6e6365'::bigint)";

impl Store {
    /// Applies pending migrations. Processes that start at once take turns.
    pub async fn migrate(&self) -> anyhow::Result<()> {
        let mut client = Object::take(self.check_server().await?);
        let failed = |error| anyhow!("cannot prepare the database: {}", describe(&error));
        client.batch_execute(LOCK).await.map_err(failed)?;
        migrations::runner()
            .set_grouped(true)
            // In a rolling deploy, an older process may start after a newer one has migrated.
            .set_abort_missing(false)
            .set_migration_table_name("payonce_migrations")
            .run_async(&mut *client)
            .await
            .context("cannot migrate the database")?;
        let rebase = sql!("store/rebase_positions");
        client.batch_execute(rebase).await.map_err(failed)
    }

    /// Connects, and refuses a server that cannot hold our data.
    pub(crate) async fn check_server(&self) -> anyhow::Result<Object> {
        let unreachable = |cause| anyhow!("cannot reach the database: {cause}");
        super::pooler::require_own_sessions(self.pool()).await?;
        let client =
            self.pool().get().await.map_err(|error| unreachable(describe_pool_error(&error)))?;
        let sql =
            "select current_setting('server_version_num')::int, current_setting('server_encoding')";
        let server =
            client.query_one(sql, &[]).await.map_err(|error| unreachable(describe(&error)))?;
        let (major, encoding) = (server.get::<_, i32>(0) / 10_000, server.get::<_, &str>(1));
        ensure!(major >= 14, "payonce needs PostgreSQL 14 or later, and this server is {major}");
        ensure!(
            encoding == "UTF8",
            "the database's encoding is {encoding}; create it with ENCODING 'UTF8'"
        );
        Ok(client)
    }
}
