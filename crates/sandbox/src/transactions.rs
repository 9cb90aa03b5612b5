//! The money that moved, in the order of time, as `GET /transactions` lists them.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

/// Even with the longest ids, a page of this size fits the gateway's limit on an answer.
const MAX_PAGE: usize = 1000;
const FEE_PERCENT: i128 = 3;
/// In minor units of any currency.
const DISPUTE_FEE: i128 = 1500;

#[derive(Default)]
pub struct Transactions {
    sorted: Vec<(Serial, Transaction)>,
    last_serial: Serial,
}

/// Orders the transactions of one instant.
type Serial = u64;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Transaction {
    /// Absent for a row that belongs to no payment.
    pub reference: Option<Arc<str>>,
    pub refund_reference: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispute_reference: Option<Arc<str>>,
    pub order_id: Option<Arc<str>>,
    /// By default a refund if it names one, and else a capture.
    #[serde(rename = "type")]
    pub kind: Option<Kind>,
    pub amount: i128,
    pub currency: Currency,
    /// By default the usual one for its kind.
    pub fee: Option<i128>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fee_currency: Option<Currency>,
    #[serde(default = "Timestamp::now")]
    pub at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Kind {
    Capture,
    Refund,
    Dispute,
    DisputeReversal,
    Fee,
    Payout,
}

#[derive(Deserialize)]
pub struct Query {
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    cursor: Option<Cursor>,
    limit: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    items: Vec<Transaction>,
    next_cursor: Option<String>,
}

/// The last transaction of the page before.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Cursor(Timestamp, Serial);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Currency([u8; 3]);

impl Transactions {
    pub fn insert(&mut self, transaction: Transaction) {
        self.last_serial += 1;
        // It goes last, unless a test planted an older one or the clock was set back.
        let later = self.sorted.iter().rev().take_while(|(_, other)| other.at > transaction.at);
        let place = self.sorted.len() - later.count();
        self.sorted.insert(place, (self.last_serial, transaction));
    }

    /// Returns how many were removed.
    pub fn remove(&mut self, reference: &str, refund_reference: Option<&str>) -> usize {
        let before = self.sorted.len();
        self.sorted.retain(|(_, listed)| {
            (listed.reference.as_deref(), listed.refund_reference.as_deref())
                != (Some(reference), refund_reference)
                || listed.dispute_reference.is_some()
        });
        before - self.sorted.len()
    }

    pub fn page(&self, query: &Query) -> Page {
        let start = self.sorted.partition_point(|(serial, listed)| {
            query.from.is_some_and(|from| listed.at < from)
                || query.cursor.is_some_and(|Cursor(at, last)| (listed.at, *serial) <= (at, last))
        });
        let rest = &self.sorted[start..];
        let rest = &rest[..rest.partition_point(|(_, it)| query.to.is_none_or(|to| it.at < to))];
        let limit = query.limit.unwrap_or(MAX_PAGE).clamp(1, MAX_PAGE);
        let next_cursor = (rest.len() > limit).then(|| {
            let (serial, last) = &rest[limit - 1];
            format!("{}_{serial}", last.at.as_nanosecond())
        });
        Page { items: rest.iter().take(limit).map(|(_, it)| it.listed()).collect(), next_cursor }
    }

    #[cfg(test)]
    pub fn all(&self) -> impl Iterator<Item = &Transaction> {
        self.sorted.iter().map(|(_, transaction)| transaction)
    }
}

impl Transaction {
    pub fn new(kind: Kind, amount: u64, currency: Currency, at: Timestamp) -> Self {
        Self {
            reference: None,
            refund_reference: None,
            dispute_reference: None,
            order_id: None,
            kind: Some(kind),
            amount: amount.into(),
            currency,
            fee: None,
            fee_currency: None,
            at,
        }
    }

    /// With its defaults filled in.
    fn listed(&self) -> Self {
        let usual = if self.refund_reference.is_some() { Kind::Refund } else { Kind::Capture };
        let kind = self.kind.unwrap_or(usual);
        let fee = self.fee.unwrap_or(match kind {
            Kind::Capture => self.amount.saturating_mul(FEE_PERCENT) / 100,
            Kind::Dispute => DISPUTE_FEE,
            _ => 0,
        });
        Self { kind: Some(kind), fee: Some(fee), ..self.clone() }
    }
}

impl TryFrom<String> for Cursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let cursor = text.split_once('_').and_then(|(at, serial)| {
            Some(Self(Timestamp::from_nanosecond(at.parse().ok()?).ok()?, serial.parse().ok()?))
        });
        cursor.ok_or("cursor must be the nextCursor of an earlier page")
    }
}

impl Currency {
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("a currency is ASCII")
    }
}

impl TryFrom<String> for Currency {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let letters = <[u8; 3]>::try_from(text.as_bytes()).ok();
        let letters = letters.filter(|letters| letters.iter().all(u8::is_ascii_alphabetic));
        let letters = letters.ok_or("expected a three-letter currency code")?;
        Ok(Self(letters.map(|letter| letter.to_ascii_uppercase())))
    }
}

impl Serialize for Currency {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_cover_a_half_open_range_once_even_when_rows_go_missing() {
        let second = |second| Timestamp::from_second(second).unwrap();
        let mut transactions = Transactions::default();
        for (reference, at) in [("b", 2), ("c", 2), ("late", 4), ("d", 2), ("early", 0), ("a", 1)] {
            transactions.insert(Transaction {
                reference: Some(reference.into()),
                ..Transaction::new(Kind::Capture, 199, Currency(*b"KRW"), second(at))
            });
        }
        let mut query =
            Query { from: Some(second(1)), to: Some(second(4)), limit: Some(2), cursor: None };
        let listed = |page: &Page| -> Vec<String> {
            let shown = |it: &Transaction| {
                format!("{} {}", it.reference.as_ref().unwrap(), it.fee.unwrap())
            };
            page.items.iter().map(shown).collect()
        };

        let first = transactions.page(&query);
        assert_eq!(listed(&first), ["a 5", "b 5"]);
        query.cursor = Some(first.next_cursor.unwrap().try_into().unwrap());
        assert_eq!(transactions.remove("b", None), 1);
        let last = transactions.page(&query);
        assert_eq!(listed(&last), ["c 5", "d 5"]);
        assert_eq!(last.next_cursor, None);
    }
}
