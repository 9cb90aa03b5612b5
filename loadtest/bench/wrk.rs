//! One run of wrk.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use serde::Deserialize;

use crate::Options;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/loadtest/wrk/requests.lua");

/// What the script prints when it is done.
#[derive(Deserialize)]
pub struct Load {
    pub requests: u64,
    pub seconds: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    socket_errors: u64,
    pub statuses: BTreeMap<u16, u64>,
    /// Orders or refunds that were asked for; the last ones may be unanswered.
    pub begun: u64,
}

impl Load {
    /// Of the requests that were not refused.
    pub fn rate(&self) -> f64 {
        (self.requests - self.refused()) as f64 / self.seconds
    }

    pub fn refused(&self) -> u64 {
        self.statuses.get(&429).copied().unwrap_or(0)
    }

    pub fn check(&self, statuses: &[u16]) -> anyhow::Result<()> {
        ensure!(self.requests > 0, "nothing was answered");
        ensure!(self.socket_errors == 0, "{} requests got no answer", self.socket_errors);
        let expected = self.statuses.keys().all(|status| statuses.contains(status));
        ensure!(expected, "the statuses were {:?}, not only {statuses:?}", self.statuses);
        Ok(())
    }
}

/// One wrk thread can saturate two cores of server. Few threads also keep an order's clicks close together.
fn threads(options: &Options) -> u64 {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    (cores / 4).clamp(1, options.connections)
}

pub fn run(
    options: &Options,
    url: &str,
    pattern: &str,
    key: &str,
    paid: &Path,
) -> anyhow::Result<Load> {
    let output = Command::new("wrk")
        .arg(format!("--threads={}", threads(options)))
        .arg(format!("--connections={}", options.connections))
        .arg(format!("--duration={}s", options.seconds))
        .args(["--timeout=30s", "--script", SCRIPT, url, "--", pattern, key])
        .arg(rand::random::<u32>().to_string())
        .arg(paid)
        .output()
        .context("cannot run wrk; install it with your package manager")?;
    let complaints = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success() && complaints.is_empty(), "wrk failed: {complaints}");
    let report = String::from_utf8_lossy(&output.stdout);
    serde_json::from_str(report.lines().last().unwrap_or_default())
        .with_context(|| format!("wrk printed no report:\n{report}"))
}
