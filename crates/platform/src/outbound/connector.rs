//! Opens a connection: within the budget of sockets, through a proxy if one applies, then TLS.

use std::error::Error;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use tokio::net::TcpStream;
use tower_service::Service;

use super::CONNECT_TIMEOUT;
use super::proxy::{is_forwarded, proxy_for};
use super::shortage::Resolver;
use super::sockets::{Counted, Permit};

static TLS: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| {
    Arc::new(tls_builder().with_root_certificates(system_roots()).with_no_client_auth())
});

pub type Connector = HttpsConnector<Transport>;
type BoxError = Box<dyn Error + Send + Sync>;
/// It has TLS of its own only on the way to an `https://` proxy.
type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

/// Opens the connection, direct or by proxy, over which the target's TLS runs.
#[derive(Clone)]
pub struct Transport(HttpConnector<Resolver>);

#[derive(Debug, thiserror::Error)]
#[error("no way through the proxy")]
pub struct ProxyFailed(#[source] BoxError);

pub fn new() -> Connector {
    let mut tcp = HttpConnector::new_with_resolver(Resolver);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    (Transport(tcp), TLS.clone()).into()
}

/// Call this at start. A first call that had no free descriptor would cache an empty list for good.
pub fn load_certificates() {
    LazyLock::force(&TLS);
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

impl Service<Uri> for Transport {
    type Response = Counted<Stream>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.0.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let mut tcp = self.0.clone();
        Box::pin(async move {
            let permit = Permit::take(&target)?;
            let Some(proxy) = proxy_for(&target) else {
                return Ok(permit.attach(MaybeHttpsStream::Http(tcp.call(target).await?)));
            };
            let mut to_proxy = HttpsConnector::from((tcp, TLS.clone()));
            let opening = async {
                if is_forwarded(&target) {
                    let stream = to_proxy.call(proxy.uri().clone()).await?;
                    return Ok(permit.attach(stream).forwarding());
                }
                let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                Ok(permit.attach(tunnel.call(target).await?))
            };
            // The connection can outlive the call that asked for it, so it needs a limit of its own.
            let opened = tokio::time::timeout(CONNECT_TIMEOUT, opening).await;
            Ok(opened.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(ProxyFailed)?)
        })
    }
}
