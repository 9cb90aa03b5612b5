//! Stripe's balance transactions. The balance is kept in won, and takes a minor unit of any other
//! currency for a won.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::ledger::{Ledger, Payment};
use super::stripe::{charge, dispute, refund};
use super::stripe_parameters::Form;

pub const CHARGE_FEE: i64 = 300;
pub const DISPUTE_FEE: i64 = 1500;

pub fn transactions(ledger: &Ledger, form: &Form) -> Vec<Value> {
    let bound = |name| form.get(name).map(|it: &String| it.parse::<i64>().unwrap());
    let period = bound("created[gte]").unwrap_or(0)..=bound("created[lte]").unwrap_or(i64::MAX);
    let mut rows = all_rows(ledger);
    rows.retain(|row| period.contains(&row["created"].as_i64().unwrap()));
    if form.get("expand[0]").is_none_or(|it| it != "data.source") {
        rows.iter_mut().for_each(|row| row["source"] = row["source"]["id"].take());
    }
    rows
}

pub fn all_rows(ledger: &Ledger) -> Vec<Value> {
    let paid = ledger.payments.iter().filter(|it| it.captured > 0);
    paid.flat_map(rows_of).chain(ledger.other_rows.iter().cloned()).collect()
}

/// `kinds` are its type and its reporting category.
pub fn row(kinds: [&str; 2], at: Timestamp, amount: i64, fee: i64, source: Value) -> Value {
    json!({
        "id": format!("txn_{}_{}", kinds[1], source["id"].as_str().unwrap_or_default()),
        "object": "balance_transaction",
        "type": kinds[0],
        "reporting_category": kinds[1],
        "created": at.as_second(),
        "amount": amount,
        "fee": fee,
        "net": amount - fee,
        "currency": "krw",
        "source": source,
    })
}

/// What is taken is dated like its payment, and what comes back is dated now.
fn rows_of(payment: &Payment) -> Vec<Value> {
    let (then, now) = (payment.at, Timestamp::now());
    let mut rows =
        vec![row(["charge"; 2], then, payment.captured as i64, CHARGE_FEE, charge(payment))];
    for (number, it) in payment.refunds.iter().enumerate() {
        let (amount, source) = (it.amount as i64, refund(payment, number));
        rows.push(row(["refund"; 2], then, -amount, 0, source.clone()));
        if it.status == "failed" {
            rows.push(row(["refund_failure"; 2], now, amount, 0, source));
        }
    }
    for (number, it) in payment.disputes.iter().enumerate().filter(|(_, it)| it.is_formal()) {
        let (amount, source) = (it.amount as i64, dispute(payment, number));
        rows.push(row(["adjustment", "dispute"], then, -amount, DISPUTE_FEE, source.clone()));
        if it.status == "won" {
            rows.push(row(["adjustment", "dispute_reversal"], now, amount, 0, source));
        }
    }
    rows
}
