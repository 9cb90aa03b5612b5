//! The Kafka client. In a build without the `kafka` feature, `Broker::connect` always fails.

#[cfg(not(feature = "kafka"))]
mod absent;
#[cfg(feature = "kafka")]
mod broker;
#[cfg(feature = "kafka")]
mod consumer;

#[cfg(not(feature = "kafka"))]
pub use absent::Broker;
#[cfg(feature = "kafka")]
pub use broker::Broker;

/// Why a consumed record had no effect.
pub enum Unhandled {
    /// It is handled again, and its offset waits.
    ForNow(String),
    /// It goes to the dead-letter topic.
    ForGood(String),
}

/// A record's key, which keeps one order on one partition. No merchant's name has a colon.
pub fn order_key(merchant: &str, order_key: &str) -> String {
    format!("{merchant}:{order_key}")
}
