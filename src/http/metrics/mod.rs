//! Prometheus metrics. No label takes its value from a request.

pub mod activity;
mod checkouts;
mod exposition;

pub use checkouts::{CHECKOUTS, log_duplicates};
pub use exposition::exposition;
