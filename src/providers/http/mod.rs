//! payonce's own provider protocol, which the sandbox speaks.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::{Connector, Transaction, TransactionKind, TransactionPage, TransactionQuery};
use crate::config::ProviderConfig;
use crate::domain::{
    Attempt, Decline, Note, Observation, Operation, Outcome, ProviderCall, RefundSeen,
    RefundStatus, Rejection, Rules, ShutOut, Standing, Terms, Token,
};
use crate::outbound::{Request, Response};

pub struct Http {
    base: String,
    authorization: Option<HeaderValue>,
    rules: Rules,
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
    action_url: Option<url::Url>,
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
    kind: TransactionKind,
    amount: i64,
    fee: Option<i64>,
    currency: String,
    at: Timestamp,
}

impl Http {
    pub fn new(config: &ProviderConfig) -> anyhow::Result<Self> {
        let bearer = config
            .secret
            .as_ref()
            .map(|secret| HeaderValue::try_from(format!("Bearer {}", secret.current())));
        Ok(Self {
            base: config.url.as_str().trim_end_matches('/').to_owned(),
            authorization: bearer.transpose()?,
            rules: Rules {
                holds: true,
                prepares: false,
                shut_out: ShutOut::Void,
                resend_authorization_for: Duration::ZERO,
                deduplicates_for: Duration::MAX,
                timeout: config.timeout,
                action_timeout: config.action_timeout,
            },
        })
    }

