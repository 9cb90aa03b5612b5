//! An operator's pause. PostgreSQL holds it, and each process keeps a copy for the hot path.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::web::{Data, Path, Payload};
use payonce_core::Rejection;
use serde::Deserialize;
use serde_json::json;

use crate::admin::auth::Operator;
use crate::api::body;
use crate::api::respond::{self, Response};
use crate::error::Error;
use crate::gateway::Gateway;

const REFRESH_EVERY: Duration = Duration::from_millis(250);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Switch {
    paused: bool,
}

pub async fn list(gateway: Data<Gateway>, _: Operator) -> Response {
    // Without the database, this process's copy is still what it goes by.
    let _ = refresh(&gateway).await;
    let items: Vec<_> = gateway.providers.values().map(|provider| provider.status()).collect();
    Ok(respond::json(&json!({"items": items})))
}

pub async fn put(
    gateway: Data<Gateway>,
    _: Operator,
    name: Path<String>,
    payload: Payload,
) -> Response {
    let provider = gateway.providers.get(&*name).ok_or(Rejection::NotFound("provider"))?;
    let Switch { paused } = body::json(payload).await?;
    let sql = include_str!("../../sql/providers/set_paused.sql");
    gateway.store.query(sql, &[&*name, &paused]).await?;
    provider.set_paused(paused, Instant::now());
    tracing::info!(provider = &*provider.name, paused, "an operator set a provider's pause");
    Ok(respond::json(&provider.status()))
}

pub async fn follow(gateway: Arc<Gateway>) {
    loop {
        tokio::time::sleep(REFRESH_EVERY).await;
        // The store has logged why, and the last known state stands.
        let _ = refresh(&gateway).await;
    }
}

pub async fn refresh(gateway: &Gateway) -> Result<(), Error> {
    let asked_at = Instant::now();
    let rows = gateway.store.query(include_str!("../../sql/providers/paused.sql"), &[]).await?;
    for (name, provider) in gateway.providers.iter() {
        provider.set_paused(rows.iter().any(|row| row.get::<_, &str>(0) == name), asked_at);
    }
    Ok(())
}
