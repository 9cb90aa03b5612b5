//! What connectors share as they build requests and read answers.

use payonce_core::{Attempt, Decline, KeyDigest, Note, ProviderCall, ProviderStatus, Token};
use payonce_platform::outbound::Response;
use serde::Deserialize;

pub fn digest(api_key: &str) -> KeyDigest {
    let [a, b, c, d, ..] = *blake3::hash(api_key.as_bytes()).as_bytes();
    KeyDigest(u32::from_be_bytes([a, b, c, d]))
}

/// Drops serde's error, because it would quote the answer.
pub fn parse<'a, T: Deserialize<'a>>(response: &'a Response, what: &str) -> Result<T, Note> {
    let status = response.status().as_u16();
    serde_json::from_slice(response.body())
        .map_err(|_| Note::new(format!("HTTP {status}, and the answer is not {what}")))
}

/// The provider's reason, without the token that it may quote. Once we have deleted the token we
/// cannot find it in a message, so we keep only the code.
pub fn reason(call: &ProviderCall, code: &str, message: Option<&str>) -> Decline {
    let Some(token) = &call.attempt.tender.token else { return Decline::new(code, None) };
    // A buyer's browser reads this too, and must not learn the customer's id.
    let Attempt { checkout, terms, .. } = &*call.attempt;
    let customer = checkout.client_secret.and(terms.customer_id.as_deref());
    let redact = |text: &str| match (text.replace(token.expose(), "[token]"), customer) {
        (text, Some(customer)) => text.replace(customer, "[customer]"),
        (text, None) => text,
    };
    Decline::new(&redact(code), message.map(redact).as_deref())
}

/// A status that the connector does not know. Its name is redacted like any other text.
pub fn other_status(call: &ProviderCall, name: &str) -> ProviderStatus {
    ProviderStatus::Other(reason(call, name, None).code)
}

/// The same for every send of one request, while any of them may have run.
pub fn idempotency_key(call: &ProviderCall) -> String {
    let (reference, operation) = (call.attempt.tender.reference, <&str>::from(call.operation));
    format!("{reference}-{operation}-{}", call.idempotency_generation)
}

/// A new key for each send. Use it only for a request that cannot take effect twice.
pub fn key_for_this_send(call: &ProviderCall) -> String {
    format!("{}-{}", idempotency_key(call), call.ticket.version)
}

pub fn token(call: &ProviderCall) -> Result<&str, Note> {
    let token = call.attempt.tender.token.as_ref();
    token.map(Token::expose).ok_or_else(|| Note::new("the token is gone"))
}

/// Accepts only http(s): pages send the buyer to this URL, so it must not be a script.
pub fn http_url(url: Option<&str>) -> Option<std::sync::Arc<str>> {
    let url = url::Url::parse(url?).ok()?;
    ["https", "http"].contains(&url.scheme()).then(|| url.as_str().into())
}
