//! Which of a provider's API keys a call uses. A new key may be a rotation, or another account's.
//! Another account would find nothing, and would void a reference that it has never seen, so a key
//! is trusted with those two only if it sent the charge or has since been shown the payment.

use serde::{Deserialize, Serialize};

use super::saga::Saga;
use super::{Money, Operation, Rules};

/// Tells a provider's API keys apart without revealing them. The default stands for any key, where
/// the provider takes none or its answers cannot come from another account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyDigest(pub u32);

impl Saga<'_> {
    /// The newest configured key that may send this request now.
    pub(super) fn key_to_send(&self, operation: Operation, rules: &Rules) -> Option<KeyDigest> {
        let in_doubt = self.tries(operation).filter(|tries| tries.may_have_run());
        self.keys().find(|key| {
            (operation != Operation::Void || self.is_of_our_account(*key, rules))
                && in_doubt.is_none_or(|tries| tries.key_scope == rules.key_scope(*key))
        })
    }

    /// The newest key takes turns with the trusted one, which may have been revoked.
    pub(super) fn key_to_look_up(&self, round: u32, rules: &Rules) -> KeyDigest {
        let trusted = self.keys().find(|key| self.is_of_our_account(*key, rules));
        trusted.filter(|_| round.is_multiple_of(2)).or(self.keys().next()).unwrap_or_default()
    }

    pub(super) fn is_of_our_account(&self, key: KeyDigest, rules: &Rules) -> bool {
        match (self.attempt.route.key, self.authorization()) {
            (Some(trusted), _) => trusted == key,
            // Stored by 0.1.0, without the provider's kind. These two tell the kinds apart.
            (None, Some(tries)) => {
                tries.key_scope == rules.key_scope(key)
                    && self.attempt.pg_payment_id.is_some() == rules.prepares
            }
            (None, None) => false,
        }
    }

    /// If no configured key is trusted with the void that is now wanted, a look-up may find one.
    pub(super) fn seek_a_key_to_void(&mut self) {
        if matches!(self.attempt.money, Money::Held { .. } | Money::RequiresAction { .. })
            && let Ok(rules) = self.env.setup.rules(self.attempt)
            && self.key_to_send(Operation::Void, &rules).is_none()
        {
            self.demand_look_up(self.env.now);
        }
    }

    fn keys(&self) -> impl Iterator<Item = KeyDigest> {
        self.env.setup.keys(&self.attempt.route).iter().copied()
    }
}

impl Rules {
    pub(super) fn key_scope(&self, key: KeyDigest) -> KeyDigest {
        if self.deduplicates_per_key { key } else { KeyDigest::default() }
    }
}
