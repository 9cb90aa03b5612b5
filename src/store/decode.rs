//! Rows back into orders, payments and refunds.

use std::sync::Arc;

use jiff::Timestamp;
use payonce_core::stored::{AttemptColumns, OrderColumns, RefundColumns, Unreadable};
use payonce_core::{
    Amount, Attempt, Audience, Currency, Details, DisputeId, DisputeView, IdempotencyKey, Order,
    OrderId, OrderKey, OrderTerms, OrderView, PaymentId, PaymentView, Pruned, Refund, RefundId,
    Rejection,
};
use postgres_types::FromSql;
use tokio_postgres::Row;
use uuid::Uuid;

/// A payment without its refunds, which can be many and large. So it can only be shown.
pub struct ShownPayment {
    attempt: Attempt,
    refunded: i64,
}

/// An order without its refunds, for the same reason.
pub struct ShownOrder {
    order: Order,
    refunded: Vec<(PaymentId, i64)>,
}

#[derive(FromSql)]
#[postgres(name = "refund_read")]
struct RefundRow {
    refund_id: Uuid,
    amount: i64,
    details_version: Option<i32>,
    details: Option<String>,
    record: Vec<u8>,
}

impl ShownPayment {
    pub(super) fn of(row: &Row) -> Result<Self, Unreadable> {
        Ok(Self { attempt: attempt(row)?, refunded: row.get("refunded_amount") })
    }

    pub fn order_id(&self) -> &OrderId {
        &self.attempt.order_id
    }

    pub fn view(&self, audience: Audience) -> PaymentView {
        self.attempt.view_with(self.refunded, audience)
    }
}

impl ShownOrder {
    pub(super) fn of(order: Order, rows: &[Row]) -> Result<Self, Rejection> {
        order.require_history()?;
        let refunded = |row: &Row| {
            Some((PaymentId(row.get::<_, Option<_>>("payment_id")?), row.get("refunded_amount")))
        };
        Ok(Self { order, refunded: rows.iter().filter_map(refunded).collect() })
    }

    pub fn view(&self, audience: Audience) -> OrderView {
        let refunded = |attempt: &Attempt| {
            self.refunded.iter().find(|(id, _)| *id == attempt.id).map_or(0, |(_, amount)| *amount)
        };
        self.order.view_with(refunded, audience)
    }
}

/// From the rows of `orders.sql`. Without any, the order is new and keeps the id that was asked for.
pub fn order(asked_as: OrderId, key: &OrderKey, rows: &[Row]) -> Result<Order, Unreadable> {
    let Some(first) = rows.first() else { return Ok(Order::new(asked_as)) };
    let pruned = pruned(first);
    let id = match first.get("order_id") {
        Some(spelling) => OrderId::from_stored(spelling),
        None if pruned.is_some() || asked_as.as_str() == key.as_str() => asked_as,
        None => OrderId::from_stored(key.as_str()),
    };
    let mut attempts = Vec::with_capacity(rows.len());
    for row in rows {
        if let Some(payment) = row.get("payment_id") {
            attempts.push(Arc::new(with_refunds(
                attempt_of(PaymentId(payment), id.clone(), row)?,
                row,
            )?));
        }
    }
    attempts.sort_unstable_by_key(|attempt| attempt.number);
    Ok(Order {
        id,
        version: first.get("version"),
        sequence: first.get("sequence"),
        order_terms: order_terms(first)?.map(Arc::new),
        attempts,
        pruned,
    })
}

fn pruned(row: &Row) -> Option<Pruned> {
    if row.get::<_, Option<bool>>("was_cancelled")? {
        return Some(Pruned::Cancelled);
    }
    let paid = |payment| Pruned::Paid {
        payment: PaymentId(payment),
        amount: Amount::from_stored(row.get("pruned_amount")),
        currency: Currency::from_stored(row.get("pruned_currency")),
    };
    Some(row.get::<_, Option<Uuid>>("pruned_payment_id").map_or(Pruned::Open, paid))
}

fn order_terms(row: &Row) -> Result<Option<OrderTerms>, Unreadable> {
    let Some(revision) = row.get("revision") else { return Ok(None) };
    let columns = OrderColumns {
        revision,
        details_version: row.get("terms_details_version"),
        cancel_details_version: row.get("cancel_details_version"),
    };
    // Details that the row's attempt shares are fetched only once.
    let is_shared = columns.details_version == row.get("details_version");
    let details = Details::load(row.get(if is_shared { "details" } else { "terms_details" }))?;
    let cancel_details = Details::load(row.get("cancel_details"))?;
    OrderTerms::load(columns, row.get("terms_record"), details, cancel_details).map(Some)
}

/// Without its refunds.
pub fn attempt(row: &Row) -> Result<Attempt, Unreadable> {
    attempt_of(PaymentId(row.get("payment_id")), order_id(row), row)
}

pub fn dispute(row: &Row, id: DisputeId) -> Result<DisputeView, Unreadable> {
    let attempt = attempt(row)?;
    let dispute = attempt.tender.disputes.iter().find(|dispute| dispute.id == id);
    dispute.map(|dispute| dispute.view(&attempt)).ok_or(Unreadable::Damaged)
}

/// With the refunds that the row has.
pub fn attempt_and_refunds(row: &Row) -> Result<Attempt, Unreadable> {
    with_refunds(attempt(row)?, row)
}

/// As the merchant first spelled it.
pub fn order_id(row: &Row) -> OrderId {
    OrderId::from_stored(
        row.get::<_, Option<&str>>("order_id").unwrap_or_else(|| row.get("order_key")),
    )
}

fn attempt_of(id: PaymentId, order_id: OrderId, row: &Row) -> Result<Attempt, Unreadable> {
    let due_at: Option<Timestamp> = row.try_get("due_at").map_err(|_| Unreadable::Damaged)?;
    let columns = AttemptColumns {
        id,
        order_id,
        key: IdempotencyKey::from_stored(row.get("idempotency_key")),
        amount: Amount::from_stored(row.get("amount")),
        currency: Currency::from_stored(row.get("currency")),
        provider: row.get::<_, &str>("provider").into(),
        provider_order_id: row.get("provider_order_id"),
        pg_payment_id: row.get::<_, Option<&str>>("pg_payment_id").map(Arc::from),
        due_at: due_at.map(Into::into),
        details_version: row.get("details_version"),
    };
    Attempt::load(columns, row.get("record"), Details::load(row.get("details"))?)
}

fn with_refunds(mut attempt: Attempt, row: &Row) -> Result<Attempt, Unreadable> {
    let refunds = &mut attempt.tender.refunds;
    for row in row.get::<_, Option<Vec<RefundRow>>>("refunds").unwrap_or_default() {
        let (id, amount) = (RefundId(row.refund_id), Amount::from_stored(row.amount));
        let columns = RefundColumns { id, amount, details_version: row.details_version };
        let details = Details::load(row.details.as_deref())?;
        refunds.push(Refund::load(columns, &row.record, details)?.into());
    }
    refunds.sort_unstable_by_key(|refund| refund.number);
    Ok(attempt)
}
