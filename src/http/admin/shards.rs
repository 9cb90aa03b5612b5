use actix_web::web::{Data, Payload};
use serde::Deserialize;
use serde_json::json;

use super::auth::Operator;
use crate::api::body;
use crate::api::respond::{self, Response};
use crate::gateway::Gateway;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Resize {
    count: usize,
}

pub async fn get(gateway: Data<Gateway>, _: Operator) -> Response {
    let shards = &gateway.orders.shards;
    Ok(respond::json(&json!({"count": shards.count(), "shards": shards.loads()})))
}

pub async fn put(gateway: Data<Gateway>, operator: Operator, payload: Payload) -> Response {
    let Resize { count } = body::json(payload).await?;
    gateway.orders.shards.resize(count)?;
    tracing::info!(count, "changed the shard count");
    get(gateway, operator).await
}
