//! An order's whole history as one line of JSON.

use futures_util::{StreamExt, stream};
use payonce_core::{DisputeView, OrderView, RefundView};
use serde::Serialize;

use super::archive::Archive;
use super::verdict::Prunable;
use crate::books::{Session, StoredDifference, failed};
use crate::error::Error;
use crate::events::timeline;
use crate::store::prune::{self, StoredMovement};

const TIMELINES_AT_ONCE: usize = 4;

#[derive(Serialize)]
struct Line<'a> {
    merchant: &'a str,
    version: i32,
    #[serde(flatten)]
    order: OrderView,
    refunds: Vec<RefundView>,
    disputes: Vec<DisputeView>,
    timeline: Vec<timeline::Entry>,
    movements: &'a [StoredMovement],
    differences: &'a [StoredDifference],
}

/// Returns the orders that are now on disk: all but those with an event that cannot be read.
pub async fn write<'a>(
    session: &Session<'_>,
    merchant: &str,
    orders: Vec<Prunable<'a>>,
    archive: &mut Archive,
) -> anyhow::Result<Vec<Prunable<'a>>> {
    let keys: Vec<_> = orders.iter().map(|it| it.key).collect();
    let movements = prune::movements(session.client(), merchant, &keys).await.map_err(failed)?;
    let read = async |it: Prunable<'a>| {
        (timeline::whole(&session.books.store, merchant, &it.order).await, it)
    };
    let mut timelines = stream::iter(orders).map(read).buffered(TIMELINES_AT_ONCE);

    let mut written = Vec::new();
    while let Some((timeline, prunable)) = timelines.next().await {
        let timeline = match timeline {
            Err(Error::Internal) => continue,
            read => read?,
        };
        let Prunable { key, order, differences, .. } = &prunable;
        archive.append(&Line {
            merchant,
            version: order.version,
            order: order.view(),
            refunds: order.refund_views(),
            disputes: order.dispute_views(),
            timeline,
            movements: movements.get(*key).map_or(&[], Vec::as_slice),
            differences,
        })?;
        written.push(prunable);
    }
    archive.sync()?;
    Ok(written)
}
