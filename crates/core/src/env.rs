use std::cell::Cell;
use std::time::Duration;

use uuid::Uuid;

use crate::{
    Amount, Attempt, KeyDigest, Note, PaymentId, ProviderCapabilities, Rejection, Route, StepPlan,
    Terms, Time, Token,
};

/// Everything that a decision can read besides the order and the input.
pub struct Env<'a> {
    pub now: Time,
    pub policy: &'a RetryPolicy,
    pub setup: &'a dyn Setup,
    pub process: Process<'a>,
    /// The driver's calls in flight. A payment that has one needs no look-up yet.
    pub(crate) calls: &'a [Option<PaymentId>],
    pub(crate) seed: Uuid,
    ids_drawn: Cell<u128>,
}

/// Drawn at random when a process starts.
pub type ProcessId = u32;

/// The process that decides.
#[derive(Clone, Copy, Default)]
pub struct Process<'a> {
    pub id: ProcessId,
    /// The other processes that seem to be running. A wrong list costs only time.
    pub peers: &'a [ProcessId],
}

/// The merchant's configuration, as this process has it.
pub trait Setup {
    /// How a new attempt would run, or why it cannot.
    fn plan(
        &self,
        provider: Option<&str>,
        terms: &Terms,
        token: &Token,
    ) -> Result<Plan<'_>, Rejection>;

    /// What the attempt's provider can do, or why that provider is not configured here.
    fn capabilities(&self, attempt: &Attempt) -> Result<ProviderCapabilities, Note>;

    fn has_step(&self, _name: &str) -> bool {
        false
    }

    /// Refuses a partial capture or refund that the attempt's provider cannot take.
    fn check_part(&self, _attempt: &Attempt, _part: Amount) -> Result<(), Rejection> {
        Ok(())
    }

    /// The provider's configured API keys, newest first.
    fn keys(&self, _route: &Route) -> &[KeyDigest] {
        &[KeyDigest(0)]
    }
}

pub struct Plan<'a> {
    pub route: Route,
    pub steps: &'a [StepPlan],
}

#[derive(Clone, Copy, Debug)]
pub struct RetryPolicy {
    pub first_delay: Duration,
    pub max_delay: Duration,
    pub review_after: Duration,
}

impl<'a> Env<'a> {
    /// `seed` is new for every decision; its ids and its jitter come from it.
    pub fn new(
        now: Time,
        seed: Uuid,
        policy: &'a RetryPolicy,
        setup: &'a dyn Setup,
        process: Process<'a>,
    ) -> Self {
        Self { now, policy, setup, process, calls: &[], seed, ids_drawn: Cell::new(0) }
    }

    pub(crate) fn with_calls<'b>(&'b self, calls: &'b [Option<PaymentId>]) -> Env<'b> {
        Env { calls, ..Env::new(self.now, self.seed, self.policy, self.setup, self.process) }
    }

    pub(crate) fn new_id(&self) -> Uuid {
        Uuid::from_u128(self.seed.as_u128() ^ self.ids_drawn.replace(self.ids_drawn.get() + 1))
    }

    /// When to check again whether a missing provider or step is back in the configuration.
    pub(crate) fn next_setup_check(&self) -> Time {
        self.now + self.policy.first_delay.max(self.policy.max_delay / 10)
    }

    /// How long to wait after `failures` tries in a row have failed.
    pub(crate) fn back_off(&self, failures: u32) -> Duration {
        self.policy.back_off(failures, self.seed.as_bytes()[14])
    }
}

impl RetryPolicy {
    /// Doubles up to `max_delay`, and takes off up to half so that retries spread out.
    pub fn back_off(&self, failures: u32, jitter: u8) -> Duration {
        let doubled = self.first_delay.saturating_mul(1 << failures.saturating_sub(1).min(30));
        let delay = doubled.min(self.max_delay);
        (delay - delay / 512 * u32::from(jitter)).max(Duration::from_millis(1))
    }
}
