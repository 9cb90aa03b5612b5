//! Keeps within a provider's rate limits, and reserves most of the rate for payments.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use payonce_core::Operation;
use strum::EnumCount;
use tokio::sync::Mutex;

use super::RateLimits;

/// Reads get a quarter of the account's rate limit, however many are waiting.
const READ_SHARE: u32 = 4;
/// How many seconds of new checkouts may wait for their turn. Half of the default `server.wait`.
const BACKLOG_SECONDS: u64 = 5;

#[derive(Clone, Copy, PartialEq, EnumCount, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Endpoint {
    Prepare,
    Authorize,
    LookUp,
    Capture,
    Void,
    Refund,
}

impl From<Operation> for Endpoint {
    fn from(operation: Operation) -> Self {
        match operation {
            Operation::Prepare => Self::Prepare,
            Operation::Authorize { .. } => Self::Authorize,
            Operation::LookUp => Self::LookUp,
            Operation::Capture { .. } => Self::Capture,
            Operation::Void => Self::Void,
            Operation::Refund { .. } => Self::Refund,
        }
    }
}

pub struct Throttle {
    checkouts: Option<DefaultDirectRateLimiter>,
    account: Option<DefaultDirectRateLimiter>,
    /// Each endpoint has its own queue, and only the call at its head waits for the account's limit,
    /// so a backlog at one endpoint cannot hold up the others. The locks are fair.
    queues: [Mutex<Option<DefaultDirectRateLimiter>>; Endpoint::COUNT],
    account_queue: Mutex<()>,
    /// Cloned by each checkout's call while it queues. Captures, refunds and reads use the account
    /// too, so the rate of new checkouts alone does not bound their queue.
    waiting: Arc<()>,
    max_waiting: usize,
}

impl Throttle {
    /// `longest_wait` is how long a call may queue.
    pub fn new(limits: RateLimits, longest_wait: Duration) -> Self {
        let RateLimits { account, endpoint, extra_per_checkout } = limits;
        let share = |one_in: u32| match (account.div_ceil(one_in), endpoint) {
            (share, 0) => share,
            (share, endpoint) => share.min(endpoint),
        };
        let backlog = longest_wait.as_secs().clamp(1, BACKLOG_SECONDS) as u32;
        let checkouts = steady_rate(share(1 + extra_per_checkout));
        let max_waiting = checkouts.saturating_mul(backlog);
        Self {
            waiting: Arc::default(),
            max_waiting: max_waiting as usize,
            checkouts: (account > 0).then(|| limiter(checkouts, max_waiting)).flatten(),
            account: limiter_within(account),
            queues: std::array::from_fn(|index| {
                let is_read = index == Endpoint::LookUp as usize;
                Mutex::new(limiter_within(if is_read { share(READ_SHARE) } else { endpoint }))
            }),
            account_queue: Mutex::new(()),
        }
    }

    pub fn has_room_for_a_checkout(&self) -> bool {
        self.checkouts.as_ref().is_none_or(|checkouts| {
            Arc::strong_count(&self.waiting) <= self.max_waiting && checkouts.check().is_ok()
        })
    }

    pub async fn wait_for_turn(&self, endpoint: Endpoint) {
        let Some(account) = &self.account else { return };
        let is_checkout = matches!(endpoint, Endpoint::Prepare | Endpoint::Authorize);
        let _waiting = is_checkout.then(|| self.waiting.clone());
        let first_in_line = self.queues[endpoint as usize].lock().await;
        if let Some(endpoint) = &*first_in_line {
            endpoint.until_ready().await;
        }
        let _first_of_all = self.account_queue.lock().await;
        account.until_ready().await;
    }
}

/// The burst and a second's steady flow add up to the limit, so that no one second exceeds it.
fn limiter_within(per_second: u32) -> Option<DefaultDirectRateLimiter> {
    let steady = steady_rate(per_second);
    limiter(steady, (per_second - steady).max(1))
}

fn steady_rate(per_second: u32) -> u32 {
    per_second - per_second / 10
}

fn limiter(per_second: u32, burst: u32) -> Option<DefaultDirectRateLimiter> {
    let quota = Quota::per_second(NonZeroU32::new(per_second.min(1_000_000))?);
    Some(RateLimiter::direct(quota.allow_burst(NonZeroU32::new(burst)?)))
}
