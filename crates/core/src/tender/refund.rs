use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use utoipa::ToSchema;

use crate::{
    Amount, Details, DetailsVersion, Failure, FailureSource, IdempotencyKey, Metadata,
    RefundAnswer, RefundId, RefundSeen, Saga, Time, Tries,
};

/// A provider that fails this many compensating refunds in a row needs an operator, not another.
const COMPENSATING_REFUNDS: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refund {
    pub id: RefundId,
    /// Its place among the payment's refunds, from zero.
    pub number: usize,
    pub created_at: Time,
    pub amount: Amount,
    pub status: RefundStatus,
    /// `None` for a compensation.
    pub(crate) request: Option<RefundAsked>,
    pub details_version: DetailsVersion,
    pub(crate) tries: Tries,
    /// The provider has it, so it is polled and not resent.
    pub(crate) accepted: bool,
    /// An operator said that the buyer has the money, perhaps by another way than the provider.
    pub(crate) external: Option<ExternalRefund>,
    pub(crate) failure: Option<Box<Failure>>,
    pub(crate) answer: Option<RefundAnswer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ExternalRefund {
    Declared,
    /// The provider has since failed it. Only the operator knows whether the buyer is still owed.
    Contradicted,
    /// The operator has confirmed it, although the provider failed it.
    Upheld,
}

/// The merchant's request, kept to recognize a repeat of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RefundAsked {
    pub key: IdempotencyKey,
    pub amount: Option<Amount>,
    pub reason: Option<Arc<str>>,
    pub metadata: Metadata,
    /// Its reason and metadata are gone, so a repeat may have any.
    pub is_erased: bool,
}

/// The provider's word only moves it down this list: a bank can send a refund back after it
/// succeeded. One that an operator failed still succeeds if the provider makes it after all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum RefundStatus {
    Pending,
    Succeeded,
    Failed,
}

impl Refund {
    pub fn is_compensation(&self) -> bool {
        self.request.is_none()
    }

    pub fn is_contradicted(&self) -> bool {
        self.external == Some(ExternalRefund::Contradicted)
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.status == RefundStatus::Pending
    }

    /// It failed on an operator's word alone, so a send may still have been on its way.
    fn was_given_up(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.source == FailureSource::Gateway)
    }
}

impl RefundAsked {
    pub fn details(&self) -> Details {
        Details {
            metadata: self.metadata.clone(),
            reason: self.reason.clone(),
            ..Details::default()
        }
    }

    /// `first` has the same key.
    pub fn repeats(&self, first: &Self) -> bool {
        self.amount == first.amount && (first.is_erased || self.details() == first.details())
    }
}

impl Saga<'_> {
    /// The caller has checked `amount` against the balance.
    pub(crate) fn add_refund(&mut self, amount: Amount, request: Option<RefundAsked>) -> usize {
        let number = self.attempt.tender.refunds.len();
        self.attempt.tender.refunds.push(Arc::new(Refund {
            id: RefundId(self.env.new_id()),
            number,
            created_at: self.env.now,
            amount,
            status: RefundStatus::Pending,
            request,
            details_version: None,
            tries: Tries::default(),
            accepted: false,
            external: None,
            failure: None,
            answer: None,
        }));
        number
    }

    /// Reserves whatever a failed saga still owes the buyer.
    pub(crate) fn compensate_capture(&mut self) {
        let attempt = &self.attempt;
        let (Some(_), Ok(owed)) = (&attempt.failure(), Amount::new(attempt.tender.refundable()))
        else {
            return;
        };
        let failed = attempt.tender.refunds.iter().filter(|refund| refund.is_compensation());
        let failed = failed.filter(|refund| refund.status == RefundStatus::Failed).count();
        // After a failure, look-ups and their back-off set the pace.
        if failed == 0 || (self.just_looked && failed < COMPENSATING_REFUNDS + attempt.retries) {
            self.add_refund(owed, None);
        }
    }

    /// Returns false if the provider's refund is not the one we asked for.
    pub(crate) fn observe_refund(&mut self, seen: &RefundSeen) -> bool {
        let Some(number) = self.attempt.tender.refund_number(seen.id) else { return true };
        let refund = &self.attempt.tender.refunds[number];
        if let Some(external) = refund.external {
            if external == ExternalRefund::Declared && seen.status == RefundStatus::Failed {
                self.attempt.tender.refund_mut(number).external =
                    Some(ExternalRefund::Contradicted);
            }
            return true;
        }
        if seen.amount != refund.amount.get() {
            // Resending cannot help, and the other refunds need not wait for it.
            self.attempt.tender.refund_mut(number).accepted = true;
            return false;
        }
        match seen.status {
            RefundStatus::Pending if refund.is_pending() => {
                self.attempt.tender.refund_mut(number).accepted = true
            }
            RefundStatus::Succeeded if refund.is_pending() => self.settle_refund(number, None),
            RefundStatus::Pending | RefundStatus::Succeeded if refund.was_given_up() => {
                // A later refund may have reserved its amount, until the provider refuses that one.
                if seen.status == RefundStatus::Succeeded
                    && seen.amount <= self.attempt.tender.refundable()
                {
                    self.settle_refund(number, None);
                } else if seen.status == RefundStatus::Pending
                    || self.attempt.tender.oldest_pending_refund().is_some()
                {
                    self.keep_polling();
                }
            }
            RefundStatus::Failed
                if refund.status != RefundStatus::Failed || refund.was_given_up() =>
            {
                self.fail_refund_for_provider(number);
            }
            _ => {}
        }
        true
    }

    /// Fails the merchant's refunds that were refused and that a look-up has since not found.
    /// A refused compensation is sent again instead.
    pub(crate) fn fail_refused_refunds(&mut self) {
        for number in 0..self.attempt.tender.refunds.len() {
            let refund = &self.attempt.tender.refunds[number];
            if refund.is_pending()
                && !refund.accepted
                && !refund.is_compensation()
                && let Some(refusal) = refund.tries.certain_refusal()
            {
                let message = "the provider refused the refund";
                let failure = Failure::provider("refund_refused", message, Some(refusal));
                self.settle_refund(number, Some(failure));
            }
        }
    }

    pub(crate) fn fail_refund_for_provider(&mut self, number: usize) {
        let failure = Failure::provider("refund_failed", "the provider failed the refund", None);
        self.settle_refund(number, Some(failure));
    }

    pub(crate) fn settle_externally(&mut self, number: usize) {
        self.attempt.tender.refund_mut(number).external = Some(ExternalRefund::Declared);
        self.settle_refund(number, None);
    }

    pub(crate) fn settle_refund(&mut self, number: usize, failure: Option<Failure>) {
        match &failure {
            Some(failure) => self.attempt.last_error = Some(failure.message.clone()),
            None => self.note_progress(),
        }
        let mut refund = Refund {
            status: if failure.is_some() { RefundStatus::Failed } else { RefundStatus::Succeeded },
            failure: failure.map(Box::new),
            tries: Tries::default(),
            ..Refund::clone(&self.attempt.tender.refunds[number])
        };
        if !refund.is_compensation() && refund.answer.is_none() {
            refund.answer = Some(RefundAnswer { failure: refund.failure.clone(), verbatim: None });
        }
        self.attempt.tender.refunds[number] = Arc::new(refund);
    }
}
