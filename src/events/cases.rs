//! Deliveries in the review queue: one case for each order and endpoint.

use payonce_core::{Note, Rejection, ReviewOutcome};
use serde::Deserialize;
use tokio_postgres::Row;
use uuid::Uuid;

use super::endpoint::Endpoint;
use super::outbox::Heading;
use super::stranded;
use crate::error::Error;
use crate::gateway::Gateway;
use crate::reviews::{Action, Case, LISTED};

pub async fn cases(gateway: &Gateway) -> Result<Vec<Case>, Error> {
    let (endpoints, age) = scope(gateway);
    let sql = include_str!("../../sql/events/cases.sql");
    let rows = gateway.store.query(sql, &[&endpoints, &age, &i64::from(LISTED)]).await?;
    Ok(rows.iter().map(case).chain(stranded::cases(&gateway.store, &endpoints).await?).collect())
}

pub async fn open_reviews(gateway: &Gateway) -> Result<i64, Error> {
    let (endpoints, age) = scope(gateway);
    let sql = include_str!("../../sql/events/count_cases.sql");
    Ok(gateway.store.query(sql, &[&endpoints, &age]).await?.first().map_or(0, |row| row.get(0)))
}

/// Returns whether the case is a delivery's.
pub async fn act(gateway: &Gateway, id: Uuid, action: &Action) -> Result<bool, Error> {
    let store = &gateway.store;
    let found = match action {
        Action::Retry => store.query(include_str!("../../sql/events/hurry.sql"), &[&id]).await?,
        Action::Resolve(skip) if skip.outcome == ReviewOutcome::SkipDelivery => {
            let (operator, note) = (Note::new(&skip.operator), Note::new(&skip.note));
            let sql = include_str!("../../sql/events/skip.sql");
            store.query(sql, &[&id, &operator.as_str(), &note.as_str()]).await?
        }
        Action::Resolve(_) => {
            let found = store.query(include_str!("../../sql/events/find_case.sql"), &[&id]).await?;
            if !found.is_empty() {
                return Err(
                    Rejection::InvalidState("a delivery's only outcome is skip_delivery").into()
                );
            }
            found
        }
    };
    Ok(!found.is_empty() || stranded::act(store, &scope(gateway).0, id, action).await?)
}

/// The configured endpoints, and after how many seconds a delivery to one of them is a case.
fn scope(gateway: &Gateway) -> (Vec<Uuid>, f64) {
    (Endpoint::ids(&Endpoint::all(gateway)), gateway.config.retry.review_after.as_secs_f64())
}

fn case(row: &Row) -> Case {
    #[derive(Deserialize)]
    struct About {
        data: Subject,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Subject {
        payment_id: Option<Uuid>,
    }

    let event = row.get::<_, Option<&str>>("event").unwrap_or_default();
    let heading = serde_json::from_str::<Heading>(event).ok();
    let kind = heading.as_ref().map_or("event", |heading| heading.kind);
    let (endpoint, error): (&str, &str) = (row.get("label"), row.get("last_error"));
    Case {
        review_id: row.get("review_id"),
        merchant: row.get("merchant"),
        order_id: heading.map(|heading| heading.order_id.into()),
        payment_id: serde_json::from_str(event).ok().and_then(|it: About| it.data.payment_id),
        refund_id: None,
        reason: "delivery_failed".into(),
        since: row.get("since"),
        last_error: Some(format!("{kind} to {endpoint}: {error}")),
        stuck: Vec::new(),
        currency: None,
        outcomes: vec![ReviewOutcome::SkipDelivery],
    }
}
