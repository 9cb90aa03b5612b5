use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Secrets, values};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenProvider")]
pub struct ProviderConfig {
    pub kind: ProviderKind,
    pub url: Url,
    /// See [`Self::pinned_account`].
    pub account: Option<String>,
    pub timeout: Duration,
    /// How long a buyer has for 3-D Secure.
    pub action_timeout: Duration,
    pub secret: Option<Secrets>,
    pub webhook_secret: Option<Secrets>,
    pub max_in_flight: usize,
    /// Absent: the provider's own limit. Zero: none.
    pub requests_per_second: Option<u32>,
}

impl ProviderConfig {
    /// A payment is pinned to the provider's kind and to this: `account`, or else the URL. URLs are
    /// normalized, so a provider that moves keeps its payments by giving its old URL as `account`.
    pub fn pinned_account(&self) -> String {
        let account = self.account.as_deref().unwrap_or(self.url.as_str());
        match Url::parse(account) {
            Ok(url) if url.has_host() => url.as_str().trim_end_matches('/').to_owned(),
            _ => account.to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ProviderKind {
    Http,
    Stripe,
    Toss,
}

impl ProviderKind {
    fn default_url(self) -> Option<Url> {
        match self {
            Self::Http => None,
            Self::Stripe => "https://api.stripe.com".parse().ok(),
            Self::Toss => "https://api.tosspayments.com".parse().ok(),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct WrittenProvider {
    kind: ProviderKind,
    #[serde(default, deserialize_with = "values::optional_url")]
    url: Option<Url>,
    account: Option<String>,
    #[serde(default = "values::seconds::<60>", deserialize_with = "values::duration")]
    timeout: Duration,
    #[serde(default = "values::seconds::<1800>", deserialize_with = "values::duration")]
    action_timeout: Duration,
    secret: Option<Secrets>,
    webhook_secret: Option<Secrets>,
    #[serde(default = "values::count::<8192>")]
    max_in_flight: usize,
    requests_per_second: Option<u32>,
}

impl TryFrom<WrittenProvider> for ProviderConfig {
    type Error = &'static str;

    fn try_from(written: WrittenProvider) -> Result<Self, Self::Error> {
        let url = written.url.or_else(|| written.kind.default_url());
        Ok(Self {
            kind: written.kind,
            url: url.ok_or(r#"expected a url, since kind is "http""#)?,
            account: written.account,
            timeout: written.timeout,
            action_timeout: written.action_timeout,
            secret: written.secret,
            webhook_secret: written.webhook_secret,
            max_in_flight: written.max_in_flight,
            requests_per_second: written.requests_per_second,
        })
    }
}
