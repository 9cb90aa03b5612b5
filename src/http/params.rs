//! Reads a request's path, query and headers.

use std::str::FromStr;

use actix_web::HttpRequest;
use actix_web::http::header::{AUTHORIZATION, HeaderMap};
use payonce_core::{IdempotencyKey, OrderId, Rejection};
use serde::de::DeserializeOwned;

use crate::error::{Error, invalid, named};
use crate::json::explain;

pub fn query<T: DeserializeOwned>(request: &HttpRequest) -> Result<T, Error> {
    let pairs = url::form_urlencoded::parse(request.query_string().as_bytes());
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
        .map_err(|error| explain(&error.path().to_string(), &error.inner().to_string()))
}

pub fn bearer(headers: &HeaderMap) -> Result<&str, Error> {
    let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    match header.and_then(|value| value.split_once(' ')) {
        Some((scheme, key)) if scheme.eq_ignore_ascii_case("bearer") => Ok(key.trim()),
        _ => Err(Error::Unauthorized("send the key as Authorization: Bearer <key>")),
    }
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

/// The order id in this segment of the path. The router's own decoding would turn bytes that
/// are not UTF-8 into another order's id.
pub fn order_id(request: &HttpRequest, index: usize) -> Result<OrderId, Error> {
    let segment = request.uri().path().split('/').nth(index).unwrap_or_default();
    let id = percent_encoding::percent_decode_str(segment)
        .decode_utf8()
        .map_err(|_| invalid("orderId must be UTF-8"))?;
    named("orderId", OrderId::parse(&id))
}

/// The path's last parameter. If it is not an id, the answer is that `thing` was not found.
pub fn id<T: FromStr>(request: &HttpRequest, thing: &'static str) -> Result<T, Error> {
    let id = request.match_info().iter().last().and_then(|(_, id)| id.parse().ok());
    id.ok_or(Rejection::NotFound(thing).into())
}
