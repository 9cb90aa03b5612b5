//! What an erasure and a prune need of the deliveries.

use std::collections::HashSet;

use payonce_core::OrderKey;

use crate::error::Error;
use crate::store::Store;
use crate::store::prune::Candidate;

/// Clears what operators wrote when they skipped this order's events.
pub async fn erase_notes(store: &Store, merchant: &str, order: &OrderKey) -> Result<(), Error> {
    store.query(sql!("events/erase_notes"), &[&merchant, &order.as_str()]).await.map(drop)
}

/// The keys of those orders that have an event which some endpoint has yet to take.
pub async fn undelivered(
    store: &Store,
    merchant: &str,
    orders: &[&Candidate],
) -> Result<HashSet<String>, Error> {
    let (keys, positions, sequences): (Vec<_>, Vec<_>, Vec<_>) = orders
        .iter()
        .filter_map(|it| Some((it.id.as_str(), it.last_event_position?, it.sequence)))
        .collect();
    let rows = store
        .query(sql!("events/undelivered"), &[&merchant, &keys, &positions, &sequences])
        .await?;
    Ok(rows.iter().map(|row| row.get(0)).collect())
}
