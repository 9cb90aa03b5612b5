use actix_web::HttpResponse;
use actix_web::web::{Data, ServiceConfig};
use payonce_core::Problem;

use super::respond::{self, resource};
use crate::error::Error;
use crate::gateway::Gateway;

pub fn routes(app: &mut ServiceConfig) {
    app.service(resource("/healthz").get(alive).head(alive))
        .service(resource("/readyz").get(ready).head(ready));
}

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
pub async fn ready(gateway: Data<Gateway>) -> HttpResponse {
    if gateway.stopping.is_cancelled() {
        respond::problem(&Problem::new(503, "draining", "this process is shutting down".into()))
    } else if gateway.store.is_writable().await {
        alive().await
    } else {
        respond::problem(&Error::DatabaseUnavailable.problem())
    }
}
