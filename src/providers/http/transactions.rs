//! An adapter's list of transactions.

use jiff::Timestamp;
use payonce_core::MovementKind::{Capture, Dispute, DisputeReversal, Refund};
use payonce_core::Note;
use payonce_platform::outbound::Response;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::providers::translate::parse;
use crate::providers::{Fee, Listed, Transaction, TransactionPage, TransactionQuery};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<'a> {
    /// Each is read by itself, so that one which is malformed fails no other.
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
    next_cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    reference: Option<String>,
    refund_reference: Option<String>,
    order_id: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    amount: i64,
    currency: String,
    fee: Option<i64>,
    fee_currency: Option<String>,
    at: Timestamp,
}

pub fn read(query: &TransactionQuery, response: &Response) -> Result<TransactionPage, Note> {
    let Page { items, next_cursor } = parse(response, "a page of transactions")?;
    let read = |item: &RawValue| match serde_json::from_str::<Item>(item.get()) {
        Ok(item) => item.into(),
        Err(_) => unreadable(item, query),
    };
    let items = items.into_iter().map(read).collect();
    Ok(TransactionPage { items, next_cursor, ..TransactionPage::default() })
}

fn unreadable(item: &RawValue, query: &TransactionQuery) -> Transaction {
    let item: Value = serde_json::from_str(item.get()).unwrap_or_default();
    let at = item["at"].as_str().and_then(|at| at.parse().ok()).unwrap_or(query.from);
    Transaction::unreadable(item["reference"].as_str().unwrap_or("none").into(), at)
}

impl From<Item> for Transaction {
    fn from(mut item: Item) -> Self {
        let reference = item.reference.filter(|reference| !reference.is_empty());
        let kind = match (Listed::named(&item.kind), &reference) {
            (moved @ Listed::Moved(Capture | Refund | Dispute | DisputeReversal), Some(_))
                if item.amount >= 0 =>
            {
                moved
            }
            (Listed::Moved(_), _) | (_, Some(_)) => Listed::Unreadable,
            (_, None) => Listed::NoPayment,
        };
        item.currency.make_ascii_uppercase();
        let fee_currency = item.fee_currency.as_ref().unwrap_or(&item.currency);
        Self {
            id: None,
            reference: reference.unwrap_or(item.kind),
            refund_id: item.refund_reference.and_then(|reference| reference.parse().ok()),
            order_id: item.order_id,
            kind,
            amount: item.amount,
            fee: item.fee.map(|fee| Fee::new(fee, fee_currency, &item.currency)),
            currency: item.currency,
            at: item.at,
        }
    }
}
