//! Runs the gateway's own payment rules in virtual time, through seeded histories of faults.
//! `docs/simulation.md` says what is modelled and what is checked.

mod checker;
mod clients;
mod dashboard;
mod forgetting;
mod history;
mod network;
mod operator;
mod personal;
mod process;
mod provider;
mod reach;
pub mod scenario;
mod services;
pub mod store;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use history::History;
pub use reach::Reach;

/// A promise that did not hold.
#[derive(Debug)]
pub struct Broken {
    pub seed: u64,
    pub why: String,
}

/// Runs one history, counting what it reaches and, if asked, telling it line by line.
pub fn run(seed: u64, reach: &mut Reach, trace: Option<&mut String>) -> Result<(), Broken> {
    catch_unwind(AssertUnwindSafe(|| History::new(seed, reach, trace).run())).map_err(|panic| {
        let why = panic.downcast_ref::<String>().map(String::as_str);
        Broken { seed, why: why.or(panic.downcast_ref().copied()).unwrap_or("a panic").into() }
    })
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, why } = self;
        write!(f, "seed {seed}: {why}\n  cargo run -p payonce-simulator -- --replay {seed}")
    }
}
