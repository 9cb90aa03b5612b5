//! Brings the stored endpoints in line with this process's configuration.

use anyhow::anyhow;
use deadpool_postgres::Object;
use payonce_platform::database::{describe, describe_pool_error};
use tokio_postgres::{Client, Error, Row};

use super::succession::{self, Identity, Stored};
use crate::events::endpoint::{Endpoint, Kind};
use crate::events::outbox::Cursor;
use crate::store::{self, Store};

pub async fn register(store: &Store, endpoints: &[Endpoint]) -> anyhow::Result<()> {
    let client = store.pool().get().await.map_err(|error| anyhow!(describe_pool_error(&error)))?;
    write(&mut Object::take(client), endpoints).await.map_err(|error| anyhow!(describe(&error)))
}

async fn write(client: &mut Client, endpoints: &[Endpoint]) -> Result<(), Error> {
    let horizon: i64 = client.query_one(store::HORIZON, &[]).await?.get(0);
    let db = client.transaction().await?;
    db.batch_execute(sql!("events/lock_endpoints")).await?;
    let rows = db.query(sql!("events/stored_endpoints"), &[]).await?;
    let stored: Vec<_> = rows.iter().map(stored).collect();
    let configured: Vec<_> = endpoints.iter().map(identity).collect();
    let plans = succession::plan(&configured, &stored);

    for (Identity { id, merchant, name, address, label, .. }, plan) in configured.iter().zip(&plans)
    {
        if stored.iter().all(|row| row.identity.id != *id) {
            db.execute(
                sql!("events/add_endpoint"),
                &[id, merchant, name, address, label, &horizon],
            )
            .await?;
        }
        if !plan.inherits_from.is_empty() {
            tracing::info!(merchant, endpoint = label, "taking over an earlier endpoint's events");
            db.execute(sql!("events/unpark_all"), &[id]).await?;
            db.execute(sql!("events/inherit"), &[id, &plan.inherits_from]).await?;
        }
    }
    let lineages: Vec<_> = plans.iter().map(|plan| plan.lineage).collect();
    db.execute(sql!("events/make_current"), &[&Endpoint::ids(endpoints), &lineages]).await?;
    db.commit().await
}

fn identity(endpoint: &Endpoint) -> Identity<'_> {
    Identity {
        id: endpoint.id,
        merchant: &endpoint.merchant,
        kind: Kind::of_label(&endpoint.label),
        name: endpoint.name(),
        address: endpoint.address,
        label: &endpoint.label,
    }
}

fn stored(row: &Row) -> Stored<'_> {
    Stored {
        identity: Identity {
            id: row.get("id"),
            merchant: row.get("merchant"),
            kind: Kind::of_label(row.get("label")),
            name: row.get("name"),
            address: row.get("address"),
            label: row.get("label"),
        },
        lineage: row.get("lineage"),
        cursor: Cursor::from_row(row),
        is_current: row.get("is_current"),
        is_removed: row.get("is_removed"),
        is_served: row.get("is_served"),
        has_backlog: row.get("has_backlog"),
    }
}
