//! One answer: a key means one request, and that request's final bytes never change.

use payonce_core::{Answer, Awaited, Order, RefundStatus, Rejection};

use super::Checker;
use crate::clients::{Meaning, Request};

/// A request that was accepted.
pub struct Promised {
    request: Request,
    awaited: Awaited,
    answer: Option<Answer>,
}

impl Checker {
    /// `copy` is what the process answered from.
    pub fn check_verdict(
        &mut self,
        request: &Request,
        verdict: Result<Awaited, Rejection>,
        copy: &Order,
    ) {
        let earlier = self.promised.iter().find(|it| it.request.shares_key_with(request));
        match (earlier, verdict) {
            (Some(earlier), verdict) if earlier.request.means_the_same_as(request) => {
                assert_eq!(verdict, Ok(earlier.awaited), "one answer: a repeat was not replayed");
                let answer = final_answer(copy, earlier.awaited);
                assert_eq!(answer, earlier.answer, "one answer: a repeat got other bytes");
            }
            (Some(_), verdict) => {
                assert!(verdict.is_err(), "one answer: a key served two requests")
            }
            (None, Ok(awaited)) => {
                self.promised.push(Promised { request: request.clone(), awaited, answer: None });
                self.check_answers_stand(request.order);
            }
            (None, Err(why)) => assert_ne!(why, Rejection::KeyReused, "an unused key was refused"),
        }
    }

    pub(super) fn check_answers_stand(&mut self, place: usize) {
        let order = &self.orders[place];
        for promised in self.promised.iter_mut().filter(|it| it.request.order == place) {
            let answer = final_answer(order, promised.awaited);
            if promised.answer.is_some() {
                assert_eq!(answer, promised.answer, "one answer: a final answer changed");
            } else if let Some(answer) = answer {
                assert_eq!(
                    answer.is_success(),
                    promised.has_succeeded(order),
                    "{answer:?} is false"
                );
                promised.answer = Some(answer);
            }
        }
    }

    pub(super) fn check_all_are_answered(&self) {
        let waiting = self.promised.iter().find(|promised| promised.answer.is_none());
        assert_eq!(waiting.map(|it| &it.request), None, "everything ends: no final answer");
    }
}

impl Promised {
    fn has_succeeded(&self, order: &Order) -> bool {
        let attempt = |payment| order.attempt(payment).expect("an accepted request has a payment");
        match (self.awaited, self.request.meaning) {
            (Awaited::Checkout(payment), Meaning::Checkout { is_manual, .. }) => {
                let attempt = attempt(payment);
                attempt.completed || (is_manual && attempt.failure.is_none())
            }
            (Awaited::Capture(payment, _), Meaning::Capture { amount, .. }) => {
                let attempt = attempt(payment);
                attempt.completed
                    && attempt.captured() == amount.unwrap_or(attempt.terms.amount.get())
            }
            (Awaited::Refund(payment, number), Meaning::Refund { amount, .. }) => {
                let refund = &attempt(payment).refunds[number];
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
