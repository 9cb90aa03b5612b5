use actix_web::HttpResponse;
use actix_web::web::Data;
use payonce_core::Problem;
use tokio_util::sync::CancellationToken;

use super::respond;
use crate::error::Error;
use crate::store::Store;

/// Whether the process runs
#[utoipa::path(
    get, path = "/healthz", operation_id = "alive", tag = "health",
    responses(
        (status = 200, body = Object, description = "It runs."),
    ),
)]
pub async fn alive() -> HttpResponse {
    respond::json(&serde_json::json!({"status": "ok"}))
}

/// Whether the process can take payments
#[utoipa::path(
    get, path = "/readyz", operation_id = "ready", tag = "health",
    responses(
        (status = 200, body = Object, description = "It can."),
        (status = 503, description = "`draining` or `database_unavailable`."),
    ),
)]
pub async fn ready(store: Data<Store>, stopping: Data<CancellationToken>) -> HttpResponse {
    if stopping.is_cancelled() {
        respond::problem(&Problem::new(503, "draining", "this process is shutting down".into()))
    } else if store.is_writable().await {
        alive().await
    } else {
        respond::problem(&Error::DatabaseUnavailable.problem())
    }
}
