//! What connectors share to verify a provider's webhook.

use hmac::{Hmac, KeyInit, Mac};
use payonce_platform::config::Secrets;
use sha2::Sha256;

use crate::error::Error;

/// Looks up one of the webhook's headers by name.
pub type Headers<'a> = &'a dyn Fn(&str) -> Option<&'a str>;

pub const NO_SECRET: Error =
    Error::Unauthorized("this provider has no webhook_secret to verify webhooks with");
pub const WRONG_SIGNATURE: Error =
    Error::Unauthorized("the webhook's signature is missing, wrong or too old");

/// Whether any tag is the HMAC-SHA256 of the message's parts under any secret, taken as text.
pub fn is_signed(secrets: &Secrets, message: &[&[u8]], tags: &[Vec<u8>]) -> bool {
    let keys = secrets.iter().flat_map(|secret| Hmac::<Sha256>::new_from_slice(secret.as_bytes()));
    keys.map(|key| message.iter().fold(key, Mac::chain_update))
        .any(|mac| tags.iter().any(|tag| mac.clone().verify_slice(tag).is_ok()))
}
