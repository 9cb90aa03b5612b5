//! Erasures and prunes. Here they come within moments of an order's last change, where a real prune
//! waits for days, so they meet stale copies and commits in flight.

use std::sync::Arc;

use payonce_core::driver::Commit;
use payonce_core::{Input, Order, Refund, RefundOrigin, RefundStatus};

use crate::history::History;
use crate::scenario::SECOND;

impl History<'_> {
    /// Whether or not the order will be at rest by then.
    pub fn perhaps_forget(&mut self, order: usize) {
        let percent = self.scenario.forgetting / 2;
        let longest = if self.rng.bool() { 50 } else { 10 * SECOND };
        if self.fault("erasure", percent) {
            self.within(longest, move |history| history.submit(order, Input::Erase, None));
        }
        if self.fault("prune", percent) {
            self.within(longest, move |history| history.begin_prune(order));
        }
    }

    pub fn on_erased(&mut self) {
        for process in 0..self.processes.len() {
            self.within(SECOND, move |history| {
                let now = history.instant();
                history.processes[process].hear_of_an_erasure(now);
            });
        }
        self.come_back();
    }

    fn begin_prune(&mut self, order: usize) {
        let copy = self.store.load(&self.checker.orders[order].id);
        let longest = if self.rng.u8(..4) == 0 { 8 * SECOND } else { 20 };
        self.within(longest, move |history| history.prune(order, &copy));
    }

    /// No process is told of it.
    fn prune(&mut self, order: usize, copy: &Order) {
        // A provider's changes are reconciled long before a real order is old enough.
        let has_news = copy.attempts.iter().any(|attempt| {
            let Some(payment) = self.ledger.payment(attempt.id) else { return false };
            // A withdrawn refund may be on its way, and fit again now that another came back.
            let may_arrive = |it: &Arc<Refund>| {
                it.origin != RefundOrigin::Provider && payment.refund(it.id).is_none()
            };
            payment.refunds_that_are(RefundStatus::Pending).next().is_some()
                || (payment.had_a_reversal() && attempt.tender.refunds.iter().any(may_arrive))
                || !self.checker.books_agree(attempt, &self.ledger)
        });
        match if has_news { None } else { self.store.prune(copy) } {
            None => return self.reach.count("prune", "skipped"),
            Some(Commit::Lost) => return self.reach.count("prune", "lost"),
            Some(Commit::Won) => {}
        }
        self.ledger.end_reversals(order);
        let left = Arc::new(self.store.load(&copy.id));
        self.log(format_args!("pruned: {} v{} {:?}", left.id, left.version, left.pruned));
        self.checker.check_prune(order, self.now, left, self.reach);
        self.come_back();
    }

    /// Clients who know nothing of it send old requests and new ones.
    fn come_back(&mut self) {
        for _ in 0..if self.is_stormy() { self.rng.u8(..5) } else { 0 } {
            let longest = if self.rng.bool() { 50 } else { 4 * SECOND };
            let send = if self.rng.bool() { Self::repeat_request } else { Self::send_request };
            self.within(longest, send);
        }
    }
}
