//! The provider's books: when faults stop, ours equal them, or a case says where they differ.

use payonce_core::Attempt;

use super::Checker;
use crate::provider::{Ledger, Payment};

impl Checker {
    pub fn books_agree(&self, attempt: &Attempt, ledger: &Ledger) -> bool {
        let tender = &attempt.tender;
        let payment = ledger.payment(attempt.id);
        [tender.captured(), tender.refunded(), tender.disputed()]
            == payment.map(Payment::books).unwrap_or_default()
            && tender.disputes.len() == payment.map_or(0, |it| it.disputes.len())
    }

    /// After the calm, with no operator's help.
    pub fn check_books(&self, ledger: &Ledger) {
        for attempt in self.orders.iter().chain(&self.pruned).flat_map(|order| &order.attempts) {
            assert!(
                self.books_agree(attempt, ledger) || attempt.review.is_some(),
                "the provider's books: ours differ, and no case says so"
            );
        }
    }
}
