//! Settlement and reconciliation. Both read the journal, so neither adds work to a checkout.
//! `docs/books.md` is their manual.

mod calendar;
mod cases;
mod csv_file;
mod daily;
mod differences;
mod fees;
mod histories;
mod listing;
mod matching;
mod mismatch;
mod progress;
mod reconciliation;
pub mod reports;
mod retention;
mod session;
mod settlement;
mod statement;
mod totals;

use std::sync::Arc;

use payonce_platform::config::Config;

use crate::actors::Orders;
use crate::merchants::Merchants;
use crate::providers::Providers;
use crate::store::Store;
pub use calendar::{Period, day_of};
pub use csv_file::CsvFile;
pub use daily::start;
pub use differences::Difference;
pub use progress::Progress;
pub use retention::StoredDifference;
pub use session::{Session, failed};
pub use settlement::Settler;
pub use totals::{Line, Settlement};

pub struct Books {
    pub config: Arc<Config>,
    pub store: Arc<Store>,
    pub providers: Arc<Providers>,
    /// This and `orders` make an order look its payment up when the provider's list disagrees.
    pub merchants: Arc<Merchants>,
    pub orders: Arc<Orders>,
}

/// One field of each item, as an array parameter.
fn column<'a, T, F>(items: &'a [T], field: impl Fn(&'a T) -> F) -> Vec<F> {
    items.iter().map(field).collect()
}

/// Hashes the text to a UUID, so that every run derives the same id.
fn digest(text: &str) -> uuid::Uuid {
    let mut bytes = [0; 16];
    bytes.copy_from_slice(&blake3::hash(text.as_bytes()).as_bytes()[..16]);
    uuid::Builder::from_custom_bytes(bytes).into_uuid()
}
