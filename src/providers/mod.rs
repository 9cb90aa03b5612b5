//! Payment providers. A connector translates; [`Provider`] sends, limits and measures.

mod api;
mod connector;
mod health;
mod http;
mod metrics;
pub(crate) mod pause;
mod provider;
pub(crate) mod stripe;
mod throttle;
pub(crate) mod toss;
mod transactions;
mod translate;
mod webhooks;

use std::collections::BTreeMap;
use std::sync::Arc;

use payonce_platform::config::{ProviderConfig, ProviderKind, Secrets};
use tokio_util::sync::CancellationToken;

use crate::store::Store;
use connector::{Connector, Exchange, RateLimits};

pub(crate) use provider::Admission;
pub use provider::Provider;
pub use transactions::{Fee, Listed, Transaction, TransactionPage, TransactionQuery};

pub type Providers = BTreeMap<String, Arc<Provider>>;

pub fn connect_all(configs: &BTreeMap<String, ProviderConfig>) -> anyhow::Result<Providers> {
    let connect = |(name, config): (&String, &ProviderConfig)| {
        let mut keys = config.secret.iter().flat_map(Secrets::iter);
        let newest = connector(config, keys.next())?;
        let older = keys.map(|key| connector(config, Some(key))).collect::<Result<_, _>>()?;
        Ok((name.clone(), Arc::new(Provider::new(name, config, newest, older))))
    };
    configs.iter().map(connect).collect()
}

/// The configuration's rules require a key for all kinds but `http`.
fn connector(config: &ProviderConfig, key: Option<&str>) -> anyhow::Result<Box<dyn Connector>> {
    Ok(match config.kind {
        ProviderKind::Http => Box::new(http::Http::new(config, key)?),
        ProviderKind::Stripe => Box::new(stripe::Stripe::new(config, key.unwrap_or_default())?),
        ProviderKind::Toss => Box::new(toss::Toss::new(config, key.unwrap_or_default())?),
    })
}

/// Await this before listening, so that a paused provider takes no checkout after a restart.
pub(crate) async fn start(
    store: &Arc<Store>,
    providers: &Arc<Providers>,
    stopping: &CancellationToken,
) -> anyhow::Result<()> {
    pause::refresh(store, providers).await?;
    let refreshing = pause::keep_refreshing(store.clone(), providers.clone());
    actix::spawn(stopping.clone().run_until_cancelled_owned(refreshing));
    for provider in providers.values() {
        actix::spawn(stopping.clone().run_until_cancelled_owned(health::watch(provider.clone())));
    }
    Ok(())
}
