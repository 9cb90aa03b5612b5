//! Rows back into orders and payments. A batch only fetches them: each caller decodes its own, so
//! that the work spreads over the cores and memory is freed on the thread that took it.

use std::sync::Arc;

use payonce_core::stored::{self, Stored};
use payonce_core::{Attempt, MerchantName, Order, OrderId, OrderTerms, PaymentId, Refund};
use tokio_postgres::Row;
use uuid::Uuid;

use super::OrderRef;
use super::batch::Job;
use super::connections::Connections;
use crate::error::Error;

type Read<Q> = Job<Q, Option<Row>>;

pub async fn orders(connections: Arc<Connections>, jobs: Vec<Read<OrderRef>>) {
    let (merchants, keys): (Vec<&str>, Vec<&str>) =
        jobs.iter().map(|job| (&*job.request.merchant, job.request.key.as_str())).unzip();
    let sql = include_str!("../../sql/store/orders.sql");
    if let Ok(rows) = connections.query(sql, &[&merchants, &keys]).await {
        hand_out(rows, jobs);
    }
}

pub async fn payments(connections: Arc<Connections>, jobs: Vec<Read<(MerchantName, PaymentId)>>) {
    by_payment(&connections, include_str!("../../sql/store/payments.sql"), jobs).await;
}

pub async fn owners(connections: Arc<Connections>, jobs: Vec<Read<(MerchantName, PaymentId)>>) {
    by_payment(&connections, include_str!("../../sql/store/owners.sql"), jobs).await;
}

async fn by_payment(
    connections: &Connections,
    sql: &str,
    jobs: Vec<Read<(MerchantName, PaymentId)>>,
) {
    let (merchants, ids): (Vec<&str>, Vec<Uuid>) =
        jobs.iter().map(|job| (&*job.request.0, job.request.1.0)).unzip();
    if let Ok(rows) = connections.query(sql, &[&merchants, &ids]).await {
        hand_out(rows, jobs);
    }
}

/// Each row begins with the place of its request, from one.
fn hand_out<Q>(rows: Vec<Row>, jobs: Vec<Read<Q>>) {
    let mut rows: foldhash::HashMap<i64, Row> =
        rows.into_iter().map(|row| (row.get(0), row)).collect();
    for (job, place) in jobs.into_iter().zip(1..) {
        job.finish(Ok(rows.remove(&place)));
    }
}

pub fn order(asked_as: OrderId, row: &Row) -> Result<Order, Error> {
    let order_terms: Option<Arc<OrderTerms>> =
        row.get::<_, Option<&str>>("header").map(state).transpose()?.map(Arc::new);
    let mut attempts: Vec<Arc<Attempt>> = states(row, "attempts")?;
    attempts.sort_unstable_by_key(|attempt| attempt.number);

    let payments: Vec<Uuid> = row.get("refunded_payments");
    let refunds: Vec<Arc<Refund>> = states(row, "refunds")?;
    let mut refunds: Vec<_> = payments.into_iter().zip(refunds).collect();
    refunds.sort_unstable_by_key(|(_, refund)| refund.number);
    for (payment, refund) in refunds {
        if let Some(attempt) = attempts.iter_mut().find(|attempt| attempt.id == PaymentId(payment))
        {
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
pub fn payment(row: &Row) -> Result<Attempt, Error> {
    let mut attempt: Attempt = state(row.get("state"))?;
    attempt.tender.refunds = states(row, "refunds")?;
    attempt.tender.refunds.sort_unstable_by_key(|refund| refund.number);
    Ok(attempt)
}

fn states<T: Stored>(row: &Row, column: &str) -> Result<Vec<Arc<T>>, Error> {
    row.get::<_, Vec<&str>>(column).into_iter().map(|json| state(json).map(Arc::new)).collect()
}

fn state<T: Stored>(json: &str) -> Result<T, Error> {
    stored::from_json(json).map_err(|error| {
        // The error's own text could quote a token.
        tracing::error!(
            kind = std::any::type_name::<T>(),
            column = error.column(),
            "stored state is unreadable"
        );
        Error::Internal
    })
}
