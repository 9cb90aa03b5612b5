//! JSON fields that become checked values as they are read.

use std::borrow::Cow;
use std::sync::Arc;

use payonce_core::{
    Amount, CaptureMode, Currency, IdempotencyKey, Invalid, Metadata, Note, OrderId, StepId, Token,
};
use serde::de::{Error as _, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

pub struct Field<T>(pub T);

pub trait FromJson: Sized {
    fn from_json(json: &RawValue) -> Result<Self, Invalid>;
}

impl<'de, T: FromJson> Deserialize<'de> for Field<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::from_json(Deserialize::deserialize(deserializer)?).map(Self).map_err(D::Error::custom)
    }
}

/// An enum's `deserialize_with`. Without it, serde reports a non-string as a syntax error.
pub fn word<'de, D: Deserializer<'de>, T: Deserialize<'de>>(json: D) -> Result<T, D::Error> {
    let Field(Text(word)) = Field::deserialize(json)?;
    T::deserialize(word.into_deserializer())
}

pub fn optional<T>(field: Option<Field<T>>) -> Option<T> {
    field.map(|field| field.0)
}

fn string(json: &RawValue) -> Result<Cow<'_, str>, Invalid> {
    #[derive(Deserialize)]
    struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

    if !json.get().starts_with('"') {
        return Err(Invalid("must be a string"));
    }
    serde_json::from_str(json.get())
        .map(|Borrowed(text)| text)
        .map_err(|_| Invalid("must be valid Unicode text"))
}

/// A string, or an integer as its decimal digits.
fn identifier(json: &RawValue) -> Result<Cow<'_, str>, Invalid> {
    let literal = json.get();
    if literal.starts_with('"') {
        string(json)
    } else if literal.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) {
        Ok(literal.into())
    } else {
        Err(Invalid("must be a string or an integer"))
    }
}

macro_rules! from_json {
    ($($type:ty: |$json:ident| $read:expr;)*) => {$(
        impl FromJson for $type {
            fn from_json($json: &RawValue) -> Result<Self, Invalid> {
                $read
            }
        }
    )*};
}

from_json! {
    Amount: |json| Self::parse(json.get());
    Currency: |json| Self::parse(&string(json)?);
    OrderId: |json| Self::parse(&identifier(json)?);
    IdempotencyKey: |json| Self::parse(&identifier(json)?);
    Token: |json| Self::parse(&string(json)?);
    Metadata: |json| Self::parse(json);
    StepId: |json| string(json)?.parse();
    Label: |json| Ok(Self(OrderId::from_json(json)?.as_str().into()));
    bool: |json| json.get().parse().map_err(|_| Invalid("must be true or false"));
    CaptureMode: |json| serde_json::from_str(&format!("{:?}", string(json)?))
        .map_err(|_| Invalid("must be \"automatic\" or \"manual\""));
}

/// Free text, such as a description or a reason.
pub struct Text(pub Arc<str>);

impl FromJson for Text {
    fn from_json(json: &RawValue) -> Result<Self, Invalid> {
        let text = string(json)?;
        if text.chars().count() > Note::MAX_CHARS {
            return Err(Invalid("must be at most 1000 characters long"));
        }
        Ok(Self(text.into()))
    }
}

/// A short name for something in another system.
pub struct Label(pub Arc<str>);

/// Kept as it was written: it may hold placeholders, or an app's own scheme.
pub struct ReturnUrl(pub Arc<str>);

impl FromJson for ReturnUrl {
    fn from_json(json: &RawValue) -> Result<Self, Invalid> {
        let text = string(json)?;
        let is_safe = |url: url::Url| !["javascript", "data", "vbscript"].contains(&url.scheme());
        if text.len() > 2048
            || text.contains(char::is_control)
            || !url::Url::parse(&text).is_ok_and(is_safe)
        {
            return Err(Invalid("must be an absolute URL of at most 2048 bytes"));
        }
        Ok(Self(text.into()))
    }
}
