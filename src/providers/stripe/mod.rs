//! Stripe's PaymentIntents. The intent is created and its id committed before it is confirmed, so
//! a lost confirmation is read by that id and shut out by cancelling.

mod amounts;
mod answers;
mod returns;
mod transactions;
mod webhook;

use std::time::Duration;

use payonce_core::{
    Amount, Attempt, KeyDigest, Money, Note, Operation, Outcome, ProviderCall,
    ProviderCapabilities, RefundId, Rejection, ShutOut, Terms, Token,
};
use payonce_platform::config::{ProviderConfig, Secrets};
use payonce_platform::outbound::{Request, Response};

use super::api::{Api, Pairs, segment};
use super::connector::Exchange;
use super::translate::{idempotency_key, key_for_this_send, token};
use super::webhooks::{Headers, NO_SECRET};
use super::{Connector, RateLimits, TransactionPage, TransactionQuery};
use crate::error::Error;

const API_VERSION: &str = "2026-12-16.endive";
/// Stripe forgets an idempotency key after 24 hours.
const IDEMPOTENCY_KEY_TTL: Duration = Duration::from_hours(23);
const CONFIRMATION_TOKEN: &str = "ctoken_";
/// Expands the charge, which says when a hold expires, and whether it has refunds or disputes.
const WITH_CHARGE: (&str, Option<&str>) = ("expand[0]", Some("latest_charge"));

pub struct Stripe {
    api: Api,
    webhook_secrets: Option<Secrets>,
    is_live: bool,
    capabilities: ProviderCapabilities,
}

impl Stripe {
    pub fn new(config: &ProviderConfig, secret: &str) -> anyhow::Result<Self> {
        let headers =
            [("authorization", format!("Bearer {secret}")), ("stripe-version", API_VERSION.into())];
        Ok(Self {
            api: Api::new(&config.url, headers)?,
            webhook_secrets: config.webhook_secret.clone(),
            is_live: !is_test_key(secret),
            capabilities: ProviderCapabilities {
                holds: true,
                prepares: true,
                shut_out: ShutOut::Void,
                // Resends stop one timeout after the first send: by then the buyer has left.
                resend_authorization_for: (config.timeout * 2).min(IDEMPOTENCY_KEY_TTL),
                // An intent is captured or cancelled at most once, whatever the key.
                deduplicates_for: Duration::MAX,
                deduplicates_per_key: false,
                timeout: config.timeout,
                action_timeout: config.action_timeout,
            },
        })
    }

    fn create(&self, call: &ProviderCall) -> Result<Request, Note> {
        let (attempt, terms, token) = (&call.attempt, &call.attempt.terms, token(call)?);
        let capture_method = if attempt.needs_a_hold() { "manual" } else { "automatic" };
        self.api.post_form(
            "/v1/payment_intents",
            Some(idempotency_key(call)),
            &[
                ("amount", Some(&stripe_amount(terms, terms.amount)?)),
                ("currency", Some(&terms.currency.as_str().to_ascii_lowercase())),
                ("capture_method", Some(capture_method)),
                ("allowed_payment_method_types[0]", Some("card")),
                ("payment_method", Some(token).filter(|it| !it.starts_with(CONFIRMATION_TOKEN))),
                ("customer", stripe_customer(terms)),
                ("description", terms.description.as_deref().filter(|it| !it.is_empty())),
                ("metadata[payonce_payment_id]", Some(&attempt.tender.reference.to_string())),
                ("metadata[order_id]", Some(attempt.order_id.as_str())),
            ],
        )
    }

    fn confirm(&self, call: &ProviderCall, capture: bool) -> Result<Request, Note> {
        let attempt = &call.attempt;
        let confirmation_token = Some(token(call)?).filter(|it| it.starts_with(CONFIRMATION_TOKEN));
        let return_url = attempt.checkout.return_url.as_deref();
        self.api.post_form(
            &intent_path(call, "/confirm")?,
            Some(idempotency_key(call)),
            &[
                ("confirmation_token", confirmation_token),
                // A confirmation token turns this on, and Stripe then gives no page for 3-D Secure.
                ("use_stripe_sdk", confirmation_token.map(|_| "false")),
                ("off_session", attempt.terms.off_session.then_some("true")),
                ("return_url", return_url),
                // With nowhere to return to, 3-D Secure would need the intent's client secret.
                ("error_on_requires_action", return_url.is_none().then_some("true")),
                (WITH_CHARGE.0, WITH_CHARGE.1.filter(|_| !capture)),
            ],
        )
    }

