//! Standard Webhooks 1.0 signatures, for step calls, events and the `http` provider's webhooks.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use http::header::CONTENT_TYPE;
use sha2::Sha256;

use crate::outbound::Request;

/// The age past which a signed request counts as a replay.
const TOLERANCE_SECONDS: u64 = 300;
/// The specification's lower bound.
const MIN_KEY_BYTES: usize = 24;

/// A `whsec_…` secret.
#[derive(Clone)]
pub struct SigningKey(Hmac<Sha256>);

#[derive(Debug, thiserror::Error)]
#[error(
    "expected \"whsec_\" and the base64 of at least {MIN_KEY_BYTES} bytes, such as whsec_$(openssl rand -base64 32)"
)]
pub struct InvalidKey;

#[derive(Debug, thiserror::Error)]
pub enum InvalidSignature {
    #[error("the {0} header is missing or unreadable")]
    Missing(&'static str),
    #[error("webhook-timestamp is more than {TOLERANCE_SECONDS} seconds from now")]
    Stale,
    #[error("webhook-signature does not match")]
    Mismatch,
}

/// A JSON POST with one signature for each key, so that receivers can rotate at their own pace.
pub fn signed_post(
    url: http::Uri,
    keys: &[SigningKey],
    id: &str,
    body: Bytes,
) -> Result<Request, http::Error> {
    let timestamp = crate::clock::timestamp().as_second().to_string();
    let signatures: Vec<String> = keys
        .iter()
        .map(|key| key.mac(id, &timestamp, &body).finalize().into_bytes())
        .map(|tag| format!("v1,{}", STANDARD.encode(tag)))
        .collect();
    http::Request::post(url)
        .header(CONTENT_TYPE, "application/json")
        .header("webhook-id", id)
        .header("webhook-timestamp", timestamp)
        .header("webhook-signature", signatures.join(" "))
        .body(body)
}

/// Accepts a request that any of `keys` signed. `header` reads one of its headers.
pub fn verify<'a>(
    keys: &[SigningKey],
    header: impl Fn(&str) -> Option<&'a str>,
    body: &[u8],
) -> Result<(), InvalidSignature> {
    let required = |name| header(name).ok_or(InvalidSignature::Missing(name));
    let (id, timestamp) = (required("webhook-id")?, required("webhook-timestamp")?);
    let tags: Vec<Vec<u8>> = required("webhook-signature")?
        .split(' ')
        .filter_map(|signature| STANDARD.decode(signature.strip_prefix("v1,")?).ok())
        .collect();

    let sent_at: i64 =
        timestamp.parse().map_err(|_| InvalidSignature::Missing("webhook-timestamp"))?;
    if crate::clock::timestamp().as_second().abs_diff(sent_at) > TOLERANCE_SECONDS {
        return Err(InvalidSignature::Stale);
    }
    let signed_by = |key: &SigningKey| {
        let mac = key.mac(id, timestamp, body);
        tags.iter().any(|tag| mac.clone().verify_slice(tag).is_ok())
    };
    if keys.iter().any(signed_by) { Ok(()) } else { Err(InvalidSignature::Mismatch) }
}

impl SigningKey {
    fn mac(&self, id: &str, timestamp: &str, body: &[u8]) -> Hmac<Sha256> {
        let parts = [id.as_bytes(), b".", timestamp.as_bytes(), b".", body];
        parts.iter().fold(self.0.clone(), Mac::chain_update)
    }
}

impl FromStr for SigningKey {
    type Err = InvalidKey;

    fn from_str(secret: &str) -> Result<Self, InvalidKey> {
        let encoded = secret.strip_prefix("whsec_").ok_or(InvalidKey)?;
        let key = STANDARD.decode(encoded).map_err(|_| InvalidKey)?;
        if key.len() < MIN_KEY_BYTES {
            return Err(InvalidKey);
        }
        Hmac::new_from_slice(&key).map(Self).map_err(|_| InvalidKey)
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SigningKey(..)")
    }
}
