//! A provider's webhook is never believed. It only prompts a look-up.

use actix_web::HttpRequest;
use actix_web::web::{Data, Path, Payload};
use payonce_core::{Input, Rejection};
use serde_json::json;

use super::body;
use super::respond::{self, Response};
use crate::actors::Orders;
use crate::merchants::Merchants;
use crate::providers::Providers;
use crate::store::Store;

/// Take a provider's webhook
///
/// Providers call this, with their own signature. What the event claims is ignored: it only prompts
/// a look-up. It is acknowledged once that is stored, so that the provider sends it again otherwise.
#[utoipa::path(
    post, path = "/providers/{name}/webhooks", operation_id = "receiveWebhook", tag = "providers",
    params(("name" = String, Path, description = "As in the configuration.", example = "main")),
    request_body(content = Object, description = "The provider's own event."),
    responses(
        (status = 200, body = Object, description = "A look-up is stored, or none is called for."),
        (status = 400, description = "`invalid_request`: the body is not an event."),
        (status = 401, description = "`unauthorized`: the signature cannot be verified."),
        (status = 404, description = "`not_found`: no provider has this name."),
        (status = "default", description = "Not stored; after a 429 or 503, send it again.",
            body = payonce_core::Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn receive(
    providers: Data<Providers>,
    merchants: Data<Merchants>,
    store: Data<Store>,
    orders: Data<Orders>,
    name: Path<String>,
    request: HttpRequest,
    payload: Payload,
) -> Response {
    let provider = providers.get(&*name).ok_or(Rejection::NotFound("provider"))?;
    let body = body::bytes(payload).await?;
    let header = |name: &str| request.headers().get(name)?.to_str().ok();
    if let Some(reference) = provider.connector.webhook(&header, &body)? {
        let names: Vec<&str> = merchants.iter().map(|it| &*it.name).collect();
        if let Some((merchant, order, payment)) = store.locate(&name, &names, &reference).await? {
            let merchant = merchants.owner(&merchant);
            orders.submit(&merchant, &order, Input::Prompt { payment }).await?;
        }
    }
    Ok(respond::json(&json!({"received": true})))
}
