use std::sync::Arc;
use std::time::Instant;

use actix_web::HttpRequest;
use actix_web::web::{Data, Payload};
use payonce_core::{
    Audience, Checkout, Input, OrderId, PaymentId, PaymentView, RefundRequest, RefundView,
};
use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use super::auth::{Principal, SecretKey};
use super::requests::{CaptureBody, CheckoutBody, EmptyBody, PaymentQuery, RefundBody};
use crate::actors::{Answered, Orders};
use crate::error::Error;
use crate::http::metrics::CHECKOUTS;
use crate::http::openapi::{KeyHeader, PaymentPath};
use crate::http::respond::{self, Response};
use crate::http::{body, params};
use crate::json::{self, optional};
use crate::merchants::Merchant;
use crate::store::Store;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct PaymentPage {
    items: Vec<PaymentView>,
    /// Null on the last page. An earlier page can be short, or empty.
    next_cursor: Option<Uuid>,
}

/// Pay an order
///
/// An order is charged once, whatever is sent and however often. `amount` and `currency` are
/// required unless a `PUT` has set them.
#[utoipa::path(
    post, path = "/payments/checkout", operation_id = "checkout", tag = "payments",
    security(("secretKey" = []), ("clientSecret" = [])),
    params(KeyHeader),
    request_body = CheckoutBody,
    responses(
        (status = 200, body = PaymentView, description = "Paid, or held for a manual capture."),
        (status = 202, body = PaymentView, description = "Not settled yet, or see `nextAction`."),
        (status = 402, description = "`payment_failed`, with `payment`. Try again under a new key."),
        (status = 409, description = "`order_in_progress` or `order_already_paid`, with the winning \
            `paymentId`; `order_cancelled`; `invalid_state`."),
        (status = 422, description = "`idempotency_key_reused`, `order_mismatch`, `not_supported`."),
    ),
)]
pub async fn checkout(
    orders: Data<Orders>,
    who: Principal,
    request: HttpRequest,
    payload: Payload,
) -> Response {
    let began = Instant::now();
    let result = submit_checkout(&orders, &who, &request, payload).await;
    CHECKOUTS.record(&result, began);
    // Losing clicks are the common case in a storm, and returning `Err` costs an extra allocation.
    Ok(result.map_or_else(|error| respond::problem(&error.problem()), respond::answered))
}

async fn submit_checkout(
    orders: &Arc<Orders>,
    who: &Principal,
    request: &HttpRequest,
    payload: Payload,
) -> Result<Answered, Error> {
    let body = body::bytes(payload).await?;
    let key = params::idempotency_key(request)?;
    let mut body: CheckoutBody = json::parse(&body)?;
    let checkout = Checkout {
        caller: who.caller(&body.order_id.0)?,
        key,
        terms: body.take_terms(),
        token: body.payment_method_token.0,
        provider: optional(body.provider).map(|label| (*label.0).into()),
        return_url: optional(body.return_url).map(|url| url.0),
    };
    orders.submit(&who.merchant, &body.order_id.0, Input::Checkout(checkout)).await
}

/// Read a payment
#[utoipa::path(
    get, path = "/payments/{paymentId}", operation_id = "getPayment", tag = "payments",
    security(("secretKey" = []), ("clientSecret" = [])),
    params(PaymentPath),
    responses(
        (status = 200, body = PaymentView, description = "The payment as it stands."),
        (status = 404, description = "`not_found`."),
        (status = 410, description = "`pruned`."),
    ),
)]
pub async fn get(store: Data<Store>, who: Principal, request: HttpRequest) -> Response {
    let payment = store.shown_payment(&who.merchant.name, params::id(&request, "payment")?).await?;
    Ok(respond::json(&payment.view(who.caller(payment.order_id())?.audience())))
}

/// List payments
#[utoipa::path(
    get, path = "/payments", operation_id = "listPayments", tag = "payments",
    security(("secretKey" = [])),
    params(PaymentQuery),
    responses(
        (status = 200, body = PaymentPage, description = "Newest first."),
    ),
)]
pub async fn list(
    store: Data<Store>,
    SecretKey(merchant): SecretKey,
    request: HttpRequest,
) -> Response {
    let (filter, limit) = params::query::<PaymentQuery>(&request)?.into_filter_and_limit()?;
    let page = store.list_payments(&merchant.name, &filter, limit).await?;
    Ok(respond::json(&PaymentPage {
        items: page.payments.iter().map(|payment| payment.view(Audience::Merchant)).collect(),
        next_cursor: page.next.map(|id| id.0),
    }))
}

