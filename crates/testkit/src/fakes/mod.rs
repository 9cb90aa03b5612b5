//! Stateful stand-ins for Stripe and Toss Payments, for the tests and the benchmark. They share no
//! code with the connectors. Both store the first answer to an idempotency key, errors included.

pub mod ledger;
pub mod server;
pub mod stripe;
pub mod stripe_balance;
mod stripe_parameters;
pub mod toss;

use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use foldhash::HashMap;
use serde_json::json;
use tokio::sync::oneshot;

use ledger::Ledger;
use server::{Reply, Request, Server};

/// Where the sandbox has the same fault, it has the same name.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Fault {
    Refuse,
    RateLimit,
    /// Answers with a server error, and stores it under the idempotency key.
    Error,
    Drop,
    /// The request does nothing until [`Fake::release`].
    Hang,
    ActThenHang,
    ActThenError,
    ActThenDrop,
    Garbage,
    WrongAmount,
    WrongCurrency,
    WrongReference,
    Challenge,
    Pending,
    UnknownStatus,
    VirtualAccount,
    /// The request claims its key and waits for [`Fake::release`]. Meanwhile a repeat gets a 409.
    RunSlowly,
    /// Answers with this status and code, and stores them under the idempotency key.
    Answer(u16, &'static str),
    ActThenAnswer(u16, &'static str),
}

/// The parts of a fake that differ between providers.
pub struct Dialect {
    /// `prepare`, `authorize`, `lookup`, `capture`, `void`, `refund` or `transactions`.
    operation: fn(&Request) -> &'static str,
    /// The scope in which an idempotency key is unique, or the reply that refuses the caller.
    scope: fn(&Request) -> Result<String, Reply>,
    /// Answers a repeated key. The stored reply is `None` while the first request still runs.
    repeat: fn(Option<&Reply>, is_same_input: bool) -> Reply,
    error: fn(u16, &str) -> Reply,
    server_error: (u16, &'static str),
    run: fn(&mut Ledger, &Request, Option<Fault>) -> Reply,
}

pub struct Fake {
    server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub ledger: Ledger,
    /// Requests are recorded only if this is `Some`.
    pub requests: Option<Vec<(&'static str, Request)>>,
    pub is_out: bool,
    /// Each fault applies once, to the next request of the operation that it names.
    pub faults: Vec<(&'static str, Fault)>,
    /// The input and reply of each idempotency key. A test clears this to expire the keys.
    pub keys: HashMap<String, (Bytes, Option<Reply>)>,
    /// `release` sends each held request a sender, which the request drops once it has acted.
    held: Vec<oneshot::Sender<oneshot::Sender<()>>>,
}

impl Fake {
    pub fn start(dialect: &'static Dialect) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = Server::start(move |request| answer(dialect, shared.clone(), request));
        Self { server, state }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn requests(&self, operation: &str) -> Vec<Request> {
        let state = self.state();
        let wanted = state.requests.iter().flatten().filter(|(name, _)| *name == operation);
        wanted.map(|(_, request)| request.clone()).collect()
    }

    pub fn held(&self) -> usize {
        self.state().held.len()
    }

    /// Lets held requests go on, and returns once they have acted.
    pub async fn release(&self) {
        let held = std::mem::take(&mut self.state().held);
        for request in held {
            let (acting, acted) = oneshot::channel();
            request.send(acting).unwrap();
            let _ = acted.await;
        }
    }
}

impl State {
    /// Returns the key that the request now runs under, or the reply to send instead of running it.
    fn claim(&mut self, dialect: &Dialect, request: &Request) -> Result<Option<String>, Reply> {
        let scope = (dialect.scope)(request)?;
        let Some(key) = request.header("idempotency-key") else { return Ok(None) };
        let key = scope + key;
        if let Some((input, reply)) = self.keys.get(&key) {
            return Err((dialect.repeat)(reply.as_ref(), *input == request.input));
        }
        // A copy, since the original would keep its connection's whole buffer alive.
        self.keys.insert(key.clone(), (Bytes::copy_from_slice(&request.input), None));
        Ok(Some(key))
    }

    fn run(&mut self, dialect: &Dialect, request: &Request, fault: Option<Fault>) -> Reply {
        let mut act = || (dialect.run)(&mut self.ledger, request, fault);
        let (status, code) = match fault {
            Some(Fault::Error | Fault::ActThenError) => dialect.server_error,
            Some(Fault::Answer(status, code) | Fault::ActThenAnswer(status, code)) => {
                (status, code)
            }
            _ => return act(),
        };
        if matches!(fault, Some(Fault::ActThenError | Fault::ActThenAnswer(..))) {
            act();
        }
        (dialect.error)(status, code)
    }
}

async fn answer(
    dialect: &'static Dialect,
    state: Arc<Mutex<State>>,
    request: Request,
) -> Option<Reply> {
    let fault = {
        let (state, operation) = (&mut *state.lock().unwrap(), (dialect.operation)(&request));
        state.requests.iter_mut().for_each(|log| log.push((operation, request.clone())));
        if state.is_out {
            return Some(Reply::new(503, &json!("down")));
        }
        let due = state.faults.iter().position(|(on, _)| *on == operation);
        due.map(|place| state.faults.remove(place).1)
    };
    let reply = execute(dialect, state, request, fault);
    match fault {
        None => Some(reply.await),
        Some(Fault::Drop) => None,
        Some(Fault::RateLimit) => Some((dialect.error)(429, "rate_limit")),
        // In a task of its own, the request takes effect even if its caller has gone.
        Some(fault) => corrupt(actix_web::rt::spawn(reply).await.unwrap(), fault),
    }
}

async fn execute(
    dialect: &Dialect,
    state: Arc<Mutex<State>>,
    request: Request,
    fault: Option<Fault>,
) -> Reply {
    let hold_if = async |wanted| {
        if fault != Some(wanted) {
            return None;
        }
        let (release, released) = oneshot::channel();
        state.lock().unwrap().held.push(release);
        released.await.ok()
    };
    let _arriving = hold_if(Fault::Hang).await;
    let key = match state.lock().unwrap().claim(dialect, &request) {
        Ok(key) => key,
        Err(reply) => return reply,
    };
    let _running = hold_if(Fault::RunSlowly).await;
    let reply = {
        let mut state = state.lock().unwrap();
        let reply = state.run(dialect, &request, fault);
        if let Some((_, stored)) = key.and_then(|key| state.keys.get_mut(&key)) {
            *stored = Some(reply.clone());
        }
        reply
    };
    hold_if(Fault::ActThenHang).await;
    reply
}

fn corrupt(reply: Reply, fault: Fault) -> Option<Reply> {
    let (fields, wrong) = match fault {
        Fault::ActThenDrop => return None,
        Fault::Garbage => return Some(Reply { body: "<html>".into(), ..reply }),
        Fault::WrongAmount => (&["amount", "totalAmount"][..], json!(1000)),
        Fault::WrongCurrency => (&["currency"][..], json!("JPY")),
        Fault::WrongReference => (&["id", "paymentKey", "orderId"][..], json!("another")),
        Fault::UnknownStatus => (&["status"][..], json!("SOMETHING_NEW")),
        _ => return Some(reply),
    };
    let mut body = reply.json();
    fields.iter().for_each(|field| body[field] = wrong.clone());
    Some(Reply::new(reply.status, &body))
}
