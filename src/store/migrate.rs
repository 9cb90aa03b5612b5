use std::error::Error as _;

use anyhow::{Context, anyhow};
use deadpool_postgres::Object;
use payonce_platform::database::describe;
use refinery::Target;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use super::{Store, upgrade};

refinery::embed_migrations!("sql/migrations");

/// Held until its connection closes; the server closes it if we freeze. The number spells "payonce".
const LOCK: &str = "set statement_timeout = 0; set idle_session_timeout = '30s';
    select pg_advisory_lock(x'7061796f6e6365'::bigint)";

/// It sets 0.1.0's orders aside, and the next migration drops them.
const BEFORE_THE_COPY: Target = Target::Version(5);

impl Store {
    /// Applies pending migrations. Processes that start at once take turns.
    pub async fn migrate(&self) -> anyhow::Result<()> {
        let mut client = Object::take(self.check_server().await?);
        let failed = |error| anyhow!("cannot prepare the database: {}", describe(&error));
        let waiting = || tracing::info!("waiting for another process to migrate the database");
        upgrade::reporting(client.batch_execute(LOCK), waiting).await.map_err(failed)?;

        apply(&mut client, BEFORE_THE_COPY).await?;
        let had_orders = upgrade::copy_orders(&client, self.pool()).await;
        if had_orders.context("cannot upgrade the database; the next start resumes the copy")? {
            let completing = || tracing::info!("upgrading the database: completing the schema");
            upgrade::reporting(apply(&mut client, Target::Latest), completing).await?;
            tracing::info!("the database is upgraded");
        } else {
            apply(&mut client, Target::Latest).await?;
        }
        client.batch_execute(sql!("store/rebase_positions")).await.map_err(failed)
    }
}

/// In one transaction. An older process that still runs takes its locks in another order, so this
/// may lose a deadlock, and is then tried again.
async fn apply(client: &mut Client, target: Target) -> anyhow::Result<()> {
    let mut runner = migrations::runner()
        .set_grouped(true)
        .set_target(target)
        // In a rolling deploy, an older process may start after a newer one has migrated.
        .set_abort_missing(false);
    runner.set_migration_table_name("payonce_migrations");
    loop {
        match runner.run_async(client).await {
            Err(error) if is_deadlock(&error) => {
                tracing::info!("a migration met another process's locks, and starts again");
            }
            result => return result.map(drop).context("cannot migrate the database"),
        }
    }
}

fn is_deadlock(error: &refinery::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<tokio_postgres::Error>());
    cause.and_then(|cause| cause.code()) == Some(&SqlState::T_R_DEADLOCK_DETECTED)
}
