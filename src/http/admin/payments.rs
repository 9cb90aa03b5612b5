//! Lists and searches across all merchants, on the indexes that checkouts need anyway.

use actix_web::HttpRequest;
use actix_web::web::Data;
use jiff::Timestamp;
use payonce_core::{IdempotencyKey, OrderId};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_postgres::Row;
use uuid::Uuid;

use super::auth::Operator;
use crate::api::body;
use crate::api::respond::{self, Response};
use crate::gateway::Gateway;

const PAGE: i64 = 50;

const LATEST: &str = concat!(
    include_str!("../../sql/admin/with_merchants.sql"),
    include_str!("../../sql/admin/latest_payments.sql")
);
const OPEN: &str = include_str!("../../sql/admin/open_payments.sql");
const SEARCH: &str = concat!(
    include_str!("../../sql/admin/with_merchants.sql"),
    include_str!("../../sql/admin/search.sql")
);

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

/// A payment, or an order that has none yet.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    merchant: &'a str,
    order_id: &'a str,
    payment_id: Option<Uuid>,
    status: Option<&'a str>,
    saga_state: Option<&'a str>,
    provider: Option<&'a str>,
    amount: Option<i64>,
    currency: Option<&'a str>,
    created_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    matched: Option<&'a str>,
}

pub async fn list(gateway: Data<Gateway>, _: Operator, request: HttpRequest) -> Response {
    let ListQuery { merchant, open, cursor } = body::query(&request)?;
    if let Some(name) = &merchant {
        body::named("merchant", OrderId::parse(name))?;
    }
    let rows = match (open, cursor) {
        (true, Some(_)) => return Err(body::invalid("cursor cannot be combined with open")),
        (true, None) => gateway.store.query(OPEN, &[&merchant, &PAGE]).await?,
        (false, _) => {
            gateway.store.query(LATEST, &[&merchant, &cursor.unwrap_or(Uuid::max()), &PAGE]).await?
        }
    };
    let items: Vec<_> = rows.iter().map(line).collect();
    let last_of_a_full_page = items.get(PAGE as usize - 1).filter(|_| !open);
    let next_cursor = last_of_a_full_page.and_then(|last| last.payment_id);
    Ok(respond::json(&json!({"items": items, "nextCursor": next_cursor})))
}

pub async fn search(gateway: Data<Gateway>, _: Operator, request: HttpRequest) -> Response {
    let SearchQuery { q } = body::query(&request)?;
    // What is copied from a log or a ticket brings spaces and quotes along.
    let typed = q.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\u{200b}".contains(c));
    body::named("q", IdempotencyKey::parse(typed))?;
    let unquoted = typed.trim_matches(['"', '\'', '`', '“', '”', '‘', '’']);

    let mut rows = Vec::new();
    for text in [typed, unquoted] {
        let (order, id) = (OrderId::from_stored(text).key(), text.parse::<Uuid>().ok());
        rows = gateway.store.query(SEARCH, &[&text, &order.as_str(), &id, &PAGE]).await?;
        if !rows.is_empty() || unquoted == typed || unquoted.is_empty() {
            break;
        }
    }
    let items = rows.iter().map(|row| Line { matched: row.get("matched"), ..line(row) });
    Ok(respond::json(&json!({"items": items.collect::<Vec<_>>()})))
}

fn line(row: &Row) -> Line<'_> {
    let payment_id: Option<Uuid> = row.get("payment_id");
    Line {
        merchant: row.get("merchant"),
        order_id: row.get("order_key"),
        payment_id,
        status: row.get("status"),
        saga_state: row.get("saga_state"),
        provider: row.get("provider"),
        amount: row.get("amount"),
        currency: row.get("currency"),
        created_at: payment_id.and_then(created_at),
        matched: None,
    }
}

fn created_at(payment: Uuid) -> Option<Timestamp> {
    let (seconds, nanoseconds) = payment.get_timestamp()?.to_unix();
    Timestamp::new(seconds.try_into().ok()?, nanoseconds.try_into().ok()?).ok()
}
