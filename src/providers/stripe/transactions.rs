//! Balance transactions, which date money by when it moved. Amounts come from the charge, refund
//! or dispute behind each, since a balance may be kept in another currency.

use jiff::Timestamp;
use payonce_core::{MovementKind, Note};
use payonce_platform::outbound::{Request, Response};
use serde::Deserialize;
use serde_json::Value;

use super::amounts::from_stripe;
use super::answers::{List, Metadata};
use crate::providers::api::Api;
use crate::providers::translate::parse;
use crate::providers::{Fee, Listed, Transaction, TransactionPage, TransactionQuery};

#[derive(Deserialize)]
struct Row {
    #[serde(rename = "type")]
    kind: String,
    reporting_category: Option<String>,
    created: i64,
    /// What the balance gained, in its own currency.
    amount: Option<i64>,
    fee: i64,
    currency: String,
    /// Its shape depends on the type.
    #[serde(default)]
    source: Value,
}

#[derive(Deserialize)]
struct Source {
    id: String,
    amount: i64,
    amount_captured: Option<i64>,
    currency: String,
    payment_intent: Option<String>,
    metadata: Option<Metadata>,
}

pub fn request(api: &Api, query: &TransactionQuery) -> Result<Request, Note> {
    api.get(
        "/v1/balance_transactions",
        &[
            ("created[gte]", Some(&query.from.as_second().to_string())),
            ("created[lte]", Some(&query.to.as_second().to_string())),
            ("limit", Some("100")),
            ("expand[0]", Some("data.source")),
            ("starting_after", query.cursor.as_deref()),
        ],
    )
}

pub fn read(query: &TransactionQuery, response: &Response) -> Result<TransactionPage, Note> {
    let page: List<Value> = parse(response, "a list of balance transactions")?;
    let id = |row: &Value| row["id"].as_str().unwrap_or("none").to_owned();
    let read = |row: &Value| {
        Row::deserialize(row).ok().and_then(|row| row.transaction()).unwrap_or_else(|| {
            let at = row["created"].as_i64().and_then(|it| Timestamp::from_second(it).ok());
            Transaction::unreadable(id(row), at.unwrap_or(query.from))
        })
    };
    let items = page.data.iter().map(read).filter(|it| (query.from..query.to).contains(&it.at));
    let next_cursor = page.data.last().filter(|_| page.has_more).map(id);
    Ok(TransactionPage { items: items.collect(), next_cursor, ..TransactionPage::default() })
}

impl Row {
    fn kind(&self) -> Listed {
        use MovementKind::{Capture, Dispute, DisputeReversal, Refund, RefundReversal};

        let has_failed = matches!(self.source["status"].as_str(), Some("failed" | "canceled"));
        let category = self.reporting_category.as_deref().unwrap_or_default();
        let is_dispute = category.starts_with("dispute") || self.source["object"] == "dispute";
        match (self.kind.as_str(), self.amount.unwrap_or(0).signum()) {
            _ if self.is_uncaptured_rest() => Listed::NoPayment,
            ("charge" | "payment", _) => Listed::Moved(Capture),
            ("refund" | "payment_refund", _) if has_failed => Listed::FailedRefund,
            ("refund" | "payment_refund", _) => Listed::Moved(Refund),
            (kind, _) if [kind, category].contains(&"refund_failure") => {
                Listed::Moved(RefundReversal)
            }
            (_, -1) if is_dispute => Listed::Moved(Dispute),
            (_, 1) if is_dispute => Listed::Moved(DisputeReversal),
            _ if self.source["payment_intent"].is_string() => Listed::Adjustment,
            _ => Listed::NoPayment,
        }
    }

    /// Older API versions list a partial capture as a whole charge and this. We read the charge's
    /// captured amount, so only this row's fee is left to count.
    fn is_uncaptured_rest(&self) -> bool {
        self.reporting_category.as_deref() == Some("partial_capture_reversal")
    }

    fn transaction(&self) -> Option<Transaction> {
        let kind = self.kind();
        let source = match kind {
            Listed::NoPayment => None,
            _ => Some(Source::deserialize(&self.source).ok()?),
        };
        let (amount, currency) = match (kind, &source) {
            _ if self.is_uncaptured_rest() => (0, &self.currency),
            (Listed::Adjustment, _) | (_, None) => (self.amount?, &self.currency),
            // A row may be for a part of its dispute.
            (
                Listed::Moved(MovementKind::Dispute | MovementKind::DisputeReversal),
                Some(source),
            ) if source.currency == self.currency => (self.amount?.checked_abs()?, &self.currency),
            (_, Some(source)) => {
                (source.amount_captured.unwrap_or(source.amount), &source.currency)
            }
        };
        let (amount, currency) = (from_stripe(amount, currency)?, currency.to_ascii_uppercase());
        let fee = from_stripe(self.fee, &self.currency);
        let (reference, metadata) = match source {
            Some(Source { id, payment_intent, metadata, .. }) => {
                (payment_intent.unwrap_or(id), metadata.unwrap_or_default())
            }
            None => (self.kind.clone(), Metadata::default()),
        };
        Some(Transaction {
            id: None,
            refund_id: metadata.refund_id(),
            reference: metadata.payonce_payment_id.unwrap_or(reference),
            order_id: metadata.order_id,
            kind,
            amount,
            fee: fee.map(|fee| Fee::new(fee, &self.currency, &currency)),
            currency,
            at: Timestamp::from_second(self.created).ok()?,
        })
    }
}
