//! Whether a click on an order that is not in memory reads it before claiming it. Both are safe.
//! Claiming first is cheaper for a new order, and reading first for a stored one, as after a restart.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// A lost claim costs about as much as this many needless reads.
const READS_PER_LOST_CLAIM: u8 = 2;
const LARGEST_BUDGET: u8 = 64;

/// The budget for reading before claiming: +2 when the order existed, −1 when it did not.
#[derive(Default)]
pub struct ReadBeforeClaim(AtomicU8);

impl ReadBeforeClaim {
    pub fn pays_off(&self) -> bool {
        self.0.load(Relaxed) > 0
    }

    /// A race may lose an update, which does no harm.
    pub fn note(&self, existed: bool) {
        let budget = self.0.load(Relaxed);
        let budget = if existed { budget + READS_PER_LOST_CLAIM } else { budget.saturating_sub(1) };
        self.0.store(budget.min(LARGEST_BUDGET), Relaxed);
    }
}
