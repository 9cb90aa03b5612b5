//! payonce's own provider protocol, which the sandbox speaks.

mod answers;
mod transactions;

use std::time::Duration;

use payonce_core::{
    Attempt, KeyDigest, Note, Operation, ProviderCall, ProviderCapabilities, Rejection, ShutOut,
    Terms, Token,
};
use payonce_platform::config::{ProviderConfig, Secrets};
use payonce_platform::outbound::{Request, Response};
use payonce_platform::signing::{self, SigningKey};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::api::Api;
use super::connector::Exchange;
use super::translate::{digest, token};
use super::webhooks::{Headers, NO_SECRET, WRONG_SIGNATURE};
use super::{Connector, TransactionPage, TransactionQuery};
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
        Ok(Exchange::send(self.request(call)?, |response| answers::read(call, response)))
    }

    fn probe(&self) -> Result<Request, Note> {
        self.api.get(&format!("/payments/{}", Uuid::nil()), &[])
    }

    fn webhook(&self, headers: Headers, body: &[u8]) -> Result<Option<String>, Error> {
        let keys = self.webhook_keys.as_ref().ok_or(NO_SECRET)?;
        signing::verify(keys, headers, body).map_err(|_| WRONG_SIGNATURE)?;
        Ok(Some(json::parse::<Webhook>(body)?.reference))
    }

    fn transactions_request(&self, query: &TransactionQuery) -> Result<Request, Note> {
        let (from, to) = (query.from.to_string(), query.to.to_string());
        let cursor = query.cursor.as_deref();
        self.api
            .get("/transactions", &[("from", Some(&from)), ("to", Some(&to)), ("cursor", cursor)])
    }

    fn read_transactions(
        &self,
        query: &TransactionQuery,
        response: &Response,
    ) -> Result<TransactionPage, Note> {
        transactions::read(query, response)
    }
}
