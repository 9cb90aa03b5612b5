//! What the types alone do not rule out.

use std::collections::{HashMap, HashSet};

use tracing::level_filters::LevelFilter;

use super::{
    Config, KafkaConfig, MAX_SHARDS, MerchantConfig, Problem, ProviderConfig, ProviderKind,
    Secrets, StepTarget,
};
use crate::database::ConnectionString;

/// Too long to guess, even in hexadecimal.
const MIN_KEY_LENGTH: usize = 24;
const MAX_NAME_LENGTH: usize = 64;
/// Kafka's own limit.
const MAX_TOPIC_LENGTH: usize = 249;

type Checked = Result<(), Problem>;

pub fn check(config: &Config) -> Checked {
    let Config { server, admin, database, actors, retry, telemetry, .. } = config;
    let apart = server.listen != admin.listen || admin.listen.port() == 0;
    require(apart, "admin.listen", "an address other than server.listen")?;
    // actix-web panics past 512 workers.
    count("server.workers", server.workers, 512)?;
    count("server.max_active_orders", Some(server.max_active_orders), 10_000_000)?;
    count("database.pool_size", Some(database.pool_size), 1000)?;
    count("actors.shards", actors.shards, MAX_SHARDS)?;
    require(retry.first_delay <= retry.max_delay, "retry.max_delay", "at least first_delay")?;
    log_level(&telemetry.log_level)?;
    for url in database.url.iter() {
        ConnectionString::parse(url).map_err(|cause| Problem::new("database.url", cause))?;
    }
    credentials(config)?;

    for (id, settings) in &config.providers {
        let key = format!("providers.{id}");
        name(&key, id)?;
        provider(&key, settings)?;
    }
    require(!config.merchants.is_empty(), "merchants", "at least one [merchants.NAME] table")?;
    for (id, settings) in &config.merchants {
        let key = format!("merchants.{id}");
        name(&key, id)?;
        merchant(&key, settings, config)?;
    }
    config.kafka.as_ref().map_or(Ok(()), kafka)
}

/// Each credential is hard to guess, and says who is calling.
fn credentials(config: &Config) -> Checked {
    let mut holders = vec![("admin.token".to_owned(), &config.admin.token)];
    holders.extend(config.admin.metrics_token.iter().map(|t| ("admin.metrics_token".into(), t)));
    for (id, merchant) in &config.merchants {
        holders.push((format!("merchants.{id}.secret_keys"), &merchant.secret_keys));
    }

    let long_enough = format!("at least {MIN_KEY_LENGTH} characters, as from openssl rand -hex 24");
    let mut owners = HashMap::new();
    for (key, secrets) in &holders {
        fits_a_header(key, secrets)?;
        for secret in secrets.iter() {
            require(secret.len() >= MIN_KEY_LENGTH, key, &long_enough)?;
            let owner = *owners.entry(secret).or_insert(key);
            require(owner == key, key, &format!("a secret of its own, but {owner} has the same"))?;
        }
    }
    Ok(())
}

fn provider(key: &str, provider: &ProviderConfig) -> Checked {
    let at = |field| format!("{key}.{field}");
    require(provider.url.query().is_none(), &at("url"), "a URL without a query")?;
    require(provider.account.as_deref() != Some(""), &at("account"), "a name that is not empty")?;
    count(&at("max_in_flight"), Some(provider.max_in_flight), 1_000_000)?;

    let speaks_our_protocol = provider.kind == ProviderKind::Http;
    match &provider.secret {
        Some(secret) => fits_a_header(&at("secret"), secret)?,
        None => require(speaks_our_protocol, &at("secret"), "the provider's API key")?,
    }
    if let Some(secret) = provider.webhook_secret.as_ref().filter(|_| speaks_our_protocol) {
        secret.signing_keys().map_err(|e| Problem::new(at("webhook_secret"), e.to_string()))?;
    }
    Ok(())
}

