use actix_web::HttpResponse;
use actix_web::web::{Data, ServiceConfig};

use super::respond::{self, resource};
use crate::domain::{Problem, Rejection};
use crate::gateway::Gateway;

pub fn routes(app: &mut ServiceConfig) {
    app.service(resource("/healthz").get(alive)).service(resource("/readyz").get(ready));
}

async fn alive() -> HttpResponse {
    respond::json(&serde_json::json!({"status": "ok"}))
}

async fn ready(gateway: Data<Gateway>) -> HttpResponse {
    if gateway.stopping.is_cancelled() {
        respond::problem(&Problem::new(503, "draining", "this process is shutting down".into()))
    } else if gateway.store.is_writable().await {
        alive().await
    } else {
        respond::problem(&Rejection::DatabaseUnavailable.problem())
    }
}
