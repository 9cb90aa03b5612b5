//! A settlement's lines and their sums, in minor units.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use payonce_core::MovementKind;
use serde::Serialize;
use tokio_postgres::Row;
use uuid::Uuid;

use super::matching::Ours;

/// One movement in one day's settlement.
pub struct Line {
    pub day: Date,
    pub at: Timestamp,
    pub provider: String,
    pub order_id: String,
    pub payment_id: Uuid,
    pub moved: Ours,
    pub fee: Option<i64>,
}

impl Ours {
    pub fn from_row(row: &Row) -> anyhow::Result<Self> {
        Ok(Self {
            kind: row.get::<_, &str>("kind").parse()?,
            refund_id: row.get("refund_id"),
            amount: row.get("amount"),
            currency: row.get("currency"),
            at: row.get("at"),
        })
    }
}

impl Line {
    pub fn from_row(row: &Row, day: Date, fee: Option<i64>) -> anyhow::Result<Self> {
        let (at, moved) = (row.get("at"), Ours::from_row(row)?);
        let (provider, order_id) = (row.get("provider"), row.get("order_id"));
        Ok(Self { day, at, provider, order_id, payment_id: row.get("payment_id"), moved, fee })
    }

    pub fn gross(&self) -> i128 {
        let amount = i128::from(self.moved.amount);
        if self.moved.kind == MovementKind::Refund { -amount } else { amount }
    }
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
    pub captured: i128,
    /// Refunds minus reversals.
    pub refunded: i128,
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
            captured: sum("captured")?,
            refunded: sum("refunded")?,
            known_fees: sum("known_fees")?,
            unknown_fees: row.get("unknown_fees"),
            is_closed: true,
        })
    }

    pub fn gross(&self) -> i128 {
        self.captured - self.refunded
    }

    pub fn fee(&self) -> Option<i128> {
        (self.unknown_fees == 0).then_some(self.known_fees)
    }

    pub fn net(&self) -> Option<i128> {
        self.fee().map(|fee| self.gross() - fee)
    }
}

/// One merchant's running sums, by day, provider and currency.
#[derive(Default)]
pub struct Totals(BTreeMap<(Date, String, String), Settlement>);

impl Totals {
    pub fn add(&mut self, line: &Line) {
        let key = (line.day, line.provider.clone(), line.moved.currency.clone());
        let sums = self.0.entry(key).or_default();
        sums.captures += i64::from(line.moved.kind == MovementKind::Capture);
        sums.refunds += i64::from(line.moved.kind == MovementKind::Refund);
        match line.moved.kind {
            MovementKind::Capture => sums.captured += line.gross(),
            MovementKind::Refund | MovementKind::RefundReversal => sums.refunded -= line.gross(),
        }
        match line.fee {
            Some(fee) => sums.known_fees += i128::from(fee),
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
