//! Toss Payments. It takes the money in one step and cannot shut a lost request out, so a lost
//! confirmation is resent under its key until it is answered or Toss's own deadline has passed.

mod answers;
mod codes;
mod fees;
mod transactions;

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::SignedDuration;
use payonce_core::{
    Amount, Attempt, CaptureMode, KeyDigest, Note, Observation, Operation, Outcome, ProviderCall,
    ProviderCapabilities, ProviderStatus, RefundId, Rejection, ShutOut, Terms, Token,
};
use payonce_platform::config::{ProviderConfig, Secrets};
use payonce_platform::outbound::{Request, Response};
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::api::{Api, segment};
use super::connector::Exchange;
use super::translate::{digest, idempotency_key, key_for_this_send, token};
use super::webhooks::{Headers, WRONG_SIGNATURE, is_signed};
use super::{Connector, TransactionPage, TransactionQuery};
use crate::error::Error;
use crate::json;

/// After the buyer authenticates, Toss takes a confirmation for this long.
const CONFIRM_WITHIN: Duration = Duration::from_mins(10);
/// A payment window lasts this long, so a payment that is still not found then never will be.
const PAYMENT_WINDOW_TTL: Duration = Duration::from_mins(30);
/// Toss forgets an idempotency key after 15 days.
const IDEMPOTENCY_KEY_TTL: Duration = Duration::from_hours(14 * 24);
const MINIMUM_WON: i64 = 100;
const PAYMENT_KEY_LENGTH: usize = 200;
const ORDER_NAME_LENGTH: usize = 100;
/// A cancel has no field for our id, so its reason carries it.
const REFUND_REASON: &str = "payonce refund ";

pub struct Toss {
    api: Api,
    security_keys: Option<Secrets>,
    /// A widget key can neither charge billing keys nor read by `orderId`.
    has_widget_key: bool,
    key: KeyDigest,
    capabilities: ProviderCapabilities,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Confirmation<'a> {
    payment_key: &'a str,
    order_id: Uuid,
    amount: Amount,
}

impl Toss {
    pub fn new(config: &ProviderConfig, secret: &str) -> anyhow::Result<Self> {
        let basic = format!("Basic {}", STANDARD.encode(format!("{secret}:")));
        Ok(Self {
            api: Api::new(&config.url, [("authorization", basic)])?,
            security_keys: config.webhook_secret.clone(),
            has_widget_key: secret.split('_').nth(1) == Some("gsk"),
            key: digest(secret),
            capabilities: ProviderCapabilities {
                holds: false,
                prepares: false,
                shut_out: ShutOut::Expiry(PAYMENT_WINDOW_TTL),
                resend_authorization_for: CONFIRM_WITHIN + config.timeout,
                deduplicates_for: IDEMPOTENCY_KEY_TTL,
                deduplicates_per_key: true,
                timeout: config.timeout,
                action_timeout: config.action_timeout,
            },
        })
    }

    fn charge(&self, call: &ProviderCall) -> Result<Request, Note> {
        let (attempt, terms, key) = (&call.attempt, &call.attempt.terms, idempotency_key(call));
        let (token, order_id, amount) =
            (token(call)?, attempt.tender.provider_order_id(), terms.amount);
        if !terms.off_session {
            let confirmation = Confirmation { payment_key: token, order_id, amount };
            return self.api.post_json("/v1/payments/confirm", Some(key), &confirmation);
        }
        let name = terms.description.as_deref().filter(|name| !name.trim().is_empty());
        let name = name.unwrap_or(attempt.order_id.as_str()).chars().take(ORDER_NAME_LENGTH);
        let charge = json!({
            "customerKey": terms.customer_id,
            "orderId": order_id,
            "orderName": name.collect::<String>(),
            "amount": amount,
        });
        self.api.post_json(&format!("/v1/billing/{}", segment(token)), Some(key), &charge)
    }

    /// `None` if we have no id to look up, which happens only after the attempt has provably failed.
    fn look_up(&self, attempt: &Attempt) -> Option<Result<Request, Note>> {
        let path = match payment_key(attempt) {
            Some(key) => format!("/v1/payments/{}", segment(key)),
            None if self.has_widget_key && !attempt.terms.off_session => return None,
            None => format!("/v1/payments/orders/{}", attempt.tender.provider_order_id()),
        };
        Some(self.api.get(&path, &[]))
    }

    /// Names only a payment that Toss has shown to be this order's, never the buyer's token.
    fn cancel(&self, call: &ProviderCall, key: String, body: &Value) -> Result<Request, Note> {
        let ours = call.attempt.tender.pg_payment_id.as_deref();
        let ours = ours.ok_or_else(|| Note::new("the payment's paymentKey is not known yet"))?;
        self.api.post_json(&format!("/v1/payments/{}/cancel", segment(ours)), Some(key), body)
    }

    /// Toss's cancel both voids and refunds, so this reads first and cancels only an unpaid virtual
    /// account. If the deposit arrives in between, Toss refuses: it has no account to refund to.
    fn void<'a>(&'a self, call: &'a ProviderCall, read: Request) -> Exchange<'a> {
        Exchange::send(read, move |response| match answers::read(call, response)? {
            Outcome::Seen(Observation { status: ProviderStatus::Failing(_), .. }) => {
                let body = json!({"cancelReason": "Virtual accounts are not supported"});
                let cancel = self.cancel(call, key_for_this_send(call), &body)?;
                Ok(Exchange::send(cancel, |response| answers::read(call, response)))
            }
            outcome => Ok(outcome.into()),
        })
    }

