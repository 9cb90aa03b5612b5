//! All merchants' steps answer on one topic, so each call carries a token that its result must
//! repeat. It names the merchant, and is good for that step alone.

use payonce_core::{MerchantName, StepId};

#[derive(Clone, Default)]
pub struct ReplyTokens {
    merchant: MerchantName,
    /// One for each of the merchant's secret keys, current first.
    keys: Vec<[u8; 32]>,
}

impl ReplyTokens {
    pub fn new(merchant: MerchantName, key_digests: &[blake3::Hash]) -> Self {
        let derive = |key: &blake3::Hash| blake3::derive_key("payonce reply token", key.as_bytes());
        Self { merchant, keys: key_digests.iter().map(derive).collect() }
    }

    pub fn issue(&self, step: StepId) -> Option<String> {
        Some(format!("{}.{}", self.merchant, self.tags(step).next()?))
    }

    /// The merchant that the token names. This does not verify the token.
    pub fn merchant_of(token: &str) -> Option<&str> {
        Some(token.split_once('.')?.0)
    }

    pub fn accepts(&self, token: &str, step: StepId) -> bool {
        let tag = token.split_once('.').and_then(|(_, tag)| blake3::Hash::from_hex(tag).ok());
        // Hashes compare in constant time.
        self.tags(step).any(|expected| Some(expected) == tag)
    }

    fn tags(&self, step: StepId) -> impl Iterator<Item = blake3::Hash> {
        self.keys.iter().map(move |key| blake3::keyed_hash(key, step.to_string().as_bytes()))
    }
}