/// Capture a held payment
#[utoipa::path(
    post, path = "/payments/{paymentId}/capture", operation_id = "capturePayment", tag = "payments",
    security(("secretKey" = [])),
    params(PaymentPath, KeyHeader),
    request_body = Option<CaptureBody>,
    responses(
        (status = 200, body = PaymentView, description = "Captured."),
        (status = 202, body = PaymentView, description = "Not settled yet."),
        (status = 402, description = "`capture_failed`, with `payment`."),
        (status = 404, description = "`not_found`."),
        (status = 409, description = "`invalid_state`."),
        (status = 410, description = "`pruned`."),
        (status = 422, description = "`capture_exceeds_authorization`, `idempotency_key_reused`."),
    ),
)]
pub async fn capture(
    store: Data<Store>,
    orders: Data<Orders>,
    SecretKey(merchant): SecretKey,
    request: HttpRequest,
    payload: Payload,
) -> Response {
    let CaptureBody { amount } = body::json(payload).await?;
    let key = params::idempotency_key(&request)?;
    let (payment, order) = payment_in_path(&store, &merchant, &request).await?;
    let input = Input::Capture { payment, key, amount: optional(amount) };
    orders.submit(&merchant, &order, input).await.map(respond::answered)
}

/// Give up a payment that has not completed
///
/// The order is free again once that is proven. A client secret may do this only while the
/// payment is `REQUIRES_ACTION`.
#[utoipa::path(
    post, path = "/payments/{paymentId}/void", operation_id = "voidPayment", tag = "payments",
    security(("secretKey" = []), ("clientSecret" = [])),
    params(PaymentPath),
    responses(
        (status = 200, body = PaymentView, description = "The payment has ended."),
        (status = 202, body = PaymentView, description = "Still being undone."),
        (status = 404, description = "`not_found`."),
        (status = 409, description = "`invalid_state`: it has completed."),
        (status = 410, description = "`pruned`."),
        (status = 413, description = "`too_large`."),
    ),
)]
pub async fn void(
    store: Data<Store>,
    orders: Data<Orders>,
    who: Principal,
    request: HttpRequest,
    payload: Payload,
) -> Response {
    let EmptyBody {} = body::json(payload).await?;
    let (payment, order) = payment_in_path(&store, &who.merchant, &request).await?;
    let input = Input::Void { payment, caller: who.caller(&order)? };
    orders.submit(&who.merchant, &order, input).await.map(respond::answered)
}

/// Refund a completed payment
///
/// Undoes no steps, and the order stays paid.
#[utoipa::path(
    post, path = "/payments/{paymentId}/refunds", operation_id = "refundPayment", tag = "refunds",
    security(("secretKey" = [])),
    params(PaymentPath, KeyHeader),
    request_body = Option<RefundBody>,
    responses(
        (status = 200, body = RefundView, description = "Refunded."),
        (status = 202, body = RefundView, description = "Not settled yet."),
        (status = 402, description = "`refund_failed`, with `refund`."),
        (status = 404, description = "`not_found`."),
        (status = 409, description = "`invalid_state`."),
        (status = 410, description = "`pruned`."),
        (status = 422, description = "`refund_exceeds_balance`, `idempotency_key_reused`."),
    ),
)]
pub async fn refund(
    store: Data<Store>,
    orders: Data<Orders>,
    SecretKey(merchant): SecretKey,
    request: HttpRequest,
    payload: Payload,
) -> Response {
    let RefundBody { amount, reason, metadata } = body::json(payload).await?;
    let key = params::idempotency_key(&request)?;
    let (payment, order) = payment_in_path(&store, &merchant, &request).await?;
    let input = Input::Refund(RefundRequest {
        payment,
        key,
        amount: optional(amount),
        reason: optional(reason).map(|text| text.0),
        metadata: optional(metadata).unwrap_or_default(),
    });
    orders.submit(&merchant, &order, input).await.map(respond::answered)
}

/// Read a refund
#[utoipa::path(
    get, path = "/refunds/{refundId}", operation_id = "getRefund", tag = "refunds",
    security(("secretKey" = [])),
    params(("refundId" = Uuid, Path)),
    responses(
        (status = 200, body = RefundView, description = "The refund as it stands."),
        (status = 404, description = "`not_found`."),
        (status = 410, description = "`pruned`."),
    ),
)]
pub async fn get_refund(
    store: Data<Store>,
    SecretKey(merchant): SecretKey,
    request: HttpRequest,
) -> Response {
    Ok(respond::json(&store.refund(&merchant.name, params::id(&request, "refund")?).await?))
}

async fn payment_in_path(
    store: &Store,
    merchant: &Merchant,
    request: &HttpRequest,
) -> Result<(PaymentId, OrderId), Error> {
    let payment = params::id(request, "payment")?;
    Ok((payment, store.order_of_payment(&merchant.name, payment).await?))
}
