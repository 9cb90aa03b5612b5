//! Captures and refunds in the order of time, as `GET /transactions` lists them.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

/// Even with the longest ids, a page of this size fits the gateway's limit on an answer.
const MAX_PAGE: usize = 1000;
const FEE_PERCENT: u128 = 3;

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
    pub reference: Arc<str>,
    pub refund_reference: Option<Arc<str>>,
    pub order_id: Arc<str>,
    pub amount: u64,
    pub currency: Currency,
    #[serde(default = "Timestamp::now")]
    pub at: Timestamp,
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
pub struct Page<'a> {
    items: Vec<Item<'a>>,
    next_cursor: Option<String>,
}

#[derive(Serialize)]
struct Item<'a> {
    #[serde(flatten)]
    transaction: &'a Transaction,
    r#type: &'static str,
    fee: u128,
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
            (&*listed.reference, listed.refund_reference.as_deref())
                != (reference, refund_reference)
        });
        before - self.sorted.len()
    }

    pub fn page(&self, query: &Query) -> Page<'_> {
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
        Page { items: rest.iter().take(limit).map(|(_, it)| it.into()).collect(), next_cursor }
    }

    #[cfg(test)]
    pub fn all(&self) -> impl Iterator<Item = &Transaction> {
        self.sorted.iter().map(|(_, transaction)| transaction)
    }
}

impl<'a> From<&'a Transaction> for Item<'a> {
    fn from(transaction: &'a Transaction) -> Self {
        let (r#type, fee) = match transaction.refund_reference {
            None => ("CAPTURE", u128::from(transaction.amount) * FEE_PERCENT / 100),
            Some(_) => ("REFUND", 0),
        };
        Self { transaction, r#type, fee }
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
                reference: reference.into(),
                refund_reference: None,
                order_id: "order".into(),
                amount: 199,
                currency: Currency(*b"KRW"),
                at: second(at),
            });
        }
        let mut query =
            Query { from: Some(second(1)), to: Some(second(4)), limit: Some(2), cursor: None };
        let listed = |page: &Page| -> Vec<String> {
            page.items.iter().map(|it| format!("{} {}", it.transaction.reference, it.fee)).collect()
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
