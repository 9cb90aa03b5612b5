//! How merchants' steps answer.

use std::sync::LazyLock;
use std::time::Instant;

use payonce_core::{StepCall, StepOutcome};
use prometheus::{HistogramVec, register_histogram_vec};

static SECONDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    let labels = ["step", "action", "outcome"];
    let buckets = vec![0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];
    register_histogram_vec!("payonce_step_call_seconds", "Calls to steps.", &labels, buckets)
        .expect("metric names are valid and unique")
});

pub fn record(call: &StepCall, outcome: &StepOutcome, began: Instant) {
    let label = match outcome {
        StepOutcome::Done => "done",
        StepOutcome::Accepted => "accepted",
        StepOutcome::Refused(_) => "refused",
        StepOutcome::NotSent(_) | StepOutcome::HeldBack(_) => "not_sent",
        StepOutcome::Unknown(_) => "unknown",
    };
    let labels = [&*call.plan().name, call.action.into(), label];
    SECONDS.with_label_values(&labels).observe(began.elapsed().as_secs_f64());
}
