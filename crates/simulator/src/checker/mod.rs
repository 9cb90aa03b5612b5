//! Holds the seven promises against the providers' ledger and the services' state. It reads only
//! what a merchant or the database could see, and shares no logic with the rules.

mod announcements;
mod answers;
mod books;
mod cases;
mod forgetting;
mod freshness;
mod rest;

use std::sync::Arc;

use payonce_core::{
    Attempt, Change, Effect, Input, Json, Operation, Order, PaymentId, PaymentStatus, RefundOrigin,
    RefundStatus, ReviewReason, SagaState, Setup, StepId, StepPhase,
};
use uuid::Uuid;

use crate::provider::{Ledger, Payment};
use crate::reach::Reach;
use crate::scenario::Kind;
use crate::services::Services;
use crate::store::ModelStore;
use announcements::Announcements;
use answers::Accepted;
pub use cases::check_case;

#[derive(Default)]
pub struct Checker {
    /// As last committed.
    pub orders: Vec<Arc<Order>>,
    /// Each pruned history, as it ended.
    pub pruned: Vec<Arc<Order>>,
    /// Each order's versions from zero, with when each was committed.
    versions: Vec<Vec<(i64, Arc<Order>)>>,
    /// The versions that each order's erasures took.
    erasures: [Vec<i32>; 2],
    /// The bytes that each order's stored events must have.
    events: [Vec<String>; 2],
    /// Payments and refunds that an operator declared absent, and that may yet arrive.
    pub excused: Vec<Uuid>,
    /// Payments with a refund that went to another account, under the only key that may resend it.
    pub misdirected: Vec<PaymentId>,
    announcements: Announcements,
    accepted: Vec<Accepted>,
}

impl Checker {
    pub fn new(orders: Vec<Order>) -> Self {
        let orders: Vec<_> = orders.into_iter().map(Arc::new).collect();
        let versions = orders.iter().map(|order| vec![(0, order.clone())]).collect();
        Self { orders, versions, ..Self::default() }
    }

    pub fn check_call(&self, place: usize, effect: &Effect, setup: &dyn Setup) {
        let (attempt, ticket, authorizes) = match effect {
            Effect::Provider(call) => {
                (&call.attempt, call.ticket, matches!(call.operation, Operation::Authorize { .. }))
            }
            Effect::Step(call) => {
                assert!(setup.has_step(&call.plan().name), "a missing step was called");
                (&call.attempt, call.ticket, false)
            }
        };
        let Some((before, [(_, after), ..])) =
            self.versions[place].split_at_checked(ticket.version as usize)
        else {
            panic!("commit, then act: a call left before its commit");
        };
        assert!(after.attempts.contains(attempt), "commit, then act: a call is not in its commit");
        assert!(!(authorizes && is_closed(before)), "one charge: a closed order was charged");
    }

    pub fn check_commit(
        &mut self,
        place: usize,
        now: i64,
        input: Option<&Input>,
        after: &Arc<Order>,
        change: &Change,
        reach: &mut Reach,
    ) {
        let before = std::mem::replace(&mut self.orders[place], after.clone());
        assert_eq!(after.version, before.version + 1, "a commit rests on a stale copy");
        let begins = after.attempts.len() > before.attempts.len();
        assert!(
            !(begins && is_closed(&self.versions[place])),
            "one charge: a closed order took a new attempt"
        );
        self.versions[place].push((now, after.clone()));
        for new in &change.attempts {
            let old = before.attempt(new.id).map(AsRef::as_ref);
            check_progress(old, new, reach);
            rest::check_has_due_time(new);
        }
        self.announcements.check(&before, after, change, reach);
        reach.count("commit", change.cause);
        if let Some(Input::Resolve { resolution, .. }) = input {
            reach.count("resolution", resolution.outcome);
            change.attempts.iter().for_each(|attempt| cases::check_resolved(attempt));
        }
        for event in &change.events {
            let data = Json::of(event).as_str().to_owned();
            let blames_provider = data.contains("_refused\",\"providerCode\":\"unauthorized");
            assert!(!blames_provider, "our own credentials were taken for a refusal: {data}");
            self.events[place].push(data);
        }
    }

    /// Follows [`Self::check_commit`], with the store that has taken the change.
    pub fn check_stored(&mut self, place: usize, change: &Change, store: &mut ModelStore) {
        let [.., (_, before), (_, after)] = &self.versions[place][..] else { unreachable!() };
        let (before, id) = (before.clone(), after.id.clone());
        assert_eq!(
            store.load(&id),
            **after,
            "commit, then act: the store lacks part of a decision"
        );
        if change.erases {
            self.check_erasure(place, &before, store);
        }
        if change.erases || !change.events.is_empty() {
            let stored = store.events(&id);
            let stored: Vec<_> = stored.iter().map(Json::as_str).collect();
            assert_eq!(stored, self.events[place], "a stored event has other bytes");
        }
        self.check_answers_stand(place);
    }

    /// After every step of the history.
    pub fn check_world(&self, ledger: &Ledger, services: &Services) {
        for place in 0..self.orders.len() {
            let charges = ledger.payments.iter().filter(|payment| payment.order == place);
            let charges = charges.filter(|payment| self.counts_as_charge(payment));
            assert!(charges.count() <= 1, "one charge: two payments hold the buyer's money");
        }
        for attempt in self.orders.iter().chain(&self.pruned).flat_map(|order| &order.attempts) {
            self.check_money(attempt, ledger.payment(attempt.id));
            check_steps(attempt, ledger.payment(attempt.id), services);
        }
    }

