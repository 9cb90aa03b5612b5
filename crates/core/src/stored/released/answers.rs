//! 0.1.0 stored a final answer as its bytes. Each becomes facts, which are rendered again as a check.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::states::parse;
use crate::{
    Attempt, Audience, Failure, Json, Note, PaymentAnswer, PaymentStatus, Refund, RefundAnswer,
    SagaState,
};

#[derive(Deserialize)]
pub struct StoredAnswer {
    status: u16,
    body: Json,
}

pub struct AttemptAnswers {
    pub checkout: Option<StoredAnswer>,
    /// One for each capture request.
    pub captures: Vec<Option<StoredAnswer>>,
}

#[derive(Deserialize)]
struct Problem<'a> {
    detail: Note,
    #[serde(borrow, alias = "refund")]
    payment: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PaymentFacts {
    status: PaymentStatus,
    saga_state: SagaState,
    captured_amount: i64,
    refunded_amount: i64,
    pg_payment_id: Option<String>,
    failure: Option<Failure>,
}

#[derive(Deserialize)]
struct RefundFacts {
    failure: Option<Box<Failure>>,
}

impl AttemptAnswers {
    pub fn add_to(self, attempt: &mut Attempt) {
        if let Some(stored) = self.checkout {
            attempt.answer = Some(stored.about_payment(attempt));
            let verbatim = stored.unless_same_as(attempt.checkout_answer());
            attempt.answer.iter_mut().for_each(|it| it.verbatim = verbatim.clone());
        }
        for (index, stored) in self.captures.into_iter().enumerate() {
            let Some(stored) = stored else { continue };
            attempt.captures[index].answer = Some(stored.about_payment(attempt));
            let verbatim = stored.unless_same_as(attempt.capture_answer(index));
            attempt.captures[index].answer.iter_mut().for_each(|it| it.verbatim = verbatim.clone());
        }
    }
}

impl StoredAnswer {
    pub fn add_to_refund(self, refund: &mut Refund, attempt: &Attempt) {
        let (facts, refusal) = self.read::<RefundFacts>();
        let failure = refusal.map(|why| {
            let shown = facts.and_then(|facts| facts.failure);
            shown.unwrap_or_else(|| Failure::gateway("refund_failed", why.as_str()).into())
        });
        refund.answer = Some(RefundAnswer { failure, has_origin: false, verbatim: None });
        let verbatim = self.unless_same_as(refund.final_answer(attempt));
        refund.answer.iter_mut().for_each(|it| it.verbatim = verbatim.clone());
    }

    fn about_payment(&self, attempt: &Attempt) -> PaymentAnswer {
        // 0.1.0 showed a client secret all that it showed the merchant.
        let mut answer =
            PaymentAnswer { disputed: None, ..PaymentAnswer::now(attempt, Audience::Merchant) };
        let (facts, refusal) = self.read::<PaymentFacts>();
        if let Some(facts) = facts {
            (answer.status, answer.saga_state) = (facts.status, facts.saga_state);
            (answer.captured, answer.refunded) = (facts.captured_amount, facts.refunded_amount);
            answer.has_pg_payment_id = facts.pg_payment_id.is_some();
            answer.has_failure = facts.failure.is_some();
        }
        // These two decide the status code, which must stay even if the body is kept verbatim.
        answer.has_failure &= refusal.is_some();
        let failure = attempt.failure().filter(|_| answer.has_failure);
        answer.refusal = refusal.filter(|why| failure.is_none_or(|it| it.message != *why));
        answer
    }

    /// The payment or refund that it shows, and why it is not a success.
    fn read<T: DeserializeOwned>(&self) -> (Option<T>, Option<Note>) {
        if self.status == 200 {
            return (parse(self.body.as_str()), None);
        }
        match parse::<Problem>(self.body.as_str()) {
            Some(problem) => (parse(problem.payment.get()), Some(problem.detail)),
            None => (None, Some(Note::new("the request failed"))),
        }
    }

    fn unless_same_as(self, rendered: Option<crate::Answer>) -> Option<Json> {
        rendered.is_none_or(|it| it.body != self.body).then_some(self.body)
    }
}
