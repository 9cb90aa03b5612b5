//! Which of a provider's API keys a call uses. A new key may be a rotation, or another account's.
//! Another account would answer "not found", and void a reference that it has never seen. So we
//! trust a key's "not found" or void only if it sent the charge or was later shown the payment.

use serde::{Deserialize, Serialize};

use crate::{Money, Operation, ProviderCapabilities, Saga};

/// Tells a provider's API keys apart without revealing them. The default stands for any key, where
/// the provider takes none or its answers cannot come from another account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyDigest(pub u32);

impl Saga<'_> {
    /// A key that may send this request now: the trusted one if it is listed, or else the newest.
    /// If the trusted one was revoked, the next look-up can make the newest key trusted.
    pub(crate) fn key_to_send(
        &self,
        operation: Operation,
        provider: &ProviderCapabilities,
    ) -> Option<KeyDigest> {
        let trusted =
            self.trusted_key(provider).filter(|_| self.attempt.tender.money != Money::Unsent);
        let others = self.keys().filter(|_| operation != Operation::Void);
        let in_doubt = self.attempt.tender.tries(operation).filter(|tries| tries.may_have_run());
        (trusted.into_iter().chain(others))
            .find(|key| in_doubt.is_none_or(|tries| tries.key_scope == provider.key_scope(*key)))
    }

    /// The newest key takes turns with the trusted one, which may have been revoked.
    pub(crate) fn key_to_look_up(&self, round: u32, provider: &ProviderCapabilities) -> KeyDigest {
        let trusted = self.trusted_key(provider).filter(|_| round.is_multiple_of(2));
        trusted.or(self.keys().next()).unwrap_or_default()
    }

    /// Whether this key's "not found" may be another account's. Once the money is settled, that
    /// matters only while there is a better key to ask with.
    pub(crate) fn doubts_absence(&self, key: KeyDigest, provider: &ProviderCapabilities) -> bool {
        match self.trusted_key(provider) {
            Some(trusted) => trusted != key,
            None => self.attempt.tender.money.is_in_doubt(),
        }
    }

    pub(crate) fn trusts(&self, key: KeyDigest, provider: &ProviderCapabilities) -> bool {
        key == KeyDigest::default() || self.trusted_key(provider) == Some(key)
    }

    /// The configured key that is known to be of the account that was sent the charge.
    fn trusted_key(&self, provider: &ProviderCapabilities) -> Option<KeyDigest> {
        let tender = &self.attempt.tender;
        if let Some(trusted) = tender.route.key {
            return self.keys().find(|key| *key == trusted);
        }
        // 0.1.0 stored neither the provider's kind nor, except at Toss, the key. Only Stripe names
        // a payment before charging it, and in a rotation the oldest key is the one that was used.
        let (_, sent) = tender.request.as_ref().filter(|_| tender.money.is_in_doubt())?;
        let is_same_kind = tender.pg_payment_id.is_some() == provider.prepares;
        self.keys().filter(|key| is_same_kind && sent.key_scope == provider.key_scope(*key)).last()
    }

    /// If no configured key is trusted with the void that is now wanted, a look-up may find one.
    pub(crate) fn look_up_if_no_key_can_void(&mut self) {
        if matches!(self.attempt.tender.money, Money::Held { .. } | Money::RequiresAction { .. })
            && let Ok(provider) = self.env.setup.capabilities(self.attempt)
            && self.key_to_send(Operation::Void, &provider).is_none()
        {
            self.demand_look_up(self.env.now);
        }
    }

    fn keys(&self) -> impl Iterator<Item = KeyDigest> {
        self.env.setup.keys(&self.attempt.tender.route).iter().copied()
    }
}

impl ProviderCapabilities {
    pub(crate) fn key_scope(&self, key: KeyDigest) -> KeyDigest {
        if self.deduplicates_per_key { key } else { KeyDigest::default() }
    }
}
