use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use payonce_core::{Decline, KeyDigest, Note, Outcome, ProviderCall, ProviderName, Route};
use payonce_platform::clock;
use payonce_platform::config::{ProviderConfig, ProviderKind};
use payonce_platform::outbound::{self, Limits, Request, Response, SendError, SocketWaiters};
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::health::Health;
use super::metrics::Metrics;
use super::throttle::{Endpoint, Throttle};
use super::{Connector, Exchange, RateLimits, TransactionPage, TransactionQuery};
use crate::error::Error;

const TRANSACTION_PAGE_LIMIT: usize = 16 << 20;
/// Enough to fill the store's batches.
const MOST_LOOK_UPS_AT_ONCE: usize = 128;
/// Look-ups get a quarter of a rate limit, and each may be three requests.
const RATE_PER_LOOK_UP: usize = 12;

/// One account at one provider.
pub struct Provider {
    pub(crate) name: ProviderName,
    /// What attempts are pinned to.
    pub(crate) route: Route,
    /// Uses the newest API key.
    pub(crate) connector: Box<dyn Connector>,
    /// These use the keys that are being rotated out, for the payments that those keys sent.
    older_connectors: Vec<Box<dyn Connector>>,
    /// Newest first.
    pub(crate) keys: Vec<KeyDigest>,
    /// How many look-ups a reconciliation may ask for at once, and still have them answered soon.
    pub(crate) look_ups_at_once: usize,
    pub(super) health: Health,
    pub(super) metrics: Metrics,
    kind: ProviderKind,
    timeout: Duration,
    throttle: Throttle,
    max_in_flight: usize,
    in_flight: Arc<Semaphore>,
    /// Half of `max_in_flight`, so that look-ups that hang leave room for payments.
    look_ups: Semaphore,
    socket_waiters: SocketWaiters,
    paused: AtomicBool,
    paused_as_of: Mutex<Instant>,
}

/// One of a provider's `max_in_flight` slots.
pub struct Admission(#[expect(dead_code, reason = "held for its drop")] OwnedSemaphorePermit);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProviderSummary {
    pub name: ProviderName,
    pub kind: ProviderKind,
    /// An operator paused it, in all processes.
    pub paused: bool,
    /// This and the following fields describe only this process.
    pub down: bool,
    pub in_flight: usize,
    pub max_in_flight: usize,
}

impl Provider {
    pub(super) fn new(
        name: &str,
        config: &ProviderConfig,
        connector: Box<dyn Connector>,
        older_connectors: Vec<Box<dyn Connector>>,
    ) -> Self {
        let account = blake3::hash(config.pinned_account().as_bytes());
        let mut limits = connector.rate_limits();
        if let Some(account) = config.requests_per_second {
            limits = RateLimits { account, endpoint: 0, ..limits };
        }
        let max_in_flight = config.max_in_flight.min(Semaphore::MAX_PERMITS);
        let look_ups_at_once = match limits.account as usize {
            0 => MOST_LOOK_UPS_AT_ONCE,
            rate => rate.div_ceil(RATE_PER_LOOK_UP).min(MOST_LOOK_UPS_AT_ONCE),
        };
        Self {
            look_ups_at_once: look_ups_at_once.min(max_in_flight.div_ceil(2)),
            name: name.into(),
            route: Route {
                provider: name.into(),
                account: hex::encode(&account.as_bytes()[..6]).into(),
                kind: Some(config.kind.to_string().into()),
                key: None,
                chosen: false,
            },
            keys: [&connector].into_iter().chain(&older_connectors).map(|it| it.key()).collect(),
            connector,
            older_connectors,
            health: Health::default(),
            metrics: Metrics::new(name.into()),
            kind: config.kind,
            timeout: config.timeout,
            throttle: Throttle::new(limits, config.timeout / 2),
            max_in_flight,
            in_flight: Arc::new(Semaphore::new(max_in_flight)),
            look_ups: Semaphore::new(max_in_flight.div_ceil(2)),
            socket_waiters: SocketWaiters::default(),
            paused: AtomicBool::new(false),
            paused_as_of: Mutex::new(Instant::now()),
        }
    }

    /// Reserves a slot for a new attempt, before the attempt claims its order.
    pub(crate) fn admit(&self) -> Result<Admission, Error> {
        if self.paused.load(Relaxed) {
            return Err(Error::ProviderUnavailable("an operator has paused this provider"));
        }
        if self.health.is_down() {
            return Err(Error::ProviderUnavailable("this provider is not answering"));
        }
        if self.socket_waiters.any() {
            return Err(Error::Overloaded("this process has no socket to spare"));
        }
        let Ok(slot) = self.in_flight.clone().try_acquire_owned() else {
            return Err(Error::Overloaded("too many calls to this provider are in flight"));
        };
        if !self.throttle.has_room_for_a_checkout() {
            return Err(Error::Overloaded("this provider's rate limit is used up"));
        }
        Ok(Admission(slot))
    }

    /// Makes the call once. No request is sent later than `timeout` after the time on its ticket.
    pub(crate) async fn call(&self, call: &ProviderCall, admission: Option<Admission>) -> Outcome {
        let began = Instant::now();
        let mut outcome = self.exchange(call, admission).await.unwrap_or_else(Outcome::NotSent);
        if let Outcome::Misconfigured(Decline { code, message }) = &mut outcome {
            // The message may quote our API key.
            *message = None;
            tracing::error!(
                provider = &*self.name,
                code = code.as_str(),
                "a provider refused our credentials or account"
            );
        }
        self.metrics.record(call.operation.into(), &outcome, began.elapsed());
        outcome
    }

