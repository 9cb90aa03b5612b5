//! Reads, in batches. A batch only fetches rows: each caller decodes its own, so that the work
//! spreads over the cores and memory is freed on the thread that took it.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use payonce_core::{MerchantName, PaymentId};
use tokio_postgres::Row;
use uuid::Uuid;

use super::OrderRef;
use super::batch::Job;
use super::connections::Connections;

type Read<Q> = Job<Q, Vec<Row>>;
pub type PaymentRef = (MerchantName, PaymentId);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Refunds {
    Whole,
    AmountsOnly,
}

pub async fn orders(connections: Arc<Connections>, jobs: Vec<Read<(OrderRef, Refunds)>>) {
    let (wanted, places) = distinct(&jobs);
    let (merchants, keys, is_whole): (Vec<&str>, Vec<&str>, Vec<bool>) = wanted
        .iter()
        .map(|(at, refunds)| (&*at.merchant, at.key.as_str(), *refunds == Refunds::Whole))
        .collect();
    let sql = sql!("store/orders");
    if let Ok(rows) = connections.query(sql, &[&merchants, &keys, &is_whole]).await {
        hand_out(rows, jobs, places);
    }
}

pub async fn payments(connections: Arc<Connections>, jobs: Vec<Read<PaymentRef>>) {
    by_payment(&connections, sql!("store/payments"), jobs).await;
}

pub async fn owners(connections: Arc<Connections>, jobs: Vec<Read<PaymentRef>>) {
    by_payment(&connections, sql!("store/owners"), jobs).await;
}

async fn by_payment(connections: &Connections, sql: &str, jobs: Vec<Read<PaymentRef>>) {
    let (wanted, places) = distinct(&jobs);
    let (merchants, ids): (Vec<&str>, Vec<Uuid>) =
        wanted.iter().map(|(merchant, id)| (&**merchant, id.0)).unzip();
    if let Ok(rows) = connections.query(sql, &[&merchants, &ids]).await {
        hand_out(rows, jobs, places);
    }
}

/// The distinct requests, so that many readers of a large order fetch one copy, and each job's
/// place among them.
fn distinct<Q: Eq + Hash>(jobs: &[Read<Q>]) -> (Vec<&Q>, Vec<usize>) {
    let (mut wanted, mut seen) = (Vec::new(), HashMap::default());
    seen.reserve(jobs.len());
    let places = jobs.iter().map(|job| {
        *seen.entry(&job.request).or_insert_with(|| {
            wanted.push(&job.request);
            wanted.len() - 1
        })
    });
    let places = places.collect();
    (wanted, places)
}

/// A row's first column is its request's place, counted from 1. Clones of a row share their bytes.
fn hand_out<Q>(rows: Vec<Row>, jobs: Vec<Read<Q>>, places: Vec<usize>) {
    let mut by_place = vec![Vec::new(); places.len()];
    for row in rows {
        by_place[row.get::<_, i64>(0) as usize - 1].push(row);
    }
    let mut readers = vec![0; places.len()];
    places.iter().for_each(|place| readers[*place] += 1);
    for (job, place) in jobs.into_iter().zip(places) {
        readers[place] -= 1;
        let rows = &mut by_place[place];
        job.finish(Ok(if readers[place] == 0 { std::mem::take(rows) } else { rows.clone() }));
    }
}
