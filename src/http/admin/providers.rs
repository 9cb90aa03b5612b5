use actix_web::web::{Data, Path, Payload};
use payonce_core::Rejection;
use serde::Deserialize;
use serde_json::json;

use super::auth::Operator;
use crate::http::body;
use crate::http::respond::{self, Response};
use crate::providers::{Providers, pause};
use crate::store::Store;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PauseBody {
    paused: bool,
}

pub async fn list(store: Data<Store>, providers: Data<Providers>, _: Operator) -> Response {
    // If the database is unavailable, show the pauses that this process last read and acts on.
    let _ = pause::refresh(&store, &providers).await;
    let items: Vec<_> = providers.values().map(|provider| provider.summary()).collect();
    Ok(respond::json(&json!({"items": items})))
}

pub async fn put(
    store: Data<Store>,
    providers: Data<Providers>,
    _: Operator,
    name: Path<String>,
    payload: Payload,
) -> Response {
    let provider = providers.get(&*name).ok_or(Rejection::NotFound("provider"))?;
    let PauseBody { paused } = body::json(payload).await?;
    pause::set(&store, provider, paused).await?;
    Ok(respond::json(&provider.summary()))
}
