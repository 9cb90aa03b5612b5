//! Results of steps that answer later, over HTTP or through the reply topic.

use std::sync::Arc;

use payonce_core::{IdempotencyKey, Input, Rejection, StepAction, StepId, StepOutcome};
use payonce_platform::kafka::{Broker, Unhandled};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::Ended;
use crate::actors::Orders;
use crate::error::{Error, invalid};
use crate::json::{self, Field, Text, optional};
use crate::merchants::{Merchant, Merchants};
use crate::steps::{self, ReplyTokens};
use crate::store::Store;

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StepResult {
    /// The same on every repeat of this result, and for no other result of this service.
    #[schema(value_type = String)]
    pub event_id: Field<IdempotencyKey>,
    #[schema(value_type = String)]
    step_id: Field<StepId>,
    #[serde(deserialize_with = "crate::json::word")]
    action: StepAction,
    #[serde(deserialize_with = "crate::json::word")]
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

pub(super) fn consume_replies(
    broker: &Broker,
    store: Arc<Store>,
    merchants: Arc<Merchants>,
    orders: Arc<Orders>,
    stop: &CancellationToken,
) -> anyhow::Result<Ended> {
    let handle = async move |reply: &[u8]| {
        let recorded = record_reply(&store, &merchants, &orders, reply).await;
        recorded.map_err(|rejection| match rejection.is_temporary() {
            true => Unhandled::ForNow(rejection.to_string()),
            false => Unhandled::ForGood(rejection.to_string()),
        })
    };
    broker.consume(broker.reply_topic(), stop.clone(), handle)
}

async fn record_reply(
    store: &Store,
    merchants: &Merchants,
    orders: &Arc<Orders>,
    reply: &[u8],
) -> Result<(), Error> {
    let mut result: StepResult = json::parse(reply)?;
    let Text(token) =
        optional(result.reply_token.take()).ok_or_else(|| invalid("replyToken is required"))?;
    let merchant = ReplyTokens::merchant_of(&token)
        .and_then(|name| merchants.get(name))
        .filter(|merchant| merchant.reply_tokens.accepts(&token, result.step_id.0))
        .ok_or(Error::Unauthorized("replyToken is not the one in this step's call"))?;
    record(store, orders, merchant, result).await
}

pub async fn record(
    store: &Store,
    orders: &Arc<Orders>,
    merchant: &Arc<Merchant>,
    result: StepResult,
) -> Result<(), Error> {
    let StepResult { event_id: Field(event_id), step_id: Field(step), action, .. } = result;
    let [code, message] = [result.code, result.message].map(|it| optional(it).map(|text| text.0));
    let outcome = match result.result {
        StepVerdict::Done => StepOutcome::Done,
        StepVerdict::Refused => steps::refused(code.as_deref(), message.as_deref()),
    };
    let input = Input::StepEvent { event_id, step, action, outcome };
    let stored = async {
        let order = store.order_of_payment(&merchant.name, step.payment).await?;
        orders.submit(merchant, &order, input).await
    };
    match stored.await {
        Ok(_) | Err(Error::Rejected(Rejection::KeyReused)) => Ok(()),
        Err(Error::Rejected(Rejection::NotFound(_))) => Err(Rejection::NotFound("step").into()),
        Err(rejection) => Err(rejection),
    }
}
