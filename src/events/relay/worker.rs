//! Delivers one endpoint's events: many orders at once, and each order's one after another.
//!
//! Sends run concurrently, but SQL statements run one at a time. So an order with an undelivered
//! event is always either in the window or parked, and the next page shows it as parked.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use payonce_core::RetryPolicy;
use tokio::sync::{Semaphore, watch};
use tokio::task::{JoinError, JoinHandle, JoinSet};
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use super::leases::Progress;
use super::parking::{Parking, Retry};
use super::window::Window;
use crate::error::Error;
use crate::events::endpoint::{Endpoint, Undelivered};
use crate::events::outbox::{Cursor, Entries, Entry, Page};
use crate::store::Connections;

const PAGE_SIZE: usize = 512;
/// No page is read while this many events are open, which bounds memory.
const MAX_OPEN_EVENTS: usize = 1024;
/// Retries have their own limit, so that orders which hang on every retry do not delay first tries.
const RETRIES_AT_ONCE: usize = 64;
/// How soon a retry that is due, or that an operator asked for, is noticed.
const TICK: Duration = Duration::from_millis(100);
/// How long sends in flight may take to finish when the endpoint is handed over.
const FINISH_TIMEOUT: Duration = Duration::from_secs(2);

/// After this many failures in a row the endpoint counts as down. It then gets a few events a
/// second, and its backlog stays in the journal instead of being parked order by order.
const DOWN_AFTER_FAILURES: u32 = 256;
const PROBES: usize = 8;
const PROBE_EVERY: Duration = Duration::from_secs(1);

/// Dropping a worker aborts its task.
pub struct Worker {
    pub endpoint: Arc<Endpoint>,
    latest_seen: Option<i64>,
    horizon: watch::Sender<i64>,
    cursor: watch::Receiver<Cursor>,
    finish: CancellationToken,
    task: JoinHandle<()>,
}

impl Worker {
    pub fn start(
        db: Rc<Connections>,
        endpoint: Arc<Endpoint>,
        policy: RetryPolicy,
        at: Cursor,
    ) -> Self {
        let (horizon, horizon_receiver) = watch::channel(0);
        let (cursor_sender, cursor) = watch::channel(at.clone());
        let finish = CancellationToken::new();
        let delivery = DeliveryLoop {
            first_try_slots: Arc::new(Semaphore::new(endpoint.deliveries_at_once())),
            parking: Parking { db: db.clone(), endpoint: endpoint.clone(), policy },
            endpoint: endpoint.clone(),
            db,
            horizon: horizon_receiver,
            cursor: cursor_sender,
            window: Window::after(at),
            is_behind: false,
            sending: JoinSet::new(),
            retrying: HashSet::new(),
            retried: Vec::new(),
            retry_at: Some(Instant::now()),
            first_tries: Throttle::default(),
            retries: Throttle::default(),
        };
        let task = actix::spawn(delivery.run(finish.clone()));
        Self { endpoint, latest_seen: None, horizon, cursor, finish, task }
    }

    /// Wakes the worker if its merchant's latest position has changed.
    pub fn wake_if_new(&mut self, latest: i64, horizon: i64) {
        if self.latest_seen.replace(latest) != Some(latest) {
            self.horizon.send_replace(horizon);
        }
    }

    /// Tells it to finish the sends in flight and stop.
    pub fn finish(&self) {
        self.finish.cancel();
    }

