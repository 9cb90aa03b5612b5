//! What a storm measured and found, for people and as JSON.

use std::collections::BTreeMap;
use std::fmt;

use indicatif::HumanCount;
use serde::Serialize;

use super::Args;
use super::clicks::Tally;
use super::plan::{Keys, Plan};
use super::verdict::{Findings, Verdict};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub order_prefix: String,
    pub orders: u32,
    pub clicks_per_order: u32,
    pub keys: Keys,
    pub seed: u64,
    pub shop: bool,
    pub unprotected: bool,
    /// Fewer than planned if the gateway stopped answering.
    pub clicks: u64,
    pub seconds: f64,
    pub clicks_per_second: f64,
    pub orders_per_second: f64,
    pub latency_ms: Latency,
    pub answers: BTreeMap<String, u64>,
    pub retries: BTreeMap<String, u64>,
    #[serde(flatten)]
    pub findings: Findings,
}

/// From a click to its last answer, retries included.
#[derive(Debug, Serialize)]
pub struct Latency {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

impl Report {
    pub(super) fn new(args: &Args, plan: &Plan, tally: Tally, findings: Findings) -> Self {
        let (clicks, seconds) = (tally.answers.values().sum::<u64>(), tally.elapsed.as_secs_f64());
        let [p50, p90, p99, p999, max] = [0.5, 0.9, 0.99, 0.999, 1.0]
            .map(|quantile| tally.latency_micros.value_at_quantile(quantile) as f64 / 1000.0);
        Self {
            order_prefix: plan.prefix.clone(),
            orders: args.orders,
            clicks_per_order: args.clicks,
            keys: args.keys,
            seed: args.seed,
            shop: args.shop,
            unprotected: args.unprotected,
            clicks,
            seconds,
            clicks_per_second: clicks as f64 / seconds,
            orders_per_second: (findings.paid + findings.failed) as f64 / seconds,
            latency_ms: Latency { p50, p90, p99, p999, max },
            answers: tally.answers,
            retries: tally.retries,
            findings,
        }
    }

    fn conclusion(&self) -> &'static str {
        match self.findings.verdict {
            Verdict::Proven if self.shop => {
                "PROVEN: one charge for each paid order, none for the others, and the shop agrees."
            }
            Verdict::Proven => "PROVEN: one charge for each paid order, and none for the others.",
            Verdict::Violated if self.unprotected => {
                "VIOLATED, as expected: this is what the clicks do without the gateway."
            }
            _ if self.findings.authorizations == 0 && self.findings.paid > 0 => {
                "VIOLATED: this sandbox saw none of the payments. Is it the merchant's provider?"
            }
            Verdict::Violated => "VIOLATED: see above.",
            Verdict::Inconclusive if self.findings.authorizations == 0 => {
                "NOT PROVEN: no payment reached this sandbox."
            }
            Verdict::Inconclusive => "NOT PROVEN: no violation, but some orders did not settle.",
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { findings, clicks_per_order, keys, order_prefix, seconds, .. } = self;
        let Latency { p50, p90, p99, p999, max } = self.latency_ms;
        let orders = HumanCount(self.orders.into());
        writeln!(
            f,
            "{orders} orders × {clicks_per_order} clicks, {keys} keys ({order_prefix}*)\n"
        )?;
        writeln!(
            f,
            "Throughput  {} clicks in {seconds:.1} s: {} clicks/s, {} orders/s",
            HumanCount(self.clicks),
            HumanCount(self.clicks_per_second as u64),
            HumanCount(self.orders_per_second as u64),
        )?;
        writeln!(
            f,
            "Latency     p50 {p50:.1} ms, p90 {p90:.1} ms, p99 {p99:.1} ms, p99.9 {p999:.1} ms, max {max:.1} ms"
        )?;
        section(f, "Answers", &self.answers)?;
        section(f, "Sent again after", &self.retries)?;
        let outcomes = [
            ("paid", &findings.paid),
            ("failed", &findings.failed),
            ("unsettled", &findings.unsettled),
            ("authorizations in the provider's ledger", &findings.authorizations),
        ];
        section(f, "Orders", outcomes)?;
        section(f, "Violations", &findings.violations)?;
        findings.examples.iter().try_for_each(|example| writeln!(f, "  {example}"))?;
        writeln!(f, "\n{}", self.conclusion())
    }
}

fn section<'a>(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    rows: impl IntoIterator<Item = (impl fmt::Display, &'a u64)>,
) -> fmt::Result {
    for (row, (label, count)) in rows.into_iter().enumerate() {
        if row == 0 {
            writeln!(f, "\n{title}")?;
        }
        writeln!(f, "{:>11} {label}", HumanCount(*count).to_string())?;
    }
    Ok(())
}
