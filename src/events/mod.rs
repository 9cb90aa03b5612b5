//! Events out (webhooks, Kafka, the feed) and step results in. See `docs/events.md`.

mod cases;
mod deliveries;
mod endpoint;
pub mod feed;
pub mod inbox;
mod outbox;
mod relay;
pub mod retention;
mod retry_after;
mod stranded;
pub mod timeline;

use std::sync::Arc;
use std::time::Duration;

use payonce_platform::config::{Config, StepTarget};
use payonce_platform::kafka::Broker;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::actors::Orders;
use crate::merchants::Merchants;
use crate::store::Store;
pub use deliveries::Deliveries;
use endpoint::Endpoint;

/// Time to save the cursors and release the leases. If it runs out, some events are sent again.
const STOP_TIMEOUT: Duration = Duration::from_secs(4);

/// The relay and the reply topic's consumer. Each runs only if the configuration needs it.
pub struct Running {
    stop: CancellationToken,
    parts: Vec<Ended>,
}

/// Resolves once its sender has been dropped.
type Ended = oneshot::Receiver<()>;

/// Await this before taking requests: a new endpoint gets only the events that commit afterwards.
pub async fn start(
    config: &Config,
    broker: Option<&Broker>,
    store: &Arc<Store>,
    merchants: &Arc<Merchants>,
    orders: &Arc<Orders>,
) -> anyhow::Result<Running> {
    let (stop, endpoints) = (CancellationToken::new(), Endpoint::all(config, broker));
    let relay = relay::start(store, &config.database, endpoints, orders.policy, &stop).await?;
    let mut parts = Vec::from_iter(relay);

    let mut steps = config.merchants.values().flat_map(|merchant| &merchant.steps);
    if let Some(broker) = broker
        && steps.any(|step| matches!(step.target, StepTarget::Topic(_)))
    {
        let (store, merchants, orders) = (store.clone(), merchants.clone(), orders.clone());
        parts.push(inbox::consume_replies(broker, store, merchants, orders, &stop)?);
    }
    Ok(Running { stop, parts })
}

impl Running {
    pub async fn stop(self) {
        self.stop.cancel();
        let ended = futures_util::future::join_all(self.parts);
        if tokio::time::timeout(STOP_TIMEOUT, ended).await.is_err() {
            tracing::warn!("stopping before the progress of deliveries was saved");
        }
    }
}
