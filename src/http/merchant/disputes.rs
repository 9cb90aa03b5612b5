use actix_web::HttpRequest;
use actix_web::web::Data;
use jiff::Timestamp;
use payonce_core::{DisputeId, DisputeStatus, DisputeView, OrderId, PaymentId};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::auth::SecretKey;
use super::requests::page_size;
use crate::error::named;
use crate::http::params;
use crate::http::respond::{self, Response};
use crate::store::{DisputeFilter, Store};

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct DisputeQuery {
    #[param(inline)]
    status: Option<DisputeStatus>,
    payment_id: Option<Uuid>,
    order_id: Option<String>,
    /// Created at or after this time.
    #[param(value_type = Option<String>, format = DateTime)]
    from: Option<Timestamp>,
    /// Created before this time.
    #[param(value_type = Option<String>, format = DateTime)]
    to: Option<Timestamp>,
    /// The `nextCursor` of the page before.
    cursor: Option<Uuid>,
    #[param(minimum = 1, maximum = 200, default = 50)]
    limit: Option<u16>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct DisputePage {
    items: Vec<DisputeView>,
    /// Null on the last page.
    next_cursor: Option<Uuid>,
}

/// List disputes
///
/// Evidence goes into the provider's dashboard.
#[utoipa::path(
    get, path = "/disputes", operation_id = "listDisputes", tag = "disputes",
    security(("secretKey" = [])),
    params(DisputeQuery),
    responses(
        (status = 200, body = DisputePage, description = "Newest first."),
    ),
)]
pub async fn list(
    store: Data<Store>,
    SecretKey(merchant): SecretKey,
    request: HttpRequest,
) -> Response {
    let query: DisputeQuery = params::query(&request)?;
    let filter = DisputeFilter {
        merchant: Some(&merchant.name),
        status: query.status,
        payment: query.payment_id.map(PaymentId),
        order: query.order_id.map(|id| named("orderId", OrderId::parse(&id))).transpose()?,
        created_from: query.from,
        created_to: query.to,
        before: query.cursor.map(DisputeId),
    };
    let page = store.list_disputes(&filter, page_size(query.limit)?).await?;
    Ok(respond::json(&DisputePage {
        items: page.disputes.into_iter().map(|(_, dispute)| dispute).collect(),
        next_cursor: page.next.map(|id| id.0),
    }))
}

/// Read a dispute
#[utoipa::path(
    get, path = "/disputes/{disputeId}", operation_id = "getDispute", tag = "disputes",
    security(("secretKey" = [])),
    params(("disputeId" = Uuid, Path)),
    responses(
        (status = 200, body = DisputeView, description = "The dispute as it stands."),
        (status = 404, description = "`not_found`."),
        (status = 410, description = "`pruned`."),
    ),
)]
pub async fn get(
    store: Data<Store>,
    SecretKey(merchant): SecretKey,
    request: HttpRequest,
) -> Response {
    Ok(respond::json(&store.dispute(&merchant.name, params::id(&request, "dispute")?).await?))
}
