//! A click on an order that memory lacks is cheapest as a claim if the order is new, and as a read
//! if it is not, as after a restart. Either is safe; this chooses by how such clicks went lately.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// A lost claim costs about as much as this many needless reads.
const READS_PER_LOST_CLAIM: u8 = 2;
const MOST_READS_AHEAD: u8 = 64;

/// How many more may be read first and turn out to be new.
#[derive(Default)]
pub struct FirstClicks(AtomicU8);

impl FirstClicks {
    pub fn are_worth_a_read(&self) -> bool {
        self.0.load(Relaxed) > 0
    }

    /// An update that a race loses does no harm.
    pub fn note(&self, was_stored: bool) {
        let reads = self.0.load(Relaxed);
        let reads = if was_stored { reads + READS_PER_LOST_CLAIM } else { reads.saturating_sub(1) };
        self.0.store(reads.min(MOST_READS_AHEAD), Relaxed);
    }
}
