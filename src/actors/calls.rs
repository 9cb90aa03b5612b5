//! Carries out a committed effect, and turns its outcome into the order's next input.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use opentelemetry::trace::SpanKind;
use payonce_core::{Effect, Input, Note, Outcome, ProviderCall, StepCall, StepOutcome};
use payonce_platform::traces::Trace;

use crate::merchants::Merchant;
use crate::providers::Admission;

pub async fn make(
    merchant: Arc<Merchant>,
    effect: Effect,
    admission: Option<Admission>,
    trace: Trace,
) -> Input {
    match effect {
        Effect::Provider(call) => {
            call.result(ask_provider(&merchant, &call, admission, &trace).await)
        }
        Effect::Step(call) => call.result(ask_step(&merchant, &call, &trace).await),
    }
}

async fn ask_provider(
    merchant: &Merchant,
    call: &ProviderCall,
    admission: Option<Admission>,
    trace: &Trace,
) -> Outcome {
    let route = &call.attempt.tender.route;
    let name = || format!("provider {} {}", route.provider, <&str>::from(call.operation));
    let span = trace.child(SpanKind::Client, name, Some(&call.attempt));
    let outcome = match merchant.provider(route) {
        Ok(provider) => catch_panic(&span, || provider.call(call, admission))
            .await
            .unwrap_or_else(Outcome::Unknown),
        Err(missing) => Outcome::NotSent(missing),
    };
    if let Outcome::NotSent(error) | Outcome::Unknown(error) = &outcome {
        span.mark_failed(error.as_str());
    }
    outcome
}

async fn ask_step(merchant: &Merchant, call: &StepCall, trace: &Trace) -> StepOutcome {
    let name = || format!("step {} {}", call.plan().name, <&str>::from(call.action));
    let span = trace.child(SpanKind::Client, name, Some(&call.attempt));
    let began = std::time::Instant::now();
    let outcome = match merchant.service(&call.plan().name) {
        Ok(service) => {
            catch_panic(&span, || service.call(call)).await.unwrap_or_else(StepOutcome::Unknown)
        }
        Err(missing) => StepOutcome::NotSent(missing),
    };
    crate::steps::metrics::record(call, &outcome, began);
    if let StepOutcome::NotSent(error)
    | StepOutcome::HeldBack(error)
    | StepOutcome::Unknown(error) = &outcome
    {
        span.mark_failed(error.as_str());
    }
    outcome
}

/// A call that panics has an unknown outcome, and the actor keeps running. The call's future is
/// kilobytes in size, so it is boxed at once; otherwise each enclosing future would copy it.
async fn catch_panic<F: Future>(span: &Trace, call: impl FnOnce() -> F) -> Result<F::Output, Note> {
    let call = AssertUnwindSafe(span.around(Box::pin(call())));
    call.catch_unwind().await.map_err(|_| Note::new("the call panicked"))
}
