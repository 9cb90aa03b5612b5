//! Rows back into orders, payments and refunds.

use std::sync::Arc;

use payonce_core::stored::{self, Stored};
use payonce_core::{
    Attempt, Audience, Order, OrderId, OrderTerms, OrderView, PaymentView, Refund, ReviewReason,
};
use tokio_postgres::Row;
use uuid::Uuid;

/// Stored state that does not parse. Its order must be reported to `Unreadables`.
pub struct Unreadable;

/// A payment without its refunds, which can be many and large. So it can only be shown.
pub struct ShownPayment {
    attempt: Attempt,
    refunded: i64,
}

/// An order without its refunds, for the same reason.
pub struct ShownOrder {
    order: Order,
    /// Each refund's payment id, and the amount that it gave back.
    refunded: Vec<(Uuid, i64)>,
}

impl ShownPayment {
    pub(super) fn of(row: &Row) -> Result<Self, Unreadable> {
        Ok(Self { attempt: state(row.get("state"))?, refunded: row.get("refunded") })
    }

    pub fn order_id(&self) -> &OrderId {
        &self.attempt.order_id
    }

    pub fn view(&self, audience: Audience) -> PaymentView<'_> {
        self.attempt.view_with(self.refunded, audience)
    }
}

impl ShownOrder {
    pub(super) fn of(asked_as: OrderId, row: &Row) -> Result<Self, Unreadable> {
        let payments: Vec<Uuid> = row.get("refunded_payments");
        let amounts: Vec<i64> = row.get("refunded_amounts");
        let refunded = payments.into_iter().zip(amounts).collect();
        Ok(Self { order: order(asked_as, row)?, refunded })
    }

    pub fn view(&self, audience: Audience) -> OrderView<'_> {
        let refunded = |attempt: &Attempt| {
            let own = self.refunded.iter().filter(|(payment, _)| *payment == attempt.id.0);
            own.map(|(_, amount)| amount).sum()
        };
        self.order.view_with(refunded, audience)
    }
}

pub fn order(asked_as: OrderId, row: &Row) -> Result<Order, Unreadable> {
    let order_terms: Option<Arc<OrderTerms>> =
        row.get::<_, Option<&str>>("order_terms").map(state).transpose()?.map(Arc::new);
    let mut attempts: Vec<Arc<Attempt>> = states(row, "attempts")?;
    attempts.sort_unstable_by_key(|attempt| attempt.number);

    let payments: Vec<Uuid> = row.get("refunded_payments");
    let refunds: Vec<Arc<Refund>> = states(row, "refunds")?;
    let mut refunds: Vec<_> = payments.into_iter().zip(refunds).collect();
    refunds.sort_unstable_by_key(|(_, refund)| refund.number);
    for (payment, refund) in refunds {
        if let Some(attempt) = attempts.iter_mut().find(|attempt| attempt.id.0 == payment) {
            Arc::make_mut(attempt).tender.refunds.push(refund);
        }
    }
    let first_spelling =
        attempts.first().map(|it| &it.order_id).or(order_terms.as_ref().map(|it| &it.order_id));
    Ok(Order {
        id: first_spelling.cloned().unwrap_or(asked_as),
        version: row.get("version"),
        sequence: row.get("sequence"),
        order_terms,
        attempts,
    })
}

/// From a row with an attempt's `state` and its `refunds`.
pub fn attempt(row: &Row) -> Result<Attempt, Unreadable> {
    let mut attempt: Attempt = state(row.get("state"))?;
    attempt.tender.refunds = states(row, "refunds")?;
    attempt.tender.refunds.sort_unstable_by_key(|refund| refund.number);
    Ok(attempt)
}

/// The refund and its payment. The payment's own list of refunds is left empty.
pub fn refund(row: &Row) -> Result<(Refund, Attempt), Unreadable> {
    Ok((state(row.get("state"))?, state(row.get("attempt"))?))
}

pub fn review_reason(row: &Row) -> Result<Option<ReviewReason>, Unreadable> {
    Ok(state::<Attempt>(row.get("state"))?.review.map(|review| review.reason))
}

fn states<T: Stored>(row: &Row, column: &str) -> Result<Vec<Arc<T>>, Unreadable> {
    row.get::<_, Vec<&str>>(column).into_iter().map(|json| state(json).map(Arc::new)).collect()
}

/// The parser's error is dropped, since its text could quote a token.
fn state<T: Stored>(json: &str) -> Result<T, Unreadable> {
    stored::from_json(json).map_err(|_| Unreadable)
}
