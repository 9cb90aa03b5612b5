use actix_web::HttpRequest;
use actix_web::web::{Data, Payload};
use payonce_core::{Event, Json, Problem};
use serde::{Deserialize, Serialize};

use super::auth::SecretKey;
use crate::actors::Orders;
use crate::error::invalid;
use crate::events::feed;
use crate::events::inbox::{self, StepResult};
use crate::http::respond::{self, Response};
use crate::http::{body, params};
use crate::store::Store;

const DEFAULT_LIMIT: u16 = 100;
const MAX_LIMIT: u16 = 1000;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Query {
    /// An earlier answer's `nextCursor`. Without it, the feed starts at the first event.
    after: Option<String>,
    #[param(value_type = Option<u16>, minimum = 1, maximum = 1000, default = 100)]
    limit: Option<String>,
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
struct EventPage {
    #[schema(value_type = Vec<Event>)]
    items: Vec<Json>,
    /// Present even when there are no items. A page of large events is short, and more may follow.
    next_cursor: String,
}

/// Read the merchant's events
#[utoipa::path(
    get, path = "/events", operation_id = "listEvents", tag = "events", params(Query),
    security(("secretKey" = [])),
    responses(
        (status = 200, description = "The next events, oldest first", body = EventPage),
        (status = "default", description = "The request was refused", body = Problem,
            content_type = "application/problem+json"),
    )
)]
pub async fn get(
    store: Data<Store>,
    SecretKey(merchant): SecretKey,
    request: HttpRequest,
) -> Response {
    let Query { after, limit } = params::query(&request)?;
    let limit = limit
        .filter(|text| !text.is_empty())
        .map_or(Some(DEFAULT_LIMIT), |text| text.parse().ok())
        .filter(|limit| (1..=MAX_LIMIT).contains(limit))
        .ok_or_else(|| invalid(format!("limit must be a number from 1 to {MAX_LIMIT}")))?;
    let (items, next_cursor) = feed::read(&store, &merchant.name, after.as_deref(), limit).await?;
    Ok(respond::json(&EventPage { items, next_cursor }))
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
struct StepReceipt<'a> {
    event_id: &'a str,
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
    store: Data<Store>,
    orders: Data<Orders>,
    SecretKey(merchant): SecretKey,
    payload: Payload,
) -> Response {
    let result: StepResult = body::json(payload).await?;
    let event_id = result.event_id.0.clone();
    inbox::record(&store, &orders, &merchant, result).await?;
    Ok(respond::json(&StepReceipt { event_id: event_id.as_str() }))
}
