//! Reads a request's parts, with errors that name the field and never quote its value.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::web::{Bytes, Payload};
use payonce_core::{
    Amount, CaptureMode, Currency, IdempotencyKey, Invalid, Metadata, Note, OrderId, Rejection,
    Token,
};
use serde::de::{DeserializeOwned, Error as _, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::error::Error;

const MAX_BYTES: usize = 64 << 10;
const READ_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn bytes(payload: Payload) -> Result<Bytes, Error> {
    match tokio::time::timeout(READ_TIMEOUT, payload.to_bytes_limited(MAX_BYTES)).await {
        Ok(Ok(Ok(body))) => Ok(body),
        Ok(Ok(Err(_))) => Err(invalid("the body was cut off")),
        Ok(Err(_)) => Err(Error::TooLarge),
        Err(_) => Err(invalid(format!("the body did not arrive within {READ_TIMEOUT:?}"))),
    }
}

pub async fn json<T: DeserializeOwned>(payload: Payload) -> Result<T, Error> {
    parse(&bytes(payload).await?)
}

/// An empty or `null` body counts as an empty object.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let text = str::from_utf8(body).map_err(|_| invalid("the body must be UTF-8"))?;
    let text = match text.trim_start_matches('\u{feff}').trim_ascii() {
        "" | "null" => "{}",
        object if object.starts_with('{') => object,
        _ => return Err(invalid("the body must be a JSON object")),
    };
    serde_json::from_str(text).map_err(|error| {
        if !error.is_data() {
            return invalid(format!("the body is not valid JSON: {error}"));
        }
        // Tracking the path costs time, so only a body that has failed pays for it.
        let tracked =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text));
        let field = tracked.err().map(|error| error.path().to_string()).unwrap_or_default();
        let cause = error.to_string();
        explain(&field, cause.rsplit_once(" at line ").map_or(&cause, |(cause, _)| cause))
    })
}

pub fn query<T: DeserializeOwned>(request: &HttpRequest) -> Result<T, Error> {
    let pairs = url::form_urlencoded::parse(request.query_string().as_bytes());
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
        .map_err(|error| explain(&error.path().to_string(), &error.inner().to_string()))
}

fn explain(field: &str, cause: &str) -> Error {
    match cause.strip_prefix("missing field ") {
        Some(missing) => invalid(format!("{} is required", missing.trim_matches('`'))),
        None if cause.starts_with("must ") => invalid(format!("{field} {cause}")),
        None if cause.contains(" field `") => invalid(cause),
        None => invalid(format!("{field}: {cause}")),
    }
}

pub fn invalid(detail: impl Into<String>) -> Error {
    Rejection::InvalidRequest(detail.into()).into()
}

pub fn named<T>(field: &str, value: Result<T, Invalid>) -> Result<T, Error> {
    value.map_err(|cause| invalid(format!("{field} {cause}")))
}

pub fn idempotency_key(request: &HttpRequest) -> Result<IdempotencyKey, Error> {
    let mut headers = request.headers().get_all("idempotency-key");
    let header = headers.next().filter(|value| !value.is_empty()).ok_or(Error::KeyMissing)?;
    if headers.any(|other| other != header) {
        return Err(invalid("Idempotency-Key must be sent once"));
    }
    let key =
        str::from_utf8(header.as_bytes()).map_err(|_| invalid("Idempotency-Key must be UTF-8"))?;
    let unquoted = key.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    named("Idempotency-Key", IdempotencyKey::parse(unquoted.unwrap_or(key)))
}

/// The order id in the path's `place`th segment. The router's own decoding would turn bytes that
/// are not UTF-8 into another order's id.
pub fn order_id(request: &HttpRequest, place: usize) -> Result<OrderId, Error> {
    let segment = request.uri().path().split('/').nth(place).unwrap_or_default();
    let id = percent_encoding::percent_decode_str(segment)
        .decode_utf8()
        .map_err(|_| invalid("orderId must be UTF-8"))?;
    named("orderId", OrderId::parse(&id))
}

/// The path's last parameter. What is not an id names no `thing`.
pub fn id<T: FromStr>(request: &HttpRequest, thing: &'static str) -> Result<T, Error> {
    let id = request.match_info().iter().last().and_then(|(_, id)| id.parse().ok());
    id.ok_or(Rejection::NotFound(thing).into())
}

/// A JSON field that is checked as it is read.
pub struct Field<T>(pub T);

pub trait FromJson: Sized {
    fn from_json(json: &RawValue) -> Result<Self, Invalid>;
}

impl<'de, T: FromJson> Deserialize<'de> for Field<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::from_json(Deserialize::deserialize(deserializer)?).map(Self).map_err(D::Error::custom)
    }
}

/// For an enum's `deserialize_with`. Serde would call any other type than a string a syntax error.
pub fn word<'de, D: Deserializer<'de>, T: Deserialize<'de>>(json: D) -> Result<T, D::Error> {
    let Field(Text(word)) = Field::deserialize(json)?;
    T::deserialize(word.into_deserializer())
}

pub fn optional<T>(field: Option<Field<T>>) -> Option<T> {
    field.map(|field| field.0)
}

pub fn string(json: &RawValue) -> Result<Cow<'_, str>, Invalid> {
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

impl FromJson for Amount {
    fn from_json(json: &RawValue) -> Result<Self, Invalid> {
        Self::parse(json.get())
    }
}

impl FromJson for Currency {
    fn from_json(json: &RawValue) -> Result<Self, Invalid> {
        Self::parse(&string(json)?)
    }
}

impl FromJson for OrderId {
    fn from_json(json: &RawValue) -> Result<Self, Invalid> {
        Self::parse(&identifier(json)?)
    }
}

impl FromJson for IdempotencyKey {
    fn from_json(json: &RawValue) -> Result<Self, Invalid> {
        Self::parse(&identifier(json)?)
    }
}

impl FromJson for Token {
    fn from_json(json: &RawValue) -> Result<Self, Invalid> {
        Self::parse(&string(json)?)
    }
}

impl FromJson for Metadata {
    fn from_json(json: &RawValue) -> Result<Self, Invalid> {
        Self::parse(json)
    }
}

impl FromJson for CaptureMode {
    fn from_json(json: &RawValue) -> Result<Self, Invalid> {
        serde_json::from_str(&format!("{:?}", string(json)?))
            .map_err(|_| Invalid("must be \"automatic\" or \"manual\""))
    }
}

impl FromJson for bool {
    fn from_json(json: &RawValue) -> Result<Self, Invalid> {
        json.get().parse().map_err(|_| Invalid("must be true or false"))
    }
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

impl FromJson for Label {
    fn from_json(json: &RawValue) -> Result<Self, Invalid> {
        Ok(Self(OrderId::from_json(json)?.as_str().into()))
    }
}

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
