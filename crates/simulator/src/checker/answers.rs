//! One answer: a key means one request, and that request's final bytes never change.

use payonce_core::driver::Answered;
use payonce_core::{Answer, Awaited, Order, RefundStatus, Rejection};

use super::Checker;
use crate::clients::{Meaning, Request};

/// A request that was accepted.
pub struct Accepted {
    request: Request,
    awaited: Awaited,
    answer: Option<Answer>,
}

impl Checker {
    /// Called when the request's commit has just won.
    pub fn check_accepted(&mut self, request: &Request) {
        let is_taken = self.accepted.iter().any(|it| it.request.shares_key_with(request));
        assert!(!is_taken, "one answer: a key served two requests");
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
        self.accepted.push(Accepted { request: request.clone(), awaited, answer: None });
        self.check_answers_stand(request.order);
    }

    /// `is_current`: the verdict rests on the order's latest version.
    pub(super) fn check_one_answer(
        &self,
        request: &Request,
        verdict: &Result<Answered, Rejection>,
        is_current: bool,
    ) {
        let first = self.accepted.iter().find(|it| it.request.shares_key_with(request));
        let is_repeat = first.is_some_and(|first| first.request.means_the_same_as(request));
        match (first, verdict) {
            (Some(first), Ok(Answered { awaited, reply, .. })) if is_repeat => {
                assert_eq!(*awaited, first.awaited, "one answer: a repeat was not replayed");
                let is_same = first.answer.as_ref() == Some(&reply.answer);
                let is_behind =
                    reply.answer.status == 202 && !(is_current && first.answer.is_some());
                assert!(is_same || is_behind, "one answer: a repeat got other bytes");
            }
            (_, Ok(_)) => panic!("one answer: a request was answered under another's key"),
            (None, Err(why)) => assert_ne!(*why, Rejection::KeyReused, "an unused key was refused"),
            (Some(_), Err(why)) => {
                assert!(!(is_repeat && is_current), "one answer: a repeat got {why:?}")
            }
        }
    }

    pub(super) fn check_answers_stand(&mut self, place: usize) {
        let order = &self.orders[place];
        for accepted in self.accepted.iter_mut().filter(|it| it.request.order == place) {
            let answer = final_answer(order, accepted.awaited);
            if accepted.answer.is_some() {
                assert_eq!(answer, accepted.answer, "one answer: a final answer changed");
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
}

impl Accepted {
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

fn final_answer(order: &Order, awaited: Awaited) -> Option<Answer> {
    order.settled_reply(awaited).map(|reply| reply.answer).filter(|answer| answer.status != 202)
}
