//! How checkout requests were answered.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use prometheus::{Histogram, IntCounter, register_histogram, register_int_counter_vec};

use crate::actors::Answered;
use crate::error::Error;

const DUPLICATE_LOG_INTERVAL: Duration = Duration::from_secs(10);

pub static CHECKOUTS: LazyLock<Checkouts> =
    LazyLock::new(|| Checkouts::register().expect("metric names are valid and unique"));

pub struct Checkouts {
    pub paid: IntCounter,
    pub failed: IntCounter,
    pub pending: IntCounter,
    /// The same key again.
    pub replayed: IntCounter,
    /// Another key for an order that is in progress or paid.
    pub turned_away: IntCounter,
    pub shed: IntCounter,
    pub refused: IntCounter,
    /// Of the requests that began an attempt.
    pub seconds: Histogram,
}

impl Checkouts {
    fn register() -> prometheus::Result<Self> {
        let total = register_int_counter_vec!(
            "payonce_checkouts_total",
            "Checkout requests, by answer.",
            &["result"]
        )?;
        let buckets =
            vec![0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
        let counter = |result| total.with_label_values(&[result]);
        Ok(Self {
            paid: counter("paid"),
            failed: counter("failed"),
            pending: counter("pending"),
            replayed: counter("replayed"),
            turned_away: counter("turned_away"),
            shed: counter("shed"),
            refused: counter("refused"),
            seconds: register_histogram!(
                "payonce_checkout_seconds",
                "Time to answer a checkout that began an attempt.",
                buckets
            )?,
        })
    }

    pub fn record(&self, result: &Result<Answered, Error>, began: Instant) {
        let counter = match result {
            Ok(answered) if answered.replayed => &self.replayed,
            Ok(answered) => {
                self.seconds.observe(began.elapsed().as_secs_f64());
                match answered.reply.answer.status {
                    200 => &self.paid,
                    202 => &self.pending,
                    _ => &self.failed,
                }
            }
            Err(Error::Rejected(rejection)) if rejection.winner().is_some() => &self.turned_away,
            Err(error) if error.is_temporary() => &self.shed,
            Err(_) => &self.refused,
        };
        counter.inc();
    }
}

/// Duplicates are counted and not logged one by one, so that a storm cannot flood the log.
pub async fn log_duplicates() {
    let mut logged = (0, 0);
    loop {
        tokio::time::sleep(DUPLICATE_LOG_INTERVAL).await;
        let seen = (CHECKOUTS.replayed.get(), CHECKOUTS.turned_away.get());
        if seen != logged {
            let (replayed, turned_away) = (seen.0 - logged.0, seen.1 - logged.1);
            tracing::info!(replayed, turnedAway = turned_away, "duplicate clicks stopped");
        }
        logged = seen;
    }
}
