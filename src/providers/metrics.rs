//! Metrics of calls to providers. Labels are configured names and fixed words, never a provider's.

use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use payonce_core::{Outcome, ProviderName, ProviderStatus};
use prometheus::{
    Histogram, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, register_histogram_vec,
    register_int_counter_vec, register_int_gauge_vec,
};
use strum::EnumCount;

use super::provider::ProviderSummary;
use super::throttle::Endpoint;

const OUTCOMES: [&str; 7] =
    ["ok", "declined", "not_found", "refused", "misconfigured", "not_sent", "unknown"];

static FAMILIES: LazyLock<Families> =
    LazyLock::new(|| Families::register().expect("metric names are valid and unique"));

struct Families {
    calls: IntCounterVec,
    seconds: HistogramVec,
    in_flight: IntGaugeVec,
    paused: IntGaugeVec,
    down: IntGaugeVec,
}

impl Families {
    fn register() -> prometheus::Result<Self> {
        let gauge = |name, help| register_int_gauge_vec!(name, help, &["provider"]);
        Ok(Self {
            calls: register_int_counter_vec!(
                "payonce_provider_calls_total",
                "Calls to providers, by what came of them.",
                &["provider", "operation", "outcome"]
            )?,
            seconds: register_histogram_vec!(
                "payonce_provider_call_seconds",
                "Time for a call to a provider, its wait for a turn included.",
                &["provider", "operation"],
                vec![0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0]
            )?,
            in_flight: gauge("payonce_provider_in_flight", "Calls in flight.")?,
            paused: gauge("payonce_provider_paused", "1 while an operator has paused it.")?,
            down: gauge("payonce_provider_down", "1 while it has paused itself.")?,
        })
    }
}

/// One provider's series. Each is cached, since looking one up hashes its labels under a lock.
pub struct Metrics {
    provider: ProviderName,
    calls: [[OnceLock<IntCounter>; OUTCOMES.len()]; Endpoint::COUNT],
    seconds: [OnceLock<Histogram>; Endpoint::COUNT],
}

impl Metrics {
    pub fn new(provider: ProviderName) -> Self {
        Self { provider, calls: Default::default(), seconds: Default::default() }
    }

    pub fn record(&self, endpoint: Endpoint, outcome: &Outcome, took: Duration) {
        let index = match outcome {
            Outcome::Seen(seen) => {
                matches!(seen.status, ProviderStatus::Declined(_) | ProviderStatus::Failing(_))
                    .into()
            }
            Outcome::NotFound => 2,
            Outcome::Refused(_) => 3,
            Outcome::Misconfigured(_) => 4,
            Outcome::NotSent(_) => 5,
            Outcome::Unknown(_) => 6,
        };
        let labels = [&*self.provider, endpoint.into(), OUTCOMES[index]];
        let calls = &self.calls[endpoint as usize][index];
        calls.get_or_init(|| FAMILIES.calls.with_label_values(&labels)).inc();
        let seconds = &self.seconds[endpoint as usize];
        let seconds = seconds.get_or_init(|| FAMILIES.seconds.with_label_values(&labels[..2]));
        seconds.observe(took.as_secs_f64());
    }

    pub fn set_gauges(&self, summary: &ProviderSummary) {
        let set = |gauge: &IntGaugeVec, to| gauge.with_label_values(&[&*self.provider]).set(to);
        set(&FAMILIES.in_flight, summary.in_flight as i64);
        set(&FAMILIES.paused, summary.paused.into());
        set(&FAMILIES.down, summary.down.into());
    }
}
