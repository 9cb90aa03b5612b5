//! Prometheus metrics. No label takes its value from a request.

pub mod activity;
mod backlog;
mod checkouts;
mod exposition;

pub use backlog::Backlog;
pub use checkouts::{CHECKOUTS, log_duplicates};
pub use exposition::exposition;
