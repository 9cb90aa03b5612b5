//! The merchant API: parse once, authenticate, hand over to the order's actor.

mod auth;
mod client_secret;
pub mod cors;
pub mod disputes;
pub mod events;
pub mod orders;
pub mod payments;
mod requests;
