//! Toss's transaction list, a day at a time, since it refuses cursors over long ranges.

use jiff::Timestamp;
use payonce_core::{MovementKind, Note};
use payonce_platform::outbound::{Request, Response};
use serde::Deserialize;

use crate::providers::api::Api;
use crate::providers::translate::parse;
use crate::providers::{Transaction, TransactionPage, TransactionQuery};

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
    let rows: Vec<Row> = parse(response, "a list of transactions")?;
    let (start, after) = parse_cursor(query)?;
    // Only an empty page shows that a day has no more rows.
    let next_cursor = match rows.last() {
        Some(last) if after == Some(&last.transaction_key) => {
            return Err(Note::new("the list does not move past its cursor"));
        }
        Some(last) => Some(format!("{start}:{}", last.transaction_key)),
        None => (start + DAY <= last_second(query)).then(|| format!("{}:", start + DAY)),
    };
    let (mut items, mut unreadable) = (Vec::new(), Vec::new());
    for row in rows.into_iter().filter(|row| (query.from..query.to).contains(&row.transaction_at)) {
        let kind = match row.status.as_str() {
            // We take only won, and the unit of the other currencies is not documented.
            _ if row.currency != "KRW" => continue,
            "DONE" => Some(MovementKind::Capture),
            "CANCELED" | "PARTIAL_CANCELED" => Some(MovementKind::Refund),
            "READY" | "IN_PROGRESS" | "WAITING_FOR_DEPOSIT" | "ABORTED" | "EXPIRED" => continue,
            _ => None,
        };
        let Some((kind, amount)) = kind.zip(row.amount.as_i64().and_then(i64::checked_abs)) else {
            unreadable.push(Transaction::unreadable(row.order_id, row.transaction_at));
            continue;
        };
        items.push(Transaction {
            amount,
            reference: row.order_id,
            refund_id: None,
            order_id: None,
            kind,
            fee: None,
            currency: row.currency,
            at: row.transaction_at,
        });
    }
    Ok(TransactionPage { items, unreadable, next_cursor })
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
