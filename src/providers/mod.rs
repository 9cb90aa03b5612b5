//! Payment providers. A connector translates; [`Provider`] sends, limits and measures.

mod connector;
mod http;
mod provider;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use connector::{Connector, Transaction, TransactionKind, TransactionPage, TransactionQuery};
pub use provider::{Admission, Provider};

use crate::config::{ProviderConfig, ProviderKind};

pub type Providers = BTreeMap<String, Arc<Provider>>;

pub fn connect_all(configs: &BTreeMap<String, ProviderConfig>) -> anyhow::Result<Providers> {
    let connect = |(name, config): (&String, &ProviderConfig)| {
        let connector: Box<dyn Connector> = match config.kind {
            ProviderKind::Http => Box::new(http::Http::new(config)?),
            ProviderKind::Stripe | ProviderKind::Toss => {
                anyhow::bail!("providers.{name}.kind: not supported yet")
            }
        };
        Ok((name.clone(), Arc::new(Provider::new(name, config, connector))))
    };
    configs.iter().map(connect).collect()
}
