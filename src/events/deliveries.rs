//! How far behind each endpoint is.

use actix_web::web::Data;
use serde::Serialize;
use serde_json::json;

use super::endpoint::{Endpoint, Kind};
use crate::admin::auth::Operator;
use crate::api::respond::{self, Response};
use crate::error::Error;
use crate::gateway::Gateway;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Delivery {
    merchant: String,
    name: Option<String>,
    endpoint: String,
    kind: Kind,
    /// It is no longer configured, and nothing has taken its backlog over.
    stranded: bool,
    oldest_pending_seconds: f64,
    parked_orders: i64,
    /// That of the order which has been parked for longest.
    last_error: Option<String>,
}

pub async fn get(gateway: Data<Gateway>, _: Operator) -> Response {
    Ok(respond::json(&json!({"items": list(&gateway).await?})))
}

/// The age of the oldest event that some endpoint has yet to take; zero if there is none.
pub async fn oldest_pending_seconds(gateway: &Gateway) -> Result<f64, Error> {
    Ok(list(gateway).await?.iter().map(|it| it.oldest_pending_seconds).fold(0.0, f64::max))
}

async fn list(gateway: &Gateway) -> Result<Vec<Delivery>, Error> {
    let endpoints = Endpoint::all(gateway);
    let sql = include_str!("../../sql/events/deliveries.sql");
    let rows = gateway.store.query(sql, &[&Endpoint::ids(&endpoints)]).await?;
    let deliveries = rows.iter().map(|row| Delivery {
        merchant: row.get("merchant"),
        name: row.get("name"),
        endpoint: row.get("label"),
        kind: Kind::of_label(row.get("label")),
        stranded: row.get("is_stranded"),
        oldest_pending_seconds: row.get("oldest"),
        parked_orders: row.get("parked"),
        last_error: row.get("last_error"),
    });
    Ok(deliveries.collect())
}
