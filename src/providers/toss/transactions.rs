//! Toss's transaction list, a day at a time, since it refuses cursors over long ranges.

use jiff::Timestamp;
use payonce_core::{MovementKind, Note};
use payonce_platform::outbound::{Request, Response};
use serde::Deserialize;
use serde_json::Value;

use super::fees;
use crate::providers::api::Api;
use crate::providers::translate::parse;
use crate::providers::{Listed, Transaction, TransactionPage, TransactionQuery};

const DAY: i64 = 24 * 3600;
/// The query's times have no offset. Asking for this much more covers both UTC and Korean time,
/// and the rows, whose times have one, are then filtered.
const KOREA_UTC_OFFSET: i64 = 9 * 3600;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    transaction_key: String,
    order_id: String,
    status: String,
    amount: serde_json::Number,
    currency: String,
    transaction_at: Timestamp,
}

pub fn request(api: &Api, query: &TransactionQuery) -> Result<Request, Note> {
    let (start, after) = parse_cursor(query)?;
    let format_time = |second| match Timestamp::from_second(second) {
        Ok(time) => Ok(time.strftime("%Y-%m-%dT%H:%M:%S").to_string()),
        Err(_) => Err(Note::new("the period is out of range")),
    };
    api.get(
        "/v1/transactions",
        &[
            ("startDate", Some(&format_time(start)?)),
            ("endDate", Some(&format_time((start + DAY - 1).min(last_second(query)))?)),
            ("limit", Some("5000")),
            ("startingAfter", after),
        ],
    )
}

pub fn read(query: &TransactionQuery, response: &Response) -> Result<TransactionPage, Note> {
    let rows: Vec<Value> = parse(response, "a list of transactions")?;
    let (start, after) = parse_cursor(query)?;
    // Only an empty page shows that a day has no more rows.
    let next_cursor = match rows.last().map(|last| last["transactionKey"].as_str()) {
        Some(Some(last)) if after != Some(last) => format!("{start}:{last}"),
        Some(_) => return Err(Note::new("the list does not move past its cursor")),
        None if start + DAY <= last_second(query) => format!("{}:", start + DAY),
        None => fees::FIRST_PAGE.into(),
    };
    let read = |row: &Value| match Row::deserialize(row) {
        Ok(row) => row.transaction(),
        Err(_) => {
            let at = row["transactionAt"].as_str().and_then(|at| at.parse().ok());
            let reference = row["orderId"].as_str().unwrap_or("none").into();
            Some(Transaction::unreadable(reference, at.unwrap_or(query.from)))
        }
    };
    let items = rows.iter().filter_map(read).filter(|it| (query.from..query.to).contains(&it.at));
    let only_fees_follow = next_cursor == fees::FIRST_PAGE;
    let (items, next_cursor) = (items.collect(), Some(next_cursor));
    Ok(TransactionPage { items, next_cursor, only_fees_follow, fees: Vec::new() })
}

impl Row {
    /// `None` if it moved no money.
    fn transaction(self) -> Option<Transaction> {
        let kind = match self.status.as_str() {
            "READY" | "IN_PROGRESS" | "WAITING_FOR_DEPOSIT" | "ABORTED" | "EXPIRED" => return None,
            // We take only won, and the unit of the other currencies is not documented.
            _ if self.currency != "KRW" => None,
            "DONE" => Some(MovementKind::Capture),
            "CANCELED" | "PARTIAL_CANCELED" => Some(MovementKind::Refund),
            _ => None,
        };
        let Some((kind, amount)) = kind.zip(self.amount.as_i64().and_then(i64::checked_abs)) else {
            return Some(Transaction::unreadable(self.order_id, self.transaction_at));
        };
        Some(Transaction {
            id: Some(self.transaction_key),
            reference: self.order_id,
            refund_id: None,
            order_id: None,
            kind: Listed::Moved(kind),
            amount,
            currency: self.currency,
            fee: None,
            at: self.transaction_at,
        })
    }
}

/// Returns the day's first second, and the key of the last row that was read of that day.
fn parse_cursor(query: &TransactionQuery) -> Result<(i64, Option<&str>), Note> {
    let Some(cursor) = &query.cursor else { return Ok((query.from.as_second(), None)) };
    let parsed = cursor.split_once(':').and_then(|(start, after)| {
        Some((start.parse().ok()?, Some(after).filter(|after| !after.is_empty())))
    });
    parsed.ok_or_else(|| Note::new("the cursor is not one of ours"))
}

fn last_second(query: &TransactionQuery) -> i64 {
    query.to.as_second() + KOREA_UTC_OFFSET
}
