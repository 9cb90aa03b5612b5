//! The requests other than a checkout: set terms, cancel, void, capture and refund.

use std::sync::Arc;

use crate::{
    Amount, Awaited, Caller, CaptureRequest, Details, Draft, Failure, IdempotencyKey, Money,
    OrderStatus, OrderTerms, PaymentId, Pruned, RefundAsked, RefundOrigin, RefundRequest,
    Rejection, RequestKey, Terms,
};

/// These two bound what one payment costs to load.
const REFUNDS_PER_PAYMENT: usize = 500;
const CAPTURES_PER_PAYMENT: usize = 20;

impl Draft<'_> {
    pub(crate) fn set_terms(&mut self, terms: &Terms) -> Result<Awaited, Rejection> {
        // A repeat must not bring back what was erased. An open order takes it as new.
        let was_erased = match self.order.order_terms.as_ref().filter(|it| it.terms.is_some()) {
            Some(agreed) => agreed.is_erased,
            None => self.order.live_attempt().is_some_and(|live| live.checkout.is_erased),
        };
        let is_erased = was_erased && self.order.status() != OrderStatus::Open;
        let terms =
            &if is_erased { terms.clone().with_details(Details::default()) } else { terms.clone() };
        if self.order.agreed_terms() != Some(terms) {
            let matches_live_attempt = !self.order.is_cancelled()
                && self.order.live_attempt().is_some_and(|live| live.terms == *terms);
            if !matches_live_attempt {
                self.order.require_open_for(Some(terms.amount), Some(&terms.currency))?;
            }
            let (revision, details_version) = (self.env.new_id(), self.keep_details_of(terms));
            let order_terms = self.order_terms();
            order_terms.terms = Some(terms.clone());
            order_terms.details_version = details_version;
            order_terms.is_erased = is_erased;
            order_terms.revision = revision;
        }
        Ok(Awaited::Order)
    }

    pub(crate) fn cancel(&mut self, reason: Option<&Arc<str>>) -> Result<Awaited, Rejection> {
        // Its payment can no longer be refunded, nor its cancellation shown.
        if let Some(Pruned::Paid { .. } | Pruned::Cancelled) = self.order.pruned {
            return Err(Rejection::Pruned("order"));
        }
        if !self.order.is_cancelled() {
            let details = Details { reason: reason.cloned(), ..Details::default() };
            let (now, details_version) = (self.env.now, self.keep_details(details));
            let order_terms = self.order_terms();
            order_terms.cancelled_at = Some(now);
            order_terms.cancel_reason = reason.cloned();
            order_terms.cancel_details_version = details_version;
            if let Some(live) = self.order.live_attempt().map(|live| live.id) {
                self.run(live, |saga| {
                    saga.fail(Failure::gateway("order_cancelled", "the order was cancelled"));
                    Ok(())
                })?;
            }
        }
        Ok(Awaited::Cancellation)
    }

    pub(crate) fn void(
        &mut self,
        payment: PaymentId,
        caller: Caller,
    ) -> Result<Awaited, Rejection> {
        self.order.require_current(caller)?;
        let (attempt, end) = (self.attempt(payment)?, Awaited::End(payment, caller.audience()));
        if attempt.failure().is_some() && !attempt.has_completed() {
            return Ok(end);
        }
        if caller != Caller::Merchant
            && !matches!(attempt.tender.money, Money::RequiresAction { .. })
        {
            return Err(Rejection::Forbidden(
                "a client secret can void a payment only while it requires action",
            ));
        }
        if attempt.has_completed() {
            return Err(Rejection::InvalidState(
                "this payment has completed; refund it or cancel its order",
            ));
        }
        self.run(payment, |saga| {
            saga.fail(Failure::gateway("voided", "the payment was voided"));
            Ok(end)
        })
    }

    pub(crate) fn capture(
        &mut self,
        payment: PaymentId,
        key: &IdempotencyKey,
        amount: Option<Amount>,
    ) -> Result<Awaited, Rejection> {
        let attempt = self.attempt(payment)?;
        let earlier = self.order.attempts.iter().find_map(|attempt| {
            let index = attempt.captures.iter().position(|request| request.key == *key)?;
            Some((index, attempt.id == payment && attempt.captures[index].amount == amount))
        });
        if let Some((index, is_same)) = earlier {
            return self.replay(is_same, Awaited::Capture(payment, index));
        }
        if !attempt.awaits_manual_capture() {
            return Err(Rejection::InvalidState(
                "this payment is not waiting for a manual capture",
            ));
        }
        if amount.is_some_and(|amount| amount > attempt.terms.amount) {
            return Err(Rejection::CaptureExceedsAuthorization(attempt.terms.amount.get()));
        }
        amount.map_or(Ok(()), |amount| self.env.setup.check_part(attempt, amount))?;
        let index = attempt.captures.len();
        if index >= CAPTURES_PER_PAYMENT {
            return Err(Rejection::InvalidState(
                "the provider has refused 20 captures of this payment",
            ));
        }

        self.key = Some(RequestKey { scope: "capture".into(), key: key.clone() });
        self.run(payment, |saga| {
            saga.attempt.captures.push(CaptureRequest { key: key.clone(), amount, answer: None });
            saga.attempt.busy_since = Some(saga.env.now);
            saga.note_progress();
            Ok(Awaited::Capture(payment, index))
        })
    }

    pub(crate) fn refund(&mut self, request: &RefundRequest) -> Result<Awaited, Rejection> {
        let RefundRequest { payment, key, amount, reason, metadata } = request.clone();
        let requested =
            RefundAsked { key: key.clone(), amount, reason, metadata, is_erased: false };
        let attempt = self.attempt(payment)?;
        let earlier = self.order.attempts.iter().find_map(|attempt| {
            let mut refunds = attempt.tender.refunds.iter();
            let refund =
                refunds.find(|refund| refund.request.as_ref().is_some_and(|it| it.key == key))?;
            let is_same = attempt.id == payment && requested.repeats(refund.request.as_ref()?);
            Some((refund.number, is_same))
        });
        if let Some((number, is_same)) = earlier {
            return self.replay(is_same, Awaited::Refund(payment, number));
        }
        if !attempt.has_completed() {
            return Err(Rejection::InvalidState("only a completed payment can be refunded"));
        }
        let left = attempt.tender.refundable().max(0);
        let amount = amount.or(Amount::new(left).ok()).filter(|amount| amount.get() <= left);
        let amount = amount.ok_or(Rejection::RefundExceedsBalance(left))?;
        self.env.setup.check_part(attempt, amount)?;
        if attempt.tender.refunds.len() >= REFUNDS_PER_PAYMENT {
            return Err(Rejection::InvalidState(
                "this payment has had 500 refunds; cancel its order to return the rest",
            ));
        }

        self.key = Some(RequestKey { scope: "refund".into(), key });
        let details_version = self.keep_details(requested.details());
        self.run(payment, |saga| {
            let number = saga.add_refund(amount, RefundOrigin::Merchant);
            let refund = saga.attempt.tender.refund_mut(number);
            (refund.request, refund.details_version) = (Some(requested), details_version);
            Ok(Awaited::Refund(payment, number))
        })
    }

    fn replay(&mut self, is_same_request: bool, awaited: Awaited) -> Result<Awaited, Rejection> {
        self.replayed = true;
        if is_same_request { Ok(awaited) } else { Err(Rejection::KeyReused) }
    }

    fn order_terms(&mut self) -> &mut OrderTerms {
        let (order, env) = (&mut self.order, self.env);
        Arc::make_mut(order.order_terms.get_or_insert_with(|| {
            Arc::new(OrderTerms {
                terms: None,
                details_version: None,
                is_erased: false,
                revision: env.new_id(),
                cancelled_at: None,
                cancel_reason: None,
                cancel_details_version: None,
            })
        }))
    }
}
