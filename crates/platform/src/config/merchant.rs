use std::num::NonZeroU32;
use std::time::Duration;

use jiff::tz::TimeZone;
use payonce_core::StepPhase;
use serde::Deserialize;

use super::{Secrets, secrets, values};
use crate::signing::SigningKey;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct MerchantConfig {
    pub secret_keys: Secrets,
    /// The first is the default.
    #[serde(deserialize_with = "values::list")]
    pub providers: Vec<String>,
    #[serde(default, deserialize_with = "values::origins")]
    pub allowed_origins: Vec<String>,
    /// Where a settlement day ends.
    #[serde(default = "utc", deserialize_with = "values::timezone")]
    pub timezone: TimeZone,
    pub events_topic: Option<String>,
    #[serde(default)]
    pub steps: Vec<StepConfig>,
    #[serde(default)]
    pub webhooks: Vec<WebhookConfig>,
}

fn utc() -> TimeZone {
    TimeZone::UTC
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenStep")]
pub struct StepConfig {
    pub name: String,
    pub phase: StepPhase,
    pub target: StepTarget,
    pub attempts: u32,
    /// For one call.
    pub timeout: Duration,
    /// For the whole step, including the wait for a result that comes later.
    pub deadline: Duration,
}

#[derive(Clone, Debug)]
pub enum StepTarget {
    Http { url: http::Uri, keys: Vec<SigningKey> },
    Topic(String),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct WebhookConfig {
    /// Identifies the endpoint even after its `url` changes.
    pub name: Option<String>,
    #[serde(deserialize_with = "values::uri")]
    pub url: http::Uri,
    #[serde(rename = "secret", deserialize_with = "secrets::signing_keys")]
    pub keys: Vec<SigningKey>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct WrittenStep {
    name: String,
    phase: StepPhase,
    #[serde(default, deserialize_with = "values::optional_uri")]
    url: Option<http::Uri>,
    topic: Option<String>,
    #[serde(default, deserialize_with = "secrets::signing_keys")]
    secret: Vec<SigningKey>,
    attempts: Option<NonZeroU32>,
    #[serde(default = "values::seconds::<10>", deserialize_with = "values::duration")]
    timeout: Duration,
    #[serde(default = "values::seconds::<300>", deserialize_with = "values::duration")]
    deadline: Duration,
}

impl TryFrom<WrittenStep> for StepConfig {
    type Error = &'static str;

    fn try_from(written: WrittenStep) -> Result<Self, Self::Error> {
        let WrittenStep { name, phase, url, topic, secret, attempts, timeout, deadline } = written;
        let target = match (url, topic) {
            (Some(_), None) if secret.is_empty() => {
                return Err(r#"expected a secret ("whsec_…") to sign the calls to its url"#);
            }
            (Some(url), None) => StepTarget::Http { url, keys: secret },
            (None, Some(_)) if !secret.is_empty() => return Err("expected no secret with a topic"),
            (None, Some(topic)) => StepTarget::Topic(topic),
            _ => return Err("expected either a url or a topic"),
        };
        let attempts = attempts.map_or(3, NonZeroU32::get);
        Ok(Self { name, phase, target, attempts, timeout, deadline })
    }
}
