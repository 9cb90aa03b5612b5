//! Results of steps that answer later, over HTTP or through the reply topic.

use std::sync::Arc;

use actix_web::web::{Data, Payload};
use payonce_core::{
    Decline, IdempotencyKey, Input, Invalid, Problem, Rejection, StepAction, StepId, StepOutcome,
};
use payonce_platform::config::StepTarget;
use payonce_platform::kafka::Unhandled;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use super::{Ended, ReplyTokens};
use crate::api::auth::SecretKey;
use crate::api::body::{self, Field, FromJson, Text, optional};
use crate::api::respond::{self, Response};
use crate::error::Error;
use crate::gateway::Gateway;
use crate::merchants::Merchant;

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct StepResult {
    /// The same on every repeat of this result, and for no other result of this service.
    #[schema(value_type = String)]
    event_id: Field<IdempotencyKey>,
    #[schema(value_type = String)]
    step_id: Field<StepId>,
    #[serde(deserialize_with = "body::word")]
    action: StepAction,
    #[serde(deserialize_with = "body::word")]
    result: StepVerdict,
    /// Why the step was refused.
    #[schema(value_type = Option<String>)]
    code: Option<Field<Text>>,
    #[schema(value_type = Option<String>)]
    message: Option<Field<Text>>,
    /// From the step's call. Needed on the reply topic only.
    #[schema(value_type = Option<String>)]
    reply_token: Option<Field<Text>>,
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
enum StepVerdict {
    Done,
    Refused,
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
struct StepReceipt<'a> {
    event_id: &'a str,
}

impl FromJson for StepId {
    fn from_json(json: &RawValue) -> Result<Self, Invalid> {
        body::string(json)?.parse()
    }
}

/// Report the result of a step that answered 202
#[utoipa::path(
    post, path = "/events", operation_id = "reportStepResult", tag = "events",
    request_body = StepResult, security(("secretKey" = [])),
    responses(
        (status = 200, description = "Stored, or a duplicate or late result that changes nothing",
            body = StepReceipt),
        (status = "default", description = "Not stored; after a 429 or 503, send it again",
            body = Problem, content_type = "application/problem+json"),
    )
)]
pub async fn post(
    gateway: Data<Gateway>,
    SecretKey(merchant): SecretKey,
    payload: Payload,
) -> Response {
    let result: StepResult = body::json(payload).await?;
    let event_id = result.event_id.0.clone();
    store(&gateway, &merchant, result).await?;
    Ok(respond::json(&StepReceipt { event_id: event_id.as_str() }))
}

pub fn consume_replies(
    gateway: &Arc<Gateway>,
    stop: &CancellationToken,
) -> anyhow::Result<Option<Ended>> {
    let mut steps = gateway.config.merchants.values().flat_map(|merchant| &merchant.steps);
    let is_needed = steps.any(|step| matches!(step.target, StepTarget::Topic(_)));
    let Some(broker) = gateway.broker.as_ref().filter(|_| is_needed) else { return Ok(None) };
    let gateway = gateway.clone();
    let handle = async move |record: &[u8]| {
        store_reply(&gateway, record).await.map_err(|rejection| match rejection.is_temporary() {
            true => Unhandled::ForNow(rejection.to_string()),
            false => Unhandled::ForGood(rejection.to_string()),
        })
    };
    broker.consume(broker.reply_topic(), stop.clone(), handle).map(Some)
}

async fn store_reply(gateway: &Gateway, record: &[u8]) -> Result<(), Error> {
    let mut result: StepResult = body::parse(record)?;
    let Text(token) = optional(result.reply_token.take())
        .ok_or_else(|| body::invalid("replyToken is required"))?;
    let merchant = ReplyTokens::merchant_of(&token)
        .and_then(|name| gateway.merchants.get(name))
        .filter(|merchant| merchant.reply_tokens.accepts(&token, result.step_id.0))
        .ok_or(Error::Unauthorized("replyToken is not the one in this step's call"))?;
    store(gateway, merchant, result).await
}

async fn store(
    gateway: &Gateway,
    merchant: &Arc<Merchant>,
    result: StepResult,
) -> Result<(), Error> {
    let StepResult { event_id: Field(event_id), step_id: Field(step), action, .. } = result;
    let [code, message] = [result.code, result.message].map(|it| optional(it).map(|text| text.0));
    let outcome = match result.result {
        StepVerdict::Done => StepOutcome::Done,
        StepVerdict::Refused => StepOutcome::Refused(Decline::new(
            code.as_deref().unwrap_or("refused"),
            message.as_deref(),
        )),
    };
    let input = Input::StepEvent { event_id, step, action, outcome };
    let stored = async {
        let attempt = gateway.store.payment(&merchant.name, step.payment).await?;
        gateway.orders.submit(merchant, &attempt.order_id, input).await
    };
    match stored.await {
        Ok(_) | Err(Error::Rejected(Rejection::KeyReused)) => Ok(()),
        Err(Error::Rejected(Rejection::NotFound(_))) => Err(Rejection::NotFound("step").into()),
        Err(rejection) => Err(rejection),
    }
}
