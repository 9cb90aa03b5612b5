//! A provider's webhook is never believed. It only prompts a look-up.

use actix_web::HttpRequest;
use actix_web::http::header::HeaderMap;
use actix_web::web::{Data, Path, Payload};
use hmac::{Hmac, KeyInit, Mac};
use payonce_core::{Input, Rejection};
use payonce_platform::config::Secrets;
use serde_json::json;
use sha2::Sha256;

use crate::api::body;
use crate::api::respond::{self, Response};
use crate::error::Error;
use crate::gateway::Gateway;

pub const NO_SECRET: Error =
    Error::Unauthorized("this provider has no webhook_secret to verify webhooks with");
pub const WRONG_SIGNATURE: Error =
    Error::Unauthorized("the webhook's signature is missing, wrong or too old");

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
    gateway: Data<Gateway>,
    name: Path<String>,
    request: HttpRequest,
    payload: Payload,
) -> Response {
    let provider = gateway.providers.get(&*name).ok_or(Rejection::NotFound("provider"))?;
    let body = body::bytes(payload).await?;
    if let Some(reference) = provider.connector.webhook(request.headers(), &body)? {
        let merchants: Vec<&str> = gateway.merchants.iter().map(|it| &*it.name).collect();
        if let Some((merchant, order, payment)) =
            gateway.store.locate(&name, &merchants, reference).await?
        {
            let merchant = gateway.merchants.owner(&merchant);
            gateway.orders.submit(&merchant, &order, Input::Prompt { payment }).await?;
        }
    }
    Ok(respond::json(&json!({"received": true})))
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Whether any tag is the HMAC-SHA256 of the message's parts under any secret, taken as text.
pub fn is_signed(secrets: &Secrets, message: &[&[u8]], tags: &[Vec<u8>]) -> bool {
    let keys = secrets.iter().flat_map(|secret| Hmac::<Sha256>::new_from_slice(secret.as_bytes()));
    keys.map(|key| message.iter().fold(key, Mac::chain_update))
        .any(|mac| tags.iter().any(|tag| mac.clone().verify_slice(tag).is_ok()))
}