    fn build(
        &self,
        method: Method,
        path: std::fmt::Arguments,
        body: Bytes,
    ) -> Result<Request, Note> {
        let mut request = http::Request::builder().uri(format!("{}{path}", self.base));
        if method == Method::POST {
            request = request.header(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        request.method(method).body(body).map_err(|error| Note::new(error.to_string()))
    }

    fn post(&self, path: std::fmt::Arguments, body: &impl Serialize) -> Result<Request, Note> {
        let body = serde_json::to_vec(body).map_err(|error| Note::new(error.to_string()))?;
        self.build(Method::POST, path, body.into())
    }
}

impl Connector for Http {
    fn rules(&self, _: &Attempt) -> Rules {
        self.rules
    }

    fn check(&self, _: &Terms, _: &Token) -> Result<(), Rejection> {
        Ok(())
    }

    fn request(&self, call: &ProviderCall) -> Result<Request, Note> {
        let (attempt, reference) = (&call.attempt, call.attempt.id);
        match call.operation {
            Operation::Authorize { capture } => {
                let authorization = Authorization {
                    reference,
                    order_id: attempt.order_id.as_str(),
                    amount: attempt.terms.amount.get(),
                    currency: attempt.terms.currency.as_str(),
                    payment_method_token: attempt
                        .token
                        .as_ref()
                        .ok_or_else(|| Note::new("the token is gone"))?
                        .expose(),
                    capture,
                    return_url: attempt.return_url.as_deref(),
                };
                self.post(format_args!("/payments"), &authorization)
            }
            Operation::LookUp => {
                self.build(Method::GET, format_args!("/payments/{reference}"), Bytes::new())
            }
            Operation::Capture { amount } => {
                self.post(format_args!("/payments/{reference}/capture"), &json!({"amount": amount}))
            }
            Operation::Void => self.post(format_args!("/payments/{reference}/void"), &json!({})),
            Operation::Refund { id, amount } => self.post(
                format_args!("/payments/{reference}/refunds"),
                &json!({"reference": id, "amount": amount}),
            ),
            Operation::Prepare => Err(Note::new("this provider needs no preparing")),
        }
    }

    fn read(&self, call: &ProviderCall, response: &Response) -> Outcome {
        let status = response.status().as_u16();
        if status == 200 {
            return observe(call, response.body())
                .map_or_else(|why| Outcome::Unknown(Note::new(why)), Outcome::Seen);
        }
        let Ok(Refusal { code, message }) = serde_json::from_slice(response.body()) else {
            return Outcome::Unknown(Note::new(format!("HTTP {status}")));
        };
        let decline = Decline::new(&code, message.as_deref());
        match (status, call.operation, code.as_str()) {
            (404, Operation::LookUp, "not_found") => Outcome::NotFound,
            (400, ..)
            | (409, Operation::Capture { .. }, "not_capturable")
            | (409, Operation::Void, "not_voidable")
            | (409, Operation::Refund { .. }, "not_refundable") => Outcome::Refused(decline),
            (401 | 403, ..) => Outcome::Misconfigured(decline),
            (429, ..) => Outcome::NotSent(Note::new(format!("HTTP 429 {code}"))),
            _ => Outcome::Unknown(Note::new(format!("HTTP {status} {code}"))),
        }
    }

    fn transactions_request(&self, query: &TransactionQuery) -> Result<Request, Note> {
        let mut pairs = url::form_urlencoded::Serializer::new(String::new());
        pairs.append_pair("from", &query.from.to_string()).append_pair("to", &query.to.to_string());
        pairs.extend_pairs(query.cursor.iter().map(|cursor| ("cursor", cursor)));
        self.build(Method::GET, format_args!("/transactions?{}", pairs.finish()), Bytes::new())
    }

    fn read_transactions(
        &self,
        _: &TransactionQuery,
        response: &Response,
    ) -> Result<TransactionPage, Note> {
        if response.status() != 200 {
            return Err(Note::new(format!("HTTP {}", response.status())));
        }
        let page: Page = serde_json::from_slice(response.body())
            .map_err(|error| Note::new(format!("unreadable page: {error}")))?;
        let items = page.items.into_iter().map(|item| Transaction {
            reference: item.reference,
            refund_id: item.refund_reference.and_then(|reference| reference.parse().ok()),
            order_id: item.order_id,
            kind: item.kind,
            amount: item.amount,
            fee: item.fee,
            currency: item.currency.to_ascii_uppercase(),
            at: item.at,
        });
        Ok(TransactionPage { items: items.collect(), next_cursor: page.next_cursor })
    }
}

fn observe(call: &ProviderCall, body: &[u8]) -> Result<Observation, &'static str> {
    let payment: Payment =
        serde_json::from_slice(body).map_err(|_| "the answer is not a payment")?;
    if payment.reference != call.attempt.id {
        return Err("the answer is about another payment");
    }
    let standing = match payment.status.as_str() {
        "PENDING" => Standing::Pending,
        "REQUIRES_ACTION" => {
            // Pages will send the buyer there, so it must not be a script.
            let url = payment.action_url.filter(|url| ["https", "http"].contains(&url.scheme()));
            Standing::RequiresAction {
                url: url.ok_or("the answer has no http(s) actionUrl")?.as_str().into(),
            }
        }
        "AUTHORIZED" => Standing::Held { expires_at: None },
        "CAPTURED" => Standing::Captured {
            amount: payment.captured_amount.ok_or("the answer has no capturedAmount")?,
        },
        "VOIDED" => Standing::Voided,
        "DECLINED" => Standing::Declined(Decline::new(
            payment.decline_code.as_deref().unwrap_or("declined"),
            None,
        )),
        _ => return Err("the answer has an unknown status"),
    };
    // Refunds made at the provider, outside payonce, have references that are not ours.
    let ours = payment
        .refunds
        .into_iter()
        .flatten()
        .filter_map(|refund| Some((refund.reference.parse().ok()?, refund)));
    let refunds = ours.map(|(id, refund)| {
        let status = match refund.status.as_str() {
            "PENDING" => RefundStatus::Pending,
            "SUCCEEDED" => RefundStatus::Succeeded,
            "FAILED" => RefundStatus::Failed,
            _ => return Err("the answer has a refund with an unknown status"),
        };
        Ok(RefundSeen { id, amount: refund.amount, status })
    });
    Ok(Observation {
        id: payment.id.map(Into::into),
        standing,
        total: payment.amount.zip(payment.currency),
        refunds: refunds.collect::<Result<_, _>>()?,
    })
}
