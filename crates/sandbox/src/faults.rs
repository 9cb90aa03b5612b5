//! Which calls go wrong, and how.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use actix_web::{HttpResponse, rt};
use bytes::Bytes;
use futures_util::stream;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::ledger::{Operation, Text};
use super::reply::{Problem, Reply};
use super::shop::{Action, Service};

/// A call that no one releases is discarded after this long.
const LONGEST_HOLD: Duration = Duration::from_secs(600);
static HUGE_BODY_CHUNK: [u8; 1 << 16] = [b' '; 1 << 16];
/// 64 MiB in all.
const HUGE_BODY_CHUNKS: usize = 1024;

#[derive(Clone, Default)]
pub struct Faults(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    settings: Settings,
    held: BTreeMap<u64, (Call, oneshot::Sender<Released>)>,
    last_held: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    #[serde(with = "humantime_serde")]
    latency: Duration,
    #[serde(with = "humantime_serde")]
    slow: Duration,
    #[serde(with = "humantime_serde")]
    late: Duration,
    #[serde(with = "humantime_serde")]
    drop_after: Duration,
    outage: bool,
    rates: Rates,
    rules: Vec<Rule>,
}

/// The share of ordinary authorizations that behave as if they had each special token.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Rates {
    declined: f64,
    challenge: f64,
    slow: f64,
    lost_reply: f64,
    lost_request: f64,
    late: f64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    on: Target,
    fault: Fault,
    order_id: Option<Text>,
    times: Option<u64>,
    #[serde(default)]
    hits: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Target {
    /// In a rule: every call of the provider protocol.
    Provider,
    Payment(Operation),
    Transactions,
    Step(Service, Action),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Fault {
    Refuse,
    RateLimit,
    Error,
    Unavailable,
    Drop,
    Hang,
    ActThenError,
    ActThenDrop,
    ActThenHang,
    Garbage,
    HugeBody,
    WrongAmount,
    WrongCurrency,
    WrongReference,
    Challenge,
    Pending,
    Accepted,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    pub on: Target,
    pub order_id: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Release {
    on: Option<Target>,
    order_id: Option<Text>,
    discard: bool,
}

/// A released call drops this once it has acted. `POST /sandbox/release` waits for that.
type Released = mpsc::Sender<()>;

struct Plan {
    delay: Duration,
    fault: Option<Fault>,
    drop_after: Duration,
}

impl Faults {
    /// Answers a call through `act`. Faults that change the answer's content are passed on to `act`.
    pub async fn serve(
        &self,
        call: Call,
        token: Option<&str>,
        act: impl AsyncFnOnce(Option<Fault>) -> Reply + 'static,
    ) -> Reply {
        let plan = self.lock().settings.plan(&call, token);
        if plan.fault.is_none() && plan.delay.is_zero() {
            return act(None).await;
        }
        // Spawn a task, so that a delayed call takes effect even if its caller has gone.
        let task = rt::spawn(self.clone().inject(call, plan, act));
        task.await.unwrap_or_else(|_| Ok(dropped_connection()))
    }

    pub fn settings(&self) -> Settings {
        self.lock().settings.clone()
    }

    pub fn replace(&self, settings: Settings) -> Result<(), Problem> {
        let rates = settings.rates.by_token().map(|(_, rate)| rate);
        // The margin allows for rounding in a sum such as 0.1 + 0.2 + 0.7.
        if rates.iter().any(|rate| *rate < 0.0) || rates.iter().sum::<f64>() > 1.0 + 1e-9 {
            return Err(Problem::invalid("rates: each is from 0 to 1, and together at most 1"));
        }
        settings.rules.iter().try_for_each(Rule::check)?;
        self.lock().settings = settings;
        Ok(())
    }

    pub fn add(&self, rule: Rule) -> Result<(), Problem> {
        rule.check()?;
        self.lock().settings.rules.push(rule);
        Ok(())
    }

    pub fn held(&self) -> Vec<Call> {
        self.lock().held.values().map(|(call, _)| call.clone()).collect()
    }

    /// Returns how many calls matched, once they have all acted.
    pub async fn release(&self, which: Release) -> usize {
        let matching: Vec<_> = (self.lock().held)
            .extract_if(.., |_, (call, _)| call.matches(which.on, which.order_id.as_ref()))
            .collect();
        let count = matching.len();
        if !which.discard {
            let (released, mut all_acted) = mpsc::channel(1);
            for (_, (_, wake)) in matching {
                _ = wake.send(released.clone());
            }
            drop(released);
            all_acted.recv().await;
        }
        count
    }

    async fn inject(
        self,
        call: Call,
        plan: Plan,
        act: impl AsyncFnOnce(Option<Fault>) -> Reply,
    ) -> Reply {
        let injected = |status, code| Err(Problem::new(status, code, "a sandbox fault"));
        if !plan.delay.is_zero() {
            sleep(plan.delay).await;
        }
        let reply = match plan.fault {
            Some(Fault::RateLimit) => {
                return injected(StatusCode::TOO_MANY_REQUESTS, "rate_limited");
            }
            Some(Fault::Unavailable) => return injected(StatusCode::SERVICE_UNAVAILABLE, "outage"),
            Some(Fault::Error | Fault::Drop) => Ok(dropped_connection()),
            Some(Fault::Hang) => {
                let Some(_released) = self.hold(&call).await else {
                    return Ok(dropped_connection());
                };
                act(None).await
            }
            fault => act(fault).await,
        };
        match plan.fault {
            Some(Fault::Error | Fault::ActThenError) => {
                injected(StatusCode::INTERNAL_SERVER_ERROR, "internal_error")
            }
            Some(Fault::Drop | Fault::ActThenDrop) => {
                sleep(plan.drop_after).await;
                Ok(dropped_connection())
            }
            Some(Fault::ActThenHang) if self.hold(&call).await.is_none() => {
                Ok(dropped_connection())
            }
            Some(Fault::Garbage) => Ok(garbage(call.on)),
            Some(Fault::HugeBody) => Ok(huge_body()),
            Some(Fault::Accepted) => Ok(HttpResponse::Accepted().finish()),
            _ => reply,
        }
    }

    /// `None` if the call is to be discarded.
    async fn hold(&self, call: &Call) -> Option<Released> {
        let (wake, woken) = oneshot::channel();
        let id = {
            let mut state = self.lock();
            state.last_held += 1;
            let id = state.last_held;
            state.held.insert(id, (call.clone(), wake));
            id
        };
        let released = timeout(LONGEST_HOLD, woken).await;
        self.lock().held.remove(&id);
        released.ok()?.ok()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Settings {
    fn plan(&mut self, call: &Call, token: Option<&str>) -> Plan {
        let to_provider = call.matches(Some(Target::Provider), None);
        let delay = if to_provider { self.latency } else { Duration::ZERO };
        let mut plan = Plan { delay, fault: None, drop_after: self.drop_after };

        let rule = self.rules.iter_mut().find(|rule| {
            rule.times.is_none_or(|times| rule.hits < times)
                && call.matches(Some(rule.on), rule.order_id.as_ref())
        });
        if let Some(rule) = rule {
            rule.hits = rule.hits.saturating_add(1);
            plan.fault = Some(rule.fault);
        } else if self.outage && to_provider {
            plan.fault = Some(Fault::Unavailable);
        } else if let Some(token) = token {
            match self.rates.draw(token) {
                "tok_declined" => plan.fault = Some(Fault::Refuse),
                "tok_3ds" => plan.fault = Some(Fault::Challenge),
                "tok_lost_reply" => plan.fault = Some(Fault::ActThenDrop),
                "tok_lost_request" => plan.fault = Some(Fault::Drop),
                "tok_slow" => plan.delay = delay.saturating_add(self.slow),
                "tok_late" => plan.delay = delay.saturating_add(self.late),
                _ => {}
            }
        }
        plan
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            latency: Duration::ZERO,
            slow: Duration::from_secs(3),
            // Just past the gateway's default timeout.
            late: Duration::from_secs(65),
            drop_after: Duration::ZERO,
            outage: false,
            rates: Rates::default(),
            rules: Vec::new(),
        }
    }
}

impl Rates {
    fn by_token(&self) -> [(&'static str, f64); 6] {
        [
            ("tok_declined", self.declined),
            ("tok_3ds", self.challenge),
            ("tok_slow", self.slow),
            ("tok_lost_reply", self.lost_reply),
            ("tok_lost_request", self.lost_request),
            ("tok_late", self.late),
        ]
    }

    /// The token whose behaviour this authorization gets.
    fn draw<'a>(&self, token: &'a str) -> &'a str {
        let rates = self.by_token();
        if rates.iter().any(|(special, _)| *special == token) {
            return token;
        }
        let mut roll: f64 = rand::random();
        let drawn = rates.into_iter().find(|(_, rate)| {
            roll -= rate;
            roll < 0.0
        });
        drawn.map_or(token, |(special, _)| special)
    }
}

impl Rule {
    /// A rule that silently did nothing would let a test pass without its fault.
    fn check(&self) -> Result<(), Problem> {
        use Operation::{Authorize, Refund};
        let applies = match self.fault {
            Fault::WrongAmount | Fault::WrongCurrency | Fault::WrongReference => {
                matches!(self.on, Target::Payment(_))
            }
            Fault::Challenge => self.on == Target::Payment(Authorize),
            Fault::Pending => matches!(self.on, Target::Payment(Authorize | Refund)),
            Fault::Accepted => matches!(self.on, Target::Step(..)),
            _ => true,
        };
        applies.then_some(()).ok_or_else(|| {
            Problem::invalid(format!("{} does not apply to {}", self.fault, String::from(self.on)))
        })
    }
}

impl Call {
    fn matches(&self, on: Option<Target>, order_id: Option<&Text>) -> bool {
        let targeted = match on {
            Some(Target::Provider) => !matches!(self.on, Target::Step(..)),
            on => on.is_none_or(|on| on == self.on),
        };
        targeted && order_id.is_none_or(|id| self.order_id.as_ref() == Some(id))
    }
}

impl From<Target> for String {
    fn from(target: Target) -> Self {
        match target {
            Target::Provider => "provider".into(),
            Target::Transactions => "transactions".into(),
            Target::Payment(operation) => operation.to_string(),
            Target::Step(service, action) => format!("{service}.{action}"),
        }
    }
}

impl TryFrom<String> for Target {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let target = match (name.as_str(), name.split_once('.')) {
            ("provider", _) => Ok(Self::Provider),
            ("transactions", _) => Ok(Self::Transactions),
            (_, None) => name.parse().map(Self::Payment),
            (_, Some((service, action))) => {
                service.parse().and_then(|service| Ok(Self::Step(service, action.parse()?)))
            }
        };
        target.map_err(|_| {
            "expected authorize, lookup, capture, void, refund, transactions, provider, \
             or one of order, inventory, coupon and points with .do or .undo"
        })
    }
}

/// actix-web closes the connection on a body's error, before it has sent the head.
fn dropped_connection() -> HttpResponse {
    let failure =
        Err::<Bytes, _>(io::Error::other("the sandbox dropped this connection on purpose"));
    HttpResponse::Ok().streaming(stream::iter([failure]))
}

fn garbage(target: Target) -> HttpResponse {
    // To a step's caller any 2xx means "done", whatever its body.
    let status =
        if matches!(target, Target::Step(..)) { StatusCode::BAD_GATEWAY } else { StatusCode::OK };
    HttpResponse::build(status).content_type(ContentType::json()).body(&b"<html>\0\xff{\"sta"[..])
}

fn huge_body() -> HttpResponse {
    let chunk = || Ok::<_, io::Error>(Bytes::from_static(&HUGE_BODY_CHUNK));
    HttpResponse::Ok().streaming(stream::iter(std::iter::repeat_with(chunk).take(HUGE_BODY_CHUNKS)))
}
