//! A payment gateway that never charges an order twice. `docs/architecture.md` is the map.

/// The statement of this name in `sql/`.
macro_rules! sql {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/sql/", $name, ".sql"))
    };
}

mod actors;
mod app;
mod books;
mod case;
pub mod cli;
mod error;
mod events;
mod http;
mod json;
mod merchants;
pub mod providers;
mod retention;
mod reviews;
mod steps;
pub mod store;
