use std::sync::Arc;
use std::time::Duration;

use payonce_platform::config::Config;
use payonce_platform::kafka::Broker;
use tokio_util::sync::CancellationToken;

use crate::actors::Orders;
use crate::books::Books;
use crate::events::Deliveries;
use crate::http::Parts;
use crate::merchants::Merchants;
use crate::providers::{self, Providers};
use crate::retention::Retention;
use crate::reviews::Reviews;
use crate::store::Store;

/// All the parts of one process. The layers below `app` take only those that they need.
pub struct Gateway {
    pub config: Arc<Config>,
    pub store: Arc<Store>,
    pub providers: Arc<Providers>,
    pub broker: Option<Broker>,
    pub merchants: Arc<Merchants>,
    pub orders: Arc<Orders>,
    pub books: Arc<Books>,
    pub retention: Arc<Retention>,
    /// Cancelled when the process begins to drain.
    pub stopping: CancellationToken,
}

impl Gateway {
    /// Migrates the database and sets the clock by it. Needs an actix `System`.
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
        let merchants = Arc::new(Merchants::new(&config, &providers, broker.as_ref()));
        let orders = Orders::new(&config, store.clone())?;
        let (config, stopping) = (Arc::new(config), CancellationToken::new());
        let books = Arc::new(Books {
            config: config.clone(),
            store: store.clone(),
            providers: providers.clone(),
            merchants: merchants.clone(),
            orders: orders.clone(),
        });
        let retention = Arc::new(Retention {
            store: store.clone(),
            orders: orders.clone(),
            books: books.clone(),
        });
        Ok(Self { config, store, providers, broker, merchants, orders, books, retention, stopping })
    }

    /// Resolves once no order has an actor.
    pub async fn orders_idle(&self) {
        while self.orders.active() > 0 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub(super) fn parts_for_handlers(&self) -> Parts {
        let Self { config, store, providers, broker, merchants, orders, books, stopping, .. } =
            self;
        let deliveries = Arc::new(Deliveries::new(config, broker.as_ref(), store.clone()));
        let reviews = Reviews {
            store: store.clone(),
            merchants: merchants.clone(),
            orders: orders.clone(),
            deliveries: deliveries.clone(),
            books: books.clone(),
        };
        Parts::default()
            .with(config.clone())
            .with(store.clone())
            .with(providers.clone())
            .with(merchants.clone())
            .with(orders.clone())
            .with(books.clone())
            .with(self.retention.clone())
            .with(deliveries)
            .with(Arc::new(reviews))
            .with(Arc::new(stopping.clone()))
    }
}