    /// Stripe replays a stored error for a day. A capture or cancel cannot run twice, so each send
    /// can safely have a new key.
    fn capture_or_cancel<'a>(
        &'a self,
        call: &'a ProviderCall,
        action: &str,
        form: &Pairs,
    ) -> Result<Exchange<'a>, Note> {
        let path = intent_path(call, action)?;
        let request = self.api.post_form(&path, Some(idempotency_key(call)), form)?;
        let with_new_key = self.api.post_form(&path, Some(key_for_this_send(call)), form)?;
        Ok(Exchange::send(request, move |response| {
            if response.status() != 200 && response.headers().contains_key("idempotent-replayed") {
                return Ok(Exchange::send(with_new_key, |response| answers::read(call, response)));
            }
            answers::read(call, response).map(Exchange::Done)
        }))
    }

    fn refund(&self, call: &ProviderCall, id: RefundId, amount: Amount) -> Result<Request, Note> {
        self.api.post_form(
            "/v1/refunds",
            Some(idempotency_key(call)),
            &[
                ("payment_intent", Some(intent_id(call)?)),
                ("amount", Some(&stripe_amount(&call.attempt.terms, amount)?)),
                ("metadata[payonce_payment_id]", Some(&call.attempt.tender.reference.to_string())),
                ("metadata[payonce_refund_id]", Some(&id.to_string())),
                ("metadata[order_id]", Some(call.attempt.order_id.as_str())),
            ],
        )
    }
}

impl Connector for Stripe {
    fn capabilities(&self, attempt: &Attempt) -> ProviderCapabilities {
        match attempt.tender.money {
            Money::Captured { .. } => {
                ProviderCapabilities { deduplicates_for: IDEMPOTENCY_KEY_TTL, ..self.capabilities }
            }
            _ => self.capabilities,
        }
    }

    fn check(&self, terms: &Terms, _: &Token) -> Result<(), Rejection> {
        if terms.off_session && stripe_customer(terms).is_none() {
            let why = "customerId is required with offSession: the cus_… that the card is saved to";
            return Err(Rejection::InvalidRequest(why.into()));
        }
        amounts::check_total(terms).map_err(Rejection::NotSupported)
    }

    fn check_part(&self, terms: &Terms, part: Amount) -> Result<(), Rejection> {
        amounts::to_stripe(part, &terms.currency).map(drop).map_err(Rejection::NotSupported)
    }

    /// No key is pinned: every call names the intent, and no other account has one with that id.
    fn key(&self) -> KeyDigest {
        KeyDigest::default()
    }

    fn rate_limits(&self) -> RateLimits {
        let account = if self.is_live { 100 } else { 25 };
        RateLimits { account, endpoint: 25, extra_per_checkout: 1 }
    }

    fn begin<'a>(&'a self, call: &'a ProviderCall) -> Result<Exchange<'a>, Note> {
        let request = match call.operation {
            Operation::Prepare => self.create(call)?,
            Operation::Authorize { capture } => self.confirm(call, capture)?,
            // No intent was ever recorded, so none was confirmed.
            Operation::LookUp if call.attempt.tender.pg_payment_id.is_none() => {
                return Ok(Outcome::NotFound.into());
            }
            Operation::LookUp => {
                let request = self.api.get(&intent_path(call, "")?, &[WITH_CHARGE])?;
                return Ok(Exchange::send(request, |it| returns::follow(&self.api, call, it)));
            }
            Operation::Capture { amount } => {
                let amount = stripe_amount(&call.attempt.terms, amount)?;
                let form = [("amount_to_capture", Some(&*amount))];
                return self.capture_or_cancel(call, "/capture", &form);
            }
            Operation::Void => return self.capture_or_cancel(call, "/cancel", &[]),
            Operation::Refund { id, amount } => self.refund(call, id, amount)?,
        };
        Ok(Exchange::send(request, |response| answers::read(call, response)))
    }

    fn probe(&self) -> Result<Request, Note> {
        self.api.get("/v1/payment_intents", &[("limit", Some("1"))])
    }

    fn webhook(&self, headers: Headers, body: &[u8]) -> Result<Option<String>, Error> {
        webhook::read(self.webhook_secrets.as_ref().ok_or(NO_SECRET)?, headers, body)
    }

    fn transactions_request(&self, query: &TransactionQuery) -> Result<Request, Note> {
        transactions::request(&self.api, query)
    }

    fn read_transactions(
        &self,
        query: &TransactionQuery,
        response: &Response,
    ) -> Result<TransactionPage, Note> {
        transactions::read(query, response)
    }
}

/// A secret or restricted key that moves no real money.
pub fn is_test_key(secret: &str) -> bool {
    secret.starts_with("sk_test_") || secret.starts_with("rk_test_")
}

/// Any other `customerId` is the merchant's own name for the buyer, which Stripe would refuse.
fn stripe_customer(terms: &Terms) -> Option<&str> {
    terms.customer_id.as_deref().filter(|id| id.starts_with("cus_"))
}

fn intent_id(call: &ProviderCall) -> Result<&str, Note> {
    let id = call.attempt.tender.pg_payment_id.as_deref();
    id.ok_or_else(|| Note::new("the payment has no intent"))
}

fn intent_path(call: &ProviderCall, action: &str) -> Result<String, Note> {
    Ok(format!("/v1/payment_intents/{}{action}", segment(intent_id(call)?)))
}

fn stripe_amount(terms: &Terms, amount: Amount) -> Result<String, Note> {
    amounts::to_stripe(amount, &terms.currency).map(|it| it.to_string()).map_err(Note::new)
}
