//! Toss's settlement list, which alone has the fees. Its pages follow those of the transactions.

use jiff::tz::offset;
use jiff::{SignedDuration, Timestamp};
use payonce_core::Note;
use payonce_platform::outbound::{Request, Response};
use serde_json::Value;

use crate::providers::api::Api;
use crate::providers::translate::parse;
use crate::providers::{TransactionPage, TransactionQuery};

/// Toss lists a settlement after the day of its sale. This allows for a weekend.
pub const DELAY: SignedDuration = SignedDuration::from_hours(3 * 24);
pub const FIRST_PAGE: &str = "fees:1:";

/// A page's number, and the key of the last row before it.
pub struct Cursor<'a>(u32, &'a str);

impl<'a> Cursor<'a> {
    pub fn of(query: &'a TransactionQuery) -> Option<Self> {
        let (page, after) = query.cursor.as_deref()?.strip_prefix("fees:")?.split_once(':')?;
        Some(Self(page.parse().ok()?, after))
    }

    /// It also asks for the next day, to which a late sale may be counted.
    pub fn request(&self, api: &Api, query: &TransactionQuery) -> Result<Request, Note> {
        let korean_day = |at: Timestamp| offset(9).to_datetime(at).date();
        let next = korean_day(query.to).tomorrow().unwrap_or(korean_day(query.to));
        let first = korean_day(query.from);
        let last = next.min(korean_day(payonce_platform::clock::timestamp())).max(first);
        api.get(
            "/v1/settlements",
            &[
                ("startDate", Some(&first.to_string())),
                ("endDate", Some(&last.to_string())),
                ("dateType", Some("soldDate")),
                ("page", Some(&self.0.to_string())),
                ("size", Some("5000")),
            ],
        )
    }

    /// A row that cannot be read leaves its transaction's fee unknown, as the settlement then shows.
    pub fn read(&self, response: &Response) -> Result<TransactionPage, Note> {
        let rows: Vec<Value> = parse(response, "a list of settlements")?;
        let next_cursor = match rows.last().map(|row| row["transactionKey"].to_string()) {
            Some(last) if last == self.1 => {
                return Err(Note::new("the list of settlements repeats a page"));
            }
            last => last.map(|last| format!("fees:{}:{last}", self.0.saturating_add(1))),
        };
        let fees = rows.iter().filter_map(fee).collect();
        Ok(TransactionPage { fees, next_cursor, only_fees_follow: true, items: Vec::new() })
    }
}

/// All that Toss keeps, VAT included. For a cancel it is negative: the part that Toss gives back.
fn fee(row: &Value) -> Option<(String, i64)> {
    let amount = row["amount"].as_i64()?;
    let kept = amount.checked_sub(row["payOutAmount"].as_i64()?)?;
    // Whether a cancel's amounts are negative is not documented.
    let is_unsigned_cancel = amount > 0 && !row["cancel"].is_null();
    let fee = if is_unsigned_cancel { kept.checked_neg()? } else { kept };
    Some((row["transactionKey"].as_str()?.into(), fee))
}
