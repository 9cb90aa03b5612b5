//! payonce's own provider protocol, which the sandbox speaks.

use std::time::Duration;

use jiff::Timestamp;
use payonce_core::{
    Attempt, KeyDigest, MovementKind, Note, Observation, Operation, Outcome, ProviderCall,
    ProviderCapabilities, ProviderStatus, RefundSeen, RefundStatus, Rejection, ShutOut, Terms,
    Token,
};
use payonce_platform::config::{ProviderConfig, Secrets};
use payonce_platform::outbound::{Request, Response};
use payonce_platform::signing::{self, SigningKey};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::api::Api;
use super::connector::Exchange;
use super::translate::{digest, http_url, parse, reason, token};
use super::webhooks::{Headers, NO_SECRET, WRONG_SIGNATURE};
use super::{Connector, Transaction, TransactionPage, TransactionQuery};
use crate::error::Error;
use crate::json;

pub struct Http {
    api: Api,
    key: KeyDigest,
    webhook_keys: Option<Vec<SigningKey>>,
    capabilities: ProviderCapabilities,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Authorization<'a> {
    reference: Uuid,
    order_id: &'a str,
    amount: i64,
    currency: &'a str,
    payment_method_token: &'a str,
    capture: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    return_url: Option<&'a str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payment {
    id: Option<String>,
    reference: Uuid,
    status: String,
    amount: Option<i64>,
    currency: Option<String>,
    captured_amount: Option<i64>,
    action_url: Option<String>,
    decline_code: Option<String>,
    refunds: Option<Vec<Refund>>,
}

#[derive(Deserialize)]
struct Refund {
    reference: String,
    amount: i64,
    status: String,
}

#[derive(Deserialize)]
struct Refusal {
    code: String,
    message: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    items: Vec<Item>,
    next_cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    reference: String,
    refund_reference: Option<String>,
    order_id: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    amount: i64,
    fee: Option<i64>,
    currency: String,
    at: Timestamp,
}

#[derive(Deserialize)]
struct Webhook {
    reference: String,
}

impl Http {
    pub fn new(config: &ProviderConfig, secret: Option<&str>) -> anyhow::Result<Self> {
        let bearer = secret.map(|secret| format!("Bearer {secret}"));
        Ok(Self {
            api: Api::new(&config.url, bearer.map(|bearer| ("authorization", bearer)))?,
            key: secret.map(digest).unwrap_or_default(),
            webhook_keys: config.webhook_secret.as_ref().map(Secrets::signing_keys).transpose()?,
            capabilities: ProviderCapabilities {
                holds: true,
                prepares: false,
                shut_out: ShutOut::Void,
                resend_authorization_for: Duration::ZERO,
                deduplicates_for: Duration::MAX,
                deduplicates_per_key: false,
                timeout: config.timeout,
                action_timeout: config.action_timeout,
            },
        })
    }

    fn request(&self, call: &ProviderCall) -> Result<Request, Note> {
        let (api, attempt, reference) = (&self.api, &call.attempt, call.attempt.tender.reference);
        let post = |action: &str, body: Value| {
            api.post_json(&format!("/payments/{reference}/{action}"), None, &body)
        };
        match call.operation {
            Operation::Authorize { capture } => {
                let authorization = Authorization {
                    reference,
                    order_id: attempt.order_id.as_str(),
                    amount: attempt.terms.amount.get(),
                    currency: attempt.terms.currency.as_str(),
                    payment_method_token: token(call)?,
                    capture,
                    return_url: attempt.checkout.return_url.as_deref(),
                };
                api.post_json("/payments", None, &authorization)
            }
            Operation::LookUp => api.get(&format!("/payments/{reference}"), &[]),
            Operation::Capture { amount } => post("capture", json!({"amount": amount})),
            Operation::Void => post("void", json!({})),
            Operation::Refund { id, amount } => {
                post("refunds", json!({"reference": id, "amount": amount}))
            }
            Operation::Prepare => Err(Note::new("this provider needs no preparing")),
        }
    }
}

impl Connector for Http {
    fn capabilities(&self, _: &Attempt) -> ProviderCapabilities {
        self.capabilities
    }

    fn check(&self, _: &Terms, _: &Token) -> Result<(), Rejection> {
        Ok(())
    }

    fn key(&self) -> KeyDigest {
        self.key
    }

    fn begin<'a>(&'a self, call: &'a ProviderCall) -> Result<Exchange<'a>, Note> {
        Ok(Exchange::send(self.request(call)?, |response| read(call, response)))
    }

