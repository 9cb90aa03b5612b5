use actix_web::http::header::HeaderMap;
use jiff::Timestamp;
use payonce_core::{
    Amount, Attempt, Decline, KeyDigest, Note, Outcome, ProviderCall, Rejection, Rules, Terms,
    Token,
};
use payonce_platform::outbound::{Request, Response};
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::error::Error;

/// Builds one provider's requests and sorts its answers. It does no I/O.
pub trait Connector: Send + Sync {
    fn rules(&self, attempt: &Attempt) -> Rules;

    /// Refuses, before anything is claimed, what the provider cannot take.
    fn check(&self, terms: &Terms, token: &Token) -> Result<(), Rejection>;

    /// Likewise for a partial capture or refund.
    fn check_part(&self, _terms: &Terms, _part: Amount) -> Result<(), Rejection> {
        Ok(())
    }

    /// Its API key's [`digest`], unless no other account could answer "not found" or take a void.
    fn key(&self) -> KeyDigest;

    fn rate_limits(&self) -> RateLimits {
        RateLimits::default()
    }

    /// An error means that nothing can be sent.
    fn begin<'a>(&'a self, call: &'a ProviderCall) -> Result<Exchange<'a>, Note>;

    /// A read that changes nothing. Any answer but a 5xx shows that the provider is up.
    fn probe(&self) -> Result<Request, Note>;

    /// Verifies a webhook. Returns the payment id or `providerOrderId` that it names, if any.
    fn webhook(&self, headers: &HeaderMap, body: &[u8]) -> Result<Option<Uuid>, Error>;

    /// Whether its list shows a payment that was withdrawn unpaid as a refund.
    fn lists_voids_as_refunds(&self) -> bool {
        false
    }

    fn transactions_request(&self, query: &TransactionQuery) -> Result<Request, Note>;

    fn read_transactions(
        &self,
        query: &TransactionQuery,
        response: &Response,
    ) -> Result<TransactionPage, Note>;
}

/// What is left of one call: most are one request, and some answers call for another.
pub enum Exchange<'a> {
    Send(Request, Reader<'a>),
    Done(Outcome),
}

/// An error is an answer that cannot be trusted, and so an unknown outcome.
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
#[derive(Clone, Copy, Debug, Default)]
pub struct RateLimits {
    pub account: u32,
    /// For each kind of operation.
    pub endpoint: u32,
    /// What the simplest checkout costs beyond its authorization.
    pub extra_per_checkout: u32,
}

pub fn digest(api_key: &str) -> KeyDigest {
    let [a, b, c, d, ..] = *blake3::hash(api_key.as_bytes()).as_bytes();
    KeyDigest(u32::from_be_bytes([a, b, c, d]))
}

/// The error leaves out serde's own, which would quote the answer.
pub fn parse<T: DeserializeOwned>(response: &Response, what: &str) -> Result<T, Note> {
    let status = response.status().as_u16();
    serde_json::from_slice(response.body())
        .map_err(|_| Note::new(format!("HTTP {status}, and the answer is not {what}")))
}

/// The provider's reason, without the token that it may quote. Once the token is gone there is no
/// telling where it stands in a message, so only the code is kept.
pub fn reason(call: &ProviderCall, code: &str, message: Option<&str>) -> Decline {
    let Some(token) = &call.attempt.tender.token else { return Decline::new(code, None) };
    // A buyer's browser reads this too, and is not to learn the customer's id.
    let customer =
        call.attempt.checkout.client_secret.and(call.attempt.terms.customer_id.as_deref());
    let redact = |text: &str| match (text.replace(token.expose(), "[token]"), customer) {
        (text, Some(customer)) => text.replace(customer, "[customer]"),
        (text, None) => text,
    };
    Decline::new(&redact(code), message.map(redact).as_deref())
}

/// The same for every send of one request, while any of them may have run.
pub fn idempotency_key(call: &ProviderCall) -> String {
    format!(
        "{}-{}-{}",
        call.attempt.tender.reference,
        <&str>::from(call.operation),
        call.idempotency_generation
    )
}

/// Only for a request that cannot take effect twice.
pub fn key_for_this_send(call: &ProviderCall) -> String {
    format!("{}-{}", idempotency_key(call), call.ticket.version)
}

pub fn token(call: &ProviderCall) -> Result<&str, Note> {
    call.attempt
        .tender
        .token
        .as_ref()
        .map(Token::expose)
        .ok_or_else(|| Note::new("the token is gone"))
}

/// Pages will send the buyer there, so it must not be a script.
pub fn web_address(url: Option<&str>) -> Option<std::sync::Arc<str>> {
    let url = url::Url::parse(url?).ok()?;
    ["https", "http"].contains(&url.scheme()).then(|| url.as_str().into())
}

#[derive(Clone, Debug)]
pub struct TransactionQuery {
    pub from: Timestamp,
    /// Exclusive.
    pub to: Timestamp,
    pub cursor: Option<String>,
}

#[derive(Debug)]
pub struct TransactionPage {
    /// In no particular order, and perhaps none on a page that is not the last.
    pub items: Vec<Transaction>,
    pub next_cursor: Option<String>,
}

/// Money that moved, by the provider's own account.
#[derive(Clone, Debug)]
pub struct Transaction {
    /// Our payment id or `providerOrderId`, or whatever else the provider calls the payment.
    pub reference: String,
    /// Our refund id, where the provider's list has it.
    pub refund_id: Option<Uuid>,
    /// The merchant's order id, where the provider's list has it.
    pub order_id: Option<String>,
    pub kind: TransactionKind,
    /// Positive, in our minor units.
    pub amount: i64,
    /// In minor units of `currency`; `None` where the provider's list does not say.
    pub fee: Option<i64>,
    /// In upper case.
    pub currency: String,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum TransactionKind {
    Capture,
    Refund,
    /// The bank sent a refund back. The list of that refund's own day must no longer show it.
    #[serde(skip)]
    RefundReversal,
    /// Goes to review, so that one strange row does not fail its whole list.
    #[serde(other)]
    Unreadable,
}

impl Transaction {
    pub fn unreadable(reference: String, at: Timestamp) -> Self {
        let (kind, currency) = (TransactionKind::Unreadable, String::new());
        Self {
            reference,
            refund_id: None,
            order_id: None,
            kind,
            amount: 0,
            fee: None,
            currency,
            at,
        }
    }
}
