//! Which calls go through a proxy.

use std::net::IpAddr;
use std::sync::OnceLock;

use anyhow::{anyhow, ensure};
use http::uri::Scheme;
use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

static PROXIES: OnceLock<Matcher> = OnceLock::new();

/// Applies `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` to the whole process, with `direct` added to
/// the last. Until this is called, every call is direct.
pub fn use_proxies_from_env(direct: &[String]) -> anyhow::Result<()> {
    let exempt = [&[variable("NO_PROXY")], direct].concat().join(",");
    let proxies =
        Matcher::builder().https(proxy("HTTPS_PROXY")?).http(proxy("HTTP_PROXY")?).no(exempt);
    PROXIES.set(proxies.build_lossy()).map_err(|_| anyhow!("the proxies are already set"))
}

/// For `direct`: loopback, and these addresses of our own.
pub fn this_machine(addresses: &[IpAddr]) -> Vec<String> {
    let loopback = ["localhost", "127.0.0.0/8", "::1"].map(String::from);
    loopback.into_iter().chain(addresses.iter().map(IpAddr::to_string)).collect()
}

pub(super) fn proxy_for(target: &Uri) -> Option<Intercept> {
    PROXIES.get()?.intercept(target)
}

/// As in curl, a proxy forwards plain HTTP and tunnels TLS. Many allow tunnels only to port 443.
pub(super) fn is_forwarded(target: &Uri) -> bool {
    target.scheme() == Some(&Scheme::HTTP)
}

/// Only for a request that the proxy forwards: in a tunnel, the target would see the credentials.
pub(super) fn credentials_for(target: &Uri) -> Option<HeaderValue> {
    proxy_for(target).filter(|_| is_forwarded(target))?.basic_auth().cloned()
}

/// The library would skip a value that it cannot read, and calls would then go around the proxy.
fn proxy(name: &str) -> anyhow::Result<String> {
    let url = variable(name);
    let alone = Matcher::builder().all(url.clone()).build_lossy();
    let parsed = alone.intercept(&Uri::from_static("https://example.com"));
    let is_http = parsed.is_some_and(|it| matches!(it.uri().scheme_str(), Some("http" | "https")));
    // The value stays out of the message, since it may hold a password.
    ensure!(
        url.is_empty() || is_http,
        "{name} (or {}) must be an http:// or https:// URL, with any password percent-encoded",
        name.to_lowercase()
    );
    Ok(url)
}

/// As in curl, the name in lower case wins, and an empty value counts as none.
fn variable(name: &str) -> String {
    let values = [&name.to_lowercase(), name].map(|name| std::env::var(name).unwrap_or_default());
    values.into_iter().find(|value| !value.is_empty()).unwrap_or_default()
}
