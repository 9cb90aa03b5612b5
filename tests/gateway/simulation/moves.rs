//! Writes as the rules make them, and some that a fault in the rules might.

use std::sync::Arc;
use std::time::Duration;

use payonce_core::*;
use rand::RngExt;
use rand::rngs::StdRng;
use uuid::Uuid;

/// It is in every text that an erasure removes.
pub const NAME: &str = "Lovelace";
const POLICY: RetryPolicy = RetryPolicy {
    first_delay: Duration::from_secs(1),
    max_delay: Duration::from_secs(60),
    review_after: Duration::from_secs(20),
};

/// A process with its own copy of one order, which others' writes make stale.
pub struct Writer {
    pub copy: Order,
    calls: Vec<ProviderCall>,
}

struct NoSteps;

impl Writer {
    pub fn new(id: OrderId) -> Self {
        Self { copy: Order::new(id), calls: Vec::new() }
    }

    pub fn next_write(&mut self, rng: &mut StdRng, now: Time) -> Option<(Order, Change)> {
        // As if the rules forgot that a pruned order was paid or cancelled.
        if self.copy.pruned.is_some() && rng.random_ratio(1, 4) {
            self.copy.pruned = Some(Pruned::Open);
        }
        let input = self.next_input(rng);
        let seed =
            uuid::Builder::from_unix_timestamp_millis(now.0 as u64, &rng.random()).into_uuid();
        let decision = self
            .copy
            .decide(&input, &Env::new(now, seed, &POLICY, &NoSteps, Process::default()))
            .ok()?;
        let mut change = decision.change?;
        if let Some(attempt) = change.attempts.last_mut().filter(|_| rng.random_ratio(1, 8)) {
            break_a_constraint(Arc::make_mut(attempt), &self.copy, rng);
        }
        self.calls.extend(decision.effects.into_iter().filter_map(|effect| match effect {
            Effect::Provider(call) => Some(call),
            Effect::Step(_) => None,
        }));
        Some((decision.order, change))
    }

    fn next_input(&mut self, rng: &mut StdRng) -> Input {
        if let Some(call) = self.calls.pop().filter(|_| rng.random_ratio(4, 5)) {
            return call.result(outcome(&call, rng));
        }
        let key = IdempotencyKey::parse(&format!("key-{}", rng.random_range(0..8))).unwrap();
        let metadata = serde_json::from_str(r#"{"note": "\u0000 한글", "n": 1.50}"#).unwrap();
        let metadata = Metadata::parse(metadata).unwrap();
        let terms = StatedTerms {
            amount: Amount::new(100).ok(),
            currency: Currency::parse("EUR").ok(),
            metadata: Some(metadata.clone()),
            customer_id: Some(format!("{NAME}-{}", rng.random_range(0..2)).into()),
            ..StatedTerms::default()
        };
        match (rng.random_range(0..40), self.copy.live_attempt()) {
            (0, _) => Input::Cancel { reason: Some(format!("{NAME}\0left").into()) },
            (6..10, _) if self.copy.is_at_rest() => Input::Erase,
            (1..6, None) => Input::SetTerms(terms.resolve(None).unwrap()),
            (_, None) => Input::Checkout(Checkout {
                caller: Caller::Merchant,
                key,
                terms,
                token: Token::parse("tok").unwrap(),
                provider: None,
                return_url: Some(format!("https://shop/{NAME}").into()),
            }),
            (10.., Some(paid)) if paid.has_completed() => Input::Refund(RefundRequest {
                payment: paid.id,
                key,
                amount: Amount::new(20).ok(),
                reason: Some(NAME.into()),
                metadata,
            }),
            _ => Input::Due,
        }
    }
}

fn outcome(call: &ProviderCall, rng: &mut StdRng) -> Outcome {
    let status = match rng.random_range(0..5) {
        0 => return Outcome::Unknown(Note::new("reset\0")),
        1 | 2 if call.attempt.tender.captured() == 0 => {
            ProviderStatus::Declined(Decline::new("no", None))
        }
        _ => ProviderStatus::Captured { amount: 100 },
    };
    let refunds = call.attempt.tender.refunds.iter().map(|refund| RefundSeen {
        reference: Note::new(refund.id.to_string()),
        id: Some(refund.id),
        amount: refund.amount.get(),
        status: if rng.random_ratio(1, 5) { RefundStatus::Failed } else { RefundStatus::Succeeded },
    });
    let total = Some((100, "EUR".into()));
    let refunds = refunds.collect();
    let dispute = DisputeSeen {
        reference: Note::new("dispute"),
        amount: 30,
        currency: None,
        status: if rng.random() { DisputeStatus::Won } else { DisputeStatus::Open },
        reason: None,
        respond_by: None,
    };
    let is_disputed = !call.attempt.tender.disputes.is_empty() || rng.random_ratio(1, 8);
    let disputes = Vec::from_iter(is_disputed.then_some(dispute));
    Outcome::Seen(Observation { status, total, refunds, disputes, ..Observation::default() })
}

fn break_a_constraint(attempt: &mut Attempt, before: &Order, rng: &mut StdRng) {
    if attempt.tender.reserved() > 1 {
        attempt.tender.money = Money::Captured { amount: Amount::new(1).unwrap() };
    } else if attempt.is_live() && before.live_attempt().is_some() && rng.random() {
        attempt.id = PaymentId(Uuid::from_u128(rng.random()));
    } else {
        attempt.tender.money = Money::Captured { amount: Amount::new(101).unwrap() };
    }
}

impl Setup for NoSteps {
    fn plan(&self, _: Option<&str>, _: &Terms, _: &Token) -> Result<Plan<'_>, Rejection> {
        let route = Route {
            provider: "main".into(),
            account: "main".into(),
            kind: None,
            key: None,
            chosen: false,
        };
        Ok(Plan { route, steps: &[] })
    }

    fn capabilities(&self, _: &Attempt) -> Result<ProviderCapabilities, Note> {
        Ok(ProviderCapabilities {
            holds: true,
            prepares: false,
            shut_out: ShutOut::Void,
            resend_authorization_for: Duration::ZERO,
            deduplicates_for: Duration::MAX,
            deduplicates_per_key: false,
            timeout: Duration::from_secs(10),
            action_timeout: Duration::from_secs(60),
        })
    }
}
