//! Extractors that authenticate, so that a handler's signature says who may call it.

use std::future::{Ready, ready};
use std::sync::Arc;

use actix_web::dev::Payload;
use actix_web::http::header::HeaderMap;
use actix_web::{FromRequest, HttpRequest};
use payonce_core::{Caller, OrderId, Rejection};

use super::client_secret::{self, Grant};
use crate::error::Error;
use crate::http::params::bearer;
use crate::http::parts::part;
use crate::merchants::{Merchant, Merchants};

/// A merchant's server, with its secret key.
pub struct SecretKey(pub Arc<Merchant>);

/// A merchant's server, or a browser with one order's client secret.
pub struct Principal {
    pub merchant: Arc<Merchant>,
    grant: Option<Grant>,
}

impl Principal {
    /// Refuses a client secret that belongs to another order.
    pub fn caller(&self, order: &OrderId) -> Result<Caller, Error> {
        self.grant.as_ref().map_or(Ok(Caller::Merchant), |grant| grant.caller(order))
    }

    fn of_request(request: &HttpRequest) -> Result<Self, Error> {
        Self::of(request.headers(), part(request)?)
    }

    pub(super) fn of(headers: &HeaderMap, merchants: &Merchants) -> Result<Self, Error> {
        let credential = bearer(headers)?;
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
        ready(Self::of_request(request))
    }
}

impl FromRequest for SecretKey {
    type Error = Error;
    type Future = Ready<Result<Self, Error>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let cause = "this request needs the merchant's secret key, not a client secret";
        ready(Principal::of_request(request).and_then(|principal| match principal.grant {
            None => Ok(Self(principal.merchant)),
            Some(_) => Err(Rejection::Forbidden(cause).into()),
        }))
    }
}
