//! Reads one field of an attempt's stored state, where no column repeats it.

use payonce_core::ReviewReason;
use serde::Deserialize;

pub fn order_id(state: &str) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct State {
        order_id: String,
    }
    Some(serde_json::from_str::<State>(state).ok()?.order_id)
}

pub fn review_reason(state: &str) -> Option<ReviewReason> {
    #[derive(Deserialize)]
    struct State {
        review: Review,
    }
    #[derive(Deserialize)]
    struct Review {
        reason: ReviewReason,
    }
    Some(serde_json::from_str::<State>(state).ok()?.review.reason)
}
