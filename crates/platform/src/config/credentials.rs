//! Rules for secrets: each must be private, hard to guess, and belong to one caller.

use std::collections::HashMap;

use super::{Config, Problems, ProviderKind, Purpose, Secrets};

/// The secret keys of the two merchants in `payonce dev`.
pub const DEV_KEY: &str = "sk_test_payonce_dev_demo_0000000001";
pub const DEV_SHOP_KEY: &str = "sk_test_payonce_dev_shop_0000000002";
/// Too long to guess, even in hexadecimal.
const MIN_KEY_LENGTH: usize = 24;
/// How Stripe's publishable keys and Toss's client keys begin.
const BROWSER_KEY_PREFIXES: [&str; 6] =
    ["pk_test_", "pk_live_", "test_ck_", "live_ck_", "test_gck_", "live_gck_"];

pub fn check(config: &Config, purpose: Purpose, problems: &mut Problems) {
    check_api_keys(config, purpose, problems);
    for (id, provider) in &config.providers {
        let at = |field| format!("providers.{id}.{field}");
        let is_http = provider.kind == ProviderKind::Http;
        match &provider.secret {
            Some(secret) => {
                require_header_safe(&at("secret"), secret, problems);
                require_private(&at("secret"), secret, purpose, problems);
            }
            None if !problems.is_as_written(&at("kind")) => {}
            None => problems.require(is_http, &at("secret"), "the provider's API key"),
        }
        if let Some(secret) = &provider.webhook_secret {
            require_private(&at("webhook_secret"), secret, purpose, problems);
            if is_http && let Err(error) = secret.signing_keys() {
                problems.add(&at("webhook_secret"), error.to_string());
            }
        }
    }
    if let Some(sasl) = config.kafka.as_ref().and_then(|kafka| kafka.sasl.as_ref()) {
        require_private("kafka.sasl.password", &sasl.password, purpose, problems);
    }
}

/// Checks the secrets with which callers authenticate to our own APIs.
fn check_api_keys(config: &Config, purpose: Purpose, problems: &mut Problems) {
    let mut holders = vec![("admin.token".to_owned(), &config.admin.token)];
    holders.extend(config.admin.metrics_token.iter().map(|t| ("admin.metrics_token".into(), t)));
    for (id, merchant) in &config.merchants {
        holders.push((format!("merchants.{id}.secret_keys"), &merchant.secret_keys));
    }

    let long_enough = format!("at least {MIN_KEY_LENGTH} characters, as from openssl rand -hex 24");
    let mut owners = HashMap::new();
    for (key, secrets) in &holders {
        require_header_safe(key, secrets, problems);
        require_private(key, secrets, purpose, problems);
        for secret in secrets.iter() {
            problems.require(secret.len() >= MIN_KEY_LENGTH, key, &long_enough);
            let owner = *owners.entry(secret).or_insert(key);
            let its_own = format!("a secret of its own, but {owner} has the same");
            problems.require(owner == key, key, &its_own);
        }
    }
}

fn require_private(key: &str, secrets: &Secrets, purpose: Purpose, problems: &mut Problems) {
    for secret in secrets.iter() {
        problems.require(
            !BROWSER_KEY_PREFIXES.iter().any(|prefix| secret.starts_with(prefix)),
            key,
            "a secret key, but this is a publishable or client key, which every browser is given",
        );
        problems.require(
            purpose == Purpose::Tool || ![DEV_KEY, DEV_SHOP_KEY].contains(&secret),
            key,
            "a key of your own, as from openssl rand -hex 24; those of payonce dev are public",
        );
    }
}

fn require_header_safe(key: &str, secrets: &Secrets, problems: &mut Problems) {
    let fits = secrets.iter().flat_map(str::bytes).all(|byte| byte.is_ascii_graphic());
    problems.require(fits, key, "ASCII without spaces, since it is sent in a header");
}
