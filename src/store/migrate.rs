use anyhow::{Context, anyhow};
use deadpool_postgres::Object;
use payonce_platform::database::describe;

use super::Store;

refinery::embed_migrations!("sql/migrations");

/// Held until its connection closes; the server closes it if we freeze. The number spells "payonce".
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
        client.batch_execute(sql!("store/rebase_positions")).await.map_err(failed)
    }
}
