use std::future::{Ready, ready};

use actix_web::dev::Payload;
use actix_web::{FromRequest, HttpRequest};
use payonce_platform::config::{Config, Secrets};

use crate::error::Error;
use crate::http::params::bearer;
use crate::http::parts::part;

/// Someone with the admin token.
pub struct Operator;

impl FromRequest for Operator {
    type Error = Error;
    type Future = Ready<Result<Self, Error>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let config = part::<Config>(request);
        ready(config.and_then(|config| require(request, &config.admin.token)).map(|()| Self))
    }
}

/// Someone with the metrics token or the admin token.
pub struct Scraper;

impl FromRequest for Scraper {
    type Error = Error;
    type Future = Ready<Result<Self, Error>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(part::<Config>(request).and_then(|config| match &config.admin.metrics_token {
            Some(tokens) if require(request, tokens).is_ok() => Ok(Self),
            _ => require(request, &config.admin.token).map(|()| Self),
        }))
    }
}

fn require(request: &HttpRequest, tokens: &Secrets) -> Result<(), Error> {
    // Hashes compare in constant time.
    let sent = blake3::hash(bearer(request.headers())?.as_bytes());
    if tokens.iter().any(|token| blake3::hash(token.as_bytes()) == sent) {
        Ok(())
    } else {
        Err(Error::Unauthorized("the admin token is wrong"))
    }
}
