//! Payment providers. A connector translates; [`Provider`] sends, limits and measures.

mod api;
mod connector;
mod health;
mod http;
mod metrics;
mod pace;
mod pause;
mod provider;
pub(crate) mod stripe;
pub(crate) mod toss;
pub(crate) mod webhooks;

use std::collections::BTreeMap;
use std::sync::Arc;

use actix_web::web::ServiceConfig;
use payonce_platform::config::{ProviderConfig, ProviderKind, Secrets};

use crate::api::respond::resource;
use crate::gateway::Gateway;
pub use connector::{
    Connector, Exchange, RateLimits, Transaction, TransactionKind, TransactionPage,
    TransactionQuery,
};
pub use provider::{Admission, Provider, ProviderStatus};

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
pub async fn start(gateway: &Arc<Gateway>) -> anyhow::Result<()> {
    pause::refresh(gateway).await?;
    let stopping = || gateway.stopping.clone();
    actix::spawn(stopping().run_until_cancelled_owned(pause::follow(gateway.clone())));
    for provider in gateway.providers.values() {
        actix::spawn(stopping().run_until_cancelled_owned(health::watch(provider.clone())));
    }
    Ok(())
}

pub fn routes(app: &mut ServiceConfig) {
    app.service(resource("/providers/{name}/webhooks").post(webhooks::receive));
}

pub fn admin_routes(app: &mut ServiceConfig) {
    app.service(resource("/admin/providers").get(pause::list))
        .service(resource("/admin/providers/{name}").put(pause::put));
}
