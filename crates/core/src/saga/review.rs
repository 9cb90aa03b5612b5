//! When a payment needs a person, and what that person is shown.

use std::mem::{Discriminant, discriminant};

use serde::{Deserialize, Serialize};
use strum::VariantArray;
use uuid::Uuid;

use crate::{
    Attempt, DisputeId, Money, Note, Refund, RefundId, RefundOrigin, Saga, Step, StepName,
    StepState, Time,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Review {
    /// New whenever the case changes, so that a decision about an older one is refused.
    pub id: Uuid,
    pub reason: ReviewReason,
    pub since: Time,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ReviewReason {
    PaymentUnknown,
    CompensationFailed,
    RefundUnresolved,
    SagaStalled,
    /// Money turned up on an attempt that had been given up.
    LateCharge,
    ConfigurationMissing,
    /// The provider shows something that our books cannot follow by themselves.
    ProviderDisagrees,
}

/// One thing that a case is waiting for.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stuck {
    #[serde(flatten)]
    pub work: Work,
    pub last_error: Option<Note>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Work {
    Authorization,
    Capture {
        amount: i64,
    },
    Void,
    /// Without an id, it is owed to the buyer, and the provider has failed each try.
    Refund {
        refund_id: Option<RefundId>,
        amount: i64,
    },
    Do {
        step: StepName,
    },
    Undo {
        step: StepName,
    },
    /// It waits for an operator to take note of it.
    LateCharge,
    /// It waits for the buyer's bank to decide.
    Dispute {
        dispute_id: DisputeId,
        amount: i64,
    },
    Disagreement {
        ours: Note,
        theirs: Note,
    },
}

/// An open review, and the facts that an operator's outcome would apply to.
#[derive(PartialEq)]
pub(crate) struct Case {
    review: Uuid,
    money: Option<Discriminant<Money>>,
    has_failed: bool,
    refunded: i64,
    /// Failed ones too, since one may have been how the operator repaid the buyer.
    outside_refunds: usize,
    contradicted: Option<usize>,
    work: Vec<Work>,
}

impl Attempt {
    /// All that it is waiting for, money first. A step that only waits its turn is left out.
    pub fn stuck(&self) -> Vec<Stuck> {
        let refunds = self.tender.refunds.iter().filter_map(|refund| refund.stuck());
        let owed = (self.failure().is_some() && self.tender.refundable() > 0)
            .then(|| Work::Refund { refund_id: None, amount: self.tender.refundable() });
        let late_charge = self.tender.unacknowledged_late_charge.then_some(Work::LateCharge);
        let disputes = (self.awaited_disputes())
            .map(|it| Work::Dispute { dispute_id: it.id, amount: it.amount.get() });
        let disagreements = self.tender.open_disagreements().map(|disagreement| {
            let (ours, theirs) = disagreement.sides(self);
            Work::Disagreement { ours, theirs }
        });
        let unsent = owed.into_iter().chain(late_charge).chain(disputes).chain(disagreements);
        (self.stuck_payment().into_iter())
            .chain(refunds)
            .chain(unsent.map(|work| Stuck { work, last_error: None }))
            .chain(self.steps.iter().rev().filter_map(Step::stuck))
            .collect()
    }

    fn stuck_payment(&self) -> Option<Stuck> {
        let work = match self.tender.money {
            Money::Authorizing { .. } | Money::Unknown { .. } => Work::Authorization,
            Money::Unsent if self.tender.request.is_some() => Work::Authorization,
            Money::RequiresAction { .. } | Money::Held { .. } if self.is_going_back() => Work::Void,
            _ if self.is_ready_to_capture() => {
                Work::Capture { amount: self.amount_to_capture()?.get() }
            }
            _ => return None,
        };
        let last_error = self.tender.request.as_ref().and_then(|(_, tries)| tries.error.clone());
        Some(Stuck { work, last_error })
    }

    /// The refund that `refunded_externally` and `not_refunded` would apply to.
    pub fn refund_in_review(&self) -> Option<&Refund> {
        let number = self.tender.contradicted_refund().or(self.tender.oldest_pending_refund())?;
        Some(&self.tender.refunds[number])
    }

    /// The case in one line. The latest error must not hide what needs a person most.
    pub fn trouble(&self) -> Option<Note> {
        if let Some(number) = self.tender.contradicted_refund() {
            return self.tender.refunds[number].stuck()?.last_error;
        }
        let disagreement = self.tender.open_disagreements().next();
        disagreement.map(|it| it.describe(self)).or_else(|| self.last_error.clone())
    }

    pub(crate) fn case(&self) -> Option<Case> {
        let refunds = self.tender.refunds.iter();
        Some(Case {
            review: self.review.as_ref()?.id,
            money: (!self.tender.money.is_in_doubt()).then(|| discriminant(&self.tender.money)),
            has_failed: self.failure().is_some(),
            refunded: self.tender.refunded(),
            outside_refunds: refunds.filter(|it| it.origin == RefundOrigin::Provider).count(),
            contradicted: self.tender.contradicted_refund(),
            work: self.stuck().into_iter().map(|stuck| stuck.work).collect(),
        })
    }
}

impl ReviewReason {
    fn can_pass(self) -> bool {
        matches!(self, Self::ConfigurationMissing | Self::ProviderDisagrees)
    }
}

impl Refund {
    fn stuck(&self) -> Option<Stuck> {
        let id = self.id;
        let last_error = if self.is_contradicted() {
            Some(Note::new(format!("the provider failed refund {id}, which was declared made")))
        } else {
            self.is_pending().then(|| self.tries.error.clone())?
        };
        let work = Work::Refund { refund_id: Some(id), amount: self.amount.get() };
        Some(Stuck { work, last_error })
    }
}

impl Step {
    fn stuck(&self) -> Option<Stuck> {
        let step = self.plan.name.clone();
        let (work, progress) = match &self.state {
            StepState::Doing(progress) => (Work::Do { step }, progress),
            StepState::Undoing(progress) => (Work::Undo { step }, progress),
            _ => return None,
        };
        Some(Stuck { work, last_error: progress.tries.error.clone() })
    }
}

impl Saga<'_> {
    /// A changed case gets a new id, so an outcome for one step or refund cannot apply to the next.
    pub(crate) fn renew_review_if_moved_on(&mut self, before: Option<Case>) {
        if before.is_some()
            && (self.just_resolved || before != self.attempt.case())
            && let Some(review) = &mut self.attempt.review
        {
            review.id = self.env.new_id();
        }
    }

    /// Opens, keeps or closes the attempt's case. Returns when one will open if nothing moves.
    pub(crate) fn update_review(&mut self, is_blocked: bool) -> Option<Time> {
        let earlier = self.attempt.review.take();
        let (reason, mut since) = if is_blocked {
            (ReviewReason::ConfigurationMissing, self.env.now)
        } else {
            self.review_reason()?
        };
        let opens_at = match reason {
            ReviewReason::LateCharge
            | ReviewReason::ConfigurationMissing
            | ReviewReason::ProviderDisagrees => since,
            _ => since + self.env.policy.review_after,
        };
        match earlier {
            Some(open) if open.reason == reason => {
                self.attempt.review = Some(open);
                return None;
            }
            // A case stays while anything is left, unless its cause has passed by itself.
            Some(open) if !open.reason.can_pass() || self.just_resolved => {
                since = open.since;
            }
            _ if self.env.now < opens_at => return Some(opens_at),
            _ => {}
        }
        self.attempt.review = Some(Review { id: self.env.new_id(), reason, since });
        None
    }

    /// Why the attempt may need an operator, and since when.
    fn review_reason(&self) -> Option<(ReviewReason, Time)> {
        let attempt = &*self.attempt;
        let since = attempt.busy_since.unwrap_or(attempt.created_at);
        let waits_for_buyer = matches!(attempt.tender.money, Money::RequiresAction { .. })
            && attempt.tender.pending_void_reason.is_none();
        if let Some(number) = attempt.tender.contradicted_refund() {
            let contradicted = &attempt.tender.refunds[number];
            return Some((ReviewReason::RefundUnresolved, contradicted.created_at));
        }
        let reason = if attempt.tender.unacknowledged_late_charge {
            ReviewReason::LateCharge
        } else if attempt.tender.open_disagreements().next().is_some() {
            return Some((ReviewReason::ProviderDisagrees, self.env.now));
        } else if attempt.steps.iter().any(Step::awaits_configuration) {
            return Some((ReviewReason::ConfigurationMissing, self.env.now));
        } else if attempt.tender.money.is_in_doubt() {
            ReviewReason::PaymentUnknown
        } else if attempt.failure().is_some() {
            (!attempt.is_undone()).then_some(ReviewReason::CompensationFailed)?
        } else if attempt.has_completed() {
            let oldest = attempt.tender.refunds.iter().find(|refund| refund.is_pending())?;
            return Some((ReviewReason::RefundUnresolved, oldest.created_at));
        } else {
            (!waits_for_buyer && !attempt.awaits_manual_capture())
                .then_some(ReviewReason::SagaStalled)?
        };
        Some((reason, since))
    }
}
