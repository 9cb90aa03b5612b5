//! The step protocol, as any service should implement it.
//!
//! One row for each `stepId` remembers what happened. It is locked first and written in the same
//! transaction as the effect, so repeats and a `do` that races with its `undo` take turns.

use deadpool_postgres::Transaction;
use jiff::Timestamp;
use postgres_types::{FromSql, ToSql};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use tokio_postgres::Error;

use super::services::{Id, Service};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StepCall {
    pub action: Action,
    pub step_id: Id,
    pub payment_id: Id,
    pub order_id: Id,
    pub amount: i64,
    pub currency: Id,
    #[serde(default)]
    pub metadata: serde_json::Value,
    pub deadline: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Do,
    Undo,
}

pub enum Outcome {
    Done,
    Refused { code: String, message: String },
}

#[derive(Debug, FromSql, ToSql)]
#[postgres(name = "step_state", rename_all = "SCREAMING_SNAKE_CASE")]
enum State {
    /// Seen only inside the transaction that first hears of the step.
    New,
    Done,
    Refused,
    Undone,
}

pub async fn run(
    db: &Transaction<'_>,
    service: Service,
    call: &StepCall,
) -> Result<Outcome, Error> {
    let name = service.to_string();
    let lock = db.prepare_cached(include_str!("../../sql/lock_step.sql")).await?;
    let row =
        db.query_one(&lock, &[&name, &call.step_id, &call.payment_id, &call.order_id]).await?;

    let outcome = match (call.action, row.try_get("state")?) {
        (Action::Do, State::Done) | (Action::Undo, State::Undone) => return Ok(Outcome::Done),
        (Action::Do, State::Refused) => {
            return Ok(Outcome::refused(row.try_get("code")?, row.try_get::<_, &str>("message")?));
        }
        (Action::Do, State::Undone) => {
            return Ok(Outcome::refused("already_undone", "this step has been undone"));
        }
        (Action::Do, State::New) if call.deadline.is_some_and(|end| end < Timestamp::now()) => {
            Outcome::refused("deadline_passed", "the gateway has stopped waiting for this step")
        }
        (Action::Do, State::New) => service.apply(db, call).await?,
        (Action::Undo, State::Done) => {
            service.revert(db, call).await?;
            Outcome::Done
        }
        // There is nothing to undo. The row stays, so that a `do` that arrives late is refused.
        (Action::Undo, State::New | State::Refused) => Outcome::Done,
    };

    let (state, code, message) = match (&outcome, call.action) {
        (Outcome::Refused { code, message }, _) => (State::Refused, Some(code), Some(message)),
        (Outcome::Done, Action::Do) => (State::Done, None, None),
        (Outcome::Done, Action::Undo) => (State::Undone, None, None),
    };
    let record = db.prepare_cached(include_str!("../../sql/record_step.sql")).await?;
    db.execute(&record, &[&name, &call.step_id, &state, &code, &message]).await?;
    Ok(outcome)
}

impl Outcome {
    pub fn refused(code: &str, message: impl Into<String>) -> Self {
        Self::Refused { code: code.to_owned(), message: message.into() }
    }
}
