//! Erasing what orders say about a person, and pruning old orders. See `docs/retention.md`.

mod archive;
mod erase;
mod export;
mod prune;
mod verdict;

use std::sync::Arc;

use crate::actors::Orders;
use crate::books::Books;
use crate::store::Store;
pub use erase::Erasure;
pub use prune::Tally;

pub struct Retention {
    pub store: Arc<Store>,
    pub orders: Arc<Orders>,
    pub books: Arc<Books>,
}
