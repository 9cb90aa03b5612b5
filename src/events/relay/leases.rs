//! Which process serves an endpoint, and how far it has come.

use uuid::Uuid;

use crate::error::Error;
use crate::events::outbox::Cursor;
use crate::store::Connections;

pub struct Lease {
    pub endpoint: Uuid,
    pub cursor: Cursor,
    /// False when it is time to hand the endpoint over.
    pub is_preferred: bool,
}

pub struct Progress {
    pub endpoint: Uuid,
    pub cursor: Cursor,
    /// The worker has stopped, so its lease is released.
    pub is_finished: bool,
}

/// Saves progress, shows that this process is alive, and returns the leases that it now holds.
pub async fn renew(
    db: &Connections,
    process: Uuid,
    offered: &[Uuid],
    progress: &[Progress],
) -> Result<Vec<Lease>, Error> {
    let (ids, positions, orders, sequences, released): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        progress
            .iter()
            .map(|Progress { endpoint, cursor, is_finished }| {
                (*endpoint, cursor.position, &*cursor.order_key, cursor.sequence, *is_finished)
            })
            .collect();
    let save = sql!("events/save_cursors");
    db.query(save, &[&process, &ids, &positions, &orders, &sequences, &released]).await?;
    let heartbeat = sql!("events/heartbeat");
    db.query(heartbeat, &[&process, &offered]).await?;

    let held = db.query(sql!("events/claim"), &[&process]).await?;
    let leases = held.iter().map(|row| Lease {
        endpoint: row.get("id"),
        cursor: Cursor::from_row(row),
        is_preferred: row.get("is_preferred"),
    });
    Ok(leases.collect())
}
