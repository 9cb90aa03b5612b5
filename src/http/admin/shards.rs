use actix_web::web::{Data, Payload};
use serde::Deserialize;
use serde_json::json;

use super::auth::Operator;
use crate::actors::Orders;
use crate::http::body;
use crate::http::respond::{self, Response};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Resize {
    count: usize,
}

pub async fn get(orders: Data<Orders>, _: Operator) -> Response {
    let shards = &orders.shards;
    Ok(respond::json(&json!({"count": shards.count(), "shards": shards.loads()})))
}

pub async fn put(orders: Data<Orders>, operator: Operator, payload: Payload) -> Response {
    let Resize { count } = body::json(payload).await?;
    orders.shards.resize(count)?;
    tracing::info!(count, "changed the shard count");
    get(orders, operator).await
}
