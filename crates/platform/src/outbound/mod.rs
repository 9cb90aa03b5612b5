//! The HTTP client. It limits a call's time and size, and reports whether a failed request was sent.

mod connector;
mod proxy;
mod shortage;
mod sockets;

use std::error::Error;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::StatusCode;
use http::header::{HeaderValue, PROXY_AUTHORIZATION, USER_AGENT};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::capture_connection;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use crate::traces::Trace;
use connector::{Connector, ProxyFailed};
pub use connector::{load_certificates, system_roots, tls_builder};
pub use proxy::{this_machine, use_proxies_from_env};
pub use sockets::limit_sockets;

/// Room for a payment with every refund it may have.
pub const ANSWER_LIMIT: usize = 1 << 20;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The pause between tries to get a socket doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Common servers close an idle connection after five seconds. We close it first, because a request
/// sent just as the server closes has an unknown outcome.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// Common web firewalls reject a request without a `User-Agent`.
const OUR_USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("payonce/", env!("CARGO_PKG_VERSION")));

pub type Request = http::Request<Bytes>;
pub type Response = http::Response<Bytes>;

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// No byte of the request left this process.
    #[error("could not connect: {0}")]
    NotSent(String),
    /// Not sent, through no fault of the other side: this machine was short of descriptors, ports
    /// or memory for as long as the call could wait.
    #[error("this process could not open a socket: {0}")]
    NoSocket(String),
    /// The other side may have acted on the request.
    #[error("{0}")]
    NoAnswer(String),
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// For the whole call, with any wait for a socket.
    pub timeout: Duration,
    pub wait_for_socket: Duration,
    pub answer_bytes: usize,
}

impl Limits {
    /// Waits at most half the timeout for a socket: a request sent later is more likely to time out.
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, wait_for_socket: timeout / 2, answer_bytes: ANSWER_LIMIT }
    }
}

/// Shows whether any of one caller's calls is waiting for a socket.
#[derive(Default)]
pub struct SocketWaiters(Arc<()>);

impl SocketWaiters {
    pub fn any(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// Sends once, follows no redirect, and reads at most [`ANSWER_LIMIT`] bytes.
pub async fn send(request: Request, timeout: Duration) -> Result<Response, SendError> {
    send_within(request, Limits::new(timeout), None).await
}

pub async fn send_with_limit(
    request: Request,
    timeout: Duration,
    answer_bytes: usize,
) -> Result<Response, SendError> {
    send_within(request, Limits { answer_bytes, ..Limits::new(timeout) }, None).await
}

/// Retries while this machine is short of sockets, so that the caller does not use up its own tries.
pub async fn send_within(
    mut request: Request,
    limits: Limits,
    waiters: Option<&SocketWaiters>,
) -> Result<Response, SendError> {
    Trace::current().write_to(request.headers_mut());
    request.headers_mut().insert(USER_AGENT, OUR_USER_AGENT);
    if let Some(credentials) = proxy::credentials_for(request.uri()) {
        request.headers_mut().insert(PROXY_AUTHORIZATION, credentials);
    }
    let (began, mut waited, mut pause) = (Instant::now(), Duration::ZERO, FIRST_PAUSE);
    loop {
        let time_left = limits.timeout.saturating_sub(waited);
        let shortage = match try_once(request.clone(), time_left, limits.answer_bytes).await {
            Err(shortage @ SendError::NoSocket(_)) => shortage,
            outcome => return outcome,
        };
        let _waiting = waiters.map(|waiters| waiters.0.clone());
        tokio::time::sleep(pause.min(limits.wait_for_socket)).await;
        (waited, pause) = (began.elapsed(), LONGEST_PAUSE.min(pause * 2));
        if waited >= limits.wait_for_socket {
            return Err(shortage);
        }
    }
}

async fn try_once(
    mut request: Request,
    timeout: Duration,
    answer_limit: usize,
) -> Result<Response, SendError> {
    let connection = capture_connection(&mut request);
    let mut exchange = pin!(async {
        let sent = CLIENT.with(|client| client.request(request.map(Full::new)));
        let (head, body) = match sent.await {
            Ok(response) if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                return Err(SendError::NotSent("the proxy refused our credentials".into()));
            }
            Ok(response) => response.into_parts(),
            Err(error) if error.is_connect() => return Err(why_not_connected(&error)),
            Err(error) => return Err(SendError::NoAnswer(root_cause(&error))),
        };
        match read_body(body, answer_limit).await {
            Ok(body) => Ok(Response::from_parts(head, body)),
            Err(cause) => Err(SendError::NoAnswer(format!("unreadable answer: {cause}"))),
        }
    });
    // The connector's own limit covers neither the name's look-up nor the TLS handshake.
    let (began, to_connect) = (Instant::now(), timeout.min(CONNECT_TIMEOUT));
    match tokio::time::timeout(to_connect, &mut exchange).await {
        Ok(outcome) => outcome,
        Err(_) if connection.connection_metadata().is_none() => {
            Err(SendError::NotSent(format!("no connection in {to_connect:?}")))
        }
        Err(_) => tokio::time::timeout(timeout.saturating_sub(began.elapsed()), exchange)
            .await
            .unwrap_or_else(|_| Err(SendError::NoAnswer(format!("no answer in {timeout:?}")))),
    }
}

/// Copies each frame, because keeping even one byte of it would keep its whole read buffer alive.
async fn read_body(mut body: Incoming, limit: usize) -> Result<Bytes, String> {
    let mut bytes = Vec::new();
    while body.size_hint().lower().saturating_add(bytes.len() as u64) <= limit as u64 {
        let Some(frame) = body.frame().await else { return Ok(bytes.into()) };
        if let Some(piece) = frame.map_err(|error| root_cause(&error))?.data_ref() {
            bytes.extend_from_slice(piece);
        }
    }
    Err(format!("it is longer than {limit} bytes"))
}

thread_local! {
    // A connection runs on the thread that opened it, so a pool per thread saves two hand-overs a call.
    static CLIENT: Client<Connector, Full<Bytes>> = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build(connector::new());
}

fn why_not_connected(error: &(dyn Error + 'static)) -> SendError {
    let cause = root_cause(error);
    if shortage::is_shortage(error) {
        SendError::NoSocket(cause)
    } else if let Some(at_proxy) = causes(error).find(|cause| cause.is::<ProxyFailed>()) {
        SendError::NotSent(format!("{at_proxy}: {cause}"))
    } else {
        SendError::NotSent(cause)
    }
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}
