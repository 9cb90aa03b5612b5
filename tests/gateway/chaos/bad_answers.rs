//! Providers and steps that answer with too much, too slowly, or not to the end.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::harness::{World, order, until};

const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
/// Longer than a test waits, so what is refused is refused for what it is.
const NEVER: &str = "10m";
/// What the sockets' buffers may take on top of the gateway's limit.
const MOST_BYTES_TAKEN: usize = 32 << 20;

#[derive(Clone)]
struct Script {
    start: String,
    then: Then,
}

#[derive(Clone)]
enum Then {
    Close,
    Silence,
    /// Until the gateway hangs up.
    Repeat(String, Duration),
}

/// A server that answers every request with the same bytes.
struct Peer {
    address: SocketAddr,
    /// The most that one connection took.
    most_sent: Arc<AtomicUsize>,
    _accepting: JoinSet<()>,
}

impl Peer {
    async fn start(script: Script) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, most_sent) = (listener.local_addr().unwrap(), Arc::<AtomicUsize>::default());
        let (mut accepting, shared) = (JoinSet::new(), most_sent.clone());
        accepting.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(script.clone().play(socket, shared.clone()));
            }
        });
        Self { address, most_sent, _accepting: accepting }
    }
}

impl Script {
    async fn play(self, mut socket: TcpStream, most_sent: Arc<AtomicUsize>) -> std::io::Result<()> {
        socket.set_nodelay(true)?;
        socket.read_buf(&mut Vec::with_capacity(1 << 16)).await?;
        socket.write_all(self.start.as_bytes()).await?;
        match self.then {
            Then::Close => socket.shutdown().await?,
            Then::Silence => {}
            Then::Repeat(bytes, pause) => {
                for times in 1..=2 * MOST_BYTES_TAKEN / bytes.len() {
                    socket.write_all(bytes.as_bytes()).await?;
                    most_sent.fetch_max(times * bytes.len(), Relaxed);
                    tokio::time::sleep(pause).await;
                }
            }
        }
        socket.read_to_end(&mut Vec::new()).await.map(drop)
    }
}

fn sized(status: u16, length: usize, body: &str, then: Then) -> Script {
    let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}");
    Script { start: format!("{head}\r\n\r\n{body}"), then }
}

fn endless(start: &str, more: String, pause: Duration) -> Script {
    Script { start: start.into(), then: Then::Repeat(more, pause) }
}

/// Each with the timeout that it is given.
fn unreadable(nested_status: u16) -> [(&'static str, Script, &'static str); 8] {
    let (fast, slow) = (Duration::ZERO, Duration::from_millis(20));
    let chunk = format!("10000\r\n{}\r\n", " ".repeat(0x10000));
    let header = format!("x-more: {}\r\n", "x".repeat(0x10000));
    let nested = format!(r#"{{"more":{}"#, "[".repeat(60_000));
    [
        ("cut-off", sized(200, 100, r#"{"status":"CAPT"#, Then::Close), NEVER),
        ("declared-huge", sized(200, 1 << 30, "", Then::Silence), NEVER),
        ("endless-body", endless(CHUNKED, chunk, fast), NEVER),
        (
            "small-chunks",
            endless(CHUNKED, format!("20\r\n{:32}\r\n", "").repeat(0x800), fast),
            NEVER,
        ),
        ("endless-head", endless("HTTP/1.1 200 OK\r\n", header, fast), NEVER),
        ("nested", sized(nested_status, nested.len(), &nested, Then::Close), NEVER),
        ("slow-body", endless(CHUNKED, "1\r\n \r\n".into(), slow), "2s"),
        ("slow-head", endless("HTTP/1.1 200 OK\r\nx-slow: ", "x".into(), slow), "2s"),
    ]
}

fn key(merchant: &str) -> String {
    format!("sk_test_0123456789abcdef_{merchant}")
}

/// A merchant for each answer, with what `config` makes of its name, URL and timeout.
async fn world_with(
    nested_status: u16,
    config: fn(&str, &str, &str) -> String,
) -> (World, Vec<(&'static str, Peer)>) {
    let patient = r#"server.wait = "50ms"
        retry = { first_delay = "10m", max_delay = "10m" }"#;
    let (mut setup, mut peers) = (World::setup().config(patient), Vec::new());
    for (name, script, timeout) in unreadable(nested_status) {
        let peer = Peer::start(script).await;
        setup = setup
            .config(&format!("merchants.{name}.secret_keys = [{:?}]", key(name)))
            .config(&config(name, &format!("http://{}", peer.address), timeout));
        peers.push((name, peer));
    }
    let world = setup.start().await;
    for (name, _) in &peers {
        let started = world.gateway.checkout("first", order(name)).bearer(&key(name)).await;
        assert!([202, 402].contains(&started.status), "{name}: {started:?}");
    }
    (world, peers)
}

async fn assert_given_up(world: &World, name: &str, peer: &Peer, call: &str) {
    let result = format!("order_journal WHERE merchant = '{name}' AND note LIKE '{call}: %'");
    until(&format!("{name} is given up"), async || world.database.count(&result).await > 0).await;
    assert!(peer.most_sent.load(Relaxed) < MOST_BYTES_TAKEN, "{name}");
}

#[tokio::test]
async fn a_providers_unreadable_answer_leaves_the_order_locked() {
    let (world, peers) = world_with(200, |name, url, timeout| {
        format!(
            r#"providers.{name} = {{ kind = "http", url = "{url}", timeout = "{timeout}" }}
            merchants.{name}.providers = ["{name}"]"#
        )
    })
    .await;
    for (name, peer) in &peers {
        assert_given_up(&world, name, peer, "authorize").await;
        let read = world.gateway.get(&format!("/orders/{name}")).bearer(&key(name)).await;
        assert_eq!(read["payments"][0]["status"], "UNKNOWN", "{read:?}");
        let second = world.gateway.checkout("second", order(name)).bearer(&key(name)).await;
        second.expect_problem(409, "order_in_progress");
    }
    world.gateway.checkout("k", order("sound")).settled().await.expect(200);
}

#[tokio::test]
async fn a_steps_unreadable_answer_is_undone_and_charges_nothing() {
    // Only the status of a step's whole answer counts, so the nested one comes with a 500.
    let (world, peers) = world_with(500, |name, url, timeout| {
        format!(
            r#"merchants.{name}.providers = ["main"]
            [[merchants.{name}.steps]]
            name = "stock"
            phase = "before_authorize"
            url = "{url}"
            secret = "{{signing_secret}}"
            attempts = 1
            deadline = "1h"
            timeout = "{timeout}""#
        )
    })
    .await;
    for (name, peer) in &peers {
        assert_given_up(&world, name, peer, "stock undo").await;
        let read = world.gateway.get(&format!("/orders/{name}")).bearer(&key(name)).await;
        assert_eq!(read["payments"][0]["sagaState"], "COMPENSATING", "{read:?}");
        world.sandbox.assert_not_charged(name).await;
    }
}

#[tokio::test]
async fn a_tls_handshake_that_stalls_has_sent_nothing() {
    let silent = Peer::start(Script { start: String::new(), then: Then::Silence }).await;
    let request = http::Request::post(format!("https://{}", silent.address));
    let request = request.body(Default::default()).unwrap();
    let sent = payonce_platform::outbound::send(request, Duration::from_millis(200)).await;
    assert!(matches!(sent, Err(payonce_platform::outbound::SendError::NotSent(_))), "{sent:?}");
}
