//! Reading requests and refusing them, the same way on every route.

use std::fmt::Display;

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, ResponseError};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::ledger::Refusal;

pub type Reply = Result<HttpResponse, Problem>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    status: StatusCode,
    code: String,
    message: String,
}

/// Reads JSON whatever the content type says, so that a bare `curl -d` works.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    serde_json::from_slice(body).map_err(|error| {
        // Finding the field at fault is slow, so parse that way only after a failure.
        let mut json = serde_json::Deserializer::from_slice(body);
        match serde_path_to_error::deserialize::<_, T>(&mut json) {
            Err(with_path) => Problem::invalid(with_path),
            Ok(_) => Problem::invalid(error),
        }
    })
}

impl Problem {
    pub fn new(status: StatusCode, code: impl Into<String>, message: impl Display) -> Self {
        Self { status, code: code.into(), message: message.to_string() }
    }

    pub fn invalid(cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", cause)
    }

    /// Not `not_found`, which would tell a gateway with a wrong URL that its payment never arrived.
    pub fn no_such_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "no_such_route", "the sandbox has nothing at this address")
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::NotFound => StatusCode::NOT_FOUND,
            _ => StatusCode::CONFLICT,
        };
        Self::new(status, <&str>::from(refusal), refusal)
    }
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        HttpResponse::build(self.status).json(json!({"code": self.code, "message": self.message}))
    }
}
