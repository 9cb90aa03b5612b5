//! One answer: a key means one request, and that request's final bytes never change, but for
//! what an erasure takes out.

use payonce_core::driver::Answered;
use payonce_core::{Answer, Awaited, Details, Order, RefundStatus, Rejection};

use super::Checker;
use crate::clients::{Meaning, Request};
use crate::personal::erased;

/// A request that was accepted.
pub struct Accepted {
    request: Request,
    awaited: Awaited,
    /// The details of the `PUT` that it paid.
    agreed: Option<Details>,
    /// As it first was.
    answer: Option<Answer>,
    /// The order's versions that erased and pruned it.
    erased_in: Option<i32>,
    pruned_in: Option<i32>,
}

impl Checker {
    /// Called when the request's commit has just won.
    pub fn check_accepted(&mut self, request: &Request) {
        if let Some(first) = self.first_with_key_of(request) {
            assert!(first.pruned_in.is_none(), "one answer: a pruned key was accepted");
            panic!("one answer: a key served two requests");
        }
        let order = &self.orders[request.order];
        let attempt = |payment| order.attempt(payment).expect("an accepted request has a payment");
        let awaited = match request.meaning {
            Meaning::Checkout { .. } => {
                Awaited::Checkout(order.attempts[order.attempts.len() - 1].id)
            }
            Meaning::Capture { payment, .. } => {
                let is_earlier =
                    |it: &&Accepted| matches!(it.awaited, Awaited::Capture(of, _) if of == payment);
                Awaited::Capture(payment, self.accepted.iter().filter(is_earlier).count())
            }
            Meaning::Refund { payment, .. } => {
                let last =
                    attempt(payment).tender.refunds.iter().rposition(|it| !it.is_compensation());
                Awaited::Refund(payment, last.expect("an accepted refund is stored"))
            }
        };
        self.accepted.push(Accepted {
            request: request.clone(),
            awaited,
            agreed: order.agreed_terms().map(|terms| terms.details()),
            answer: None,
            erased_in: None,
            pruned_in: None,
        });
        self.check_answers_stand(request.order);
    }

    /// `is_current`: the verdict rests on the order's latest version.
    pub(super) fn check_one_answer(
        &self,
        request: &Request,
        verdict: &Result<Answered, Rejection>,
        copy: &Order,
        is_current: bool,
    ) {
        let first = self.first_with_key_of(request);
        let is_repeat = first.is_some_and(|first| first.is_repeated_by(request, copy));
        let is_pruned = first.is_some_and(|first| has_reached(copy, first.pruned_in));
        match (first, verdict) {
            (Some(first), Ok(Answered { awaited, reply, .. })) if is_repeat => {
                assert_eq!(*awaited, first.awaited, "one answer: a repeat was not replayed");
                let is_same = first.is_answer(&reply.answer, copy);
                // A prune leaves a request that was already waiting with nothing to be told.
                let is_known = is_current && first.answer.is_some() && !is_pruned;
                let is_behind = reply.answer.status == 202 && !is_known;
                assert!(is_same || is_behind, "one answer: a repeat got other bytes");
            }
            (_, Ok(_)) => panic!("one answer: a request was answered under another's key"),
            (None, Err(why)) => assert_ne!(*why, Rejection::KeyReused, "an unused key was refused"),
            (Some(_), Err(why)) => {
                assert!(!is_repeat || !is_current || is_pruned, "one answer: a repeat got {why:?}")
            }
        }
    }

    pub(super) fn check_answers_stand(&mut self, place: usize) {
        let order = &self.orders[place].clone();
        for accepted in self.accepted_for(place) {
            let answer = final_answer(order, accepted.awaited);
            if accepted.answer.is_some() {
                let stands = answer.as_ref().is_some_and(|it| accepted.is_answer(it, order));
                assert!(stands, "one answer: {:?} changed to {answer:?}", accepted.answer);
            } else if let Some(answer) = answer {
                let has_succeeded = accepted.has_succeeded(order);
                assert_eq!(answer.is_success(), has_succeeded, "{answer:?} is false");
                accepted.answer = Some(answer);
            }
        }
    }

    pub(super) fn check_all_are_answered(&self) {
        let waiting = self.accepted.iter().find(|accepted| accepted.answer.is_none());
        assert_eq!(waiting.map(|it| &it.request), None, "everything ends: no final answer");
    }

    /// Whether `copy` shows the first request with this key as "erased" or "pruned".
    pub fn forgotten_as(&self, request: &Request, copy: &Order) -> Option<&'static str> {
        let first =
            self.first_with_key_of(request).filter(|it| it.request.order == request.order)?;
        let pruned = has_reached(copy, first.pruned_in).then_some("pruned");
        pruned.or(has_reached(copy, first.erased_in).then_some("erased"))
    }

    /// Those that the order still has.
    pub(super) fn accepted_for(&mut self, place: usize) -> impl Iterator<Item = &mut Accepted> {
        let accepted = self.accepted.iter_mut();
        accepted.filter(move |it| it.request.order == place && it.pruned_in.is_none())
    }

    fn first_with_key_of(&self, request: &Request) -> Option<&Accepted> {
        self.accepted.iter().find(|it| it.request.shares_key_with(request))
    }
}

impl Accepted {
    pub fn note_erasure(&mut self, version: i32) {
        assert!(self.answer.is_some(), "a request was erased before its final answer");
        self.erased_in.get_or_insert(version);
    }

    pub fn note_prune(&mut self, version: i32) {
        assert!(self.answer.is_some(), "a request was pruned before its final answer");
        self.pruned_in = Some(version);
    }

    fn is_repeated_by(&self, request: &Request, copy: &Order) -> bool {
        self.request.means_the_same_as(request)
            && (has_reached(copy, self.erased_in)
                || request.has_the_details_of(&self.request, self.agreed.as_ref()))
    }

    /// Whether this is the final answer that `copy` should give.
    fn is_answer(&self, given: &Answer, copy: &Order) -> bool {
        match &self.answer {
            Some(Answer { status, body }) if has_reached(copy, self.erased_in) => {
                given.status == *status && given.body.as_str() == erased(body.as_str())
            }
            answer => answer.as_ref() == Some(given),
        }
    }

    fn has_succeeded(&self, order: &Order) -> bool {
        let attempt = |payment| order.attempt(payment).expect("an accepted request has a payment");
        match (self.awaited, self.request.meaning) {
            (Awaited::Checkout(payment), Meaning::Checkout { is_manual, .. }) => {
                let attempt = attempt(payment);
                attempt.has_completed() || (is_manual && attempt.failure().is_none())
            }
            (Awaited::Capture(payment, _), Meaning::Capture { amount, .. }) => {
                let attempt = attempt(payment);
                attempt.has_completed()
                    && attempt.tender.captured() == amount.unwrap_or(attempt.terms.amount.get())
            }
            (Awaited::Refund(payment, number), Meaning::Refund { amount, .. }) => {
                let refund = &attempt(payment).tender.refunds[number];
                refund.status == RefundStatus::Succeeded
                    && amount.is_none_or(|amount| amount == refund.amount.get())
            }
            mismatch => panic!("a request waits for another's answer: {mismatch:?}"),
        }
    }
}

fn has_reached(copy: &Order, version: Option<i32>) -> bool {
    version.is_some_and(|version| copy.version >= version)
}

fn final_answer(order: &Order, awaited: Awaited) -> Option<Answer> {
    order.settled_reply(awaited).map(|reply| reply.answer).filter(|answer| answer.status != 202)
}
