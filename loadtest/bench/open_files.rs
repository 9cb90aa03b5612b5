//! Fits a workload's connections to the limit on open files, which the gateway inherits.
//! `docs/limits.md` says how the gateway divides it.

use anyhow::ensure;
use rlimit::Resource;

/// The share of the limit that one merchant can fill with orders in progress.
pub const ORDERS_SHARE: f64 = 0.25;
/// The share that can be open connections, if some of their orders may be refused.
pub const CONNECTIONS_SHARE: f64 = 0.375;
/// Below this limit, the files that the gateway reserves for itself make those shares smaller.
const MIN_LIMIT: u64 = 4096;

/// Returns `wanted`, or fewer with a note that names the limit that `wanted` needs.
pub fn fit(wanted: u64, share: f64) -> anyhow::Result<u64> {
    let limit = Resource::NOFILE.get_soft()?;
    let needed = (wanted as f64 / share).ceil() as u64;
    if needed <= limit {
        return Ok(wanted);
    }
    let advice =
        format!("{wanted} connections need `ulimit -Hn` to be {needed}, and it is {limit}");
    ensure!(limit >= MIN_LIMIT, advice);
    let fewer = (limit as f64 * share) as u64;
    eprintln!("  {advice}; using {fewer}");
    Ok(fewer)
}