    /// The gateway cannot prevent a reversed refund, or a charge that arrives after an operator
    /// declared it absent. Neither counts here, but `check_end` requires the money back.
    fn counts_as_charge(&self, payment: &Payment) -> bool {
        payment.may_hold_money()
            && !payment.had_a_reversal()
            && !self.excused.contains(&payment.id.0)
    }

    fn check_money(&self, attempt: &Attempt, payment: Option<&Payment>) {
        let tender = &attempt.tender;
        let is_charge = payment.is_some_and(|payment| self.counts_as_charge(payment));
        let is_true = match attempt.status() {
            PaymentStatus::Authorized => payment.is_some_and(|payment| payment.was_approved),
            PaymentStatus::Captured => {
                payment.map(|it| it.taken_back.unwrap_or(it.captured())) == Some(tender.captured())
            }
            PaymentStatus::Refunded | PaymentStatus::Voided | PaymentStatus::Failed => !is_charge,
            _ => true,
        };
        assert!(is_true, "never guess: {:?}, but the ledger has {payment:?}", attempt.status());
        assert!(attempt.is_live() || !is_charge, "one charge: a charged order was freed");
        if let Some(payment) = payment.filter(|it| tender.captured() > 0 && !it.had_a_reversal()) {
            let left = payment.captured() - payment.refunded();
            assert!(left <= tender.balance_at_provider(), "one balance: the provider has more");
        }

        for refund in &tender.refunds {
            let payment = payment.expect("a refunded payment is in the ledger");
            let theirs = payment.refund(refund.id);
            let is_true = match refund.status {
                RefundStatus::Pending => true,
                // `check_books` holds these to the ledger, by their sum.
                _ if refund.origin == RefundOrigin::Provider => true,
                RefundStatus::Succeeded => {
                    theirs.is_some_and(|it| it.once_succeeded) || payment.has_judged_refunds
                }
                RefundStatus::Failed => {
                    theirs.is_none_or(|it| it.status == RefundStatus::Failed)
                        || self.excused.contains(&refund.id.0)
                        // It did not fit, until another refund came back while it was on its way.
                        || payment.had_a_reversal()
                }
            };
            assert!(is_true, "never guess: a refund {:?}, but {theirs:?}", refund.status);
        }
    }
}

/// Any version counts, since a later one may have forgotten.
fn is_closed(versions: &[(i64, Arc<Order>)]) -> bool {
    versions.iter().any(|(_, order)| {
        order.is_cancelled() || order.attempts.iter().any(|attempt| attempt.has_completed())
    })
}

fn check_steps(attempt: &Attempt, payment: Option<&Payment>, services: &Services) {
    let state = attempt.saga_state();
    for (index, step) in attempt.steps.iter().enumerate() {
        let id = StepId { payment: attempt.id, index };
        let is_needed = match step.plan.phase {
            StepPhase::BeforeAuthorize => payment.is_some(),
            StepPhase::BeforeCapture => payment.is_some_and(|payment| payment.captured() > 0),
            StepPhase::AfterCapture => false,
        };
        assert!(!is_needed || services.was_done(id), "money moved before a step that precedes it");
        match state {
            SagaState::Completed => assert!(services.is_in_effect(id), "completed without a step"),
            SagaState::Failed | SagaState::Compensated => {
                assert!(!services.is_in_effect(id), "a saga ended with a step still done")
            }
            _ => {}
        }
    }
}

fn check_progress(old: Option<&Attempt>, new: &Attempt, reach: &mut Reach) {
    let (was, is) = (old.map(Attempt::saga_state), new.saga_state());
    if was != Some(is) {
        let rank = |state| match state {
            SagaState::Failed => SagaState::Compensated as u8,
            state => state as u8,
        };
        assert!(was.is_none_or(|was| rank(was) < rank(is)), "a saga went from {was:?} to {is:?}");
        reach.count("saga", is);
    }
    if old.map(Attempt::status) != Some(new.status()) {
        reach.count("status", new.status());
    }
    let reason = |attempt: &Attempt| attempt.review.as_ref().map(|review| review.reason);
    if let Some(reason) = reason(new).filter(|new| old.and_then(reason) != Some(*new)) {
        reach.count("review", reason);
    }
    let was_given_up = old
        .is_some_and(|old| matches!(old.status(), PaymentStatus::Failed | PaymentStatus::Voided));
    if was_given_up && matches!(new.status(), PaymentStatus::Authorized | PaymentStatus::Captured) {
        assert_eq!(reason(new), Some(ReviewReason::LateCharge), "a late charge went unreported");
    }
    let is_decided = !matches!(new.status(), PaymentStatus::Authorizing | PaymentStatus::Unknown);
    // If we settled it without the provider's word, a look-up may still need the token.
    let is_still_sought = Kind::of(new) == Kind::Toss
        && new.tender.pg_payment_id.is_none()
        && (new.due_at.is_some() || new.tender.captured() > 0);
    let may_keep_token = !is_decided || is_still_sought;
    assert!(may_keep_token || new.tender.token.is_none(), "a token outlived its authorization");
}
