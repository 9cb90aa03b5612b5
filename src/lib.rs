//! A payment gateway that never charges an order twice. `docs/architecture.md` is the map.

pub mod config;
pub mod dev;
pub mod domain;
pub mod local_postgres;
pub mod outbound;
pub mod sandbox;
pub mod signing;
pub mod storm;
