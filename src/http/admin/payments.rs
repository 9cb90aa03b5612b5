//! Lists and searches across all merchants.

use actix_web::HttpRequest;
use actix_web::web::Data;
use payonce_core::{IdempotencyKey, OrderId};
use serde::Deserialize;
use serde_json::json;
use uuid::Uuid;

use super::auth::Operator;
use crate::error::{invalid, named};
use crate::http::params;
use crate::http::respond::{self, Response};
use crate::store::Store;

const PAGE: i64 = 50;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListQuery {
    merchant: Option<String>,
    /// Only those with work ahead, soonest due first.
    #[serde(default)]
    open: bool,
    cursor: Option<Uuid>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SearchQuery {
    q: String,
}

pub async fn list(store: Data<Store>, _: Operator, request: HttpRequest) -> Response {
    let ListQuery { merchant, open, cursor } = params::query(&request)?;
    if let Some(name) = &merchant {
        named("merchant", OrderId::parse(name))?;
    }
    let items = match (open, cursor) {
        (true, Some(_)) => return Err(invalid("cursor cannot be combined with open")),
        (true, None) => store.open_payments(merchant.as_deref(), PAGE).await?,
        (false, _) => store.latest_payments(merchant.as_deref(), cursor, PAGE).await?,
    };
    let last_of_a_full_page = items.get(PAGE as usize - 1).filter(|_| !open);
    let next_cursor = last_of_a_full_page.and_then(|last| last.payment_id);
    Ok(respond::json(&json!({"items": items, "nextCursor": next_cursor})))
}

pub async fn search(store: Data<Store>, _: Operator, request: HttpRequest) -> Response {
    let SearchQuery { q } = params::query(&request)?;
    // Text that is pasted from a log or a ticket often has spaces and quotes around it.
    let typed = q.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\u{200b}".contains(c));
    named("q", IdempotencyKey::parse(typed))?;
    let unquoted = typed.trim_matches(['"', '\'', '`', '“', '”', '‘', '’']);

    let mut items = store.search(typed, PAGE).await?;
    if items.is_empty() && unquoted != typed && !unquoted.is_empty() {
        items = store.search(unquoted, PAGE).await?;
    }
    Ok(respond::json(&json!({"items": items})))
}
