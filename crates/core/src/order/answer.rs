//! What callers are told. A final answer keeps the facts that can change later, and is rendered from
//! those each time. So it has the same bytes for good, and repeats nothing that its payment holds.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

use crate::{
    Attempt, Audience, Failure, Json, Note, Order, PaymentId, PaymentStatus, PaymentView, Problem,
    Refund, RefundStatus, RefundView, SagaState,
};

const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub status: u16,
    pub body: Json,
}

/// How a payment stood when a checkout or a capture got its final answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PaymentAnswer {
    pub(crate) audience: Audience,
    pub(crate) status: PaymentStatus,
    pub(crate) saga_state: SagaState,
    pub(crate) captured: i64,
    pub(crate) refunded: i64,
    /// `None` in an answer of 0.1.0, which had no such field.
    pub(crate) disputed: Option<i64>,
    // A payment gets each of these two once, and keeps it.
    pub(crate) has_pg_payment_id: bool,
    pub(crate) has_failure: bool,
    /// Why a capture failed, if the payment itself did not.
    pub(crate) refusal: Option<Note>,
    /// The body, where an upgrade found one that these facts do not give.
    pub(crate) verbatim: Option<Json>,
}

/// The same for a refund.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RefundAnswer {
    pub failure: Option<Box<Failure>>,
    /// False in an answer of 0.1.0, which had no such field.
    pub has_origin: bool,
    pub verbatim: Option<Json>,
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
    /// The result of the look-up that a payment is owed.
    LookUp(PaymentId),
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

    fn problem(problem: &Problem) -> Self {
        Self { status: problem.status, body: Json::of(problem) }
    }

    fn unless(self, verbatim: &Option<Json>) -> Self {
        Self { body: verbatim.clone().unwrap_or(self.body), ..self }
    }
}

impl PaymentAnswer {
    pub(crate) fn now(attempt: &Attempt, audience: Audience) -> Self {
        Self {
            audience,
            status: attempt.status(),
            saga_state: attempt.saga_state(),
            captured: attempt.tender.captured(),
            refunded: attempt.tender.refunded(),
            disputed: Some(attempt.tender.disputed()),
            has_pg_payment_id: attempt.tender.pg_payment_id.is_some(),
            has_failure: attempt.failure().is_some(),
            refusal: None,
            verbatim: None,
        }
    }

    fn render(&self, attempt: &Attempt, code: &'static str) -> Answer {
        let today = attempt.view_with(self.refunded, self.audience);
        let payment = PaymentView {
            status: self.status,
            saga_state: self.saga_state,
            captured_amount: self.captured,
            disputed_amount: self.disputed,
            pg_payment_id: today.pg_payment_id.filter(|_| self.has_pg_payment_id),
            failure: today.failure.filter(|_| self.has_failure),
            next_action: None,
            ..today
        };
        let why = self.refusal.as_ref().or(payment.failure.as_ref().map(|it| &it.message));
        let Some(why) = why else { return Answer::success(&payment).unless(&self.verbatim) };
        let mut problem = Problem::new(402, code, why.to_string());
        problem.payment = Some(payment.into());
        Answer::problem(&problem).unless(&self.verbatim)
    }
}

impl Attempt {
    pub fn checkout_answer(&self) -> Option<Answer> {
        Some(self.answer.as_ref()?.render(self, "payment_failed"))
    }

    pub(crate) fn capture_answer(&self, index: usize) -> Option<Answer> {
        Some(self.captures.get(index)?.answer.as_ref()?.render(self, "capture_failed"))
    }
}

impl Refund {
    pub(crate) fn final_answer(&self, attempt: &Attempt) -> Option<Answer> {
        let RefundAnswer { failure, has_origin, verbatim } = self.answer.as_ref()?;
        let status = if failure.is_some() { RefundStatus::Failed } else { RefundStatus::Succeeded };
        let origin = has_origin.then_some(self.origin);
        let refund = RefundView { status, origin, failure: failure.clone(), ..self.view(attempt) };
        let Some(failure) = failure else { return Some(Answer::success(&refund).unless(verbatim)) };
        let mut problem = Problem::new(402, "refund_failed", failure.message.to_string());
        problem.refund = Some(refund.into());
        Some(Answer::problem(&problem).unless(verbatim))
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
                attempt.checkout_answer()?
            }
            Awaited::Capture(payment, index) => self.attempt(payment)?.capture_answer(index)?,
            Awaited::Refund(payment, number) => {
                let attempt = self.attempt(payment)?;
                attempt.tender.refunds.get(number)?.final_answer(attempt)?
            }
            Awaited::End(payment, audience) => {
                let ended = self.attempt(payment).filter(|it| it.has_ended())?;
                Answer::success(&ended.view_for(audience))
            }
            Awaited::Cancellation if self.attempts.iter().any(|attempt| !attempt.has_ended()) => {
                return None;
            }
            Awaited::LookUp(payment) if self.attempt(payment)?.tender.is_owed_a_look_up() => {
                return None;
            }
            Awaited::Cancellation | Awaited::LookUp(_) | Awaited::Order | Awaited::Nothing => {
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
            Awaited::Cancellation | Awaited::LookUp(_) | Awaited::Order | Awaited::Nothing => None,
        };
        let (body, location) = found.unwrap_or_else(|| {
            let id = utf8_percent_encode(self.id.as_str(), PATH_SEGMENT);
            (Json::of(&self.view()), format!("/orders/{id}"))
        });
        Reply { answer: Answer { status: 202, body }, location: Some(location) }
    }
}
