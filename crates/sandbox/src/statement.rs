//! The ledger by order, as `GET /sandbox/ledger` shows it and `payonce storm` reads it.

use serde::{Deserialize, Serialize};

pub use super::ledger::{Calls, Dispute, DisputeStatus, Refund, RefundStatus, Status};
use super::ledger::{Ledger, Order, Payment, Text};
pub use super::transactions::Currency;

const DEFAULT_PAGE: usize = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Filter {
    order_id: Option<String>,
    #[serde(default)]
    prefix: String,
    cursor: Option<String>,
    limit: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    pub orders: Vec<OrderLine>,
    pub next_cursor: Option<Text>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OrderLine {
    pub order_id: Text,
    pub held: u64,
    pub captured: u64,
    pub refunded: u64,
    /// Two of its payments held money at the same instant, now or earlier.
    pub double_charged: bool,
    pub calls: Calls,
    pub payments: Vec<PaymentLine>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentLine {
    pub id: String,
    pub reference: Text,
    pub status: Status,
    pub amount: u64,
    pub currency: Option<Currency>,
    pub captured_amount: u64,
    pub refunds: Vec<Refund>,
    #[serde(default)]
    pub disputes: Vec<Dispute>,
    pub shut_out: bool,
    pub calls: Calls,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub orders: u64,
    /// Orders with captured money that was not all refunded.
    pub charged_orders: u64,
    pub double_charged_orders: u64,
    pub held: u64,
    pub captured: u64,
    pub refunded: u64,
    pub calls: Calls,
}

impl Filter {
    pub fn statement(&self, ledger: &Ledger) -> Statement {
        let mut matching = self.orders(ledger);
        let line = |order| {
            let mut payments: Vec<_> = ledger.payments_of(order).map(PaymentLine::of).collect();
            payments.reverse();
            OrderLine { payments, ..OrderLine::totals(ledger, order) }
        };
        let limit = self.limit.unwrap_or(DEFAULT_PAGE).max(1);
        let orders: Vec<_> = matching.by_ref().take(limit).map(line).collect();
        Statement { orders, next_cursor: matching.next().map(|order| order.id.clone()) }
    }

    pub fn summary(&self, ledger: &Ledger) -> Summary {
        let mut summary = Summary::default();
        for line in self.orders(ledger).map(|order| OrderLine::totals(ledger, order)) {
            summary.orders += 1;
            summary.charged_orders += u64::from(line.captured > line.refunded);
            summary.double_charged_orders += u64::from(line.double_charged);
            summary.held = summary.held.saturating_add(line.held);
            summary.captured = summary.captured.saturating_add(line.captured);
            summary.refunded = summary.refunded.saturating_add(line.refunded);
            summary.calls.add(line.calls);
        }
        summary
    }

    fn orders<'a>(&'a self, ledger: &'a Ledger) -> impl Iterator<Item = &'a Order> {
        let only = self.order_id.as_deref();
        let start = only.unwrap_or(&self.prefix).max(self.cursor.as_deref().unwrap_or_default());
        ledger.orders_from(start).take_while(move |order| {
            order.id.starts_with(&self.prefix) && only.is_none_or(|id| *order.id == *id)
        })
    }
}

impl OrderLine {
    fn totals(ledger: &Ledger, order: &Order) -> Self {
        let (order_id, double_charged) = (order.id.clone(), order.most_at_once > 1);
        let mut line = Self { order_id, double_charged, ..Self::default() };
        for payment in ledger.payments_of(order) {
            line.held = line.held.saturating_add(payment.held());
            line.captured = line.captured.saturating_add(payment.captured);
            line.refunded = line.refunded.saturating_add(payment.refunded());
            line.calls.add(payment.calls);
        }
        line
    }
}

impl PaymentLine {
    fn of(payment: &Payment) -> Self {
        Self {
            id: payment.id(),
            reference: payment.reference.clone(),
            status: payment.status,
            amount: payment.amount,
            currency: payment.currency,
            captured_amount: payment.captured,
            refunds: payment.refunds.clone(),
            disputes: payment.disputes.clone(),
            shut_out: payment.shut_out,
            calls: payment.calls,
        }
    }
}
