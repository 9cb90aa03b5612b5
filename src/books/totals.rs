//! A settlement's lines and their sums, in minor units.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use payonce_core::MovementKind;
use serde::Serialize;
use tokio_postgres::Row;
use uuid::Uuid;

use super::matching::Ours;
use crate::providers::Fee;

/// One movement in one day's settlement.
pub struct Line {
    pub day: Date,
    pub at: Timestamp,
    pub provider: String,
    pub order_id: String,
    pub payment_id: Uuid,
    /// Read only for a file of lines.
    pub pg_payment_id: Option<String>,
    pub moved: Ours,
    pub fee: Option<Fee>,
}

impl Ours {
    pub fn from_row(row: &Row) -> anyhow::Result<Self> {
        Ok(Self {
            kind: row.get::<_, &str>("kind").parse()?,
            refund_id: row.get("refund_id"),
            dispute_id: row.get("dispute_id"),
            amount: row.get("amount"),
            currency: row.get("currency"),
            at: row.get("at"),
        })
    }
}

impl Line {
    pub fn from_row(row: &Row, day: Date, fee: Option<Fee>) -> anyhow::Result<Self> {
        Ok(Self {
            day,
            at: row.get("at"),
            provider: row.get("provider"),
            order_id: row.get("order_id"),
            payment_id: row.get("payment_id"),
            pg_payment_id: row.get("pg_payment_id"),
            moved: Ours::from_row(row)?,
            fee,
        })
    }
}

pub fn fee_in(row: &Row) -> Option<Fee> {
    Some(Fee { amount: row.get::<_, Option<_>>("fee")?, other_currency: row.get("fee_currency") })
}

/// One merchant's day with one provider in one currency.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Settlement {
    pub merchant: String,
    pub provider: String,
    pub currency: String,
    pub day: Date,
    pub captures: i64,
    pub refunds: i64,
    pub disputes: i64,
    /// This and the next two are less their reversals.
    pub captured: i128,
    pub refunded: i128,
    pub disputed: i128,
    pub known_fees: i128,
    /// How many lines have no fee.
    pub unknown_fees: i64,
    #[serde(skip)]
    pub is_closed: bool,
}

impl Settlement {
    pub fn from_row(row: &Row) -> anyhow::Result<Self> {
        let sum = |name| row.get::<_, &str>(name).parse();
        Ok(Self {
            merchant: row.get("merchant"),
            provider: row.get("provider"),
            currency: row.get("currency"),
            day: row.get("day"),
            captures: row.get("captures"),
            refunds: row.get("refunds"),
            disputes: row.get("disputes"),
            disputed: sum("disputed")?,
            captured: sum("captured")?,
            refunded: sum("refunded")?,
            known_fees: sum("known_fees")?,
            unknown_fees: row.get("unknown_fees"),
            is_closed: true,
        })
    }

    pub fn gross(&self) -> i128 {
        self.captured - self.refunded - self.disputed
    }

    pub fn fee(&self) -> Option<i128> {
        (self.unknown_fees == 0).then_some(self.known_fees)
    }

    pub fn net(&self) -> Option<i128> {
        self.fee().map(|fee| self.gross() - fee)
    }

    /// One merchant's days added up, for each provider and currency. Each has its first day.
    pub fn totals_of(days: &[Self]) -> Vec<Self> {
        let mut totals = BTreeMap::new();
        for day in days {
            let total = totals.entry((&day.provider, &day.currency)).or_insert_with(|| Self {
                merchant: day.merchant.clone(),
                provider: day.provider.clone(),
                currency: day.currency.clone(),
                day: day.day,
                is_closed: true,
                ..Self::default()
            });
            total.captures += day.captures;
            total.refunds += day.refunds;
            total.disputes += day.disputes;
            total.captured += day.captured;
            total.refunded += day.refunded;
            total.disputed += day.disputed;
            total.known_fees += day.known_fees;
            total.unknown_fees += day.unknown_fees;
            total.is_closed &= day.is_closed;
        }
        totals.into_values().collect()
    }
}

/// One merchant's running sums, by day, provider and currency.
#[derive(Default)]
pub struct Totals(BTreeMap<(Date, String, String), Settlement>);

impl Totals {
    pub fn add(&mut self, line: &Line) {
        use MovementKind::*;

        let key = |currency: &String| (line.day, line.provider.clone(), currency.clone());
        let (sums, gross) =
            (self.0.entry(key(&line.moved.currency)).or_default(), line.moved.gross());
        sums.captures += i64::from(line.moved.kind == Capture);
        sums.refunds += i64::from(line.moved.kind == Refund);
        sums.disputes += i64::from(line.moved.kind == Dispute);
        match line.moved.kind {
            Capture | CaptureReversal => sums.captured += gross,
            Refund | RefundReversal => sums.refunded -= gross,
            Dispute | DisputeReversal => sums.disputed -= gross,
        }
        match &line.fee {
            Some(Fee { amount, other_currency: None }) => sums.known_fees += i128::from(*amount),
            Some(Fee { amount, other_currency: Some(currency) }) => {
                self.0.entry(key(currency)).or_default().known_fees += i128::from(*amount);
            }
            None => sums.unknown_fees += 1,
        }
    }

    pub fn into_settlements(self, merchant: &str) -> Vec<Settlement> {
        let with_key = |((day, provider, currency), sums)| Settlement {
            merchant: merchant.into(),
            day,
            provider,
            currency,
            ..sums
        };
        self.0.into_iter().map(with_key).collect()
    }
}
