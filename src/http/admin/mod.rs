//! The admin API, for operators and for Prometheus.

pub mod auth;
pub mod disputes;
pub mod monitoring;
pub mod payments;
pub mod providers;
pub mod reviews;
pub mod settlements;
pub mod shards;
pub mod timeline;
