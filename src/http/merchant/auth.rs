//! Extractors that put authority in a handler's signature.

use std::future::{Ready, ready};
use std::sync::Arc;

use actix_web::dev::Payload;
use actix_web::http::header::{AUTHORIZATION, HeaderMap};
use actix_web::web::Data;
use actix_web::{FromRequest, HttpRequest};
use payonce_core::{Caller, OrderId, Rejection};

use super::client_secret::{self, Grant};
use crate::error::Error;
use crate::gateway::Gateway;
use crate::merchants::{Merchant, Merchants};

/// A merchant's server, with its secret key.
pub struct SecretKey(pub Arc<Merchant>);

/// A merchant's server, or a browser with one order's client secret.
pub struct Principal {
    pub merchant: Arc<Merchant>,
    grant: Option<Grant>,
}

impl Principal {
    /// Who this is to the order, if it may touch it at all.
    pub fn caller(&self, order: &OrderId) -> Result<Caller, Error> {
        self.grant.as_ref().map_or(Ok(Caller::Merchant), |grant| grant.caller(order))
    }

    fn behind(request: &HttpRequest) -> Result<Self, Error> {
        Self::of(request.headers(), &gateway(request)?.merchants)
    }

    pub(super) fn of(headers: &HeaderMap, merchants: &Merchants) -> Result<Self, Error> {
        let credential = bearer_in(headers)?;
        if let Some(merchant) = merchants.with_key(credential) {
            return Ok(Self { merchant: merchant.clone(), grant: None });
        }
        if !credential.starts_with(client_secret::PREFIX) {
            return Err(Error::Unauthorized("the secret key is not known"));
        }
        let (merchant, grant) = client_secret::verify(credential, merchants)?;
        Ok(Self { merchant, grant: Some(grant) })
    }
}

impl FromRequest for Principal {
    type Error = Error;
    type Future = Ready<Result<Self, Error>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Self::behind(request))
    }
}

impl FromRequest for SecretKey {
    type Error = Error;
    type Future = Ready<Result<Self, Error>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Principal::behind(request).and_then(|principal| {
            match principal.grant {
                None => Ok(Self(principal.merchant)),
                Some(_) => Err(Rejection::Forbidden(
                    "this request needs the merchant's secret key, not a client secret",
                )
                .into()),
            }
        }))
    }
}

pub fn bearer(request: &HttpRequest) -> Result<&str, Error> {
    bearer_in(request.headers())
}

fn bearer_in(headers: &HeaderMap) -> Result<&str, Error> {
    let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let credential = header
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    credential
        .map(|(_, credential)| credential.trim())
        .ok_or(Error::Unauthorized("send the key as Authorization: Bearer <key>"))
}

pub fn gateway(request: &HttpRequest) -> Result<&Gateway, Error> {
    request.app_data::<Data<Gateway>>().map(Data::get_ref).ok_or(Error::Internal)
}
