//! Everything that speaks HTTP to a client. `routes` lists the whole API.

mod admin;
mod body;
mod chunked;
mod client_socket;
mod health;
mod listener;
mod merchant;
pub mod metrics;
mod openapi;
pub mod pages;
mod params;
mod parts;
mod respond;
mod routes;
mod traces;
mod webhooks;

pub use listener::{Limits, Listener, ServerHandle};
pub use parts::Parts;
pub use routes::ServiceConfig;
