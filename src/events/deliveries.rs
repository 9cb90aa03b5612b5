//! How far behind each endpoint is.

use std::sync::Arc;

use payonce_platform::config::Config;
use payonce_platform::kafka::Broker;
use serde::Serialize;
use uuid::Uuid;

use super::endpoint::{Endpoint, Kind};
use crate::error::Error;
use crate::store::Store;

/// What operators see of the relay's work.
pub struct Deliveries {
    pub(super) store: Arc<Store>,
    /// The endpoints in this process's configuration.
    pub(super) endpoints: Vec<Uuid>,
    /// A delivery that has failed for this long is a case in the review queue.
    pub(super) review_after_seconds: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    merchant: String,
    name: Option<String>,
    endpoint: String,
    kind: Kind,
    /// It is no longer configured, and no other endpoint has taken over its backlog.
    stranded: bool,
    oldest_pending_seconds: f64,
    parked_orders: i64,
    /// The error of the order that has been parked for longest.
    last_error: Option<String>,
}

impl Deliveries {
    pub fn new(config: &Config, broker: Option<&Broker>, store: Arc<Store>) -> Self {
        let endpoints = Endpoint::ids(&Endpoint::all(config, broker));
        Self { store, endpoints, review_after_seconds: config.retry.review_after.as_secs_f64() }
    }

    /// The age of the oldest event that some endpoint has yet to take; zero if there is none.
    pub async fn oldest_pending_seconds(&self) -> Result<f64, Error> {
        Ok(self.list().await?.iter().map(|it| it.oldest_pending_seconds).fold(0.0, f64::max))
    }

    pub async fn list(&self) -> Result<Vec<Delivery>, Error> {
        let rows = self.store.query(sql!("events/deliveries"), &[&self.endpoints]).await?;
        let deliveries = rows.iter().map(|row| Delivery {
            merchant: row.get("merchant"),
            name: row.get("name"),
            endpoint: row.get("label"),
            kind: Kind::of_label(row.get("label")),
            stranded: row.get("is_stranded"),
            oldest_pending_seconds: row.get("oldest"),
            parked_orders: row.get("parked"),
            last_error: row.get("last_error"),
        });
        Ok(deliveries.collect())
    }
}