    pub fn progress(&self) -> Progress {
        let cursor = self.cursor.borrow().clone();
        Progress { endpoint: self.endpoint.id, cursor, is_finished: self.task.is_finished() }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct DeliveryLoop {
    db: Rc<Connections>,
    endpoint: Arc<Endpoint>,
    parking: Parking,
    horizon: watch::Receiver<i64>,
    cursor: watch::Sender<Cursor>,
    window: Window,
    /// There may be events below the horizon that have not been read.
    is_behind: bool,
    first_try_slots: Arc<Semaphore>,
    sending: JoinSet<(Try, Result<(), Undelivered>)>,
    /// Orders whose retry has started, and whose result is not recorded yet.
    retrying: HashSet<Arc<str>>,
    retried: Vec<(Retry, Option<Undelivered>)>,
    /// When to look for due retries. `None` while nothing is parked.
    retry_at: Option<Instant>,
    first_tries: Throttle,
    retries: Throttle,
}

enum Try {
    First(Arc<str>),
    Again(Retry),
}

impl DeliveryLoop {
    async fn run(mut self, finish: CancellationToken) {
        finish.run_until_cancelled(self.deliver()).await;
        let _ = tokio::time::timeout(FINISH_TIMEOUT, self.finish_sends()).await;
    }

    /// Ends only if a send panics. The next worker then starts from the cursor.
    async fn deliver(&mut self) -> Result<(), JoinError> {
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            while let Some(sent) = self.sending.try_join_next() {
                self.note_result(sent?);
            }
            if self.advance().await.is_err() {
                // The store has logged the error, and the next round repeats any failed write.
                tokio::time::sleep(TICK).await;
            } else if self.page_size().is_none() {
                tokio::select! {
                    Some(sent) = self.sending.join_next() => self.note_result(sent?),
                    Ok(()) = self.horizon.changed() => self.is_behind = true,
                    _ = tick.tick(), if self.is_behind || self.retry_at.is_some() => {}
                    else => return Ok(()),
                }
            }
        }
    }

    async fn finish_sends(&mut self) {
        while self.record().await.is_ok()
            && let Some(Ok(sent)) = self.sending.join_next().await
        {
            self.note_result(sent);
        }
    }

    async fn advance(&mut self) -> Result<(), Error> {
        self.record().await?;
        if self.retry_at.is_some_and(|at| at <= Instant::now()) {
            self.start_retries().await?;
        }
        match self.page_size() {
            Some(size) => self.read(size).await,
            None => Ok(()),
        }
    }

    async fn record(&mut self) -> Result<(), Error> {
        let to_park = self.window.to_park();
        if !to_park.is_empty() {
            self.parking.park(&to_park).await?;
            self.window.mark_parked();
            self.retry_at.get_or_insert_with(Instant::now);
        }
        if !self.retried.is_empty() {
            self.parking.record(&self.retried).await?;
            for (retry, _) in self.retried.drain(..) {
                self.retrying.remove(&retry.order);
            }
            self.retry_at = Some(Instant::now());
        }
        self.cursor.send_replace(self.window.cursor().clone());
        Ok(())
    }

    /// `None` while no page is to be read.
    fn page_size(&self) -> Option<usize> {
        let may_read = self.is_behind && self.window.len() < MAX_OPEN_EVENTS;
        self.first_tries.allowance(PAGE_SIZE).filter(|_| may_read)
    }

    async fn read(&mut self, size: usize) -> Result<(), Error> {
        let page = Page {
            merchant: &self.endpoint.merchant,
            after: self.window.read_to(),
            horizon: *self.horizon.borrow_and_update(),
            size: size as i64,
            endpoint: Some(self.endpoint.id),
        };
        let Entries { entries, is_full } = page.read(&self.db).await?;
        self.first_tries.mark_used();
        self.is_behind = is_full;
        for entry in entries {
            if let Some(entry) = self.window.admit(entry) {
                self.send(entry);
            }
        }
        // Events of parked orders were not sent, so nothing else would wake us to record them.
        self.record().await
    }

    async fn start_retries(&mut self) -> Result<(), Error> {
        let free = RETRIES_AT_ONCE - self.retrying.len();
        self.retry_at = Some(Instant::now() + TICK);
        let Some(limit @ 1..) = self.retries.allowance(free) else { return Ok(()) };
        let busy: Vec<&str> = self.retrying.iter().map(|order| &**order).collect();
        let due = self.parking.due(&busy, limit as i64).await?;
        self.retries.mark_used();
        if due.is_empty() && self.parking.is_empty().await? {
            self.retry_at = None;
        }
        for retry in due {
            match retry {
                Some(retry) => self.send_again(retry),
                None => self.retry_at = Some(Instant::now()),
            }
        }
        Ok(())
    }

    fn send(&mut self, Entry { cursor, json, .. }: Entry) {
        let (endpoint, slots) = (self.endpoint.clone(), self.first_try_slots.clone());
        self.sending.spawn(async move {
            let _slot = slots.acquire().await;
            // Boxed, so that the many tasks that wait for a slot stay small.
            let result = Box::pin(endpoint.deliver(&cursor.order_key, json)).await;
            (Try::First(cursor.order_key), result)
        });
    }

    fn send_again(&mut self, retry: Retry) {
        let endpoint = self.endpoint.clone();
        self.retrying.insert(retry.order.clone());
        self.sending.spawn(async move {
            let result = endpoint.deliver(&retry.order, retry.event.clone()).await;
            (Try::Again(retry), result)
        });
    }

    fn note_result(&mut self, (tried, result): (Try, Result<(), Undelivered>)) {
        if result.is_ok() {
            (self.first_tries.failures, self.retries.failures) = (0, 0);
        }
        match (tried, result) {
            (Try::First(order), Ok(())) => {
                if let Some(next) = self.window.delivered(&order) {
                    self.send(next);
                }
            }
            (Try::First(order), Err(failure)) => {
                if self.first_tries.failures == 0 {
                    let Endpoint { merchant, label, .. } = &*self.endpoint;
                    let error = &failure.error;
                    tracing::warn!(merchant, endpoint = label, %error, "an event was not delivered");
                }
                self.first_tries.failures = self.first_tries.failures.saturating_add(1);
                self.window.failed(order, failure);
            }
            (Try::Again(retry), result) => {
                self.retries.failures =
                    self.retries.failures.saturating_add(result.is_err().into());
                self.retried.push((retry, result.err()));
            }
        }
    }
}

/// Limits first tries, or retries, to a few probes a second while the endpoint seems to be down.
#[derive(Default)]
struct Throttle {
    /// Failures since the endpoint last accepted an event.
    failures: u32,
    last_used: Option<Instant>,
}

impl Throttle {
    /// How many of `wanted` may start now.
    fn allowance(&self, wanted: usize) -> Option<usize> {
        if self.failures < DOWN_AFTER_FAILURES {
            return Some(wanted);
        }
        self.last_used.is_none_or(|at| at.elapsed() >= PROBE_EVERY).then_some(wanted.min(PROBES))
    }

    fn mark_used(&mut self) {
        self.last_used = Some(Instant::now());
    }
}
