//! Infrastructure for the gateway and its tools. It knows nothing of orders, routes or tables.

pub mod clock;
pub mod config;
pub mod database;
pub mod kafka;
pub mod logging;
pub mod outbound;
pub mod signing;
pub mod traces;