    fn refund<'a>(
        &'a self,
        call: &'a ProviderCall,
        id: RefundId,
        amount: Amount,
    ) -> Result<Exchange<'a>, Note> {
        // Without `cancelAmount` Toss would cancel everything.
        let body = json!({"cancelReason": format!("{REFUND_REASON}{id}"), "cancelAmount": amount});
        let request = self.cancel(call, idempotency_key(call), &body)?;
        let is_resend = call.idempotency_generation != call.ticket.version;
        let fits_twice = amount.get() * 2 <= call.attempt.tender.balance_at_provider();
        Ok(Exchange::send(request, move |response| {
            // Toss replays errors. A new key avoids that, and is safe if the balance stops a repeat.
            if is_resend && !fits_twice && ![200, 409, 429].contains(&response.status().as_u16()) {
                let with_new_key = self.cancel(call, key_for_this_send(call), &body)?;
                return Ok(Exchange::send(with_new_key, |response| answers::read(call, response)));
            }
            answers::read(call, response).map(Exchange::Done)
        }))
    }
}

impl Connector for Toss {
    fn capabilities(&self, attempt: &Attempt) -> ProviderCapabilities {
        if !attempt.terms.off_session {
            return self.capabilities;
        }
        // A billing charge has no deadline, and a declined one may read as not found.
        ProviderCapabilities {
            shut_out: ShutOut::Operator,
            resend_authorization_for: IDEMPOTENCY_KEY_TTL,
            ..self.capabilities
        }
    }

    fn check(&self, terms: &Terms, token: &Token) -> Result<(), Rejection> {
        let unsupported = |why: &str| Err(Rejection::NotSupported(why.into()));
        let invalid = |why: &str| Err(Rejection::InvalidRequest(why.into()));
        if terms.currency.as_str() != "KRW" {
            return unsupported("currency must be KRW at Toss Payments");
        }
        if terms.amount.get() < MINIMUM_WON {
            return unsupported("amount must be at least 100 won at Toss Payments");
        }
        if terms.capture == CaptureMode::Manual {
            return unsupported("capture must be automatic: Toss Payments cannot hold money");
        }
        if terms.off_session && terms.customer_id.is_none() {
            return invalid(
                "customerId is required with offSession: the billing key's customerKey",
            );
        }
        if terms.off_session && self.has_widget_key {
            return unsupported(
                "offSession needs a provider with a Toss API key, not a widget key",
            );
        }
        if !terms.off_session && token.expose().len() > PAYMENT_KEY_LENGTH {
            return invalid("paymentMethodToken must be a paymentKey, of at most 200 characters");
        }
        Ok(())
    }

    fn key(&self) -> KeyDigest {
        self.key
    }

    fn begin<'a>(&'a self, call: &'a ProviderCall) -> Result<Exchange<'a>, Note> {
        let request = match call.operation {
            Operation::Authorize { .. } => self.charge(call)?,
            Operation::LookUp | Operation::Void => match self.look_up(&call.attempt).transpose()? {
                Some(read) if call.operation == Operation::Void => return Ok(self.void(call, read)),
                Some(read) => read,
                None => return Ok(Outcome::NotFound.into()),
            },
            Operation::Refund { id, amount } => return self.refund(call, id, amount),
            Operation::Prepare | Operation::Capture { .. } => {
                return Err(Note::new("Toss Payments takes the money in one step"));
            }
        };
        Ok(Exchange::send(request, |response| answers::read(call, response)))
    }

    fn probe(&self) -> Result<Request, Note> {
        self.api.get("/v1/payments/payonce-probe", &[])
    }

    /// Toss may not sign every event, so we accept unsigned ones. They only cause a look-up.
    fn webhook(&self, headers: Headers, body: &[u8]) -> Result<Option<String>, Error> {
        let signature = headers("tosspayments-webhook-signature");
        let signature = signature.filter(|text| !text.is_empty());
        if let (Some(keys), Some(signature)) = (&self.security_keys, signature) {
            let sent_at = headers("tosspayments-webhook-transmission-time").unwrap_or_default();
            let tags = signature.split(',');
            let tags = tags.filter_map(|tag| STANDARD.decode(tag.trim().strip_prefix("v1:")?).ok());
            if !is_signed(keys, &[body, b":", sent_at.as_bytes()], &tags.collect::<Vec<_>>()) {
                return Err(WRONG_SIGNATURE);
            }
        }
        let event: Value = json::parse(body)?;
        // A deposit's callback has `orderId` at its top level.
        let order_id = event["data"]["orderId"].as_str().or(event["orderId"].as_str());
        Ok(order_id.map(Into::into))
    }

    /// A virtual account's row is `CANCELED` with the whole amount, whether it was paid or not.
    fn lists_voids_as_refunds(&self) -> bool {
        true
    }

    fn fee_delay(&self) -> SignedDuration {
        fees::DELAY
    }

    fn transactions_request(&self, query: &TransactionQuery) -> Result<Request, Note> {
        match fees::Cursor::of(query) {
            Some(cursor) => cursor.request(&self.api, query),
            None => transactions::request(&self.api, query),
        }
    }

    fn read_transactions(
        &self,
        query: &TransactionQuery,
        response: &Response,
    ) -> Result<TransactionPage, Note> {
        match fees::Cursor::of(query) {
            Some(cursor) => cursor.read(response),
            None => transactions::read(query, response),
        }
    }
}

pub fn is_test_key(secret: &str) -> bool {
    secret.starts_with("test_")
}

/// A billing charge has none until Toss answers.
fn payment_key(attempt: &Attempt) -> Option<&str> {
    let presented = attempt.tender.token.as_ref().filter(|_| !attempt.terms.off_session);
    attempt.tender.pg_payment_id.as_deref().or(presented.map(Token::expose))
}
