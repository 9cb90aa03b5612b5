//! Settlement and reconciliation. Both read the journal, so neither adds work to a checkout.
//! `docs/books.md` is their manual.

mod admin;
mod calendar;
mod commands;
mod daily;
mod differences;
mod fees;
mod listing;
mod matching;
mod progress;
mod queue;
mod reconciliation;
mod reports;
mod session;
mod settlement;
mod sheet;
mod totals;

pub use admin::admin_routes;
pub use commands::{ReconcileArgs, SettleArgs, reconcile, settle};
pub use daily::start;
pub use queue::{act, cases, open_reviews};

/// The statement of this name in `sql/books/`.
macro_rules! sql {
    ($name:literal) => {
        include_str!(concat!("../../sql/books/", $name, ".sql"))
    };
}
use sql;

/// One field of each item, as an array parameter.
fn column<'a, T, F>(items: &'a [T], field: impl Fn(&'a T) -> F) -> Vec<F> {
    items.iter().map(field).collect()
}

/// The same id for the same text.
fn digest(text: &str) -> uuid::Uuid {
    let mut bytes = [0; 16];
    bytes.copy_from_slice(&blake3::hash(text.as_bytes()).as_bytes()[..16]);
    uuid::Builder::from_custom_bytes(bytes).into_uuid()
}
