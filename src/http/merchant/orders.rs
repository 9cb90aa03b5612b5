use actix_web::HttpRequest;
use actix_web::web::{Data, Payload};
use payonce_core::{Input, OrderView};
use serde::Serialize;
use utoipa::ToSchema;

use super::auth::{Principal, SecretKey};
use super::client_secret;
use super::requests::{CancelBody, EmptyBody, OrderBody};
use crate::actors::Orders;
use crate::error::Error;
use crate::http::openapi::OrderPath;
use crate::http::respond::{self, Response};
use crate::http::{body, params};
use crate::json::optional;
use crate::retention::Retention;
use crate::store::Store;

/// Where the order's id stands in `/orders/{orderId}`.
const ID_SEGMENT: usize = 2;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct OrderWithSecret {
    #[serde(flatten)]
    order: OrderView,
    /// Lets a browser pay and read this order.
    client_secret: String,
    #[schema(format = DateTime)]
    client_secret_expires_at: String,
}

/// Read an order and its payments
#[utoipa::path(
    get, path = "/orders/{orderId}", operation_id = "getOrder", tag = "orders",
    security(("secretKey" = []), ("clientSecret" = [])),
    params(OrderPath),
    responses(
        (status = 200, body = OrderView, description = "The order as it stands."),
        (status = 404, description = "`not_found`."),
        (status = 410, description = "`pruned`."),
    ),
)]
pub async fn get(store: Data<Store>, who: Principal, request: HttpRequest) -> Response {
    let id = params::order_id(&request, ID_SEGMENT)?;
    let audience = who.caller(&id)?.audience();
    Ok(respond::json(&store.shown_order(&who.merchant.name, id).await?.view(audience)))
}

/// Set an order's terms, and get a client secret
///
/// The terms can change only while the order is `OPEN`, and earlier client secrets can then only
/// read. The same terms may be sent at any time, for a new secret.
#[utoipa::path(
    put, path = "/orders/{orderId}", operation_id = "putOrder", tag = "orders",
    security(("secretKey" = [])),
    params(OrderPath),
    request_body = OrderBody,
    responses(
        (status = 200, body = OrderWithSecret, description = "The order has these terms."),
        (status = 404, description = "`not_found`."),
        (status = 409, description = "`order_in_progress`, `order_already_paid`, `order_cancelled`."),
        (status = 422, description = "`order_mismatch`: it is paid, or being paid, at another price."),
    ),
)]
pub async fn put(
    orders: Data<Orders>,
    SecretKey(merchant): SecretKey,
    request: HttpRequest,
    payload: Payload,
) -> Response {
    let terms = body::json::<OrderBody>(payload).await?.take_terms().resolve(None)?;
    let id = params::order_id(&request, ID_SEGMENT)?;
    let order = orders.submit(&merchant, &id, Input::SetTerms(terms)).await?.order;
    let (client_secret, expires) =
        client_secret::issue(&merchant, &order).ok_or(Error::Internal)?;
    Ok(respond::json(&OrderWithSecret {
        order: order.view(),
        client_secret,
        client_secret_expires_at: expires.to_string(),
    }))
}

/// Close an order for good
///
/// Undoes its steps, and returns whatever was or later turns out to be charged.
#[utoipa::path(
    post, path = "/orders/{orderId}/cancel", operation_id = "cancelOrder", tag = "orders",
    security(("secretKey" = [])),
    params(OrderPath),
    request_body = Option<CancelBody>,
    responses(
        (status = 200, body = OrderView, description = "Cancelled and undone."),
        (status = 202, body = OrderView, description = "Cancelled, and still being undone."),
        (status = 404, description = "`not_found`."),
        (status = 410, description = "`pruned`."),
    ),
)]
pub async fn cancel(
    orders: Data<Orders>,
    SecretKey(merchant): SecretKey,
    request: HttpRequest,
    payload: Payload,
) -> Response {
    let CancelBody { reason } = body::json(payload).await?;
    let id = params::order_id(&request, ID_SEGMENT)?;
    let input = Input::Cancel { reason: optional(reason).map(|text| text.0) };
    orders.submit(&merchant, &id, input).await.map(respond::answered)
}

/// Erase what an order says about a person
///
/// Removes `metadata`, `description`, `customerId`, `returnUrl`, reasons and notes from the order,
/// its payments, its refunds and its events. Amounts and ids stay, and replays give the erased answer.
#[utoipa::path(
    post, path = "/orders/{orderId}/erase", operation_id = "eraseOrder", tag = "orders",
    security(("secretKey" = [])),
    params(OrderPath),
    responses(
        (status = 200, body = OrderView, description = "Erased, in every process."),
        (status = 404, description = "`not_found`."),
        (status = 409, description = "`invalid_state`: it has work ahead, or a case in review."),
        (status = 410, description = "`pruned`."),
        (status = 413, description = "`too_large`."),
    ),
)]
pub async fn erase(
    retention: Data<Retention>,
    SecretKey(merchant): SecretKey,
    request: HttpRequest,
    payload: Payload,
) -> Response {
    let EmptyBody {} = body::json(payload).await?;
    let id = params::order_id(&request, ID_SEGMENT)?;
    retention.erase_order(&merchant, &id).await.map(respond::answered)
}
