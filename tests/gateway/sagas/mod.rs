//! Steps, captures, refunds, and compensation that always finishes.

mod cancel;
mod capture;
mod challenge;
mod failures;
mod matrix;
mod refunds;
mod refusals;
mod review;
pub mod service;
mod steps;
