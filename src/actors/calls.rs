//! Carries out a committed effect, and turns whatever comes of it into the order's next input.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;

use crate::domain::{Effect, Input, Note, Outcome, StepOutcome};
use crate::merchants::Merchant;
use crate::providers::Admission;

pub async fn make(merchant: Arc<Merchant>, effect: Effect, admission: Option<Admission>) -> Input {
    match effect {
        Effect::Provider(call) => call.result(match merchant.provider(&call.attempt.route) {
            Ok(provider) => {
                contained(provider.call(&call, admission)).await.unwrap_or_else(Outcome::Unknown)
            }
            Err(missing) => Outcome::NotSent(missing),
        }),
        Effect::Step(call) => call.result(match merchant.service(&call.plan().name) {
            Ok(service) => {
                contained(service.call(&call)).await.unwrap_or_else(StepOutcome::Unknown)
            }
            Err(missing) => StepOutcome::NotSent(missing),
        }),
    }
}

/// A panic would otherwise end the actor while the registry still sends to it.
async fn contained<T>(call: impl Future<Output = T>) -> Result<T, Note> {
    AssertUnwindSafe(call).catch_unwind().await.map_err(|_| Note::new("the call panicked"))
}
