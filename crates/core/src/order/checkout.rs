//! Judging a click: its key first, then the order's state, then the terms.

use std::sync::Arc;

use uuid::Uuid;

use crate::{
    Attempt, Audience, Awaited, CheckoutAsked, Draft, Fingerprint, IdempotencyKey, Order,
    OrderStatus, PaymentId, Plan, ProviderName, Rejection, RequestKey, SagaPhase, StatedTerms,
    Step, StepState, Tender, Token,
};

/// Enough for a buyer with a drawer full of cards, too few to test stolen ones.
const ATTEMPTS_PER_CLIENT_SECRET: usize = 10;
/// Bounds what one order costs to load; a year of weekly retries fits.
const ATTEMPTS_PER_ORDER: usize = 100;

#[derive(Clone, Debug)]
pub struct Checkout {
    pub caller: Caller,
    pub key: IdempotencyKey,
    pub terms: StatedTerms,
    pub token: Token,
    pub provider: Option<ProviderName>,
    pub return_url: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    Merchant,
    /// The holder of a client secret, which was made for this [`crate::OrderTerms::revision`].
    Browser {
        secret: Uuid,
        revision: Uuid,
    },
}

/// What a copy of an order, perhaps out of date, can say about a click.
pub enum Recognition<'a> {
    /// It repeats the request that began this attempt.
    Repeat(&'a Attempt),
    Rejected(Rejection),
    /// The copy cannot tell, so the current order must decide.
    Nothing,
}

impl Order {
    /// Any copy can report a used key or a cancellation, since those never change. Only a copy that
    /// `is_recent` reports "in progress" or "paid".
    pub fn recognize(&self, checkout: &Checkout, is_recent: bool) -> Recognition<'_> {
        match self.judge(checkout) {
            Ok(Some(attempt)) => Recognition::Repeat(attempt),
            Err(Rejection::KeyReused) => Recognition::Rejected(Rejection::KeyReused),
            Err(rejection) => match self.status() {
                OrderStatus::Cancelled => Recognition::Rejected(rejection),
                OrderStatus::Paid if is_recent => Recognition::Rejected(rejection),
                OrderStatus::InProgress
                    if is_recent && matches!(rejection, Rejection::OrderInProgress(_)) =>
                {
                    Recognition::Rejected(rejection)
                }
                _ => Recognition::Nothing,
            },
            Ok(None) => Recognition::Nothing,
        }
    }

    /// The attempt that this click repeats, or `None` if it may begin one.
    fn judge(&self, checkout: &Checkout) -> Result<Option<&Attempt>, Rejection> {
        let secret = checkout.caller.secret();
        let has_key = |attempt: &&Arc<Attempt>| {
            attempt.checkout.key == checkout.key
                && attempt.checkout.client_secret.is_some() == secret.is_some()
        };
        if let Some(attempt) = self.attempts.iter().find(has_key) {
            if !checkout.repeats(attempt) {
                return Err(Rejection::KeyReused);
            }
            return Ok(Some(attempt));
        }
        let is_open =
            self.require_open_for(checkout.terms.amount, checkout.terms.currency.as_ref());
        // A pruned order has no terms left for a client secret to match.
        if self.pruned.is_none() || is_open.is_ok() {
            self.require_current(checkout.caller)?;
        }
        is_open?;

        let by_this_secret =
            self.attempts.iter().filter(|attempt| attempt.checkout.client_secret == secret);
        if secret.is_some() && by_this_secret.count() >= ATTEMPTS_PER_CLIENT_SECRET {
            return Err(Rejection::Forbidden("this client secret has used its ten attempts"));
        }
        if self.attempts.len() >= ATTEMPTS_PER_ORDER {
            return Err(Rejection::InvalidState("this order has used its 100 attempts"));
        }
        Ok(None)
    }

    pub(crate) fn require_current(&self, caller: Caller) -> Result<(), Rejection> {
        let Caller::Browser { revision, .. } = caller else { return Ok(()) };
        if self.order_terms.as_ref().is_none_or(|terms| terms.revision != revision) {
            return Err(Rejection::Forbidden(
                "the order's terms have changed since this client secret was made",
            ));
        }
        Ok(())
    }
}

impl Draft<'_> {
    pub(crate) fn checkout(&mut self, checkout: &Checkout) -> Result<Awaited, Rejection> {
        if let Some(id) = self.order.judge(checkout)?.map(|attempt| attempt.id) {
            self.replayed = true;
            return Ok(Awaited::Checkout(id));
        }
        let terms = checkout.terms.resolve(self.order.agreed_terms())?;
        let details_version = self.keep_details_of(&terms);
        let (order, env) = (&self.order, self.env);
        let Plan { route, steps } =
            env.setup.plan(checkout.provider.as_deref(), &terms, &checkout.token)?;
        let steps = steps.iter().map(|plan| Step { plan: plan.clone(), state: StepState::Waiting });

        let id = PaymentId(env.new_id());
        let attempt = Attempt {
            id,
            order_id: order.id.clone(),
            number: order.attempts.len(),
            created_at: env.now,
            checkout: CheckoutAsked {
                key: checkout.key.clone(),
                client_secret: checkout.caller.secret(),
                fingerprint: checkout.fingerprint(),
                inherits_terms: order.agreed_terms().is_some(),
                return_url: checkout.return_url.clone(),
                is_erased: false,
            },
            terms,
            details_version,
            steps: steps.collect(),
            tender: Tender::new(id.0, route, checkout.token.clone(), order.provider_order_id()),
            captures: Vec::new(),
            phase: SagaPhase::Running,
            answer: None,
            retries: 0,
            busy_since: None,
            last_error: None,
            review: None,
            due_at: None,
        };
        let scope = match checkout.caller {
            Caller::Merchant => "checkout".into(),
            Caller::Browser { .. } => format!("order:{}", order.id.key()).into(),
        };
        self.key = Some(RequestKey { scope, key: checkout.key.clone() });
        self.order.attempts.push(Arc::new(attempt));
        self.run(id, |_| Ok(Awaited::Checkout(id)))
    }
}

impl Checkout {
    fn repeats(&self, attempt: &Attempt) -> bool {
        let same_provider = match &self.provider {
            Some(provider) => *provider == attempt.tender.route.provider,
            None => !attempt.tender.route.chosen,
        };
        let asked = &attempt.checkout;
        let agreed = asked.inherits_terms.then_some(&attempt.terms);
        let same_terms = if asked.is_erased {
            // What was erased can no longer be compared.
            let stated = StatedTerms {
                metadata: None,
                description: None,
                customer_id: None,
                ..self.terms.clone()
            };
            stated.resolve(agreed).is_ok_and(|terms| terms == attempt.terms)
        } else {
            self.return_url == asked.return_url
                && self.terms.resolve(agreed).is_ok_and(|terms| terms == attempt.terms)
        };
        same_provider && same_terms && self.fingerprint() == asked.fingerprint
    }

    /// Salted with the key, so that stored rows do not show which payments share a card.
    fn fingerprint(&self) -> Fingerprint {
        let (mut hasher, mut fingerprint) = (blake3::Hasher::new(), Fingerprint::default());
        hasher.update(self.key.as_str().as_bytes()).update(self.token.expose().as_bytes());
        hasher.finalize_xof().fill(&mut fingerprint);
        fingerprint
    }
}

impl Caller {
    pub fn audience(self) -> Audience {
        Audience::of(self.secret())
    }

    fn secret(self) -> Option<Uuid> {
        match self {
            Self::Merchant => None,
            Self::Browser { secret, .. } => Some(secret),
        }
    }
}
