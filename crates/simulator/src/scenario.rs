//! What stays fixed through one history: the merchant's configuration and how bad the faults are.

use std::time::Duration;

use fastrand::Rng;
use payonce_core::{
    Attempt, CaptureMode, KeyDigest, Note, Plan, ProviderCapabilities, Rejection, RetryPolicy,
    Route, Setup, ShutOut, Step, StepName, StepPhase, StepPlan, Terms, Token,
};

/// Virtual time is in milliseconds.
pub const SECOND: i64 = 1000;
pub const TIMEOUT: i64 = 10 * SECOND;
pub const STEP_TIMEOUT: i64 = 4 * SECOND;
/// How long a request waits for its outcome.
pub const WAIT: i64 = 1500;
/// How far a process's clock may be from the true time.
pub const MAX_SKEW: i64 = 2 * SECOND;
/// How long after its sender gave up a request may still arrive.
pub const MAX_LATENESS: i64 = 60 * SECOND;
/// How long after a call's timeout [`Kind::Toss`] is sure to refuse it.
pub const EXPIRY: i64 = 20 * SECOND;

/// One for each kind of [`ProviderCapabilities`].
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr, strum::EnumString)]
pub enum Kind {
    /// Charges a resent authorization again, and shuts a late one out with a void.
    Http,
    /// Prepares first, leaves failed payments open, settles refunds late and forgets keys.
    Stripe,
    /// Cannot hold money, deduplicates authorizations, and refuses one that comes too late.
    Toss,
    /// Has no way to shut a late authorization out.
    Bare,
}

#[derive(Debug)]
pub struct Scenario {
    /// The first is the default.
    pub providers: [Kind; 2],
    pub steps: Vec<StepPlan>,
    pub policy: RetryPolicy,
    /// Providers that forget idempotency keys do so within the storm.
    pub forgets_soon: bool,
    /// Providers refuse captures and merchants' refunds, and take so long that other processes
    /// look. Nothing else goes wrong, so each refusal has to become final.
    pub refuses_slowly: bool,
    /// This step leaves the configuration of some processes, and in the calm of all.
    pub retired_step: Option<StepName>,
    /// The chance of each kind of fault, in percent.
    pub faults: Faults,
    /// The chance that an order which comes to rest is erased or pruned, in percent.
    pub forgetting: u8,
    /// How often someone tries to refund, capture, dispute or reverse at the provider.
    pub outside_acts: u8,
    /// How long requests and faults go on.
    pub storm: i64,
}

#[derive(Debug, Default)]
pub struct Faults {
    pub network: u8,
    pub refusals: u8,
    pub lies: u8,
    pub failed_refunds: u8,
    pub services: u8,
    pub database: u8,
    pub crashes: u8,
}

/// Two API keys of the merchant's account, and one of another account.
pub const OLD_KEY: KeyDigest = KeyDigest(1);
pub const NEW_KEY: KeyDigest = KeyDigest(2);
pub const STRANGERS_KEY: KeyDigest = KeyDigest(3);

/// What an operator can change about one process.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub has_providers: bool,
    pub has_retired_step: bool,
    pub keys: &'static [KeyDigest],
}

/// The configuration as one process has it.
pub struct Configuration<'a> {
    pub scenario: &'a Scenario,
    pub settings: Settings,
}

impl Default for Settings {
    fn default() -> Self {
        Self { has_providers: true, has_retired_step: true, keys: &[OLD_KEY] }
    }
}

pub fn span(milliseconds: i64) -> Duration {
    Duration::from_millis(milliseconds.unsigned_abs())
}

pub fn step(name: &str, phase: StepPhase, attempts: u32) -> StepPlan {
    let timeout_ms = STEP_TIMEOUT.unsigned_abs();
    StepPlan { name: name.into(), phase, attempts, timeout_ms, deadline_ms: 5 * timeout_ms }
}

