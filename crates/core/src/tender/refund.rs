//! Refunds, and which of them the balance calls for.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use utoipa::ToSchema;

use crate::{
    Amount, Details, DetailsVersion, Failure, FailureSource, IdempotencyKey, Metadata, Note,
    RefundAnswer, RefundId, Saga, Time, Tries,
};

/// A provider that fails this many compensating refunds in a row needs an operator, not another.
const COMPENSATING_REFUNDS: usize = 5;
/// The failure of a refund that we took back ourselves.
const BALANCE_CHANGED: &str = "balance_changed";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refund {
    pub id: RefundId,
    /// Its place among the payment's refunds, from zero.
    pub number: usize,
    pub created_at: Time,
    pub amount: Amount,
    pub status: RefundStatus,
    pub origin: RefundOrigin,
    /// Only a merchant's refund has one.
    pub(crate) request: Option<RefundAsked>,
    pub details_version: DetailsVersion,
    pub(crate) tries: Tries,
    /// The provider has it, so it is polled and not resent.
    pub(crate) accepted: bool,
    /// An operator said that the buyer has the money, perhaps by another way than the provider.
    pub(crate) external: Option<ExternalRefund>,
    /// The provider's refunds that it stands for, if it was made there or declared.
    pub(crate) shares: Vec<Share>,
    pub(crate) failure: Option<Box<Failure>>,
    pub(crate) answer: Option<RefundAnswer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, IntoStaticStr, ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RefundOrigin {
    Merchant,
    /// A compensation.
    Gateway,
    /// Made at the provider, as in its dashboard.
    Provider,
}

/// All or part of one of the provider's refunds. An operator may repay one refund of ours with
/// several there, or several with one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Share {
    pub reference: Note,
    /// Zero once the provider has failed it, so that old news of it is still recognized.
    pub amount: i64,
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
        self.origin == RefundOrigin::Gateway
    }

    pub fn is_contradicted(&self) -> bool {
        self.external == Some(ExternalRefund::Contradicted)
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.status == RefundStatus::Pending
    }

    /// No send of it can have reached the provider, so it can be withdrawn.
    pub(crate) fn is_unsent(&self) -> bool {
        self.is_pending() && !self.accepted && !self.tries.may_have_run()
    }

    /// It failed without the provider's word, so a send may still have been on its way.
    pub(crate) fn was_given_up(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.source == FailureSource::Gateway)
    }

    /// Its failure, if the provider refused it for certain. A compensation is sent again instead.
    fn refusal(&self) -> Option<Failure> {
        let refusal = self.tries.certain_refusal();
        let refusal = refusal.filter(|_| self.is_unsent() && !self.is_compensation())?;
        Some(Failure::provider("refund_refused", "the provider refused the refund", Some(refusal)))
    }

    fn is_failed_compensation(&self) -> bool {
        self.is_compensation()
            && self.failure.as_ref().is_some_and(|it| it.code.as_str() != BALANCE_CHANGED)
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
    pub(crate) fn add_refund(&mut self, amount: Amount, origin: RefundOrigin) -> usize {
        let number = self.attempt.tender.refunds.len();
        self.attempt.tender.refunds.push(Arc::new(Refund {
            id: RefundId(self.env.new_id()),
            number,
            created_at: self.env.now,
            amount,
            status: RefundStatus::Pending,
            origin,
            request: None,
            details_version: None,
            tries: Tries::default(),
            accepted: origin == RefundOrigin::Provider,
            external: None,
            shares: Vec::new(),
            failure: None,
            answer: None,
        }));
        number
    }

    /// A dispute has taken money that these had reserved. Sending them would pay the buyer twice.
    pub(crate) fn withdraw_overdrawn_refunds(&mut self) {
        while self.attempt.tender.refundable() < 0
            && let Some(newest) = self.attempt.tender.refunds.iter().rposition(|it| it.is_unsent())
        {
            self.withdraw_refund(newest);
        }
    }

    /// Reserves whatever a failed saga still owes the buyer, as one refund if it can.
    pub(crate) fn compensate_capture(&mut self) {
        let attempt = &self.attempt;
        let failed = attempt.tender.refunds.iter().filter(|it| it.is_failed_compensation()).count();
        // After a failure, look-ups and their back-off set the pace.
        let may_add =
            failed == 0 || (self.just_looked && failed < COMPENSATING_REFUNDS + attempt.retries);
        if attempt.tender.refundable() <= 0 || !may_add {
            return;
        }
        let is_too_small = |refund: &Arc<Refund>| refund.is_compensation() && refund.is_unsent();
        while let Some(number) = self.attempt.tender.refunds.iter().position(is_too_small) {
            self.withdraw_refund(number);
        }
        if let Ok(owed) = Amount::new(self.attempt.tender.refundable()) {
            self.add_refund(owed, RefundOrigin::Gateway);
        }
    }

    /// Fails a pending refund that the provider has not made, and now cannot or should not.
    pub(crate) fn withdraw_refund(&mut self, number: usize) {
        let refund = &self.attempt.tender.refunds[number];
        let why = "what is left to refund changed before this refund was made";
        let failure = refund.refusal().unwrap_or_else(|| Failure::gateway(BALANCE_CHANGED, why));
        self.settle_refund(number, Some(failure));
    }

    /// Fails those that a look-up has not found since they were refused.
    pub(crate) fn fail_refused_refunds(&mut self) {
        for number in 0..self.attempt.tender.refunds.len() {
            if let Some(failure) = self.attempt.tender.refunds[number].refusal() {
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
        self.note_booking();
        let mut refund = Refund {
            status: if failure.is_some() { RefundStatus::Failed } else { RefundStatus::Succeeded },
            failure: failure.map(Box::new),
            tries: Tries::default(),
            ..Refund::clone(&self.attempt.tender.refunds[number])
        };
        if refund.request.is_some() && refund.answer.is_none() {
            let failure = refund.failure.clone();
            refund.answer = Some(RefundAnswer { failure, has_origin: true, verbatim: None });
        }
        self.attempt.tender.refunds[number] = Arc::new(refund);
    }
}