    /// One page, for reconciliation.
    pub async fn transactions(&self, query: &TransactionQuery) -> Result<TransactionPage, Note> {
        let request = self.connector.transactions_request(query)?;
        self.throttle.wait_for_turn(Endpoint::LookUp).await;
        let response = outbound::send_with_limit(request, self.timeout, TRANSACTION_PAGE_LIMIT);
        let response = response.await.map_err(|error| Note::new(error.to_string()))?;
        if response.status() != 200 {
            return Err(Note::new(format!("HTTP {}", response.status())));
        }
        self.connector.read_transactions(query, &response)
    }

    pub(crate) fn summary(&self) -> ProviderSummary {
        ProviderSummary {
            name: self.name.clone(),
            kind: self.kind,
            paused: self.paused.load(Relaxed),
            down: self.health.is_down(),
            in_flight: self.max_in_flight - self.in_flight.available_permits(),
            max_in_flight: self.max_in_flight,
        }
    }

    /// A slow read of the database must not undo a newer one.
    pub(super) fn set_paused(&self, paused: bool, as_of: Instant) {
        let mut latest = self.paused_as_of.lock().unwrap_or_else(PoisonError::into_inner);
        if as_of >= *latest {
            *latest = as_of;
            self.paused.store(paused, Relaxed);
        }
    }

    /// Checks that the provider answers, and notes the result in [`Self::health`]. Probes are rare,
    /// so they skip the throttle. Returns false if this process had no socket to send one on.
    pub(super) async fn probe(&self, timeout: Duration) -> bool {
        let Ok(request) = self.connector.probe() else { return true };
        let limits =
            Limits { wait_for_socket: Duration::ZERO, ..Limits::new(timeout.min(self.timeout)) };
        let result = outbound::send_within(request, limits, None).await;
        self.health.note_result(&result);
        !matches!(result, Err(SendError::NoSocket(_)))
    }

    /// An error means that nothing was sent.
    async fn exchange(
        &self,
        call: &ProviderCall,
        admission: Option<Admission>,
    ) -> Result<Outcome, Note> {
        let endpoint = Endpoint::from(call.operation);
        let (request, read) = match self.connector_with(call.key).begin(call)? {
            Exchange::Send(request, read) => (request, read),
            Exchange::Done(outcome) => return Ok(outcome),
        };
        let slots = async {
            let look_up = match endpoint {
                Endpoint::LookUp => self.look_ups.acquire().await.ok(),
                _ => None,
            };
            self.throttle.wait_for_turn(endpoint).await;
            let slot = match admission {
                Some(admission) => Some(admission),
                None => self.in_flight.clone().acquire_owned().await.ok().map(Admission),
            };
            (look_up, slot)
        };
        // A call that is sent with little time left is likely to time out, and so to end unknown.
        let longest_wait = self.time_left(call).saturating_sub(self.timeout / 2);
        let _slots = (tokio::time::timeout(longest_wait, slots).await)
            .map_err(|_| Note::new("too many calls were waiting for this provider"))?;

        let mut next = match self.send(request, self.time_left(call)).await {
            Ok(response) => read(&response),
            Err(error @ (SendError::NotSent(_) | SendError::NoSocket(_))) => {
                return Err(Note::new(error.to_string()));
            }
            Err(error) => Err(Note::new(error.to_string())),
        };
        let mut has_followed_up = false;
        loop {
            next = match next {
                Ok(Exchange::Send(request, read)) => {
                    has_followed_up = true;
                    // If the time runs out here, `send` says so.
                    let _ = tokio::time::timeout(
                        self.time_left(call),
                        self.throttle.wait_for_turn(endpoint),
                    )
                    .await;
                    let response = self.send(request, self.time_left(call)).await;
                    response.map_err(|error| Note::new(error.to_string())).and_then(|it| read(&it))
                }
                // The first request may have moved money, even though this later one did nothing.
                Ok(Exchange::Done(
                    Outcome::Refused(Decline { code: why, .. })
                    | Outcome::Misconfigured(Decline { code: why, .. })
                    | Outcome::NotSent(why),
                )) if has_followed_up => Err(why),
                Ok(Exchange::Done(outcome)) => return Ok(outcome),
                Err(why) => return Ok(Outcome::Unknown(why)),
            }
        }
    }

    fn connector_with(&self, key: KeyDigest) -> &dyn Connector {
        let older = self.older_connectors.iter().find(|older| older.key() == key);
        &**older.filter(|_| key != self.connector.key()).unwrap_or(&self.connector)
    }

    fn time_left(&self, call: &ProviderCall) -> Duration {
        (call.ticket.at + self.timeout) - clock::now()
    }

    async fn send(&self, request: Request, timeout: Duration) -> Result<Response, SendError> {
        if timeout.is_zero() {
            return Err(SendError::NotSent("its time ran out before it was sent".into()));
        }
        self.health.note_send();
        let result =
            outbound::send_within(request, Limits::new(timeout), Some(&self.socket_waiters)).await;
        self.health.note_result(&result);
        result
    }
}
