use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Connector, TransactionPage, TransactionQuery};
use crate::config::ProviderConfig;
use crate::domain::{Name, Note, Outcome, ProviderCall, Rejection};
use crate::outbound::{self, SendError};

const TRANSACTION_PAGE_LIMIT: usize = 16 << 20;

/// One account at one provider.
pub struct Provider {
    pub name: Name,
    /// A digest of which account this is, to which attempts are pinned.
    pub account: Arc<str>,
    pub connector: Box<dyn Connector>,
    timeout: Duration,
    in_flight: Arc<Semaphore>,
}

/// Room for one call.
pub struct Admission(#[expect(dead_code, reason = "held for its drop")] OwnedSemaphorePermit);

impl Provider {
    pub(super) fn new(name: &str, config: &ProviderConfig, connector: Box<dyn Connector>) -> Self {
        let account = blake3::hash(config.pinned_account().as_bytes());
        Self {
            name: name.into(),
            account: hex::encode(&account.as_bytes()[..6]).into(),
            connector,
            timeout: config.timeout,
            in_flight: Arc::new(Semaphore::new(config.max_in_flight.min(Semaphore::MAX_PERMITS))),
        }
    }

    /// Asked before a new attempt claims its order.
    pub fn admit(&self) -> Result<Admission, Rejection> {
        let room = self.in_flight.clone().try_acquire_owned();
        room.map(Admission)
            .map_err(|_| Rejection::Overloaded("too many calls to this provider are in flight"))
    }

    /// Sends once. Nothing leaves later than the timeout after the call's commit was decided.
    pub async fn call(&self, call: &ProviderCall, admission: Option<Admission>) -> Outcome {
        let time_left = || (call.ticket.at + self.timeout) - Timestamp::now().into();
        let _admission = match admission {
            Some(admission) => admission,
            None => match tokio::time::timeout(time_left(), self.in_flight.clone().acquire_owned())
                .await
            {
                Ok(Ok(room)) => Admission(room),
                _ => return Outcome::NotSent(Note::new("too many calls were in flight")),
            },
        };
        let request = match self.connector.request(call) {
            Ok(_) if time_left().is_zero() => {
                return Outcome::NotSent(Note::new("its time ran out before it was sent"));
            }
            Ok(request) => request,
            Err(error) => return Outcome::NotSent(error),
        };
        match outbound::send(request, time_left()).await {
            Ok(response) => without_token(self.connector.read(call, &response), call),
            Err(error @ SendError::NotSent(_)) => Outcome::NotSent(Note::new(error.to_string())),
            Err(error @ SendError::NoAnswer(_)) => Outcome::Unknown(Note::new(error.to_string())),
        }
    }

    /// One page, for reconciliation.
    pub async fn transactions(&self, query: &TransactionQuery) -> Result<TransactionPage, Note> {
        let request = self.connector.transactions_request(query)?;
        let response =
            outbound::send_with_limit(request, self.timeout, TRANSACTION_PAGE_LIMIT).await;
        self.connector
            .read_transactions(query, &response.map_err(|error| Note::new(error.to_string()))?)
    }
}

/// Providers quote the request in their errors, which we log, store and pass on.
fn without_token(mut outcome: Outcome, call: &ProviderCall) -> Outcome {
    use crate::domain::{Observation, Standing};

    let Some(token) = &call.attempt.token else { return outcome };
    let redact =
        |note: &mut Note| *note = Note::new(note.as_str().replace(token.expose(), "[token]"));
    match &mut outcome {
        Outcome::Refused(decline)
        | Outcome::Misconfigured(decline)
        | Outcome::Seen(Observation {
            standing: Standing::Declined(decline) | Standing::Failing(decline),
            ..
        }) => {
            redact(&mut decline.code);
            decline.message.iter_mut().for_each(redact);
        }
        Outcome::NotSent(note) | Outcome::Unknown(note) => redact(note),
        Outcome::Seen(_) | Outcome::NotFound => {}
    }
    outcome
}
