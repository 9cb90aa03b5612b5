//! Roughly how many bytes an order takes in memory, so that a cache can be bounded in bytes.

use crate::{Attempt, Order, Refund, Step, Terms};

/// Ids, keys and other short texts, each in an allocation of its own.
const SMALL_PARTS: usize = 400;

impl Order {
    pub fn footprint(&self) -> usize {
        let attempts: usize = self.attempts.iter().map(|attempt| attempt.footprint()).sum();
        SMALL_PARTS
            + self.id.as_str().len()
            + self.agreed_terms().map_or(0, Terms::footprint)
            + attempts
    }
}

impl Attempt {
    fn footprint(&self) -> usize {
        let refunds = self.tender.refunds.iter().map(|refund| {
            let metadata =
                refund.request.as_ref().map_or(0, |request| request.metadata.as_str().len());
            size_of::<Refund>() + SMALL_PARTS + metadata
        });
        size_of::<Self>()
            + SMALL_PARTS
            + self.checkout.key.as_str().len()
            + self.checkout.return_url.as_deref().map_or(0, str::len)
            + self.terms.footprint()
            + self.steps.len() * size_of::<Step>()
            + (self.captures.len() + self.tender.disputes.len()) * SMALL_PARTS
            + refunds.sum::<usize>()
    }
}

impl Terms {
    fn footprint(&self) -> usize {
        self.metadata.as_str().len() + self.description.as_deref().map_or(0, str::len)
    }
}
