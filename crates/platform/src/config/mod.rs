//! The configuration, checked once as it is loaded. `docs/configuration.md` describes every key.

mod credentials;
mod merchant;
mod placeholder;
mod problems;
mod provider;
mod rules;
mod secrets;
mod shape;
mod source;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use serde::Deserialize;
use url::Url;

pub use credentials::{DEV_KEY, DEV_SHOP_KEY};
pub use merchant::{MerchantConfig, StepConfig, StepTarget, WebhookConfig};
use problems::Problems;
pub use provider::{ProviderConfig, ProviderKind};
pub use secrets::Secrets;
use values::seconds;

pub const MAX_SHARDS: usize = 256;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Config {
    #[serde(default)]
    pub server: ServerConfig,
    pub admin: AdminConfig,
    pub database: DatabaseConfig,
    #[serde(default)]
    pub actors: ActorsConfig,
    #[serde(default)]
    pub retry: RetryConfig,
    #[serde(default)]
    pub books: BooksConfig,
    #[serde(default)]
    pub providers: BTreeMap<String, ProviderConfig>,
    #[serde(default)]
    pub merchants: BTreeMap<String, MerchantConfig>,
    pub kafka: Option<KafkaConfig>,
    #[serde(default)]
    pub telemetry: TelemetryConfig,
}

/// What a configuration is read for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// A gateway that takes real payments, so it may not have the published keys of `payonce dev`.
    Serve,
    /// `payonce dev` itself, or a command that opens no listener.
    Tool,
}

impl Config {
    /// Reads a file, with the environment's overrides. Paths in it are relative to its folder.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        Self::load_for(Purpose::Serve, path)
    }

    /// Like [`Self::load`], but also takes the file that `payonce dev` writes.
    pub fn load_for_tool(path: &Path) -> anyhow::Result<Self> {
        Self::load_for(Purpose::Tool, path)
    }

    /// Reads this text alone, with no overrides.
    pub fn from_toml(text: &str) -> anyhow::Result<Self> {
        Ok(source::read(text, Path::new(""), &[], Purpose::Serve)?)
    }

    fn load_for(purpose: Purpose, path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read the configuration {}", path.display()))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        source::read(&text, folder, &source::environment(), purpose)
            .map_err(|problems| anyhow::anyhow!("{}: {problems}", path.display()))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ServerConfig {
    #[serde(deserialize_with = "values::address")]
    pub listen: SocketAddr,
    /// How long a request waits for its outcome before a 202.
    #[serde(deserialize_with = "values::duration")]
    pub wait: Duration,
    #[serde(deserialize_with = "values::duration")]
    pub shutdown_timeout: Duration,
    pub workers: Option<usize>,
    pub max_active_orders: usize,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            listen: values::loopback::<8080>(),
            wait: seconds::<10>(),
            shutdown_timeout: seconds::<25>(),
            workers: None,
            max_active_orders: 20_000,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct AdminConfig {
    #[serde(default = "values::loopback::<8081>", deserialize_with = "values::address")]
    pub listen: SocketAddr,
    pub token: Secrets,
    /// Grants access to `/metrics` only.
    pub metrics_token: Option<Secrets>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct DatabaseConfig {
    pub url: Secrets,
    pub ca_file: Option<PathBuf>,
    #[serde(default = "values::count::<8>")]
    pub pool_size: usize,
    #[serde(default = "values::count::<8>")]
    pub max_writers: usize,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct ActorsConfig {
    pub shards: Option<usize>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct RetryConfig {
    #[serde(deserialize_with = "values::duration")]
    pub first_delay: Duration,
    #[serde(deserialize_with = "values::duration")]
    pub max_delay: Duration,
    #[serde(deserialize_with = "values::duration")]
    pub review_after: Duration,
}

impl Default for RetryConfig {
    fn default() -> Self {
        Self {
            first_delay: seconds::<1>(),
            max_delay: seconds::<300>(),
            review_after: seconds::<900>(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct BooksConfig {
    /// Whether this process settles and reconciles by itself.
    pub daily: bool,
    /// How often it looks for a day that is over.
    #[serde(deserialize_with = "values::duration")]
    pub check_every: Duration,
}

impl Default for BooksConfig {
    fn default() -> Self {
        Self { daily: true, check_every: seconds::<300>() }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct KafkaConfig {
    #[serde(deserialize_with = "values::list")]
    pub brokers: Vec<String>,
    pub tls: bool,
    pub ca_file: Option<PathBuf>,
    pub sasl: Option<SaslConfig>,
    pub reply_topic: String,
    pub dead_letter_topic: String,
    pub group: String,
}

impl Default for KafkaConfig {
    fn default() -> Self {
        Self {
            brokers: Vec::new(),
            tls: false,
            ca_file: None,
            sasl: None,
            reply_topic: "payonce.step-results".into(),
            dead_letter_topic: "payonce.dead-letters".into(),
            group: "payonce".into(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct SaslConfig {
    pub mechanism: SaslMechanism,
    pub username: String,
    pub password: Secrets,
}

/// Displays as Kafka spells it.
#[derive(Clone, Copy, Debug, Deserialize, strum::Display)]
pub enum SaslMechanism {
    #[serde(rename = "PLAIN", alias = "plain")]
    #[strum(to_string = "PLAIN")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256", alias = "scram-sha-256")]
    #[strum(to_string = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512", alias = "scram-sha-512")]
    #[strum(to_string = "SCRAM-SHA-512")]
    ScramSha512,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct TelemetryConfig {
    #[serde(deserialize_with = "values::optional_url")]
    pub otlp_endpoint: Option<Url>,
    pub log_format: LogFormat,
    /// A level, or `tracing` directives such as `info,payonce=debug`.
    pub log_level: String,
}

impl Default for TelemetryConfig {
    fn default() -> Self {
        Self { otlp_endpoint: None, log_format: LogFormat::Text, log_level: "info".into() }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    Text,
    Json,
}