    fn probe(&self) -> Result<Request, Note> {
        self.api.get(&format!("/payments/{}", Uuid::nil()), &[])
    }

    fn webhook(&self, headers: Headers, body: &[u8]) -> Result<Option<Uuid>, Error> {
        let keys = self.webhook_keys.as_ref().ok_or(NO_SECRET)?;
        signing::verify(keys, headers, body).map_err(|_| WRONG_SIGNATURE)?;
        Ok(json::parse::<Webhook>(body)?.reference.parse().ok())
    }

    fn transactions_request(&self, query: &TransactionQuery) -> Result<Request, Note> {
        let (from, to) = (query.from.to_string(), query.to.to_string());
        let cursor = query.cursor.as_deref();
        self.api
            .get("/transactions", &[("from", Some(&from)), ("to", Some(&to)), ("cursor", cursor)])
    }

    fn read_transactions(
        &self,
        _: &TransactionQuery,
        response: &Response,
    ) -> Result<TransactionPage, Note> {
        let page: Page = parse(response, "a page of transactions")?;
        let (mut items, mut unreadable) = (Vec::new(), Vec::new());
        for item in page.items {
            match item.kind.as_str() {
                "CAPTURE" => items.push(item.into_transaction(MovementKind::Capture)),
                "REFUND" => items.push(item.into_transaction(MovementKind::Refund)),
                _ => unreadable.push(item.into_transaction(())),
            }
        }
        Ok(TransactionPage { items, unreadable, next_cursor: page.next_cursor })
    }
}

impl Item {
    fn into_transaction<Kind>(self, kind: Kind) -> Transaction<Kind> {
        Transaction {
            reference: self.reference,
            refund_id: self.refund_reference.and_then(|reference| reference.parse().ok()),
            order_id: self.order_id,
            kind,
            amount: self.amount,
            fee: self.fee,
            currency: self.currency.to_ascii_uppercase(),
            at: self.at,
        }
    }
}

fn read(call: &ProviderCall, response: &Response) -> Result<Outcome, Note> {
    let status = response.status().as_u16();
    if status == 200 {
        return observe(call, parse(response, "a payment")?).map(Outcome::Seen).map_err(Note::new);
    }
    let Refusal { code, message } = parse(response, "an error")?;
    let reason = reason(call, &code, message.as_deref());
    Ok(match (status, call.operation, code.as_str()) {
        (404, Operation::LookUp, "not_found") => Outcome::NotFound,
        (400, ..)
        | (409, Operation::Capture { .. }, "not_capturable")
        | (409, Operation::Void, "not_voidable")
        | (409, Operation::Refund { .. }, "not_refundable") => Outcome::Refused(reason),
        (401 | 403, ..) => Outcome::Misconfigured(reason),
        (429, ..) => Outcome::NotSent(Note::new(format!("HTTP 429 {}", reason.code))),
        _ => Outcome::Unknown(Note::new(format!("HTTP {status} {}", reason.code))),
    })
}

fn observe(call: &ProviderCall, payment: Payment) -> Result<Observation, &'static str> {
    if payment.reference != call.attempt.tender.reference {
        return Err("the answer is about another payment");
    }
    let status = match payment.status.as_str() {
        "PENDING" => ProviderStatus::Pending,
        "REQUIRES_ACTION" => ProviderStatus::RequiresAction {
            url: http_url(payment.action_url.as_deref())
                .ok_or("the answer has no http(s) actionUrl")?,
        },
        "AUTHORIZED" => ProviderStatus::Held { expires_at: None },
        "CAPTURED" => ProviderStatus::Captured {
            amount: payment.captured_amount.ok_or("the answer has no capturedAmount")?,
        },
        "VOIDED" => ProviderStatus::Voided,
        "DECLINED" => {
            let code = payment.decline_code.as_deref().unwrap_or("declined");
            ProviderStatus::Declined(reason(call, code, None))
        }
        _ => return Err("the answer has an unknown status"),
    };
    let mut refunds = Vec::new();
    for refund in payment.refunds.unwrap_or_default() {
        // Refunds made at the provider, outside payonce, have references that are not ours.
        let Ok(id) = refund.reference.parse() else { continue };
        let status = match refund.status.as_str() {
            "PENDING" => RefundStatus::Pending,
            "SUCCEEDED" => RefundStatus::Succeeded,
            "FAILED" => RefundStatus::Failed,
            _ => return Err("the answer has a refund with an unknown status"),
        };
        refunds.push(RefundSeen { id, amount: refund.amount, status });
    }
    let total = payment.amount.zip(payment.currency);
    Ok(Observation { id: payment.id.map(Into::into), status, total, refunds })
}
