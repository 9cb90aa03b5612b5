//! `GET /events`.

use actix_web::HttpRequest;
use actix_web::web::Data;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use payonce_core::{Event, Json, Problem};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::outbox::{self, Entries, Page, Place};
use crate::api::auth::SecretKey;
use crate::api::body;
use crate::api::respond::{self, Response};
use crate::error::Error;
use crate::gateway::Gateway;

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
struct EventPage<'a> {
    #[schema(value_type = Vec<Event>)]
    items: Vec<&'a RawValue>,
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
    gateway: Data<Gateway>,
    SecretKey(merchant): SecretKey,
    request: HttpRequest,
) -> Response {
    let Query { after, limit } = body::query(&request)?;
    let limit = limit
        .filter(|text| !text.is_empty())
        .map_or(Some(DEFAULT_LIMIT), |text| text.parse().ok())
        .filter(|limit| (1..=MAX_LIMIT).contains(limit))
        .ok_or_else(|| body::invalid(format!("limit must be a number from 1 to {MAX_LIMIT}")))?;
    let after = match after.as_deref().map(str::trim) {
        None | Some("") => Place::default(),
        Some(cursor) => decode(&merchant.name, cursor)
            .ok_or_else(|| body::invalid("after must be a nextCursor of this merchant's feed"))?,
    };

    let store = &gateway.store;
    let horizon = outbox::horizon(&store.query(outbox::HORIZON, &[]).await?)?;
    let size = limit.into();
    let page = Page { merchant: &merchant.name, after: &after, horizon, size, endpoint: None };
    let Entries { mut entries, .. } =
        page.read(async |sql, parameters| store.query(sql, parameters).await).await?;
    entries.truncate(limit.into());

    let items = entries.iter().map(|entry| serde_json::from_slice(&entry.json));
    Ok(respond::json(&EventPage {
        items: items.collect::<Result<_, _>>().map_err(|_| Error::Internal)?,
        next_cursor: encode(&merchant.name, entries.last().map_or(&after, |last| &last.place)),
    }))
}

/// It names the merchant, because another's place would silently skip events.
fn encode(merchant: &str, place: &Place) -> String {
    URL_SAFE_NO_PAD.encode(Json::of(&(merchant, place.position, &place.order_key, place.sequence)))
}

fn decode(merchant: &str, cursor: &str) -> Option<Place> {
    let (owner, position, order_key, sequence): (String, _, String, _) =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?;
    (owner == merchant && !order_key.contains('\0')).then(|| Place {
        position,
        order_key: order_key.into(),
        sequence,
    })
}
