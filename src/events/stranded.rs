//! Backlogs whose endpoint has left the configuration without a successor: one case each.

use payonce_core::{Note, Rejection, ReviewOutcome};
use tokio_postgres::Row;
use uuid::Uuid;

use super::Deliveries;
use crate::case::{Action, Case, LISTED};
use crate::error::Error;
use crate::store::Parameters;

/// Keeps each statement far within its time limit, however long the backlog is.
const SKIPPED_AT_ONCE: i64 = 2000;
const ONLY_SKIP: &str =
    "this endpoint is no longer configured: put it back, or resolve with skip_delivery";

impl Deliveries {
    pub(super) async fn stranded_cases(&self) -> Result<Vec<Case>, Error> {
        Ok(self.find_stranded(None).await?.iter().map(case).collect())
    }

    /// Returns whether the case is a stranded backlog's.
    pub(super) async fn act_on_stranded(&self, id: Uuid, action: &Action) -> Result<bool, Error> {
        let Some(backlog) = self.find_stranded(Some(id)).await?.pop() else { return Ok(false) };
        let skip = match action {
            Action::Resolve(skip) if skip.outcome == ReviewOutcome::SkipDelivery => skip,
            _ => return Err(Rejection::InvalidState(ONLY_SKIP).into()),
        };
        let endpoint: Uuid = backlog.get("id");
        let (operator, note) = (Note::new(&skip.operator), Note::new(&skip.note));
        let with: Parameters = &[&endpoint, &operator.as_str(), &note.as_str(), &SKIPPED_AT_ONCE];
        while !self.store.query(sql!("events/skip_backlog"), with).await?.is_empty() {}
        Ok(true)
    }

    async fn find_stranded(&self, id: Option<Uuid>) -> Result<Vec<Row>, Error> {
        self.store.query(sql!("events/stranded"), &[&self.endpoints, &id, &i64::from(LISTED)]).await
    }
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
