//! Differences as cases in the review queue.

use payonce_core::{Rejection, Resolution, ReviewOutcome};
use tokio_postgres::Row;
use uuid::Uuid;

use super::differences::Examiner;
use super::listing::{Days, Freshness};
use super::progress::Progress;
use super::session::Session;
use super::sql;
use crate::error::Error;
use crate::gateway::Gateway;
use crate::reviews::{Action, Case, LISTED};

/// Oldest first.
pub async fn cases(gateway: &Gateway) -> Result<Vec<Case>, Error> {
    let case = |row: &Row| Case {
        review_id: row.get("id"),
        merchant: row.get("merchant"),
        order_id: row.get("order_id"),
        payment_id: row.get("payment_id"),
        refund_id: None,
        reason: row.get("kind"),
        since: row.get("found_at"),
        last_error: row.get("description"),
        stuck: Vec::new(),
        currency: None,
        outcomes: vec![ReviewOutcome::Acknowledged],
    };
    Ok(open(gateway, None).await?.iter().map(case).collect())
}

pub async fn open_reviews(gateway: &Gateway) -> Result<i64, Error> {
    let rows = gateway.store.query(sql!("count_differences"), &[]).await?;
    Ok(rows.first().map_or(0, |row| row.get(0)))
}

/// Returns whether the case is an open difference.
pub async fn act(gateway: &Gateway, id: Uuid, action: &Action) -> Result<bool, Error> {
    let Some(difference) = open(gateway, Some(id)).await?.pop() else { return Ok(false) };
    match action {
        Action::Retry => examine_again(gateway, &difference).await.map(|()| true),
        Action::Resolve(Resolution {
            outcome: ReviewOutcome::Acknowledged,
            operator,
            note,
            ..
        }) => {
            let (operator, note) = (&**operator, note.replace('\0', " "));
            let rows = gateway.store.query(sql!("acknowledge"), &[&id, &operator, &note]).await?;
            Ok(!rows.is_empty())
        }
        Action::Resolve(_) => {
            Err(Rejection::InvalidState("a difference can only be resolved as acknowledged").into())
        }
    }
}

async fn open(gateway: &Gateway, id: Option<Uuid>) -> Result<Vec<Row>, Error> {
    gateway.store.query(sql!("open_differences"), &[&id, &i64::from(LISTED)]).await
}

async fn examine_again(gateway: &Gateway, difference: &Row) -> Result<(), Error> {
    let Some(provider) = gateway.providers.get(difference.get::<_, &str>("provider")) else {
        return Err(
            Rejection::InvalidState("this difference's provider is no longer configured").into()
        );
    };
    let progress = Progress::in_log();
    let session = Session::try_begin(gateway, &progress)
        .await
        .map_err(|_| Error::DatabaseUnavailable)?
        .ok_or(Error::Overloaded("a settlement or reconciliation is running"))?;
    let merchant = difference.get::<_, Option<&str>>("merchant").unwrap_or_default();

    let examined = async {
        let mut days = Days::default();
        days.add_around(difference.get("at"));
        days.add_around(session.started);
        session.list(provider, days, Freshness::Current).await?;
        let examiner = Examiner { session: &session, merchant, provider };
        examiner.examine(&[difference.get("subject")]).await
    };
    examined.await.map(drop).map_err(|error| {
        tracing::warn!("a difference could not be examined again: {error:#}");
        Error::ProviderUnavailable("the provider's list could not be compared; see the log")
    })
}
