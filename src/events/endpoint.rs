//! Where a merchant's events go.

use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use uuid::Uuid;

use super::kafka::{self, Broker};
use super::outbox::Heading;
use crate::config::WebhookConfig;
use crate::domain::Note;
use crate::gateway::Gateway;
use crate::outbound;
use crate::signing::signed_post;

/// The low end of what Standard Webhooks recommends.
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Endpoint {
    pub id: Uuid,
    pub merchant: String,
    /// Its address without the query, which may hold a secret.
    pub label: String,
    target: Target,
}

enum Target {
    Webhook(WebhookConfig),
    Topic(Broker),
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Webhook,
    Kafka,
}

impl Endpoint {
    /// Those in this process's configuration.
    pub fn all(gateway: &Gateway) -> Vec<Self> {
        let mut all = Vec::new();
        for (merchant, config) in &gateway.config.merchants {
            for webhook in &config.webhooks {
                let url = webhook.url.to_string();
                all.push(Self::new(merchant, &url, Target::Webhook(webhook.clone())));
            }
            if let (Some(topic), Some(broker)) = (&config.events_topic, &gateway.broker) {
                all.push(Self::new(merchant, topic, Target::Topic(broker.clone())));
            }
        }
        all
    }

    pub fn ids(all: &[Self]) -> Vec<Uuid> {
        all.iter().map(|endpoint| endpoint.id).collect()
    }

    fn new(merchant: &str, address: &str, target: Target) -> Self {
        let mut id = [0; 16];
        let mut digest = blake3::Hasher::new();
        digest.update(format!("{merchant} {address}").as_bytes()).finalize_xof().fill(&mut id);
        let label = address.split_once('?').map_or(address, |(bare, _)| bare);
        Self { id: Uuid::from_bytes(id), merchant: merchant.into(), label: label.into(), target }
    }

    pub fn kind(&self) -> Kind {
        match self.target {
            Target::Webhook(_) => Kind::Webhook,
            Target::Topic(_) => Kind::Kafka,
        }
    }

    /// A webhook's deliveries are a connection each; a topic's share batches.
    pub fn deliveries_at_once(&self) -> usize {
        match self.target {
            Target::Webhook(_) => 128,
            Target::Topic(_) => 2048,
        }
    }

    pub async fn deliver(&self, order_key: &str, event: Bytes) -> Result<(), Note> {
        let heading: Heading = serde_json::from_slice(&event).map_err(note)?;
        match &self.target {
            Target::Webhook(WebhookConfig { url, keys }) => {
                let request = signed_post(url.clone(), keys, heading.id, event.clone());
                let answer = outbound::send(request.map_err(note)?, WEBHOOK_TIMEOUT).await;
                match answer.map_err(note)?.status().as_u16() {
                    200..300 => Ok(()),
                    status => Err(Note::new(format!("HTTP {status}"))),
                }
            }
            Target::Topic(broker) => {
                let key = kafka::order_key(&self.merchant, order_key);
                let headers = [("id", heading.id), ("type", heading.kind)];
                broker.publish(&self.label, key.as_bytes(), &event, &headers).await
            }
        }
    }
}

fn note(error: impl ToString) -> Note {
    Note::new(error.to_string())
}
