//! Rows back into orders and payments.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;
use uuid::Uuid;

use super::batch::Job;
use super::connections::Connections;
use crate::domain::{
    Attempt, Header, Name, Order, OrderId, OrderKey, PaymentId, Refund, Rejection,
};

pub async fn orders(connections: Arc<Connections>, jobs: Vec<Job<(Name, OrderId), Order>>) {
    let keys: Vec<OrderKey> = jobs.iter().map(|job| job.request.1.key()).collect();
    let keys: Vec<&str> = keys.iter().map(OrderKey::as_str).collect();
    let sql = include_str!("../../sql/store/orders.sql");
    read(&connections, sql, &keys, jobs, |id, row| {
        row.map_or_else(|| Ok(Order::new(id.clone())), |row| order(id, row))
    })
    .await;
}

pub async fn payments(
    connections: Arc<Connections>,
    jobs: Vec<Job<(Name, PaymentId), Option<Attempt>>>,
) {
    let ids: Vec<Uuid> = jobs.iter().map(|job| job.request.1).collect();
    let sql = include_str!("../../sql/store/payments.sql");
    read(&connections, sql, &ids, jobs, |_, row| row.map(payment).transpose()).await;
}

pub async fn owners(
    connections: Arc<Connections>,
    jobs: Vec<Job<(Name, PaymentId), Option<OrderId>>>,
) {
    let ids: Vec<Uuid> = jobs.iter().map(|job| job.request.1).collect();
    let sql = include_str!("../../sql/store/owners.sql");
    read(&connections, sql, &ids, jobs, |_, row| {
        Ok(row.map(|row| OrderId::from_stored(row.get("order_key"))))
    })
    .await;
}

/// `sql` takes merchants and ids, and gives each row the `place` of its request, from one.
async fn read<Id, A>(
    connections: &Connections,
    sql: &str,
    ids: &(dyn ToSql + Sync),
    jobs: Vec<Job<(Name, Id), A>>,
    decode: fn(&Id, Option<&Row>) -> Result<A, Rejection>,
) {
    let merchants: Vec<&str> = jobs.iter().map(|job| &*job.request.0).collect();
    // Dropping the jobs tells their callers that the database is unavailable.
    let Ok(rows) = connections.query(sql, &[&merchants, ids]).await else { return };
    let rows: foldhash::HashMap<i64, &Row> =
        rows.iter().map(|row| (row.get("place"), row)).collect();
    for (job, place) in jobs.into_iter().zip(1..) {
        let answer = decode(&job.request.1, rows.get(&place).copied());
        job.finish(answer);
    }
}

fn order(asked_as: &OrderId, row: &Row) -> Result<Order, Rejection> {
    let header: Option<Arc<Header>> =
        row.get::<_, Option<&str>>("header").map(state).transpose()?;
    let mut attempts: Vec<Arc<Attempt>> = states(row, "attempts")?;
    attempts.sort_unstable_by_key(|attempt| attempt.number);

    let payments: Vec<Uuid> = row.get("refunded_payments");
    let refunds: Vec<Arc<Refund>> = states(row, "refunds")?;
    let mut refunds: Vec<_> = payments.into_iter().zip(refunds).collect();
    refunds.sort_unstable_by_key(|(_, refund)| refund.number);
    for (payment, refund) in refunds {
        if let Some(attempt) = attempts.iter_mut().find(|attempt| attempt.id == payment) {
            Arc::make_mut(attempt).refunds.push(refund);
        }
    }
    let first_spelling =
        attempts.first().map(|it| &it.order_id).or(header.as_ref().map(|it| &it.order_id));
    Ok(Order {
        id: first_spelling.unwrap_or(asked_as).clone(),
        version: row.get("version"),
        sequence: row.get("sequence"),
        header,
        attempts,
    })
}

/// From a row with an attempt's `state` and its `refunds`.
pub fn payment(row: &Row) -> Result<Attempt, Rejection> {
    let mut attempt: Attempt = state(row.get("state"))?;
    attempt.refunds = states(row, "refunds")?;
    attempt.refunds.sort_unstable_by_key(|refund| refund.number);
    Ok(attempt)
}

fn states<T: DeserializeOwned>(row: &Row, column: &str) -> Result<Vec<T>, Rejection> {
    row.get::<_, Vec<&str>>(column).into_iter().map(state).collect()
}

pub fn state<T: DeserializeOwned>(json: &str) -> Result<T, Rejection> {
    serde_json::from_str(json).map_err(|error| {
        // The error's own text could quote a token.
        tracing::error!(
            kind = std::any::type_name::<T>(),
            column = error.column(),
            "stored state is unreadable"
        );
        Rejection::Internal
    })
}
