//! Checks that the configuration's types cannot express.

use std::collections::HashSet;

use tracing::level_filters::LevelFilter;

use super::{
    Config, DatabaseConfig, KafkaConfig, MAX_SHARDS, MerchantConfig, Problems, ProviderConfig,
    Purpose, StepTarget, credentials,
};
use crate::database::{ConnectionString, read_roots};

const MAX_NAME_LENGTH: usize = 64;
/// Kafka's own limit.
const MAX_TOPIC_LENGTH: usize = 249;

pub fn check(config: &Config, purpose: Purpose, problems: &mut Problems) {
    let Config { server, admin, actors, retry, telemetry, .. } = config;
    if problems.is_as_written("server.listen") {
        let apart = server.listen != admin.listen || admin.listen.port() == 0;
        problems.require(apart, "admin.listen", "an address other than server.listen");
    }
    // actix-web panics past 512 workers.
    count("server.workers", server.workers, 512, problems);
    count("server.max_active_orders", Some(server.max_active_orders), 10_000_000, problems);
    count("actors.shards", actors.shards, MAX_SHARDS, problems);
    if problems.is_as_written("retry.first_delay") {
        let in_order = retry.first_delay <= retry.max_delay;
        problems.require(in_order, "retry.max_delay", "at least first_delay");
    }
    log_level(&telemetry.log_level, problems);
    database(&config.database, problems);
    credentials::check(config, purpose, problems);

    for (id, settings) in &config.providers {
        let key = format!("providers.{id}");
        name(&key, id, problems);
        provider(&key, settings, problems);
    }
    let has_merchants = !config.merchants.is_empty();
    problems.require(has_merchants, "merchants", "at least one [merchants.NAME] table");
    for (id, settings) in &config.merchants {
        let key = format!("merchants.{id}");
        name(&key, id, problems);
        merchant(&key, settings, config, problems);
    }
    if let Some(settings) = &config.kafka {
        kafka(settings, problems);
    }
    if purpose == Purpose::Serve {
        authority_files(config, problems);
    }
}

fn database(database: &DatabaseConfig, problems: &mut Problems) {
    count("database.pool_size", Some(database.pool_size), 1000, problems);
    count("database.max_writers", Some(database.max_writers), MAX_SHARDS, problems);
    for url in database.url.iter() {
        if let Err(cause) = ConnectionString::parse(url, database.ca_file.as_deref()) {
            problems.add("database.url", cause);
        }
    }
}

/// Connecting would find these too, but only after the user has fixed every other mistake.
fn authority_files(config: &Config, problems: &mut Problems) {
    let DatabaseConfig { url, ca_file, .. } = &config.database;
    let key = if ca_file.is_some() { "database.ca_file" } else { "database.url" };
    for url in url.iter().flat_map(|url| ConnectionString::parse(url, ca_file.as_deref())) {
        if let Some(Err(error)) = url.verify.authority_file().map(read_roots) {
            problems.add(key, format!("{error:#}"));
        }
    }
    let kafka_file = config.kafka.as_ref().and_then(|kafka| kafka.ca_file.as_deref());
    if let Some(Err(error)) = kafka_file.map(std::fs::read) {
        problems.add("kafka.ca_file", format!("cannot be read: {error}"));
    }
}

fn provider(key: &str, provider: &ProviderConfig, problems: &mut Problems) {
    let at = |field| format!("{key}.{field}");
    problems.require(provider.url.query().is_none(), &at("url"), "a URL without a query");
    let is_named = provider.account.as_deref() != Some("");
    problems.require(is_named, &at("account"), "a name that is not empty");
    count(&at("max_in_flight"), Some(provider.max_in_flight), 1_000_000, problems);
}

