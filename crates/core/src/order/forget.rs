//! Erasing what an order says about a person, and pruning its history.

use std::sync::Arc;

use crate::{
    Amount, Attempt, Awaited, Currency, Details, Draft, Metadata, Order, OrderTerms, PaymentId,
    Refund, Rejection,
};

/// All that is kept of a pruned order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pruned {
    /// It can still be paid, under a new key.
    Open,
    Paid {
        payment: PaymentId,
        amount: Amount,
        currency: Currency,
    },
    Cancelled,
}

impl Order {
    /// It has no work ahead, and no case in the review queue.
    pub fn is_at_rest(&self) -> bool {
        self.attempts.iter().all(|attempt| {
            (attempt.has_completed() || attempt.has_ended())
                && attempt.due_at.is_none()
                && attempt.review.is_none()
        })
    }

    /// What would be left of it. Pruning takes the order's next version, like any change.
    pub fn after_pruning(&self) -> Option<Self> {
        if !self.exists() || self.pruned.is_some() || !self.is_at_rest() {
            return None;
        }
        let pruned = match self.live_attempt() {
            _ if self.is_cancelled() => Pruned::Cancelled,
            Some(Attempt { id, terms, .. }) => Pruned::Paid {
                payment: *id,
                amount: terms.amount,
                currency: terms.currency.clone(),
            },
            None => Pruned::Open,
        };
        let (version, sequence) = (self.version + 1, self.sequence);
        Some(Self { version, sequence, pruned: Some(pruned), ..Self::new(self.id.clone()) })
    }

    /// Why the order has nothing to show, if so.
    pub fn require_history(&self) -> Result<(), Rejection> {
        match self.pruned {
            Some(_) => Err(Rejection::Pruned("order")),
            None if !self.exists() => Err(Rejection::NotFound("order")),
            None => Ok(()),
        }
    }

    pub fn require_erasable(&self) -> Result<(), Rejection> {
        self.require_history()?;
        if !self.is_at_rest() {
            return Err(Rejection::InvalidState(
                "this order has work ahead or a case in review; erase it once that has ended",
            ));
        }
        Ok(())
    }
}

impl Draft<'_> {
    pub(crate) fn erase(&mut self) -> Result<Awaited, Rejection> {
        self.order.require_erasable()?;
        self.order.order_terms.iter_mut().for_each(|terms| Arc::make_mut(terms).erase());
        self.order.attempts.iter_mut().for_each(|attempt| Arc::make_mut(attempt).erase());
        Ok(Awaited::Order)
    }
}

impl OrderTerms {
    fn erase(&mut self) {
        self.terms = self.terms.take().map(|terms| terms.with_details(Details::default()));
        (self.details_version, self.cancel_details_version) = (None, None);
        (self.cancel_reason, self.is_erased) = (None, true);
    }
}

impl Attempt {
    fn erase(&mut self) {
        self.terms = self.terms.clone().with_details(Details::default());
        self.details_version = None;
        (self.checkout.return_url, self.checkout.is_erased) = (None, true);
        let captures = self.captures.iter_mut().filter_map(|request| request.answer.as_mut());
        captures.chain(&mut self.answer).for_each(|answer| answer.verbatim = None);
        self.tender.refunds.iter_mut().for_each(|refund| Arc::make_mut(refund).erase());
    }
}

impl Refund {
    fn erase(&mut self) {
        self.details_version = None;
        if let Some(asked) = &mut self.request {
            (asked.reason, asked.metadata, asked.is_erased) = (None, Metadata::default(), true);
        }
        self.answer.iter_mut().for_each(|answer| answer.verbatim = None);
    }
}
