//! The payment rules, as pure functions: `(order, input, now) → (next order, effects)`.
//! No I/O, no clock and no randomness; [`Order::decide`] is the one way in.

mod answer;
mod api_keys;
mod attempt;
mod change;
mod checkout;
mod decide;
mod env;
mod footprint;
mod ids;
mod input;
mod major_units;
mod observe;
mod order;
mod prompts;
mod provider;
mod provider_calls;
mod refund;
mod rejection;
mod requests;
mod resolution;
mod review;
mod saga;
mod step;
mod terms;
mod time;
mod tries;
mod values;
mod view;

pub use answer::{Answer, Awaited, Reply};
pub use api_keys::KeyDigest;
pub use attempt::{Attempt, Failure, FailureSource, Money, PaymentStatus, Route, SagaState};
pub use change::{Change, Event, EventType, Movement, MovementKind, RequestKey};
pub use checkout::{ATTEMPTS_PER_CLIENT_SECRET, Caller, Checkout, Known};
pub use decide::Decision;
pub use env::{Env, Plan, Policy, Process, ProcessId, Setup};
pub use ids::{MerchantName, PaymentId, ProviderName, RefundId, StepName};
pub use input::{Effect, Input, RefundRequest};
pub use major_units::major_units;
pub use order::{Header, Order, OrderStatus};
pub use provider::{
    Decline, Observation, Operation, Outcome, ProviderCall, RefundSeen, Rules, ShutOut, Standing,
};
pub use refund::{Refund, RefundStatus};
pub use rejection::{Problem, Rejection};
pub use resolution::{Resolution, ReviewOutcome};
pub use review::{Review, ReviewReason, Stuck, Work};
pub use step::{Phase, Step, StepAction, StepCall, StepId, StepOutcome, StepPlan, StepState};
pub use terms::{CaptureMode, StatedTerms, Terms};
pub use time::Time;
pub use tries::Ticket;
pub use values::{
    Amount, Currency, IdempotencyKey, Invalid, Json, Metadata, Note, OrderId, OrderKey, Token,
};
pub use view::{Audience, NextAction, OrderView, PaymentView, RefundView};

/// Stored state leaves out what is at its default, to keep the common row small.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