fn merchant(key: &str, merchant: &MerchantConfig, config: &Config, problems: &mut Problems) {
    let providers = format!("{key}.providers");
    problems.require(!merchant.providers.is_empty(), &providers, "at least one provider's name");
    let mut listed = HashSet::new();
    for id in &merchant.providers {
        if name(&providers, id, problems) && problems.is_as_written("providers") {
            let is_defined = config.providers.contains_key(id);
            problems.require(is_defined, &providers, &format!("a [providers.{id}] table"));
            problems.require(listed.insert(id), &providers, &format!("{id} only once"));
        }
    }

    let kafka_topic = |key: String, name: &str, problems: &mut Problems| {
        problems.require(config.kafka.is_some(), &key, "a [kafka] table that names the brokers");
        topic(&key, name, problems);
    };
    if let Some(name) = &merchant.events_topic {
        kafka_topic(format!("{key}.events_topic"), name, problems);
    }

    let mut names = HashSet::new();
    for (index, step) in merchant.steps.iter().enumerate() {
        let at = |field| format!("{key}.steps.{index}.{field}");
        if name(&at("name"), &step.name, problems) {
            let unique = format!("a name of its own, but an earlier step is also {}", step.name);
            problems.require(names.insert(&step.name), &at("name"), &unique);
        }
        if let StepTarget::Topic(name) = &step.target {
            kafka_topic(at("topic"), name, problems);
        }
    }

    let (mut urls, mut names) = (HashSet::new(), HashSet::new());
    for (index, webhook) in merchant.webhooks.iter().enumerate() {
        let at = |field| format!("{key}.webhooks.{index}.{field}");
        let is_new = urls.insert(&webhook.url);
        problems.require(is_new, &at("url"), "a URL that no earlier webhook has");
        if let Some(given) = &webhook.name {
            name(&at("name"), given, problems);
            let is_new = names.insert(given);
            problems.require(is_new, &at("name"), "a name that no earlier webhook has");
        }
    }
}

fn kafka(kafka: &KafkaConfig, problems: &mut Problems) {
    let has_brokers = !kafka.brokers.is_empty();
    problems.require(has_brokers, "kafka.brokers", r#"a list such as ["kafka:9092"]"#);
    let uses_its_file = kafka.tls || kafka.ca_file.is_none();
    problems.require(uses_its_file, "kafka.tls", "true, since ca_file is set");
    problems.require(!kafka.group.is_empty(), "kafka.group", "a name that is not empty");
    topic("kafka.reply_topic", &kafka.reply_topic, problems);
    topic("kafka.dead_letter_topic", &kafka.dead_letter_topic, problems);
    let apart = kafka.reply_topic != kafka.dead_letter_topic;
    problems.require(apart, "kafka.dead_letter_topic", "a topic other than reply_topic");
}

/// `tracing` takes a misspelt level for a module's name, and would then log nothing.
fn log_level(directives: &str, problems: &mut Problems) {
    let mut levels = directives.split(',').filter_map(|directive| directive.rsplit('=').next());
    problems.require(
        levels.all(|level| !level.is_empty() && level.parse::<LevelFilter>().is_ok()),
        "telemetry.log_level",
        r#"error, warn, info, debug or trace, or directives such as "info,payonce=debug""#,
    );
}

/// Returns whether the name is valid. Only a valid name may be quoted in a message.
fn name(key: &str, name: &str, problems: &mut Problems) -> bool {
    identifier(key, name, MAX_NAME_LENGTH, "_-", problems)
}

fn topic(key: &str, name: &str, problems: &mut Problems) {
    identifier(key, name, MAX_TOPIC_LENGTH, "._-", problems);
}

fn identifier(key: &str, name: &str, longest: usize, signs: &str, problems: &mut Problems) -> bool {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c));
    let is_valid = plain && (1..=longest).contains(&name.len());
    let expected = format!("a name of 1 to {longest} characters from [A-Za-z0-9{signs}]");
    problems.require(is_valid, key, &expected);
    is_valid
}

fn count(key: &str, value: Option<usize>, most: usize, problems: &mut Problems) {
    let in_range = value.is_none_or(|value| (1..=most).contains(&value));
    problems.require(in_range, key, &format!("a whole number from 1 to {most}"));
}
