//! Calls to the merchant's own services.

pub mod metrics;
mod reply_token;

use std::time::Duration;

use bytes::Bytes;
use payonce_core::{
    Decline, Json, MerchantName, Metadata, Note, StepAction, StepCall, StepOutcome,
};
use payonce_platform::clock;
use payonce_platform::config::StepTarget;
use payonce_platform::kafka::{self, Broker};
use payonce_platform::outbound::{self, Response, SendError};
use payonce_platform::signing::{SigningKey, signed_post};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use uuid::Uuid;

pub use reply_token::ReplyTokens;

/// A service that hangs can hold at most this many connections.
const CALLS_AT_ONCE: usize = 1024;
const ANSWER_LIMIT: usize = 64 << 10;

pub struct StepService {
    target: StepTarget,
    topics: Option<Topics>,
    in_flight: Semaphore,
}

/// What one merchant's steps need to be called over Kafka.
#[derive(Clone)]
pub struct Topics {
    pub broker: Broker,
    pub merchant: MerchantName,
    pub reply_tokens: ReplyTokens,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Message<'a> {
    action: StepAction,
    step: &'a str,
    step_id: String,
    payment_id: Uuid,
    order_id: &'a str,
    amount: i64,
    currency: &'a str,
    metadata: &'a Metadata,
    deadline: String,
    #[serde(flatten)]
    reply: Option<ReplyAddress<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ReplyAddress<'a> {
    reply_to: &'a str,
    reply_token: Option<String>,
}

#[derive(Default, Deserialize)]
struct Refusal {
    code: Option<String>,
    message: Option<String>,
}

impl StepService {
    pub fn new(target: StepTarget, topics: Option<Topics>) -> Self {
        Self { target, topics, in_flight: Semaphore::new(CALLS_AT_ONCE) }
    }

    pub async fn call(&self, call: &StepCall) -> StepOutcome {
        let ends_at =
            call.deadline.min(call.ticket.at + Duration::from_millis(call.plan().timeout_ms));
        let time_left = || ends_at - clock::now();
        let permit = tokio::time::timeout(time_left(), self.in_flight.acquire()).await;
        if permit.is_err() || time_left().is_zero() {
            return StepOutcome::HeldBack(Note::new("its time ran out before it was sent"));
        }
        match &self.target {
            StepTarget::Http { url, keys } => post(call, url, keys, time_left()).await,
            StepTarget::Topic(topic) => match &self.topics {
                Some(topics) => topics.publish(call, topic, time_left()).await,
                None => StepOutcome::NotSent(Note::new("Kafka is not configured")),
            },
        }
    }
}

impl Topics {
    async fn publish(&self, call: &StepCall, topic: &str, timeout: Duration) -> StepOutcome {
        let reply_token = self.reply_tokens.issue(call.id());
        let body =
            message(call, Some(ReplyAddress { reply_to: self.broker.reply_topic(), reply_token }));
        let key = kafka::order_key(&self.merchant, call.attempt.order_id.key().as_str());
        let published = self.broker.publish(topic, key.as_bytes(), &body, &[]);
        match tokio::time::timeout(timeout, published).await {
            Ok(Ok(())) => StepOutcome::Accepted,
            Ok(Err(error)) => StepOutcome::Unknown(error),
            Err(_) => {
                StepOutcome::Unknown(Note::new("the broker did not confirm the call in time"))
            }
        }
    }
}

async fn post(
    call: &StepCall,
    url: &http::Uri,
    keys: &[SigningKey],
    timeout: Duration,
) -> StepOutcome {
    let id = format!("{}_{}", call.id(), <&str>::from(call.action));
    let request = match signed_post(url.clone(), keys, &id, message(call, None)) {
        Ok(request) => request,
        Err(error) => return StepOutcome::NotSent(Note::new(error.to_string())),
    };
    match outbound::send_with_limit(request, timeout, ANSWER_LIMIT).await {
        Ok(response) => read(call.action, &response),
        Err(error @ SendError::NoAnswer(_)) => StepOutcome::Unknown(Note::new(error.to_string())),
        Err(error @ SendError::NotSent(_)) => StepOutcome::NotSent(Note::new(error.to_string())),
        Err(error @ SendError::NoSocket(_)) => StepOutcome::HeldBack(Note::new(error.to_string())),
    }
}

fn message(call: &StepCall, reply: Option<ReplyAddress>) -> Bytes {
    let attempt = &call.attempt;
    Bytes::from_owner(Json::of(&Message {
        action: call.action,
        step: &call.plan().name,
        step_id: call.id().to_string(),
        payment_id: attempt.id.0,
        order_id: attempt.order_id.as_str(),
        amount: call.amount().get(),
        currency: attempt.terms.currency.as_str(),
        metadata: &attempt.terms.metadata,
        deadline: call.deadline.to_string(),
        reply,
    }))
}

fn read(action: StepAction, response: &Response) -> StepOutcome {
    match (response.status().as_u16(), action) {
        (202, _) => StepOutcome::Accepted,
        (200..300, _) => StepOutcome::Done,
        (409 | 422, StepAction::Do) => {
            let Refusal { code, message } =
                serde_json::from_slice(response.body()).unwrap_or_default();
            refused(code.as_deref(), message.as_deref())
        }
        (status, _) => StepOutcome::Unknown(Note::new(format!("HTTP {status}"))),
    }
}

pub fn refused(code: Option<&str>, message: Option<&str>) -> StepOutcome {
    StepOutcome::Refused(Decline::new(code.unwrap_or("refused"), message))
}
