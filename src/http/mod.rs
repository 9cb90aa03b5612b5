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

pub use actix_web::dev::ServerHandle;
pub use actix_web::web::ServiceConfig;
pub use listener::{Limits, Listener};
pub use parts::Parts;
