//! Reads a request's body, within a size and a time limit.

use std::time::Duration;

use actix_web::web::{Bytes, Payload};
use serde::de::DeserializeOwned;

use crate::error::{Error, invalid};
use crate::json::parse;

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
