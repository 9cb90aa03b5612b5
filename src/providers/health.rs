//! A provider that is plainly down pauses itself: it has answered none of our last calls, nor a
//! probe. Any answer below 500 resets the count, so declines and occasional lost replies never pause
//! it. Calls for which this process had no socket are not counted as failures.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use payonce_platform::outbound::{Response, SendError};

use super::Provider;

const TICK: Duration = Duration::from_millis(100);
/// This many unanswered calls trigger a probe. Fewer may be bad luck.
const SUSPICIOUS_CALLS: u32 = 5;
/// Probe after this long without an answer. Hanging calls would take the whole timeout to fail, and
/// each would lock its order.
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const BETWEEN_PROBES: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct Health {
    answers: AtomicU64,
    sent_since_answer: AtomicU32,
    failed_since_answer: AtomicU32,
    down: AtomicBool,
}

impl Health {
    pub fn is_down(&self) -> bool {
        self.down.load(Relaxed)
    }

    pub fn note_send(&self) {
        self.sent_since_answer.fetch_add(1, Relaxed);
    }

    pub fn note_result(&self, result: &Result<Response, SendError>) {
        match result {
            Ok(response) if !response.status().is_server_error() => self.note_answer(),
            Err(SendError::NoSocket(_)) => {}
            _ => drop(self.failed_since_answer.fetch_add(1, Relaxed)),
        }
    }

    fn note_answer(&self) {
        self.answers.fetch_add(1, Relaxed);
        self.sent_since_answer.store(0, Relaxed);
        self.failed_since_answer.store(0, Relaxed);
        self.down.store(false, Relaxed);
    }
}

pub async fn watch(provider: Arc<Provider>) {
    let (health, name) = (&provider.health, &*provider.name);
    let (mut last_answers, mut silent_since, mut was_down) = (0, Instant::now(), false);
    loop {
        provider.metrics.set_gauges(&provider.summary());
        tokio::time::sleep(if was_down { BETWEEN_PROBES } else { TICK }).await;
        let answers = health.answers.load(Relaxed);
        if answers != last_answers || health.sent_since_answer.load(Relaxed) < SUSPICIOUS_CALLS {
            (last_answers, silent_since) = (answers, Instant::now());
        }
        let is_suspect = health.is_down()
            || health.failed_since_answer.load(Relaxed) >= SUSPICIOUS_CALLS
            || silent_since.elapsed() >= SUSPICIOUS_SILENCE;
        if is_suspect && provider.probe(PROBE_TIMEOUT).await {
            health.down.store(health.answers.load(Relaxed) == answers, Relaxed);
        }
        match (was_down, health.is_down()) {
            (false, true) => tracing::warn!(provider = name, "a provider is down, and paused"),
            (true, false) => tracing::info!(provider = name, "a provider is up again"),
            _ => {}
        }
        was_down = health.is_down();
    }
}
