//! The review queue: everything that needs a person, from each part that can get stuck.

use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use crate::domain::{Input, Rejection, Resolution, ReviewOutcome, ReviewReason};
use crate::gateway::Gateway;

/// For each source, so that a flood of one kind hides no other.
pub const LISTED: u16 = 1000;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    pub review_id: Uuid,
    pub merchant: Option<String>,
    pub order_id: Option<String>,
    pub payment_id: Option<Uuid>,
    /// The one that `refunded_externally` and `not_refunded` would settle.
    pub refund_id: Option<Uuid>,
    pub reason: String,
    pub since: Timestamp,
    pub last_error: Option<String>,
    /// Those that a case of this kind can be resolved with.
    pub outcomes: &'static [ReviewOutcome],
}

pub enum Action {
    Retry,
    Resolve(Resolution),
}

/// Oldest first.
pub async fn list(gateway: &Gateway) -> Result<Vec<Case>, Rejection> {
    let mut cases = payment_cases(gateway).await?;
    cases.extend(crate::books::cases(gateway).await?);
    cases.extend(crate::events::cases(gateway).await?);
    cases.sort_by_key(|case| case.since);
    Ok(cases)
}

pub async fn act(gateway: &Gateway, id: Uuid, action: &Action) -> Result<(), Rejection> {
    if act_on_payment(gateway, id, action).await?
        || crate::books::act(gateway, id, action).await?
        || crate::events::act(gateway, id, action).await?
    {
        return Ok(());
    }
    Err(Rejection::InvalidState("this case has moved on, or never was in the queue"))
}

async fn payment_cases(gateway: &Gateway) -> Result<Vec<Case>, Rejection> {
    let attempts = gateway.store.payments_in_review(None, LISTED).await?;
    let cases = attempts.into_iter().filter_map(|(merchant, attempt)| {
        let review = attempt.review.as_ref()?;
        Some(Case {
            review_id: review.id,
            merchant: Some(merchant.to_string()),
            order_id: Some(attempt.order_id.to_string()),
            payment_id: Some(attempt.id),
            refund_id: attempt.refund_in_review().map(|refund| refund.id),
            reason: <&str>::from(review.reason).into(),
            since: review.since.into(),
            last_error: attempt.trouble().map(|error| error.to_string()),
            outcomes: outcomes(review.reason),
        })
    });
    Ok(cases.collect())
}

/// Returns whether the case is a payment's.
async fn act_on_payment(
    gateway: &Gateway,
    review: Uuid,
    action: &Action,
) -> Result<bool, Rejection> {
    let Some((merchant, attempt)) = gateway.store.payments_in_review(Some(review), 1).await?.pop()
    else {
        return Ok(false);
    };
    let input = match action {
        Action::Retry => Input::Retry { review },
        Action::Resolve(resolution) => Input::Resolve { review, resolution: resolution.clone() },
    };
    gateway.orders.submit(&gateway.merchants.owner(&merchant), &attempt.order_id, input).await?;
    Ok(true)
}

fn outcomes(reason: ReviewReason) -> &'static [ReviewOutcome] {
    use ReviewOutcome::{Charged, NotCharged, NotRefunded, RefundedExternally, Undone};
    match reason {
        ReviewReason::PaymentUnknown | ReviewReason::SagaStalled => &[Charged, NotCharged],
        ReviewReason::CompensationFailed | ReviewReason::LateCharge => {
            &[Undone, RefundedExternally, NotCharged, NotRefunded]
        }
        ReviewReason::RefundUnresolved => &[RefundedExternally, NotRefunded],
        ReviewReason::ConfigurationMissing => &[],
    }
}
