//! Merchants as configured: their keys, providers and steps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use payonce_core::{
    Amount, Attempt, KeyDigest, MerchantName, Note, Plan, ProviderCapabilities, Rejection, Route,
    Setup, StepPlan, Terms, Token,
};
use payonce_platform::config::{Config, MerchantConfig, StepConfig};
use payonce_platform::kafka::Broker;

use crate::providers::{Provider, Providers};
use crate::steps::{ReplyTokens, StepService, Topics};

pub struct Merchants {
    by_name: BTreeMap<MerchantName, Arc<Merchant>>,
    /// By digest, so that the time a look-up takes says nothing about a key.
    by_key: foldhash::HashMap<blake3::Hash, Arc<Merchant>>,
}

#[derive(Default)]
pub struct Merchant {
    pub name: MerchantName,
    /// The digests of its secret keys, current first. They also sign its client secrets.
    pub key_digests: Vec<blake3::Hash>,
    pub reply_tokens: ReplyTokens,
    pub allowed_origins: Vec<String>,
    pub admitted_orders: AtomicUsize,
    /// The providers that it may start payments with, the default first.
    offered: Vec<String>,
    /// Every provider, so that a payment can finish on one that the merchant no longer offers.
    providers: Arc<Providers>,
    steps: Vec<StepPlan>,
    services: BTreeMap<String, StepService>,
}

impl Merchants {
    pub fn new(config: &Config, providers: &Arc<Providers>, broker: Option<&Broker>) -> Self {
        let (mut by_name, mut by_key) = (BTreeMap::new(), foldhash::HashMap::default());
        for (name, config) in &config.merchants {
            let merchant = Arc::new(Merchant::new(name, config, providers, broker));
            by_key.extend(merchant.key_digests.iter().map(|key| (*key, merchant.clone())));
            by_name.insert(merchant.name.clone(), merchant);
        }
        Self { by_name, by_key }
    }

    pub fn with_key(&self, secret_key: &str) -> Option<&Arc<Merchant>> {
        self.by_key.get(&blake3::hash(secret_key.as_bytes()))
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Merchant>> {
        self.by_name.get(name)
    }

    /// The merchant of a stored order. One that has left the configuration has no providers and no
    /// steps, so its open work goes to review.
    pub fn owner(&self, name: &str) -> Arc<Merchant> {
        self.get(name)
            .cloned()
            .unwrap_or_else(|| Arc::new(Merchant { name: name.into(), ..Merchant::default() }))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Merchant>> {
        self.by_name.values()
    }
}

impl Merchant {
    fn new(
        name: &str,
        config: &MerchantConfig,
        providers: &Arc<Providers>,
        broker: Option<&Broker>,
    ) -> Self {
        let mut steps: Vec<StepPlan> = config.steps.iter().map(step_plan).collect();
        steps.sort_by_key(|step| step.phase);
        let key_digests: Vec<_> =
            config.secret_keys.iter().map(|key| blake3::hash(key.as_bytes())).collect();
        let reply_tokens = ReplyTokens::new(name.into(), &key_digests);
        let topics = broker.map(|broker| Topics {
            broker: broker.clone(),
            merchant: name.into(),
            reply_tokens: reply_tokens.clone(),
        });
        let service = |step: &StepConfig| StepService::new(step.target.clone(), topics.clone());
        Self {
            name: name.into(),
            key_digests,
            reply_tokens,
            allowed_origins: config.allowed_origins.clone(),
            admitted_orders: AtomicUsize::new(0),
            offered: config.providers.clone(),
            providers: providers.clone(),
            steps,
            services: config.steps.iter().map(|step| (step.name.clone(), service(step))).collect(),
        }
    }

    pub fn provider(&self, route: &Route) -> Result<&Arc<Provider>, Note> {
        let name = &route.provider;
        let why = match self.providers.get(&**name) {
            Some(provider)
                if let Some(kind) = &route.kind
                    && route.kind != provider.route.kind =>
            {
                format!("provider {name} was of kind {kind} when this payment began")
            }
            Some(provider) if provider.route.account == route.account => return Ok(provider),
            Some(_) => format!(
                "provider {name} is not the account that this payment began with; if only its url changed, set its account to the old url"
            ),
            None => format!("provider {name} of merchant {} is not configured", self.name),
        };
        Err(Note::new(why))
    }

    pub fn service(&self, step: &str) -> Result<&StepService, Note> {
        self.services.get(step).ok_or_else(|| Note::new(format!("step {step} is not configured")))
    }
}

impl Setup for Merchant {
    fn plan(
        &self,
        provider: Option<&str>,
        terms: &Terms,
        token: &Token,
    ) -> Result<Plan<'_>, Rejection> {
        let index =
            provider.map_or(Some(0), |wanted| self.offered.iter().position(|name| name == wanted));
        let Some(provider) = index.and_then(|it| self.providers.get(self.offered.get(it)?)) else {
            let offered = self.offered.join(", ");
            return Err(Rejection::InvalidRequest(format!("provider must be one of: {offered}")));
        };
        provider.connector.check(terms, token)?;
        let route = Route { chosen: index != Some(0), ..provider.route.clone() };
        Ok(Plan { route, steps: &self.steps })
    }

    fn capabilities(&self, attempt: &Attempt) -> Result<ProviderCapabilities, Note> {
        Ok(self.provider(&attempt.tender.route)?.connector.capabilities(attempt))
    }

    fn has_step(&self, name: &str) -> bool {
        self.services.contains_key(name)
    }

    fn check_part(&self, attempt: &Attempt, part: Amount) -> Result<(), Rejection> {
        let provider = self.provider(&attempt.tender.route);
        provider.map_or(Ok(()), |provider| provider.connector.check_part(&attempt.terms, part))
    }

    fn keys(&self, route: &Route) -> &[KeyDigest] {
        self.provider(route).map_or(&[], |provider| &provider.keys)
    }
}

fn step_plan(step: &StepConfig) -> StepPlan {
    let millis =
        |duration: std::time::Duration| duration.as_millis().try_into().unwrap_or(u64::MAX);
    StepPlan {
        name: step.name.as_str().into(),
        phase: step.phase,
        attempts: step.attempts,
        timeout_ms: millis(step.timeout),
        deadline_ms: millis(step.deadline),
    }
}
