//! Deliveries in the review queue: one case for each order and endpoint.

use payonce_core::{Json, Note, Rejection, ReviewOutcome};
use serde::Deserialize;
use tokio_postgres::Row;
use uuid::Uuid;

use super::Deliveries;
use super::outbox::EventHeader;
use crate::case::{Action, Case, LISTED};
use crate::error::Error;
use crate::store::events;

/// Bounds the memory of a list. Cases beyond it name neither their event's type nor its payment.
const CASE_BYTES: usize = 32 << 20;

impl Deliveries {
    pub async fn cases(&self) -> Result<Vec<Case>, Error> {
        let Self { store, endpoints, review_after_seconds: age } = self;
        let rows = store.query(sql!("events/cases"), &[endpoints, age, &i64::from(LISTED)]).await?;
        let changes: Vec<_> = rows.iter().map(|row| (row.get("merchant"), row)).collect();
        let mut rendered = events::render(&store.general, &changes, CASE_BYTES).await?.into_iter();
        let mut event = |row| events::pick(row, rendered.next()?, row.get("next_sequence"));
        let mut cases: Vec<_> = rows.iter().map(|row| case(row, event(row))).collect();
        cases.extend(self.stranded_cases().await?);
        Ok(cases)
    }

    pub async fn count_cases(&self) -> Result<i64, Error> {
        let Self { store, endpoints, review_after_seconds: age } = self;
        let rows = store.query(sql!("events/count_cases"), &[endpoints, age]).await?;
        Ok(rows.first().map_or(0, |row| row.get(0)))
    }

    /// Returns whether the case is a delivery's.
    pub async fn act(&self, id: Uuid, action: &Action) -> Result<bool, Error> {
        let store = &self.store;
        let found = match action {
            Action::Retry => store.query(sql!("events/retry_now"), &[&id]).await?,
            Action::Resolve(skip) if skip.outcome == ReviewOutcome::SkipDelivery => {
                let (operator, note) = (Note::new(&skip.operator), Note::new(&skip.note));
                store.query(sql!("events/skip"), &[&id, &operator.as_str(), &note.as_str()]).await?
            }
            Action::Resolve(_) => {
                let found = store.query(sql!("events/find_case"), &[&id]).await?;
                if !found.is_empty() {
                    let why = "a delivery's only outcome is skip_delivery";
                    return Err(Rejection::InvalidState(why).into());
                }
                found
            }
        };
        Ok(!found.is_empty() || self.act_on_stranded(id, action).await?)
    }
}

fn case(row: &Row, event: Option<Json>) -> Case {
    #[derive(Deserialize)]
    struct Event {
        data: EventData,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct EventData {
        payment_id: Option<Uuid>,
    }

    let event = event.as_ref().map_or("", Json::as_str);
    let header = serde_json::from_str::<EventHeader>(event).ok();
    let kind = header.as_ref().map_or("event", |header| header.kind);
    let (endpoint, error): (&str, &str) = (row.get("label"), row.get("last_error"));
    Case {
        review_id: row.get("review_id"),
        merchant: row.get("merchant"),
        order_id: row.get::<_, Option<String>>("order_id").or_else(|| row.get("order_key")),
        payment_id: serde_json::from_str(event).ok().and_then(|it: Event| it.data.payment_id),
        reason: "delivery_failed".into(),
        since: row.get("since"),
        last_error: Some(format!("{kind} to {endpoint}: {error}")),
        outcomes: vec![ReviewOutcome::SkipDelivery],
        ..Case::default()
    }
}
