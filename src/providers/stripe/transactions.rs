//! Balance transactions, which date money by when it moved. Amounts come from the charge or refund
//! behind each, since a balance may be kept in another currency.

use jiff::Timestamp;
use payonce_core::{MovementKind, Note};
use payonce_platform::outbound::{Request, Response};
use serde::Deserialize;
use serde_json::Value;

use super::amounts::from_stripe;
use super::answers::{List, Metadata};
use crate::providers::api::Api;
use crate::providers::translate::parse;
use crate::providers::{Transaction, TransactionPage, TransactionQuery};

#[derive(Deserialize)]
struct Row {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    created: i64,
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
    let page: List<Row> = parse(response, "a list of balance transactions")?;
    let next_cursor = page.data.last().filter(|_| page.has_more).map(|row| row.id.clone());
    let (mut items, mut unreadable) = (Vec::new(), Vec::new());
    for row in &page.data {
        let has_failed = matches!(row.source["status"].as_str(), Some("failed" | "canceled"));
        let kind = match row.kind.as_str() {
            "refund_failure" => MovementKind::RefundReversal,
            // The bank sent it back, so in the end no money moved.
            _ if has_failed => continue,
            "charge" | "payment" => MovementKind::Capture,
            "refund" | "payment_refund" => MovementKind::Refund,
            _ => continue,
        };
        let at = Timestamp::from_second(row.created)
            .map_err(|_| Note::new(format!("balance transaction {} has no valid time", row.id)))?;
        match transaction(row, kind, at) {
            _ if !(query.from..query.to).contains(&at) => {}
            Some(item) => items.push(item),
            None => unreadable.push(Transaction::unreadable(row.id.clone(), at)),
        }
    }
    Ok(TransactionPage { items, unreadable, next_cursor })
}

fn transaction(row: &Row, kind: MovementKind, at: Timestamp) -> Option<Transaction> {
    let source = Source::deserialize(&row.source).ok()?;
    let metadata = source.metadata.unwrap_or_default();
    Some(Transaction {
        refund_id: metadata.refund_id(),
        reference: metadata.payonce_payment_id.or(source.payment_intent).unwrap_or(source.id),
        order_id: metadata.order_id,
        kind,
        amount: from_stripe(source.amount_captured.unwrap_or(source.amount), &source.currency)?,
        fee: from_stripe(row.fee, &row.currency).filter(|_| row.currency == source.currency),
        currency: source.currency.to_ascii_uppercase(),
        at,
    })
}
