use actix_web::HttpRequest;
use actix_web::web::{Data, Payload};
use serde::Serialize;

use super::auth::{Principal, SecretKey};
use super::body::{self, optional};
use super::client_secret;
use super::requests::{CancelBody, OrderBody};
use super::respond::{self, Response};
use crate::domain::{Input, OrderView, Rejection};
use crate::gateway::Gateway;

/// Where the order's id stands in `/orders/{orderId}`.
const ID_SEGMENT: usize = 2;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OrderWithSecret<'a> {
    #[serde(flatten)]
    order: OrderView<'a>,
    client_secret: String,
    client_secret_expires_at: String,
}

pub async fn get(gateway: Data<Gateway>, who: Principal, request: HttpRequest) -> Response {
    let id = body::order_id(&request, ID_SEGMENT)?;
    who.caller(&id)?;
    let order = gateway.store.order(&who.merchant.name, &id).await?;
    if !order.exists() {
        return Err(Rejection::NotFound("order"));
    }
    Ok(respond::json(&order.view()))
}

pub async fn put(
    gateway: Data<Gateway>,
    SecretKey(merchant): SecretKey,
    request: HttpRequest,
    payload: Payload,
) -> Response {
    let terms = body::json::<OrderBody>(payload).await?.take_terms().resolve(None)?;
    let id = body::order_id(&request, ID_SEGMENT)?;
    let order = gateway.orders.submit(&merchant, &id, Input::SetTerms(terms)).await?.order;
    let (client_secret, expires) =
        client_secret::issue(&merchant, &order).ok_or(Rejection::Internal)?;
    Ok(respond::json(&OrderWithSecret {
        order: order.view(),
        client_secret,
        client_secret_expires_at: expires.to_string(),
    }))
}

pub async fn cancel(
    gateway: Data<Gateway>,
    SecretKey(merchant): SecretKey,
    request: HttpRequest,
    payload: Payload,
) -> Response {
    let CancelBody { reason } = body::json(payload).await?;
    let id = body::order_id(&request, ID_SEGMENT)?;
    let input = Input::Cancel { reason: optional(reason).map(|text| text.0) };
    gateway.orders.submit(&merchant, &id, input).await.map(respond::answered)
}
