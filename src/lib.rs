//! A payment gateway that never charges an order twice. `docs/architecture.md` is the map.

pub mod actors;
pub mod admin;
pub mod api;
pub mod books;
pub mod cli;
pub mod dev;
mod error;
pub mod events;
pub mod frontend;
pub mod gateway;
pub mod local_postgres;
pub mod merchants;
pub mod metrics;
pub mod providers;
pub mod reviews;
pub mod sandbox;
pub mod server;
pub mod steps;
pub mod store;
pub mod storm;
pub mod tune;
