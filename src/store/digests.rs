//! Digests that stand for texts in indexes. They are stored, so they must never change.

use uuid::Uuid;

/// An idempotency key's [`key_hint`], and the digest that makes it unique.
pub fn key(merchant: &str, scope: &str, key: &str) -> (i32, Uuid) {
    (key_hint(key), digest(&[merchant, scope, key]))
}

/// Narrows a search by key to a few rows.
pub fn key_hint(key: &str) -> i32 {
    digest(&[key]).as_fields().0.cast_signed()
}

pub fn customer(merchant: &str, id: &str) -> Uuid {
    digest(&[merchant, id])
}

/// Only for a Stripe intent, which is all that Stripe's disputes and dashboard refunds name. Other
/// providers give their id with a checkout's result, and indexing it would make that commit dearer.
pub fn pg_payment(id: &str) -> Option<Uuid> {
    id.starts_with("pi_").then(|| digest(&[id]))
}

/// What `payment_with_reference()` takes, if a payment can be found by this text.
pub fn reference(text: &str) -> Option<Uuid> {
    Uuid::try_parse(text).ok().or_else(|| pg_payment(text))
}

/// 128 bits of BLAKE3, so that nobody can find a text whose digest is taken.
fn digest(parts: &[&str]) -> Uuid {
    let (mut hasher, mut digest) = (blake3::Hasher::new(), [0; 16]);
    for part in parts {
        // UTF-8 never has this byte, so it tells where each part ends.
        hasher.update(part.as_bytes()).update(&[0xff]);
    }
    digest.copy_from_slice(&hasher.finalize().as_bytes()[..16]);
    Uuid::from_bytes(digest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digests_are_frozen_and_tell_their_parts_apart() {
        let (hint, digest) = key("shop", "checkout", "key-1");
        assert_eq!(
            format!("{hint} {digest} {}", customer("shop", "kim")),
            "2032393896 ef882325-6600-1a48-7065-c7b392157545 cf63d550-6cca-5a1f-c8ff-ee1b4155d55c"
        );
        assert_ne!(key("ab", "c", "k").1, key("a", "bc", "k").1);
    }
}
