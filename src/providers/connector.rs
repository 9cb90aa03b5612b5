//! What each provider implements.

use jiff::SignedDuration;
use payonce_core::{
    Amount, Attempt, KeyDigest, Note, Outcome, ProviderCall, ProviderCapabilities, Rejection,
    Terms, Token,
};
use payonce_platform::outbound::{Request, Response};

use super::webhooks::Headers;
use super::{TransactionPage, TransactionQuery};
use crate::error::Error;

/// Builds one provider's requests and classifies its answers. It does no I/O.
pub trait Connector: Send + Sync {
    fn capabilities(&self, attempt: &Attempt) -> ProviderCapabilities;

    /// Refuses, before anything is claimed, what the provider cannot take.
    fn check(&self, terms: &Terms, token: &Token) -> Result<(), Rejection>;

    /// Refuses a partial capture or refund that the provider cannot take.
    fn check_part(&self, _terms: &Terms, _part: Amount) -> Result<(), Rejection> {
        Ok(())
    }

    /// A digest of its API key, which pins a payment to the key that sent it. It may be the default
    /// where a key of another account could neither answer "not found" nor void the payment.
    fn key(&self) -> KeyDigest;

    fn rate_limits(&self) -> RateLimits {
        RateLimits::default()
    }

    /// An error means that nothing can be sent.
    fn begin<'a>(&'a self, call: &'a ProviderCall) -> Result<Exchange<'a>, Note>;

    /// A read that changes nothing. Any answer but a 5xx shows that the provider is up.
    fn probe(&self) -> Result<Request, Note>;

    /// Verifies a webhook. Returns what it calls the payment, as in [`super::Transaction`].
    fn webhook(&self, headers: Headers, body: &[u8]) -> Result<Option<String>, Error>;

    /// Whether its list shows a payment that was withdrawn unpaid as a refund.
    fn lists_voids_as_refunds(&self) -> bool {
        false
    }

    /// How much later than a transaction its fee may be listed.
    fn fee_delay(&self) -> SignedDuration {
        SignedDuration::ZERO
    }

    fn transactions_request(&self, query: &TransactionQuery) -> Result<Request, Note>;

    fn read_transactions(
        &self,
        query: &TransactionQuery,
        response: &Response,
    ) -> Result<TransactionPage, Note>;
}

/// A call's next step. Most calls are one request, but some answers require another.
pub enum Exchange<'a> {
    Send(Request, Reader<'a>),
    Done(Outcome),
}

/// An error means that the answer cannot be trusted, so the outcome is unknown.
type Reader<'a> = Box<dyn FnOnce(&Response) -> Result<Exchange<'a>, Note> + Send + 'a>;

impl<'a> Exchange<'a> {
    pub fn send<T: Into<Self>>(
        request: Request,
        read: impl FnOnce(&Response) -> Result<T, Note> + Send + 'a,
    ) -> Self {
        Self::Send(request, Box::new(|response| read(response).map(Into::into)))
    }
}

impl From<Outcome> for Exchange<'_> {
    fn from(outcome: Outcome) -> Self {
        Self::Done(outcome)
    }
}

/// Requests a second; zero is no limit.
#[derive(Clone, Copy, Default)]
pub struct RateLimits {
    pub account: u32,
    /// For each kind of operation.
    pub endpoint: u32,
    /// How many requests the simplest checkout makes besides its authorization.
    pub extra_per_checkout: u32,
}
