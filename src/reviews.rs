//! The review queue: everything that needs a person, from each part that can get stuck.

use jiff::Timestamp;
use payonce_core::{
    Attempt, Currency, Input, MerchantName, Rejection, Resolution, ReviewOutcome, Stuck,
};
use serde::Serialize;
use uuid::Uuid;

use crate::error::Error;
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
    /// All that a payment's case is waiting for.
    pub stuck: Vec<Stuck>,
    /// Of the amounts in `stuck`.
    pub currency: Option<Currency>,
    /// Those that it accepts now.
    pub outcomes: Vec<ReviewOutcome>,
}

pub enum Action {
    Retry,
    Resolve(Resolution),
}

/// Oldest first.
pub async fn list(gateway: &Gateway) -> Result<Vec<Case>, Error> {
    let payments = gateway.store.payments_in_review(None, LISTED).await?;
    let cases = payments.iter().filter_map(|(merchant, it)| payment_case(gateway, merchant, it));
    let mut cases: Vec<Case> = cases.collect();
    cases.extend(crate::books::cases(gateway).await?);
    cases.extend(crate::events::cases(gateway).await?);
    cases.sort_by_key(|case| case.since);
    Ok(cases)
}

/// Returns the case as it then stands, if it is a payment's and is still in the queue.
pub async fn act(gateway: &Gateway, id: Uuid, action: &Action) -> Result<Option<Case>, Error> {
    if let Some((merchant, attempt)) = gateway.store.payments_in_review(Some(id), 1).await?.pop() {
        let input = match action {
            Action::Retry => Input::Retry { review: id },
            Action::Resolve(resolution) => {
                Input::Resolve { review: id, resolution: resolution.clone() }
            }
        };
        let owner = gateway.merchants.owner(&merchant);
        let order = gateway.orders.submit(&owner, &attempt.order_id, input).await?.order;
        return Ok(order.attempt(attempt.id).and_then(|now| payment_case(gateway, &merchant, now)));
    }
    if crate::books::act(gateway, id, action).await?
        || crate::events::act(gateway, id, action).await?
    {
        return Ok(None);
    }
    Err(Rejection::InvalidState("this case has moved on, or never was in the queue").into())
}

fn payment_case(gateway: &Gateway, merchant: &MerchantName, attempt: &Attempt) -> Option<Case> {
    let review = attempt.review.as_ref()?;
    Some(Case {
        review_id: review.id,
        merchant: Some(merchant.to_string()),
        order_id: Some(attempt.order_id.to_string()),
        payment_id: Some(attempt.id.0),
        refund_id: attempt.refund_in_review().map(|refund| refund.id.0),
        reason: <&str>::from(review.reason).into(),
        since: review.since.into(),
        last_error: attempt.trouble().map(|error| error.to_string()),
        stuck: attempt.stuck(),
        currency: Some(attempt.terms.currency.clone()),
        outcomes: attempt.outcomes(&*gateway.merchants.owner(merchant)),
    })
}
