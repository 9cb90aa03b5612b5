//! What happens at the provider without the gateway: in its dashboard, and at the buyer's bank.

use payonce_core::{CaptureMode, DisputeStatus, Input, ProviderStatus, RefundStatus, SagaState};

use crate::history::History;
use crate::scenario::{Kind, SECOND};

impl History<'_> {
    /// Only a sale or a hold is touched, since those are what a merchant or a buyer would act on.
    pub fn act_at_the_provider(&mut self) {
        let order = self.rng.usize(..self.checker.orders.len());
        let Some(attempt) = self.checker.orders[order].live_attempt() else { return };
        let Some(payment) = self.ledger.payment_mut(attempt.id) else { return };
        let (part, roll) = ([30, 60, payment.amount][self.rng.usize(..3)], self.rng.u8(..10));
        let is_untouched = payment.refunds.is_empty() && payment.disputes.is_empty();
        let deed = match payment.status {
            ProviderStatus::Held { .. }
                if attempt.saga_state() == SagaState::InventoryReserved
                    && (attempt.terms.capture == CaptureMode::Manual || roll < 5) =>
            {
                payment.status = ProviderStatus::Captured { amount: part };
                "capture"
            }
            ProviderStatus::Captured { amount } if roll == 0 && is_untouched => {
                (payment.status, payment.taken_back) = (ProviderStatus::Voided, Some(amount));
                "reversal"
            }
            // Only of a paid order: the gateway may free another before it hears of the dispute.
            ProviderStatus::Captured { .. }
                if roll < 5 && payment.kind != Kind::Toss && attempt.has_completed() =>
            {
                payment.disputes.push((part, DisputeStatus::Open));
                "dispute"
            }
            ProviderStatus::Captured { .. } => {
                let is_slow = roll == 9 && payment.kind != Kind::Toss;
                let status = if is_slow { RefundStatus::Pending } else { RefundStatus::Succeeded };
                payment.refund_in_dashboard(part.min(payment.refundable()), status);
                "refund"
            }
            _ => return,
        };
        payment.was_changed_outside = true;
        let (id, now) = (payment.id, payment.clone());
        self.reach.count("outside", deed);
        self.log(format_args!("provider, by itself: {now:?}"));
        if self.rng.bool() {
            self.within(5 * SECOND, move |history| history.send_webhook(order, id));
        }
        self.plan_provider_news(order, id);
    }

    /// Has each payment looked up whose money the two sides count differently.
    pub fn reconcile(&mut self) {
        for order in 0..self.checker.orders.len() {
            for attempt in self.checker.orders[order].attempts.clone() {
                if !self.checker.books_agree(&attempt, &self.ledger) {
                    self.submit(order, Input::Reconcile { payment: attempt.id }, None);
                }
            }
        }
    }
}
