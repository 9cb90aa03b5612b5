//! The last few minutes of checkouts, so that the console's charts are full when it opens.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use prometheus::core::Metric;
use serde::Serialize;
use tokio::time::MissedTickBehavior;

use super::checkouts::{CHECKOUTS, Checkouts};

const INTERVAL: Duration = Duration::from_secs(1);
const SAMPLES_KEPT: usize = 180;

static SAMPLES: Mutex<VecDeque<Sample>> = Mutex::new(VecDeque::new());

/// Checkout requests by answer, as totals or as rates per second.
type Counts = BTreeMap<&'static str, f64>;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    at: Timestamp,
    #[serde(flatten)]
    rates: Counts,
    p50_seconds: Option<f64>,
    p99_seconds: Option<f64>,
}

/// A histogram bucket's upper bound, and how many values are at or below it.
type Bucket = (f64, u64);

/// Oldest first.
pub fn samples() -> VecDeque<Sample> {
    SAMPLES.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

pub async fn keep_sampling() {
    let mut ticks = tokio::time::interval(INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks.tick().await;
    let (mut then, mut counts_then, mut buckets_then) = (Instant::now(), totals(), buckets());
    loop {
        ticks.tick().await;
        let (now, counts, buckets) = (Instant::now(), totals(), buckets());
        let recent = buckets.iter().zip(&buckets_then).map(|(new, old)| (new.0, new.1 - old.1));
        let recent: Vec<Bucket> = recent.collect();
        let rate = |name| (counts[name] - counts_then[name]) / (now - then).as_secs_f64();
        let sample = Sample {
            at: payonce_platform::clock::timestamp(),
            rates: counts.keys().map(|&name| (name, rate(name))).collect(),
            p50_seconds: quantile(&recent, 0.5),
            p99_seconds: quantile(&recent, 0.99),
        };
        (then, counts_then, buckets_then) = (now, counts, buckets);

        let mut samples = SAMPLES.lock().unwrap_or_else(PoisonError::into_inner);
        if samples.len() == SAMPLES_KEPT {
            samples.pop_front();
        }
        samples.push_back(sample);
    }
}

/// Since this process started.
pub fn totals() -> Counts {
    let Checkouts { paid, failed, pending, replayed, turned_away, shed, .. } = &*CHECKOUTS;
    let names = ["paid", "failed", "pending", "replayed", "turnedAway", "shed"];
    let counts = [paid, failed, pending, replayed, turned_away, shed].map(|it| it.get() as f64);
    names.into_iter().zip(counts).collect()
}

fn buckets() -> Vec<Bucket> {
    let metric = CHECKOUTS.seconds.metric();
    let histogram = metric.get_histogram();
    let bounded = histogram.get_bucket().iter().map(|it| (it.upper_bound(), it.cumulative_count()));
    bounded.chain([(f64::INFINITY, histogram.get_sample_count())]).collect()
}

/// Interpolates within a bucket, as Prometheus does, so that both show one figure.
fn quantile(buckets: &[Bucket], quantile: f64) -> Option<f64> {
    let rank = quantile * buckets.last().filter(|all| all.1 > 0)?.1 as f64;
    let place = buckets.iter().position(|bucket| bucket.1 as f64 >= rank)?;
    let (low, below) = place.checked_sub(1).map_or((0.0, 0), |before| buckets[before]);
    let (high, within) = (buckets[place].0, buckets[place].1 - below);
    let share = (rank - below as f64) / within as f64;
    Some(if high.is_finite() { low + (high - low) * share } else { low })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_lies_within_its_bucket() {
        let of = |counts: [u64; 3], share| {
            let buckets: Vec<_> = [1.0, 3.0, f64::INFINITY].into_iter().zip(counts).collect();
            quantile(&buckets, share)
        };
        assert_eq!(of([0, 0, 0], 0.5), None);
        assert_eq!(of([4, 4, 4], 0.5), Some(0.5));
        assert_eq!(of([2, 6, 8], 0.5), Some(2.0));
        assert_eq!(of([2, 6, 8], 0.99), Some(3.0));
    }
}
