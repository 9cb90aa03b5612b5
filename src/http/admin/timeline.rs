use actix_web::HttpRequest;
use actix_web::web::Data;
use jiff::Timestamp;
use payonce_core::{OrderId, OrderView, RefundView, Rejection};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio_postgres::Row;
use uuid::Uuid;

use super::auth::Operator;
use crate::api::body;
use crate::api::respond::{self, Response};
use crate::gateway::Gateway;

const PAGE: i64 = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Query {
    /// In place of the path's, for an id such as `..` that a browser would not leave in a path.
    order_id: Option<String>,
    /// A version, for the page of changes before it.
    before: Option<i32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Story<'a> {
    merchant: &'a str,
    #[serde(flatten)]
    order: OrderView<'a>,
    /// A page that parsed `metadata` would round its large integers.
    metadata_text: Option<&'a str>,
    refunds: Vec<RefundView<'a>>,
    /// The latest changes, oldest first.
    timeline: Vec<Entry<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    version: i32,
    at: Timestamp,
    cause: &'a str,
    note: Option<&'a str>,
    payment_id: Option<Uuid>,
    status: Option<&'a str>,
    saga_state: Option<&'a str>,
    idempotency_key: Option<&'a str>,
    events: Vec<&'a RawValue>,
}

pub async fn get(gateway: Data<Gateway>, _: Operator, request: HttpRequest) -> Response {
    let merchant = body::named("merchant", OrderId::parse(request.match_info().query("merchant")))?;
    let merchant = merchant.as_str();
    let Query { order_id, before } = body::query(&request)?;
    let id = match (order_id, request.match_info().get("orderId")) {
        (Some(_), Some(_)) => return Err(body::invalid("orderId must be given once")),
        (Some(id), None) => body::named("orderId", OrderId::parse(&id))?,
        (None, _) => body::order_id(&request, 4)?,
    };

    let order = gateway.store.order(&merchant.into(), &id).await?;
    if !order.exists() {
        return Err(Rejection::NotFound("order").into());
    }
    let (key, before) = (id.key(), before.unwrap_or(order.version + 1));
    let rows = gateway
        .store
        .query(
            include_str!("../../sql/admin/timeline.sql"),
            &[&merchant, &key.as_str(), &before, &PAGE],
        )
        .await?;
    let refunds = order
        .attempts
        .iter()
        .flat_map(|attempt| attempt.refunds.iter().map(|refund| refund.view(attempt)));
    let timeline = rows.iter().rev().map(entry).collect();
    Ok(respond::json(&Story {
        merchant,
        order: order.view(),
        metadata_text: order.terms().map(|terms| terms.metadata.as_str()),
        refunds: refunds.collect(),
        timeline,
    }))
}

fn entry(row: &Row) -> Entry<'_> {
    let events = row.get::<_, Option<Vec<&str>>>("events").unwrap_or_default();
    Entry {
        version: row.get("version"),
        at: row.get("at"),
        cause: row.get("cause"),
        note: row.get("note"),
        payment_id: row.get("payment_id"),
        status: row.get("status"),
        saga_state: row.get("saga_state"),
        idempotency_key: row.get("key"),
        events: events.into_iter().filter_map(|event| serde_json::from_str(event).ok()).collect(),
    }
}
