//! How the gateway is doing, for Prometheus and for the console.

use actix_web::HttpResponse;
use actix_web::http::header;
use actix_web::web::Data;
use payonce_platform::config::Config;
use serde_json::json;

use super::auth::{Operator, Scraper};
use crate::actors::Orders;
use crate::error::Error;
use crate::events::Deliveries;
use crate::http::metrics::{activity, exposition};
use crate::http::respond::{self, Response};
use crate::reviews::Reviews;

pub async fn metrics(
    config: Data<Config>,
    orders: Data<Orders>,
    reviews: Data<Reviews>,
    _: Scraper,
) -> Response {
    let backlog = reviews.backlog().await.ok();
    let text = exposition(&orders, config.server.max_active_orders, backlog).map_err(|error| {
        tracing::error!(%error, "cannot write the metrics");
        Error::Internal
    })?;
    Ok(HttpResponse::Ok()
        .content_type(prometheus::TEXT_FORMAT)
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .body(text))
}

/// This process's own figures, read from memory.
pub async fn activity(orders: Data<Orders>, _: Operator) -> Response {
    Ok(respond::json(&json!({
        "activeOrders": orders.active(),
        "totals": activity::totals(),
        "samples": activity::samples(),
    })))
}

pub async fn backlog(reviews: Data<Reviews>, _: Operator) -> Response {
    Ok(respond::json(&reviews.backlog().await?))
}

pub async fn deliveries(deliveries: Data<Deliveries>, _: Operator) -> Response {
    Ok(respond::json(&json!({"items": deliveries.list().await?})))
}
