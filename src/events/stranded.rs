//! Backlogs whose endpoint has left the configuration without a successor: one case each.

use payonce_core::{Note, Rejection, ReviewOutcome};
use tokio_postgres::Row;
use uuid::Uuid;

use crate::case::{Action, Case, LISTED};
use crate::error::Error;
use crate::store::Store;

/// Keeps each statement far within its time limit, however long the backlog is.
const SKIPPED_AT_ONCE: i64 = 2000;

pub async fn cases(store: &Store, configured: &[Uuid]) -> Result<Vec<Case>, Error> {
    Ok(find(store, configured, None).await?.iter().map(case).collect())
}

/// Returns whether the case is a stranded backlog's.
pub async fn act(
    store: &Store,
    configured: &[Uuid],
    review: Uuid,
    action: &Action,
) -> Result<bool, Error> {
    let Some(backlog) = find(store, configured, Some(review)).await?.pop() else {
        return Ok(false);
    };
    let skip = match action {
        Action::Resolve(skip) if skip.outcome == ReviewOutcome::SkipDelivery => skip,
        _ => {
            return Err(Rejection::InvalidState(
                "this endpoint is no longer configured: put it back, or resolve with skip_delivery",
            )
            .into());
        }
    };
    let endpoint: Uuid = backlog.get("id");
    let (operator, note) = (Note::new(&skip.operator), Note::new(&skip.note));
    let (operator, note) = (operator.as_str(), note.as_str());
    while !store
        .query(sql!("events/skip_backlog"), &[&endpoint, &operator, &note, &SKIPPED_AT_ONCE])
        .await?
        .is_empty()
    {}
    Ok(true)
}

async fn find(store: &Store, configured: &[Uuid], review: Option<Uuid>) -> Result<Vec<Row>, Error> {
    store.query(sql!("events/stranded"), &[&configured, &review, &i64::from(LISTED)]).await
}

fn case(row: &Row) -> Case {
    let endpoint: &str = row.get("label");
    Case {
        review_id: row.get("lineage"),
        merchant: row.get("merchant"),
        reason: "delivery_failed".into(),
        since: row.get("since"),
        last_error: Some(format!("events wait for {endpoint}, which is no longer configured")),
        outcomes: vec![ReviewOutcome::SkipDelivery],
        ..Case::default()
    }
}
