//! The transition function.

use std::sync::Arc;

use uuid::Uuid;

use crate::{
    Attempt, Awaited, Call, Change, Details, DetailsVersion, Effect, Env, Input, Order, PaymentId,
    ProviderCall, Rejection, RequestKey, Saga, StepCall, Terms, Ticket, is_default,
};

pub struct Decision {
    pub order: Order,
    /// What to commit on top of the previous version. If `None`, there are no effects either.
    pub change: Option<Change>,
    pub effects: Vec<Effect>,
    /// What the caller's reply waits for.
    pub awaited: Awaited,
    /// The input repeats an earlier request.
    pub replayed: bool,
}

/// The next order while it is being worked out.
pub(crate) struct Draft<'a> {
    pub order: Order,
    pub env: &'a Env<'a>,
    pub key: Option<RequestKey>,
    pub replayed: bool,
    details: Option<Details>,
    effects: Vec<Effect>,
}

impl Order {
    pub fn decide(&self, input: &Input, env: &Env) -> Result<Decision, Rejection> {
        let (order, effects) = (self.clone(), Vec::new());
        let mut draft = Draft { order, env, key: None, replayed: false, details: None, effects };
        let awaited = draft.apply(input)?;
        let Draft { mut order, key, replayed, details, effects, .. } = draft;

        // An erasure also clears the timeline's notes, which the order does not hold.
        let change = (order != *self || matches!(input, Input::Erase)).then(|| {
            let releases_calls = !effects.is_empty();
            let change = Change {
                key,
                details,
                releases_calls,
                ..Change::between(self, &order, input, env)
            };
            order.pruned = None;
            order.version += 1;
            order.sequence = change.events.last().map_or(order.sequence, |event| event.sequence);
            change
        });
        debug_assert!(change.is_some() || effects.is_empty(), "a call is stored before it is sent");
        Ok(Decision { order, change, effects, awaited, replayed })
    }
}

impl Draft<'_> {
    fn apply(&mut self, input: &Input) -> Result<Awaited, Rejection> {
        match input {
            Input::Checkout(checkout) => self.checkout(checkout),
            Input::SetTerms(terms) => self.set_terms(terms),
            Input::Capture { payment, key, amount } => self.capture(*payment, key, *amount),
            Input::Void { payment, caller } => self.void(*payment, *caller),
            Input::Refund(request) => self.refund(request),
            Input::Cancel { reason } => self.cancel(reason.as_ref()),
            Input::Erase => self.erase(),
            Input::Due => {
                let is_due =
                    |attempt: &&Arc<Attempt>| attempt.due_at.is_some_and(|at| at <= self.env.now);
                let due: Vec<_> =
                    self.order.attempts.iter().filter(is_due).map(|attempt| attempt.id).collect();
                due.into_iter()
                    .try_fold(Awaited::Nothing, |_, payment| self.record(payment, |_| {}))
            }
            Input::Prompt { payment } => self.record(*payment, |saga| saga.on_prompt()),
            Input::Reconcile { payment } => self.run(*payment, |saga| {
                saga.on_reconciliation();
                Ok(Awaited::LookUp(*payment))
            }),
            Input::ProviderResult { payment, operation, ticket, api_key, outcome } => self
                .record(*payment, |saga| {
                    saga.on_provider_result(*operation, *ticket, *api_key, outcome)
                }),
            Input::StepResult { step, action, ticket, outcome } => self
                .record(step.payment, |saga| {
                    saga.on_step_result(step.index, *action, Some(*ticket), outcome)
                }),
            Input::StepEvent { event_id, step, action, outcome } => {
                let known = self.attempt(step.payment)?.steps.get(step.index);
                let consumer = &known.ok_or(Rejection::NotFound("step"))?.plan.name;
                let scope = format!("step:{consumer}").into();
                self.key = Some(RequestKey { scope, key: event_id.clone() });
                self.record(step.payment, |saga| {
                    saga.on_step_result(step.index, *action, None, outcome)
                })
            }
            Input::Retry { review } => {
                self.record(self.under_review(*review)?, |saga| saga.retry_now())
            }
            Input::Resolve { review, resolution } => self
                .run(self.under_review(*review)?, |saga| {
                    saga.resolve(resolution).map(|()| Awaited::Nothing)
                }),
        }
    }

    pub fn attempt(&self, payment: PaymentId) -> Result<&Attempt, Rejection> {
        // A prune can come between finding a payment's order and deciding.
        if self.order.pruned.is_some() {
            return Err(Rejection::Pruned("payment"));
        }
        self.order.attempt(payment).map(Arc::as_ref).ok_or(Rejection::NotFound("payment"))
    }

    /// Stores the details with this change, and returns where they are.
    pub fn keep_details(&mut self, details: Details) -> DetailsVersion {
        self.details = Some(details).filter(|details| !is_default(details));
        self.details.as_ref().map(|_| self.order.version + 1)
    }

    /// Likewise for terms, unless the order has their details already.
    pub fn keep_details_of(&mut self, terms: &Terms) -> DetailsVersion {
        let (order, details) = (&self.order, terms.details());
        let agreed = order
            .order_terms
            .iter()
            .filter_map(|it| Some((it.terms.as_ref()?, it.details_version)));
        let tried = order.attempts.iter().map(|attempt| (&attempt.terms, attempt.details_version));
        match agreed.chain(tried).find(|(known, _)| known.details() == details) {
            Some((_, version)) => version,
            None => self.keep_details(details),
        }
    }

    /// Lets `edit` record its facts in one attempt, then moves that saga along.
    pub fn run<T>(
        &mut self,
        payment: PaymentId,
        edit: impl FnOnce(&mut Saga) -> Result<T, Rejection>,
    ) -> Result<T, Rejection> {
        let ticket = Ticket { version: self.order.version + 1, at: self.env.now };
        let attempt = self.order.attempts.iter_mut().rev().find(|attempt| attempt.id == payment);
        let attempt = attempt.ok_or(Rejection::NotFound("payment"))?;
        let case = attempt.case();
        let mut saga = Saga {
            attempt: Arc::make_mut(attempt),
            env: self.env,
            ticket,
            calls: Vec::new(),
            just_looked: false,
            just_resolved: false,
        };
        let result = edit(&mut saga)?;
        saga.advance();
        saga.renew_review_if_moved_on(case);

        self.effects.extend(saga.calls.into_iter().map(|call| {
            let attempt = attempt.clone();
            match call {
                Call::Provider(operation, idempotency_generation, key) => {
                    let call =
                        ProviderCall { attempt, operation, ticket, idempotency_generation, key };
                    Effect::Provider(call)
                }
                Call::Step { index, action, deadline } => {
                    Effect::Step(StepCall { attempt, index, action, ticket, deadline })
                }
            }
        }));
        Ok(result)
    }

    /// Like [`Self::run`], for results and due work, which cannot be refused.
    fn record(
        &mut self,
        payment: PaymentId,
        edit: impl FnOnce(&mut Saga),
    ) -> Result<Awaited, Rejection> {
        self.run(payment, |saga| {
            edit(saga);
            Ok(Awaited::Nothing)
        })
    }

    fn under_review(&self, review: Uuid) -> Result<PaymentId, Rejection> {
        let mut attempts = self.order.attempts.iter();
        let attempt =
            attempts.find(|attempt| attempt.review.as_ref().is_some_and(|open| open.id == review));
        attempt.map(|attempt| attempt.id).ok_or(Rejection::InvalidState("this case has moved on"))
    }
}
