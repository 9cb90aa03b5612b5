//! Orders whose delivery failed. They wait in PostgreSQL, so that the rest can go on.

use std::rc::Rc;
use std::sync::Arc;

use payonce_core::{Json, RetryPolicy};

use super::window::ToPark;
use crate::error::Error;
use crate::events::endpoint::{Endpoint, Undelivered};
use crate::store::{Connections, events};

pub struct Parking {
    pub db: Rc<Connections>,
    pub endpoint: Arc<Endpoint>,
    pub policy: RetryPolicy,
}

/// A parked order's next event.
pub struct Retry {
    pub order: Arc<str>,
    /// `None` if it cannot be read.
    pub event: Option<Json>,
    sequence: i32,
    failures: i32,
}

impl Parking {
    pub async fn park(&self, to_park: &[ToPark<'_>]) -> Result<(), Error> {
        let (orders, firsts, lasts, times): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = to_park
            .iter()
            .map(|ToPark { first, last_sequence, .. }| {
                (&*first.cursor.order_key, first.cursor.sequence, *last_sequence, first.at)
            })
            .collect();
        let (errors, delays): (Vec<_>, Vec<_>) =
            to_park.iter().map(|order| self.error_and_delay(order.failure, 0)).collect();
        let (sql, id) = (sql!("events/park"), &self.endpoint.id);
        self.db.query(sql, &[id, &orders, &firsts, &lasts, &times, &errors, &delays]).await?;
        Ok(())
    }

    /// The retries that are due. An order that has no event left is unparked, and gives `None`.
    pub async fn due(&self, except: &[&str], limit: i64) -> Result<Vec<Option<Retry>>, Error> {
        let Endpoint { id, merchant, .. } = &*self.endpoint;
        let rows = self.db.query(sql!("events/due"), &[id, merchant, &except, &limit]).await?;
        let changes: Vec<_> = rows.iter().map(|row| (merchant.as_str(), row)).collect();
        let rendered = events::render(&self.db, &changes, usize::MAX).await?;
        let due = rows.iter().zip(rendered).map(|(row, rendered)| {
            let sequence = row.get("next_sequence");
            (!row.get::<_, bool>("is_unparked")).then(|| Retry {
                order: row.get::<_, &str>("order_key").into(),
                event: events::pick(row, rendered, sequence),
                sequence,
                failures: row.get("failures"),
            })
        });
        Ok(due.collect())
    }

    pub async fn record(&self, tried: &[(Retry, Option<Undelivered>)]) -> Result<(), Error> {
        let (orders, sequences, (errors, delays)): (Vec<_>, Vec<_>, (Vec<_>, Vec<_>)) = tried
            .iter()
            .map(|(Retry { order, sequence, failures, .. }, failure)| {
                (&**order, *sequence, self.error_and_delay(failure.as_ref(), *failures))
            })
            .collect();
        let (sql, id) = (sql!("events/retried"), &self.endpoint.id);
        self.db.query(sql, &[id, &orders, &sequences, &errors, &delays]).await?;
        Ok(())
    }

    pub async fn is_empty(&self) -> Result<bool, Error> {
        Ok(self.db.query(sql!("events/any_parked"), &[&self.endpoint.id]).await?.is_empty())
    }

    /// The error to store, and the seconds until the order's next try.
    fn error_and_delay<'a>(
        &self,
        failure: Option<&'a Undelivered>,
        earlier_failures: i32,
    ) -> (Option<&'a str>, f64) {
        let Some(Undelivered { error, retry_after }) = failure else { return (None, 0.0) };
        let back_off = self.policy.back_off(earlier_failures.unsigned_abs() + 1, rand::random());
        (Some(error.as_str()), back_off.max(*retry_after).as_secs_f64())
    }
}
