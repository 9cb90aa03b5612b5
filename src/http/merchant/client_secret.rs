//! A client secret lets a browser pay one order. It is signed rather than stored, so issuing and
//! checking one costs no query. Withdrawing the merchant key that signed it revokes it.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use payonce_core::{Caller, Json, MerchantName, Order, OrderId, OrderKey, Rejection, Time};
use payonce_platform::clock;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::error::Error;
use crate::merchants::{Merchant, Merchants};

pub const PREFIX: &str = "cs_";
const LIFETIME: Duration = Duration::from_hours(1);

#[derive(Serialize, Deserialize)]
pub struct Grant {
    merchant: MerchantName,
    order: OrderKey,
    revision: Uuid,
    id: Uuid,
    expires: Time,
}

impl Grant {
    pub fn caller(&self, order: &OrderId) -> Result<Caller, Error> {
        if order.key() != self.order {
            return Err(Rejection::Forbidden("this client secret belongs to another order").into());
        }
        Ok(Caller::Browser { secret: self.id, revision: self.revision })
    }
}

/// The secret, and when it expires. `None` for an order without terms.
pub fn issue(merchant: &Merchant, order: &Order) -> Option<(String, Time)> {
    let expires = clock::now() + LIFETIME;
    let grant = Grant {
        merchant: merchant.name.clone(),
        order: order.id.key(),
        revision: order.order_terms.as_ref()?.revision,
        id: Uuid::new_v4(),
        expires,
    };
    let grant = URL_SAFE_NO_PAD.encode(Json::of(&grant));
    let tag = URL_SAFE_NO_PAD.encode(tag(merchant.key_digests.first()?, &grant).as_bytes());
    Some((format!("{PREFIX}{grant}.{tag}"), expires))
}

pub fn verify(secret: &str, merchants: &Merchants) -> Result<(Arc<Merchant>, Grant), Error> {
    let genuine = || {
        let (encoded, claimed) = secret.strip_prefix(PREFIX)?.split_once('.')?;
        let claimed = blake3::Hash::from_slice(&URL_SAFE_NO_PAD.decode(claimed).ok()?).ok()?;
        let grant: Grant = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()?;
        let merchant = merchants.get(&grant.merchant)?;
        // Hashes compare in constant time.
        let is_signed = merchant.key_digests.iter().any(|key| tag(key, encoded) == claimed);
        is_signed.then(|| (merchant.clone(), grant))
    };
    let (merchant, grant) = genuine().ok_or(Error::Unauthorized(
        "the client secret was altered, or its merchant key was withdrawn",
    ))?;
    if clock::now() >= grant.expires {
        return Err(Error::Unauthorized("the client secret has expired"));
    }
    Ok((merchant, grant))
}

fn tag(key: &blake3::Hash, grant: &str) -> blake3::Hash {
    blake3::keyed_hash(key.as_bytes(), grant.as_bytes())
}
