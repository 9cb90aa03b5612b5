//! A case in the review queue. Payments, deliveries and differences each make their own.

use jiff::Timestamp;
use payonce_core::{Currency, Resolution, ReviewOutcome, Stuck};
use serde::Serialize;
use uuid::Uuid;

/// The most cases listed from each source, so that a flood of one kind hides no other.
pub const LISTED: u16 = 1000;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    pub review_id: Uuid,
    pub merchant: Option<String>,
    pub order_id: Option<String>,
    pub payment_id: Option<Uuid>,
    /// The refund that `refunded_externally` and `not_refunded` would settle.
    pub refund_id: Option<Uuid>,
    pub reason: String,
    pub since: Timestamp,
    pub last_error: Option<String>,
    /// Everything that a payment's case is waiting for.
    pub stuck: Vec<Stuck>,
    /// The currency of the amounts in `stuck`.
    pub currency: Option<Currency>,
    /// The outcomes that an operator may choose now.
    pub outcomes: Vec<ReviewOutcome>,
}

pub enum Action {
    Retry,
    Resolve(Resolution),
}
