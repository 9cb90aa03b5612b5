//! Payment providers. A connector translates; [`Provider`] sends, limits and measures.

mod api;
mod connector;
mod health;
mod http;
mod metrics;
mod pace;
mod pause;
mod provider;
mod stripe;
mod toss;
pub mod trial;
pub(crate) mod webhooks;

use std::collections::BTreeMap;
use std::sync::Arc;

use actix_web::web::ServiceConfig;

pub use connector::{
    Connector, Exchange, RateLimits, Transaction, TransactionKind, TransactionPage,
    TransactionQuery,
};
pub use provider::{Admission, Provider, ProviderStatus};

use crate::api::respond::resource;
use crate::config::{ProviderConfig, ProviderKind, Secrets};
use crate::gateway::Gateway;

pub type Providers = BTreeMap<String, Arc<Provider>>;

pub fn connect_all(configs: &BTreeMap<String, ProviderConfig>) -> anyhow::Result<Providers> {
    let connect = |(name, config): (&String, &ProviderConfig)| {
        let connector: Box<dyn Connector> = match config.kind {
            ProviderKind::Http => Box::new(http::Http::new(config)?),
            ProviderKind::Stripe => Box::new(stripe::Stripe::new(config, api_key(config))?),
            ProviderKind::Toss => Box::new(toss::Toss::new(config, api_key(config))?),
        };
        Ok((name.clone(), Arc::new(Provider::new(name, config, connector))))
    };
    configs.iter().map(connect).collect()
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

/// The configuration's rules require one for all kinds but `http`.
fn api_key(config: &ProviderConfig) -> &str {
    config.secret.as_ref().map_or("", Secrets::current)
}
