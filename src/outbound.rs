//! The one HTTP client: bounded in time and size, and honest about whether a request left.

use std::error::Error;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{HeaderValue, USER_AGENT};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{HttpConnector, capture_connection};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};

use crate::traces::Trace;

/// Room for a payment with every refund it may have.
pub const ANSWER_LIMIT: usize = 1 << 20;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Below the five seconds after which common servers hang up: a request that races with that
/// has an unknown outcome.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// Common web firewalls turn away a request that has none.
const OUR_NAME: HeaderValue =
    HeaderValue::from_static(concat!("payonce/", env!("CARGO_PKG_VERSION")));

pub type Request = http::Request<Bytes>;
pub type Response = http::Response<Bytes>;

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// No byte of the request left this process.
    #[error("could not connect: {0}")]
    NotSent(String),
    /// The other side may have acted on the request.
    #[error("{0}")]
    NoAnswer(String),
}

/// Sends once, follows no redirect, and reads at most [`ANSWER_LIMIT`] bytes.
pub async fn send(request: Request, timeout: Duration) -> Result<Response, SendError> {
    send_with_limit(request, timeout, ANSWER_LIMIT).await
}

pub async fn send_with_limit(
    mut request: Request,
    timeout: Duration,
    answer_limit: usize,
) -> Result<Response, SendError> {
    Trace::current().write_to(request.headers_mut());
    request.headers_mut().insert(USER_AGENT, OUR_NAME);
    let connection = capture_connection(&mut request);
    let mut exchange = pin!(async {
        let sent = CLIENT.with(|client| client.request(request.map(Full::new)));
        let (head, body) = match sent.await {
            Ok(response) => response.into_parts(),
            Err(error) if error.is_connect() => return Err(SendError::NotSent(root_cause(&error))),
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

/// Copies each piece: kept as it came, even one byte would hold on to a whole read buffer.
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

/// The system's trusted certificates; `SSL_CERT_FILE` and `SSL_CERT_DIR` replace them.
pub fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

pub fn tls_builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("aws-lc supports the default protocol versions")
}

static TLS: LazyLock<ClientConfig> =
    LazyLock::new(|| tls_builder().with_root_certificates(system_roots()).with_no_client_auth());

thread_local! {
    // A connection runs on the thread that opened it, so a pool per thread saves two hand-overs a call.
    static CLIENT: Client<HttpsConnector<HttpConnector>, Full<Bytes>> = new_client();
}

fn new_client() -> Client<HttpsConnector<HttpConnector>, Full<Bytes>> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(TLS.clone())
        .https_or_http()
        .enable_http1()
        .wrap_connector(tcp);
    Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build(connector)
}

fn root_cause(mut error: &(dyn Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
