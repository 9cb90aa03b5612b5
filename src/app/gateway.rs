use std::sync::Arc;

use payonce_platform::config::Config;
use payonce_platform::kafka::Broker;
use tokio_util::sync::CancellationToken;

use crate::actors::Orders;
use crate::merchants::Merchants;
use crate::providers::{self, Providers};
use crate::store::Store;

/// The parts that one process shares between its listeners and its supervisors.
pub struct Gateway {
    pub config: Config,
    pub store: Arc<Store>,
    pub providers: Arc<Providers>,
    pub broker: Option<Broker>,
    pub merchants: Merchants,
    pub orders: Arc<Orders>,
    /// Cancelled when the process begins to drain.
    pub stopping: CancellationToken,
}

impl Gateway {
    /// Migrates the database and takes its time. Needs an actix `System`.
    pub async fn connect(config: Config) -> anyhow::Result<Self> {
        let gateway = Self::new(config)?;
        gateway.store.migrate().await?;
        gateway.store.join().await?;
        Ok(gateway)
    }

    /// Needs an actix `System`. Waits for neither the database nor the network.
    pub fn new(config: Config) -> anyhow::Result<Self> {
        let store = Arc::new(Store::new(&config.database)?);
        let providers = Arc::new(providers::connect_all(&config.providers)?);
        let broker = config.kafka.as_ref().map(Broker::connect).transpose()?;
        Ok(Self {
            merchants: Merchants::new(&config, &providers, broker.as_ref()),
            broker,
            orders: Arc::new(Orders::new(&config, store.clone())?),
            stopping: CancellationToken::new(),
            config,
            store,
            providers,
        })
    }
}
