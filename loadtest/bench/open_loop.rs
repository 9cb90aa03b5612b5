//! New orders on a schedule that does not wait for answers, which wrk cannot keep. It shares the
//! cores with the server, so a request costs it little more than one write and one read.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use futures_util::{StreamExt, TryStreamExt};
use hdrhistogram::Histogram;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use crate::workloads::AMOUNT;

/// The gateway closes a connection that has been idle for 75 s.
pub const MAX_SECONDS: u64 = 60;
const CONNECTING_AT_ONCE: usize = 64;
const LAST_ANSWERS_TIMEOUT: Duration = Duration::from_secs(60);
/// Requests that fall due within one tick are sent together.
const TICK: Duration = Duration::from_millis(1);

pub struct Generator {
    /// The one that was used last is on top, and still in the processor's cache.
    idle: Vec<Connection>,
}

/// Latencies are in microseconds, from when the request was due.
pub struct Outcome {
    pub paid: Histogram<u64>,
    pub refused: Histogram<u64>,
    /// Until the last answer.
    pub elapsed: Duration,
}

struct Connection {
    socket: TcpStream,
    checkout: Checkout,
    answer: Vec<u8>,
}

/// A request's bytes, and where its key and its order id are.
#[derive(Clone)]
struct Checkout {
    bytes: Vec<u8>,
    ids_at: Vec<usize>,
}

impl Generator {
    pub async fn connect(url: &str, secret_key: &str, connections: u64) -> anyhow::Result<Self> {
        let address: SocketAddr = url.trim_start_matches("http://").parse()?;
        ensure!(address.ip().is_loopback(), "{address} is not on this machine");
        let checkout = Checkout::new(address, secret_key);
        let opening = (0..connections).map(|_| Connection::open(address, checkout.clone()));
        let opening = futures_util::stream::iter(opening).buffer_unordered(CONNECTING_AT_ONCE);
        Ok(Self { idle: opening.try_collect().await? })
    }

    /// A request that finds every connection busy waits for one. If the time is up by then, it is
    /// never sent.
    pub async fn offer(mut self, per_second: f64, length: Duration) -> anyhow::Result<Outcome> {
        let (mut paid, mut refused) = (Histogram::new(3)?, Histogram::new(3)?);
        let mut record = |status, latency: Duration| match status {
            200 => Ok(paid.record(latency.as_micros() as u64)?),
            429 => Ok(refused.record(latency.as_micros() as u64)?),
            _ => bail!("a checkout was answered with {status}"),
        };
        let (mut in_flight, mut sent, began) = (JoinSet::new(), 0, Instant::now());
        while began.elapsed() < length {
            while let Some(answered) = in_flight.try_join_next() {
                let (connection, status, latency) = answered??;
                record(status, latency)?;
                self.idle.push(connection);
            }
            let due_so_far = (began.elapsed().as_secs_f64() * per_second) as u64;
            while sent < due_so_far
                && let Some(connection) = self.idle.pop()
            {
                sent += 1;
                let due = began + Duration::from_secs_f64(sent as f64 / per_second);
                in_flight.spawn(connection.pay(due));
            }
            sleep(TICK).await;
        }
        let last_answers = timeout(LAST_ANSWERS_TIMEOUT, in_flight.join_all()).await;
        let elapsed = began.elapsed();
        for answered in last_answers.context("some checkouts got no answer")? {
            let (_, status, latency) = answered?;
            record(status, latency)?;
        }
        Ok(Outcome { paid, refused, elapsed })
    }
}

impl Connection {
    async fn open(address: SocketAddr, checkout: Checkout) -> anyhow::Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let mut connection = Self { socket, checkout, answer: Vec::with_capacity(1024) };
        // The gateway closes a new connection that is silent for 5 s.
        let greeting = format!("GET /healthz HTTP/1.1\r\nHost: {address}\r\n\r\n");
        connection.socket.write_all(greeting.as_bytes()).await?;
        connection.read_status().await.context("cannot open a connection")?;
        Ok(connection)
    }

    async fn pay(mut self, due: Instant) -> anyhow::Result<(Self, u16, Duration)> {
        self.socket.write_all(self.checkout.with_new_ids()).await?;
        let status = self.read_status().await?;
        Ok((self, status, due.elapsed()))
    }

    /// Reads one whole answer.
    async fn read_status(&mut self) -> anyhow::Result<u16> {
        self.answer.clear();
        loop {
            let is_open = self.socket.read_buf(&mut self.answer).await? > 0;
            ensure!(is_open, "the gateway closed a connection");
            if let Some(status) = status_if_whole(&self.answer)? {
                return Ok(status);
            }
        }
    }
}

fn status_if_whole(bytes: &[u8]) -> anyhow::Result<Option<u16>> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut answer = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(head) = answer.parse(bytes)? else { return Ok(None) };
    let length = answer.headers.iter().find(|it| it.name.eq_ignore_ascii_case("content-length"));
    let length: usize =
        str::from_utf8(length.context("an answer has no length")?.value)?.parse()?;
    Ok(answer.code.filter(|_| bytes.len() >= head + length))
}

impl Checkout {
    /// The same request as `new_orders` in `wrk/requests.lua`.
    fn new(address: SocketAddr, secret_key: &str) -> Self {
        let id = Uuid::nil().to_string();
        let body = format!(
            r#"{{"orderId":"{id}","amount":{AMOUNT},"currency":"KRW","paymentMethodToken":"tok_ok"}}"#
        );
        let request = format!(
            "POST /payments/checkout HTTP/1.1\r\nHost: {address}\r\n\
             Authorization: Bearer {secret_key}\r\nContent-Type: application/json\r\n\
             Idempotency-Key: {id}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let ids_at = request.match_indices(&id).map(|(at, _)| at).collect();
        Self { bytes: request.into(), ids_at }
    }

    fn with_new_ids(&mut self) -> &[u8] {
        for &at in &self.ids_at {
            Uuid::new_v4().hyphenated().encode_lower(&mut self.bytes[at..at + Hyphenated::LENGTH]);
        }
        &self.bytes
    }
}