impl Scenario {
    /// Each history has only some kinds of fault, since all at once would stop most sagas early.
    pub fn draw(rng: &mut Rng) -> Self {
        let mut kind = || [Kind::Http, Kind::Stripe, Kind::Toss, Kind::Bare][rng.usize(..4)];
        let providers = [kind(), kind()];
        let mut rate = || [0, 0, 10, 25, 60][rng.usize(..5)];
        let faults = Faults {
            network: rate(),
            refusals: rate(),
            lies: rate(),
            failed_refunds: rate(),
            services: rate(),
            database: rate() / 2,
            crashes: rate() / 3,
        };
        let phases =
            [StepPhase::BeforeAuthorize, StepPhase::BeforeCapture, StepPhase::AfterCapture];
        let mut steps: Vec<_> = ["stock", "coupon", "points"][..rng.usize(..6).saturating_sub(2)]
            .iter()
            .map(|name| step(name, phases[rng.usize(..3)], rng.u32(1..4)))
            .collect();
        steps.sort_by_key(|step| step.phase);
        let refuses_slowly = rng.u8(..12) == 0;
        Self {
            providers,
            refuses_slowly,
            retired_step: rng.choice(&steps).filter(|_| rng.u8(..4) == 0).map(|it| it.name.clone()),
            steps,
            policy: RetryPolicy {
                first_delay: span(SECOND),
                max_delay: span(120 * SECOND),
                review_after: span([5, 30, 900][rng.usize(..3)] * SECOND),
            },
            forgets_soon: rng.u8(..3) == 0 && !refuses_slowly,
            faults: if refuses_slowly { Faults::default() } else { faults },
            forgetting: [0, 0, 30, 90][rng.usize(..4)],
            outside_acts: if refuses_slowly { 0 } else { [0, 0, 2, 6][rng.usize(..4)] },
            storm: [5, 30, 90, 200][rng.usize(..4)] * SECOND,
        }
    }

    /// For how long a provider with a finite memory promises to deduplicate.
    pub fn window(&self) -> i64 {
        if self.forgets_soon { 25 * SECOND } else { 86_400 * SECOND }
    }

    pub fn retires(&self, step: &Step) -> bool {
        self.retired_step.as_ref() == Some(&step.plan.name)
    }

    pub fn capabilities(&self, kind: Kind) -> ProviderCapabilities {
        let http = ProviderCapabilities {
            holds: true,
            prepares: false,
            shut_out: ShutOut::Void,
            resend_authorization_for: Duration::ZERO,
            deduplicates_for: Duration::MAX,
            deduplicates_per_key: false,
            timeout: span(TIMEOUT),
            action_timeout: span(40 * SECOND),
        };
        let deduplicates_for = span(self.window());
        match kind {
            Kind::Http => http,
            Kind::Stripe => ProviderCapabilities { prepares: true, deduplicates_for, ..http },
            Kind::Toss => ProviderCapabilities {
                holds: false,
                shut_out: ShutOut::Expiry(span(EXPIRY)),
                resend_authorization_for: span(25 * SECOND),
                deduplicates_for,
                deduplicates_per_key: true,
                ..http
            },
            Kind::Bare => ProviderCapabilities { shut_out: ShutOut::Operator, ..http },
        }
    }
}

impl Kind {
    pub fn of(attempt: &Attempt) -> Self {
        attempt.tender.route.account.parse().expect("an account is named for its kind")
    }

    pub fn forgets_keys(self) -> bool {
        matches!(self, Self::Stripe | Self::Toss)
    }
}

impl Setup for Configuration<'_> {
    fn plan(&self, name: Option<&str>, terms: &Terms, _: &Token) -> Result<Plan<'_>, Rejection> {
        let kind = self.scenario.providers[usize::from(name.is_some())];
        if !self.settings.has_providers {
            return Err(Rejection::InvalidState("not configured"));
        }
        if kind == Kind::Toss && terms.capture == CaptureMode::Manual {
            return Err(Rejection::NotSupported("no holds".into()));
        }
        let (provider, account) = (name.unwrap_or("main").into(), <&str>::from(kind).into());
        let route = Route { provider, account, kind: None, key: None, chosen: name.is_some() };
        Ok(Plan { route, steps: &self.scenario.steps })
    }

    fn has_step(&self, name: &str) -> bool {
        self.settings.has_retired_step || self.scenario.retired_step.as_deref() != Some(name)
    }

    fn keys(&self, route: &Route) -> &[KeyDigest] {
        if route.account.parse() == Ok(Kind::Stripe) { &[KeyDigest(0)] } else { self.settings.keys }
    }

    fn capabilities(&self, attempt: &Attempt) -> Result<ProviderCapabilities, Note> {
        let capabilities =
            self.settings.has_providers.then(|| self.scenario.capabilities(Kind::of(attempt)));
        capabilities.ok_or_else(|| Note::new("not configured"))
    }
}