fn merchant(key: &str, merchant: &MerchantConfig, config: &Config) -> Checked {
    let providers = format!("{key}.providers");
    require(!merchant.providers.is_empty(), &providers, "at least one provider's name")?;
    let mut listed = HashSet::new();
    for id in &merchant.providers {
        name(&providers, id)?;
        require(
            config.providers.contains_key(id),
            &providers,
            &format!("a [providers.{id}] table"),
        )?;
        require(listed.insert(id), &providers, &format!("{id} only once"))?;
    }

    let kafka_topic = |key: String, name: &str| {
        require(config.kafka.is_some(), &key, "a [kafka] table that names the brokers")?;
        topic(&key, name)
    };
    if let Some(name) = &merchant.events_topic {
        kafka_topic(format!("{key}.events_topic"), name)?;
    }

    let mut names = HashSet::new();
    for (index, step) in merchant.steps.iter().enumerate() {
        let at = |field| format!("{key}.steps.{index}.{field}");
        name(&at("name"), &step.name)?;
        let unique = format!("a name of its own, but an earlier step is also {}", step.name);
        require(names.insert(&step.name), &at("name"), &unique)?;
        if let StepTarget::Topic(name) = &step.target {
            kafka_topic(at("topic"), name)?;
        }
    }

    let (mut urls, mut names) = (HashSet::new(), HashSet::new());
    for (index, webhook) in merchant.webhooks.iter().enumerate() {
        let url = format!("{key}.webhooks.{index}.url");
        require(urls.insert(&webhook.url), &url, "a URL that no earlier webhook has")?;
        if let Some(given) = &webhook.name {
            let key = format!("{key}.webhooks.{index}.name");
            name(&key, given)?;
            require(names.insert(given), &key, "a name that no earlier webhook has")?;
        }
    }
    Ok(())
}

fn kafka(kafka: &KafkaConfig) -> Checked {
    require(!kafka.brokers.is_empty(), "kafka.brokers", r#"a list such as ["kafka:9092"]"#)?;
    require(kafka.tls || kafka.ca_file.is_none(), "kafka.tls", "true, since ca_file is set")?;
    require(!kafka.group.is_empty(), "kafka.group", "a name that is not empty")?;
    topic("kafka.reply_topic", &kafka.reply_topic)?;
    topic("kafka.dead_letter_topic", &kafka.dead_letter_topic)?;
    let apart = kafka.reply_topic != kafka.dead_letter_topic;
    require(apart, "kafka.dead_letter_topic", "a topic other than reply_topic")
}

/// `tracing` takes a misspelt level for a module's name, and would then log nothing.
fn log_level(directives: &str) -> Checked {
    let mut levels = directives.split(',').filter_map(|directive| directive.rsplit('=').next());
    require(
        levels.all(|level| !level.is_empty() && level.parse::<LevelFilter>().is_ok()),
        "telemetry.log_level",
        r#"error, warn, info, debug or trace, or directives such as "info,payonce=debug""#,
    )
}

fn fits_a_header(key: &str, secrets: &Secrets) -> Checked {
    let fits = secrets.iter().flat_map(str::bytes).all(|byte| byte.is_ascii_graphic());
    require(fits, key, "ASCII without spaces, since it is sent in a header")
}

fn name(key: &str, name: &str) -> Checked {
    identifier(key, name, MAX_NAME_LENGTH, "_-")
}

fn topic(key: &str, name: &str) -> Checked {
    identifier(key, name, MAX_TOPIC_LENGTH, "._-")
}

fn identifier(key: &str, name: &str, longest: usize, signs: &str) -> Checked {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c));
    let expected = format!("a name of 1 to {longest} characters from [A-Za-z0-9{signs}]");
    require(plain && (1..=longest).contains(&name.len()), key, &expected)
}

fn count(key: &str, value: Option<usize>, most: usize) -> Checked {
    let in_range = value.is_none_or(|value| (1..=most).contains(&value));
    require(in_range, key, &format!("a whole number from 1 to {most}"))
}

fn require(holds: bool, key: &str, expected: &str) -> Checked {
    if holds { Ok(()) } else { Err(Problem::new(key, format!("expected {expected}"))) }
}
