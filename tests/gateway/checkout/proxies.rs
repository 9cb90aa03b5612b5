//! `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::harness::payments::*;
use crate::harness::*;

const PASSWORD: &str = "proxy-password";

/// Forwards and tunnels to loopback, until it is told to give an answer of its own.
#[derive(Clone)]
struct WebProxy {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    requests: Vec<String>,
    own_status: Option<u16>,
}

impl WebProxy {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let serving = proxy.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serving.clone().serve(client));
            }
        });
        proxy
    }

    async fn serve(self, mut client: TcpStream) -> std::io::Result<()> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(client.read_u8().await?.into());
        }
        self.state.lock().unwrap().requests.push(head.clone());
        let own_status = self.state.lock().unwrap().own_status;
        if let Some(status) = own_status {
            let body = "<h1>Not found</h1>";
            let answer = format!("HTTP/1.1 {status} No\r\ncontent-length: {}\r\n\r\n", body.len());
            return client.write_all((answer + body).as_bytes()).await;
        }
        let target: http::Uri = head.split(' ').nth(1).unwrap().parse().unwrap();
        let target: SocketAddr = target.authority().unwrap().as_str().parse().unwrap();
        assert!(target.ip().is_loopback());
        let mut target = TcpStream::connect(target).await?;
        if head.starts_with("CONNECT ") {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        } else {
            target.write_all(head.as_bytes()).await?;
        }
        tokio::io::copy_bidirectional(&mut client, &mut target).await.map(drop)
    }

    fn url(&self) -> String {
        format!("http://payonce:{PASSWORD}@{}", self.address)
    }

    fn answers_itself(&self, status: Option<u16>) {
        self.state.lock().unwrap().own_status = status;
    }

    fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }
}

fn credentials() -> String {
    STANDARD.encode(format!("payonce:{PASSWORD}"))
}

#[tokio::test]
async fn calls_go_through_the_proxy_unless_their_host_is_exempt() {
    let proxy = WebProxy::start().await;
    let mut world = World::setup().env("HTTP_PROXY", &proxy.url()).start().await;
    pay(&world.gateway, "through").await;
    world.sandbox.assert_charged_once("through").await;
    let request = proxy.requests().pop().expect("the proxy was asked");
    assert!(request.starts_with(&format!("POST {}/payments ", world.sandbox.url())), "{request}");
    assert!(request.contains(&format!("Basic {}", credentials())), "{request}");

    proxy.answers_itself(Some(403));
    world.gateway.env.push(("no_proxy".into(), "shop.example, 127.0.0.0/8".into()));
    world.gateway.restart().await;
    pay(&world.gateway, "direct").await;
    world.sandbox.assert_charged_once("direct").await;
}

#[tokio::test]
async fn tls_runs_to_the_provider_inside_the_tunnel() {
    let (proxy, provider) = (WebProxy::start().await, TcpListener::bind("127.0.0.1:0").await);
    let provider = provider.unwrap();
    let config = format!("providers.main.url = 'https://{}'", provider.local_addr().unwrap());
    let world = World::setup().env("HTTPS_PROXY", &proxy.url()).config(&config).start().await;
    world.gateway.checkout("k", order("o")).spawn();

    const TLS_HANDSHAKE: u8 = 22;
    let (mut call, _) = tokio::time::timeout(PATIENCE, provider.accept()).await.unwrap().unwrap();
    assert_eq!(call.read_u8().await.unwrap(), TLS_HANDSHAKE);
    let request = proxy.requests().pop().expect("the call went around the proxy");
    assert!(request.starts_with("CONNECT ") && request.contains(&credentials()), "{request}");
}

#[tokio::test]
async fn a_proxy_that_refuses_has_sent_nothing_and_its_password_is_not_logged() {
    for (scheme, status) in [("https", 402), ("https", 404), ("https", 407), ("http", 407)] {
        let proxy = WebProxy::start().await;
        proxy.answers_itself(Some(status));
        let url = format!("providers.main.url = '{scheme}://{}'", proxy.address);
        let setup = World::setup().env(&format!("{scheme}_proxy"), &proxy.url()).config(&url);
        let mut world = setup.config("telemetry.log_level = 'trace'").start().await;
        let failed = world.gateway.checkout("k", order("o")).await.expect(402);
        assert!(failed.text().contains("provider_unavailable"), "{failed:?}");

        let timeline = world.gateway.admin("GET", "/admin/orders/shop/o").await.text();
        assert!(timeline.contains("the proxy"), "{timeline}");
        let written = world.gateway.terminate().await.stderr + &timeline;
        assert!(!written.contains(PASSWORD) && !written.contains(&credentials()));
    }
}

#[tokio::test]
async fn a_proxys_own_404_does_not_free_a_charged_order() {
    let proxy = WebProxy::start().await;
    let setup = World::setup().env("HTTP_PROXY", &proxy.url());
    let mut world = setup.config(SHORT_TIMEOUT).start().await;
    world.sandbox.fail_once("authorize", "act_then_hang").await;
    keep_failing(&world.sandbox, "lookup", "hang").await;
    world.gateway.checkout("k", order("o")).spawn();
    world.sandbox.holds(1).await;
    world.gateway.kill();
    end_faults(&world.sandbox).await;

    proxy.answers_itself(Some(404));
    world.gateway.restart().await;
    let timeline = async || world.gateway.admin("GET", "/admin/orders/shop/o").await.text();
    until("a look-up has met the 404", async || timeline().await.contains("HTTP 404")).await;
    let payment = &world.gateway.get("/orders/o").await["payments"][0];
    assert_eq!(payment["status"], "UNKNOWN", "{payment}");

    proxy.answers_itself(None);
    world.gateway.reaches("/orders/o", "status", "PAID").await;
    world.sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_proxy_that_cannot_be_used_is_an_error_and_not_skipped() {
    let world = World::start().await;
    for scheme in ["socks5://", "ftp://", "http:// "] {
        let url = format!("{scheme}payonce:{PASSWORD}@127.0.0.1:1");
        let check = Process::run(world.gateway.command(&["check"]).env("HTTPS_PROXY", url)).await;
        assert_eq!(check.status.code(), Some(2), "{check:?}");
        assert!(check.stderr.contains("HTTPS_PROXY") && !check.stderr.contains(PASSWORD));
    }
}
