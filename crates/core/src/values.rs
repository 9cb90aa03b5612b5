//! Validated values. `parse` checks input once, at the edge. Stored values are not checked again,
//! so a rule made stricter later cannot lock anyone out of an old payment.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Why a value was refused, worded to follow its field's name. Never quotes the value.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub &'static str);

pub(crate) fn require(is_valid: bool, reason: &'static str) -> Result<(), Invalid> {
    if is_valid { Ok(()) } else { Err(Invalid(reason)) }
}

/// A positive number of minor units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Amount(pub(crate) i64);

impl Amount {
    /// The largest integer that JavaScript reads exactly.
    const MAX: i64 = (1 << 53) - 1;

    pub fn new(minor_units: i64) -> Result<Self, Invalid> {
        require(minor_units > 0, "must be greater than zero")?;
        require(minor_units <= Self::MAX, "must be at most 9007199254740991")?;
        Ok(Self(minor_units))
    }

    /// Reads a JSON literal.
    pub fn parse(literal: &str) -> Result<Self, Invalid> {
        let digits = literal.strip_prefix('-').unwrap_or(literal);
        require(
            !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()),
            "must be a JSON integer of minor units, with no quotes, point or exponent: 1999 for USD 19.99",
        )?;
        Self::new(literal.parse().unwrap_or(if literal == digits { i64::MAX } else { i64::MIN }))
    }

    pub fn get(self) -> i64 {
        self.0
    }
}

macro_rules! text_value {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub(crate) Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

text_value! {
    /// An ISO 4217 code, in upper case.
    Currency
}

impl Currency {
    pub fn parse(code: &str) -> Result<Self, Invalid> {
        let code = code.to_ascii_uppercase();
        // Codes without minor units name metals, tests and "no currency".
        let known = iso_currency::Currency::from_code(&code).and_then(|known| known.exponent());
        require(known.is_some(), "must be an ISO 4217 currency code, such as USD or KRW")?;
        Ok(Self(code.into()))
    }
}

text_value! {
    /// An order's id as the merchant spelled it.
    OrderId
}

text_value! {
    /// What identifies an order, however its id is spelled.
    OrderKey
}

impl OrderId {
    pub fn parse(id: &str) -> Result<Self, Invalid> {
        require((1..=255).contains(&id.len()), "must be 1 to 255 bytes long")?;
        require(!id.chars().any(char::is_control), "must not contain control characters")?;
        // A byte-order mark is as invisible as a space, and would make a second order.
        let trimmed = id.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        require(trimmed == id, "must not begin or end with white space")?;
        Ok(Self(id.into()))
    }

    /// iOS prints a UUID in upper case and browsers in lower, and both mean one order.
    pub fn key(&self) -> OrderKey {
        let id = self.as_str();
        let is_upper_case_uuid = id.len() == uuid::fmt::Hyphenated::LENGTH
            && id.bytes().any(|byte| byte.is_ascii_uppercase())
            && Uuid::try_parse(id).is_ok();
        OrderKey(if is_upper_case_uuid { id.to_ascii_lowercase().into() } else { self.0.clone() })
    }

    /// One spelling of a stored order's id, for finding the order again.
    pub fn from_stored(key: &str) -> Self {
        Self(key.into())
    }
}

text_value! {
    /// A caller's name for one request or event.
    IdempotencyKey
}

impl IdempotencyKey {
    pub fn parse(key: &str) -> Result<Self, Invalid> {
        require((1..=255).contains(&key.chars().count()), "must be 1 to 255 characters long")?;
        require(!key.chars().any(char::is_control), "must not contain control characters")?;
        Ok(Self(key.into()))
    }
}

text_value! {
    /// Text from another system, truncated and made safe to store and log.
    Note
}

impl Note {
    /// Also the limit of a request's free text, so that an operator's note is kept whole.
    pub const MAX_CHARS: usize = 1000;

    pub fn new(text: impl AsRef<str>) -> Self {
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        Self(text.as_ref().chars().take(Self::MAX_CHARS).map(printable).collect::<String>().into())
    }
}

/// A payment method token. It has no `Display`, and its `Debug` shows nothing.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token(pub(crate) Arc<str>);

impl Token {
    pub fn parse(token: &str) -> Result<Self, Invalid> {
        require(!token.trim().is_empty(), "must not be empty")?;
        require(token.len() <= 8192, "must be at most 8192 bytes long")?;
        require(!token.chars().any(char::is_control), "must not contain control characters")?;
        Ok(Self(token.into()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
