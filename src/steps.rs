//! Calls to the merchant's own services.

use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use uuid::Uuid;

use crate::config::StepTarget;
use crate::domain::{Decline, Json, Metadata, Note, StepAction, StepCall, StepOutcome};
use crate::outbound::{self, Response, SendError};
use crate::signing::{SigningKey, signed_post};

/// A service that hangs can hold this many connections, and no more.
const CALLS_AT_ONCE: usize = 1024;
const ANSWER_LIMIT: usize = 64 << 10;

pub struct StepService {
    target: StepTarget,
    in_flight: Semaphore,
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
}

#[derive(Default, Deserialize)]
struct Refusal {
    code: Option<String>,
    message: Option<String>,
}

impl StepService {
    pub fn new(target: StepTarget) -> Self {
        Self { target, in_flight: Semaphore::new(CALLS_AT_ONCE) }
    }

    pub async fn call(&self, call: &StepCall) -> StepOutcome {
        let ends_at =
            call.deadline.min(call.ticket.at + Duration::from_millis(call.plan().timeout_ms));
        let time_left = || ends_at - Timestamp::now().into();
        let room = tokio::time::timeout(time_left(), self.in_flight.acquire()).await;
        if room.is_err() || time_left().is_zero() {
            return StepOutcome::NotSent(Note::new("its time ran out before it was sent"));
        }
        match &self.target {
            StepTarget::Http { url, keys } => post(call, url, keys, time_left()).await,
            StepTarget::Topic(_) => {
                StepOutcome::NotSent(Note::new("this build has no Kafka support"))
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
    let request = match signed_post(url.clone(), keys, &id, message(call)) {
        Ok(request) => request,
        Err(error) => return StepOutcome::NotSent(Note::new(error.to_string())),
    };
    match outbound::send_with_limit(request, timeout, ANSWER_LIMIT).await {
        Ok(response) => read(call.action, &response),
        Err(error @ SendError::NotSent(_)) => StepOutcome::NotSent(Note::new(error.to_string())),
        Err(error @ SendError::NoAnswer(_)) => StepOutcome::Unknown(Note::new(error.to_string())),
    }
}

fn message(call: &StepCall) -> Bytes {
    let attempt = &call.attempt;
    Bytes::from_owner(Json::of(&Message {
        action: call.action,
        step: &call.plan().name,
        step_id: call.id().to_string(),
        payment_id: attempt.id,
        order_id: attempt.order_id.as_str(),
        amount: call.amount().get(),
        currency: attempt.terms.currency.as_str(),
        metadata: &attempt.terms.metadata,
        deadline: call.deadline.to_string(),
    }))
}

fn read(action: StepAction, response: &Response) -> StepOutcome {
    match (response.status().as_u16(), action) {
        (202, _) => StepOutcome::Accepted,
        (200..300, _) => StepOutcome::Done,
        (409 | 422, StepAction::Do) => {
            let Refusal { code, message } =
                serde_json::from_slice(response.body()).unwrap_or_default();
            StepOutcome::Refused(Decline::new(
                code.as_deref().unwrap_or("refused"),
                message.as_deref(),
            ))
        }
        (status, _) => StepOutcome::Unknown(Note::new(format!("HTTP {status}"))),
    }
}
