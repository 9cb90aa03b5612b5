//! What callers are told. A final answer is rendered once and stored, so it never changes.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

use crate::{Attempt, Audience, Failure, Json, Order, PaymentId, PaymentView, Problem, Refund};

const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub status: u16,
    pub body: Json,
}

/// What a request is waiting for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Awaited {
    Checkout(PaymentId),
    Capture(PaymentId, usize),
    Refund(PaymentId, usize),
    /// The end of a voided attempt.
    End(PaymentId, Audience),
    Cancellation,
    /// The order as it stands.
    Order,
    /// Only the commit.
    Nothing,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub answer: Answer,
    /// For a 202: the path to poll.
    pub location: Option<String>,
}

impl Answer {
    pub fn is_success(&self) -> bool {
        self.status == 200
    }

    fn success(body: &impl Serialize) -> Self {
        Self { status: 200, body: Json::of(body) }
    }

    pub(crate) fn to_checkout(attempt: &Attempt) -> Self {
        let payment = attempt.view_for(attempt.audience());
        Self::about_payment(&payment, "payment_failed", attempt.failure())
    }

    pub(crate) fn to_capture(attempt: &Attempt, failure: Option<&Failure>) -> Self {
        Self::about_payment(&attempt.view(), "capture_failed", failure)
    }

    pub(crate) fn to_refund(attempt: &Attempt, refund: &Refund) -> Self {
        let Some(failure) = &refund.failure else { return Self::success(&refund.view(attempt)) };
        let mut problem = Problem::new(402, "refund_failed", failure.message.to_string());
        problem.refund = Some(Json::of(&refund.view(attempt)));
        Self { status: problem.status, body: Json::of(&problem) }
    }

    fn about_payment(payment: &PaymentView, code: &'static str, failure: Option<&Failure>) -> Self {
        let Some(failure) = failure else { return Self::success(payment) };
        let mut problem = Problem::new(402, code, failure.message.to_string());
        problem.payment = Some(Json::of(payment));
        Self { status: problem.status, body: Json::of(&problem) }
    }
}

impl From<Answer> for Reply {
    fn from(answer: Answer) -> Self {
        Self { answer, location: None }
    }
}

impl Order {
    /// The reply, or `None` while the request should keep waiting.
    pub fn settled_reply(&self, awaited: Awaited) -> Option<Reply> {
        let answer = match awaited {
            Awaited::Checkout(payment) => {
                let attempt = self.attempt(payment)?;
                if attempt.next_action().is_some() {
                    return Some(self.interim_reply(awaited));
                }
                attempt.answer.clone()?
            }
            Awaited::Capture(payment, index) => {
                self.attempt(payment)?.captures.get(index)?.answer.clone()?
            }
            Awaited::Refund(payment, number) => {
                self.attempt(payment)?.tender.refunds.get(number)?.answer.clone()?
            }
            Awaited::End(payment, audience) => {
                let ended = self.attempt(payment).filter(|it| it.has_ended())?;
                Answer::success(&ended.view_for(audience))
            }
            Awaited::Cancellation if self.attempts.iter().any(|attempt| !attempt.has_ended()) => {
                return None;
            }
            Awaited::Cancellation | Awaited::Order | Awaited::Nothing => {
                Answer::success(&self.view())
            }
        };
        Some(answer.into())
    }

    /// A 202 with the object as it stands.
    pub fn interim_reply(&self, awaited: Awaited) -> Reply {
        let about_payment = |payment, audience: Option<Audience>| {
            let attempt = self.attempt(payment)?;
            let view = attempt.view_for(audience.unwrap_or(attempt.audience()));
            Some((Json::of(&view), format!("/payments/{payment}")))
        };
        let about_refund = |payment, number: usize| {
            let attempt = self.attempt(payment)?;
            let refund = attempt.tender.refunds.get(number)?;
            Some((Json::of(&refund.view(attempt)), format!("/refunds/{}", refund.id)))
        };
        let found = match awaited {
            Awaited::Checkout(payment) => about_payment(payment, None),
            Awaited::Capture(payment, _) => about_payment(payment, Some(Audience::Merchant)),
            Awaited::End(payment, audience) => about_payment(payment, Some(audience)),
            Awaited::Refund(payment, number) => about_refund(payment, number),
            Awaited::Cancellation | Awaited::Order | Awaited::Nothing => None,
        };
        let (body, location) = found.unwrap_or_else(|| {
            let id = utf8_percent_encode(self.id.as_str(), PATH_SEGMENT);
            (Json::of(&self.view()), format!("/orders/{id}"))
        });
        Reply { answer: Answer { status: 202, body }, location: Some(location) }
    }
}
