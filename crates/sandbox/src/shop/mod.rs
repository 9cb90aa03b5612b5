//! An example shop: four services that take part in a saga, written to be copied.
//!
//! `step` holds the protocol that makes any effect safe to retry, and `services` the effects.
//! Neither knows how a call arrived, so [`Shop::handle`] serves HTTP and a message broker alike.

mod routes;
mod services;
mod step;
mod topic;

use std::time::Duration;

use anyhow::Context;
use deadpool_postgres::{Manager, Pool, PoolError, Runtime};
use payonce_platform::signing::SigningKey;
use tokio_postgres::NoTls;

pub(super) use self::routes::routes;
pub use self::services::Service;
pub use self::step::Action;
use self::step::{Outcome, StepCall};
pub use self::topic::KafkaArgs;
use super::ShopOptions;

const CONNECTIONS: usize = 16;
const DATABASE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Shop {
    pool: Pool,
    keys: [SigningKey; 1],
}

impl Shop {
    /// Connects, and creates the tables and the demo data if they are missing.
    pub async fn open(options: &ShopOptions) -> anyhow::Result<Self> {
        let key = options.step_secret.trim().parse().context("the step secret is invalid")?;
        let database: tokio_postgres::Config =
            options.database_url.trim().parse().context("the shop's database URL is invalid")?;
        let pool = Pool::builder(Manager::new(database, NoTls))
            .max_size(CONNECTIONS)
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(DATABASE_TIMEOUT))
            .create_timeout(Some(DATABASE_TIMEOUT))
            .build()?;
        // A connection runs on the thread that opened it, so this one stays out of the pool.
        let client = pool.get().await.context("cannot reach the shop's database")?;
        deadpool_postgres::Client::take(client)
            .batch_execute(include_str!("../../sql/schema.sql"))
            .await
            .context("cannot create the shop's tables")?;
        Ok(Self { pool, keys: [key] })
    }

    /// After an error the call may or may not have taken effect, and is safe to repeat.
    async fn handle(&self, service: Service, call: &StepCall) -> Result<Outcome, PoolError> {
        let mut client = self.pool.get().await?;
        let transaction = client.transaction().await?;
        let outcome = step::run(&transaction, service, call).await?;
        transaction.commit().await?;
        Ok(outcome)
    }
}
