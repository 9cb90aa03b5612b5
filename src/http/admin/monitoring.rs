//! How the gateway is doing, for Prometheus and for the console.

use actix_web::HttpResponse;
use actix_web::http::header;
use actix_web::web::Data;
use serde_json::json;

use super::auth::{Operator, Scraper};
use crate::api::respond::{self, Response};
use crate::error::Error;
use crate::gateway::Gateway;
use crate::metrics::{self, Backlog, activity};

pub async fn metrics(gateway: Data<Gateway>, _: Scraper) -> Response {
    let text = metrics::exposition(&gateway).await.map_err(|error| {
        tracing::error!(%error, "cannot write the metrics");
        Error::Internal
    })?;
    Ok(HttpResponse::Ok()
        .content_type(prometheus::TEXT_FORMAT)
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .body(text))
}

/// Of this process, and from memory.
pub async fn activity(gateway: Data<Gateway>, _: Operator) -> Response {
    Ok(respond::json(&json!({
        "activeOrders": gateway.orders.active(),
        "totals": activity::totals(),
        "samples": activity::samples(),
    })))
}

pub async fn backlog(gateway: Data<Gateway>, _: Operator) -> Response {
    Ok(respond::json(&Backlog::read(&gateway).await?))
}
