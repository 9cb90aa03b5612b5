//! Where a merchant's events go.

use std::time::Duration;

use bytes::Bytes;
use payonce_core::{Json, Note};
use payonce_platform::config::{Config, WebhookConfig};
use payonce_platform::kafka::{self, Broker};
use payonce_platform::signing::signed_post;
use payonce_platform::{clock, outbound};
use serde::Serialize;
use uuid::Uuid;

use super::outbox::EventHeader;
use super::retry_after::requested_wait;

/// The low end of what Standard Webhooks recommends.
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Endpoint {
    /// A digest of its merchant, address and name.
    pub id: Uuid,
    /// A digest of its merchant and address. The address itself may hold a secret.
    pub address: Uuid,
    pub merchant: String,
    /// Its address without the query, which may hold a secret.
    pub label: String,
    target: Target,
}

enum Target {
    Webhook(WebhookConfig),
    Topic(Broker),
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Webhook,
    Kafka,
}

pub struct Undelivered {
    pub error: Note,
    /// The endpoint asked us to wait at least this long.
    pub retry_after: Duration,
}

impl Endpoint {
    /// The endpoints in this process's configuration.
    pub fn all(config: &Config, broker: Option<&Broker>) -> Vec<Self> {
        let mut all = Vec::new();
        for (merchant, config) in &config.merchants {
            for webhook in &config.webhooks {
                let url = webhook.url.to_string();
                all.push(Self::new(merchant, &url, Target::Webhook(webhook.clone())));
            }
            if let (Some(topic), Some(broker)) = (&config.events_topic, broker) {
                all.push(Self::new(merchant, topic, Target::Topic(broker.clone())));
            }
        }
        all
    }

    pub fn ids(all: &[Self]) -> Vec<Uuid> {
        all.iter().map(|endpoint| endpoint.id).collect()
    }

    fn new(merchant: &str, address: &str, target: Target) -> Self {
        let label = address.split_once('?').map_or(address, |(bare, _)| bare).into();
        let unnamed = digest(&format!("{merchant} {address}"));
        let id = match &target {
            Target::Webhook(WebhookConfig { name: Some(name), .. }) => {
                digest(&format!("{merchant} {address} {name}"))
            }
            _ => unnamed,
        };
        Self { id, address: unnamed, merchant: merchant.into(), label, target }
    }

    pub fn name(&self) -> Option<&str> {
        match &self.target {
            Target::Webhook(webhook) => webhook.name.as_deref(),
            Target::Topic(_) => None,
        }
    }

    /// Each webhook delivery takes a connection, while deliveries to a topic are batched.
    pub fn deliveries_at_once(&self) -> usize {
        match self.target {
            Target::Webhook(_) => 128,
            Target::Topic(_) => 2048,
        }
    }

    pub async fn deliver(&self, order_key: &str, event: Option<Json>) -> Result<(), Undelivered> {
        let event = event.ok_or_else(|| Note::new("the stored event cannot be read"))?;
        let event = Bytes::from(event.into_bytes());
        let header: EventHeader = serde_json::from_slice(&event).map_err(note)?;
        match &self.target {
            Target::Webhook(WebhookConfig { url, keys, .. }) => {
                let request = signed_post(url.clone(), keys, header.id, event.clone());
                let answer = outbound::send(request.map_err(note)?, WEBHOOK_TIMEOUT).await;
                let answer = answer.map_err(note)?;
                match answer.status().as_u16() {
                    200..300 => Ok(()),
                    status => Err(Undelivered {
                        error: Note::new(format!("HTTP {status}")),
                        retry_after: requested_wait(answer.headers(), clock::timestamp()),
                    }),
                }
            }
            Target::Topic(broker) => {
                let key = kafka::order_key(&self.merchant, order_key);
                let headers = [("id", header.id), ("type", header.kind)];
                Ok(broker.publish(&self.label, key.as_bytes(), &event, &headers).await?)
            }
        }
    }
}

impl Kind {
    /// A URL contains a slash, and a topic's name cannot.
    pub fn of_label(label: &str) -> Self {
        if label.contains('/') { Self::Webhook } else { Self::Kafka }
    }
}

impl From<Note> for Undelivered {
    fn from(error: Note) -> Self {
        Self { error, retry_after: Duration::ZERO }
    }
}

fn digest(text: &str) -> Uuid {
    let mut bytes = [0; 16];
    blake3::Hasher::new().update(text.as_bytes()).finalize_xof().fill(&mut bytes);
    Uuid::from_bytes(bytes)
}

fn note(error: impl ToString) -> Note {
    Note::new(error.to_string())
}
