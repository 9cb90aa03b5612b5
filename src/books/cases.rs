//! Differences as cases in the review queue.

use payonce_core::{Rejection, Resolution, ReviewOutcome};
use tokio_postgres::Row;
use uuid::Uuid;

use super::Books;
use super::differences::Reconciler;
use super::listing::{Days, Freshness};
use super::progress::Progress;
use super::session::Session;
use crate::case::{Action, Case, LISTED};
use crate::error::Error;

impl Books {
    /// Oldest first.
    pub async fn cases(&self) -> Result<Vec<Case>, Error> {
        let case = |row: &Row| Case {
            review_id: row.get("id"),
            merchant: row.get("merchant"),
            order_id: row.get("order_id"),
            payment_id: row.get("payment_id"),
            reason: row.get("kind"),
            since: row.get("found_at"),
            last_error: row.get("description"),
            outcomes: vec![ReviewOutcome::Acknowledged],
            ..Case::default()
        };
        Ok(self.open_differences(None).await?.iter().map(case).collect())
    }

    pub async fn count_cases(&self) -> Result<i64, Error> {
        let rows = self.store.query(sql!("books/count_differences"), &[]).await?;
        Ok(rows.first().map_or(0, |row| row.get(0)))
    }

    /// Returns whether the case is an open difference.
    pub async fn act(&self, id: Uuid, action: &Action) -> Result<bool, Error> {
        let Some(difference) = self.open_differences(Some(id)).await?.pop() else {
            return Ok(false);
        };
        match action {
            Action::Retry => self.examine_again(&difference).await.map(|()| true),
            Action::Resolve(Resolution {
                outcome: ReviewOutcome::Acknowledged,
                operator,
                note,
                ..
            }) => {
                let (operator, note) = (&**operator, note.replace('\0', " "));
                let rows =
                    self.store.query(sql!("books/acknowledge"), &[&id, &operator, &note]).await?;
                Ok(!rows.is_empty())
            }
            Action::Resolve(_) => {
                let why = "a difference can only be resolved as acknowledged";
                Err(Rejection::InvalidState(why).into())
            }
        }
    }

    async fn open_differences(&self, id: Option<Uuid>) -> Result<Vec<Row>, Error> {
        self.store.query(sql!("books/open_differences"), &[&id, &i64::from(LISTED)]).await
    }

    async fn examine_again(&self, difference: &Row) -> Result<(), Error> {
        let Some(provider) = self.providers.get(difference.get::<_, &str>("provider")) else {
            let why = "this difference's provider is no longer configured";
            return Err(Rejection::InvalidState(why).into());
        };
        let progress = Progress::in_log();
        let session = Session::try_begin(self, &progress)
            .await
            .map_err(|_| Error::DatabaseUnavailable)?
            .ok_or(Error::Overloaded("a settlement, reconciliation or prune is running"))?;
        let merchant = difference.get::<_, Option<&str>>("merchant").unwrap_or_default();

        let examined = async {
            let mut days = Days::default();
            days.add_around(difference.get("at"));
            days.add_around(session.started);
            session.fetch_days(provider, days, Freshness::Current).await?;
            let reconciler = Reconciler { session: &session, merchant, provider };
            reconciler.examine(&[difference.get("subject")], None).await
        };
        examined.await.map(drop).map_err(|error| {
            tracing::warn!("a difference could not be examined again: {error:#}");
            Error::ProviderUnavailable("the provider's list could not be compared; see the log")
        })
    }
}
