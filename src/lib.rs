//! A payment gateway that never charges an order twice. `docs/architecture.md` is the map.

pub mod actors;
pub mod admin;
pub mod api;
pub mod books;
pub mod cli;
#[cfg(feature = "tools")]
mod dev {
    pub mod demo;
}
mod error;
pub mod events;
pub mod frontend;
pub mod gateway;
pub mod merchants;
pub mod metrics;
pub mod providers;
pub mod reviews;
pub mod server;
pub mod steps;
pub mod store;
