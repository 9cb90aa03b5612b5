//! Requests that are sent by awaiting them, and answers that keep their exact bytes.

use std::fmt;
use std::net::SocketAddr;
use std::ops::Index;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue};
use payonce_platform::outbound::{self, SendError};
use serde_json::Value;
use tokio::task::JoinHandle;

use super::PATIENCE;

const ANSWER_LIMIT: usize = 256 << 20;

/// Borrows nothing, so it can be cloned, spawned, or be in flight while its server is killed.
#[derive(Clone)]
#[must_use = "a call is sent when it is awaited"]
pub struct Call(outbound::Request);

impl Call {
    pub fn new(method: &str, server: SocketAddr, path: &str) -> Self {
        let request = http::Request::builder().method(method).uri(format!("http://{server}{path}"));
        Self(request.body(Bytes::new()).unwrap())
    }

    /// Replaces any earlier value.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let value = HeaderValue::from_bytes(value.as_ref()).unwrap();
        self.0.headers_mut().insert(name.parse::<HeaderName>().unwrap(), value);
        self
    }

    pub fn without(mut self, header: &str) -> Self {
        self.0.headers_mut().remove(header);
        self
    }

    pub fn bearer(self, secret: &str) -> Self {
        self.header("authorization", format!("Bearer {secret}"))
    }

    pub fn key(self, idempotency_key: &str) -> Self {
        self.header("idempotency-key", idempotency_key)
    }

    pub fn json(self, body: Value) -> Self {
        self.body(body.to_string())
    }

    /// Exactly these bytes, declared as JSON.
    pub fn body(mut self, bytes: impl Into<Bytes>) -> Self {
        *self.0.body_mut() = bytes.into();
        self.header("content-type", "application/json")
    }

    /// For a call that may get no answer.
    pub async fn try_send(self) -> Result<Answer, SendError> {
        let (head, bytes) =
            outbound::send_with_limit(self.0, PATIENCE, ANSWER_LIMIT).await?.into_parts();
        let json = serde_json::from_slice(&bytes).unwrap_or_default();
        Ok(Answer { status: head.status.as_u16(), headers: head.headers, bytes, json })
    }

    /// Sends it while the test goes on.
    pub fn spawn(self) -> JoinHandle<Result<Answer, SendError>> {
        tokio::spawn(self.try_send())
    }

    /// Sends all of them at once, and returns their answers in order.
    pub async fn all(calls: impl IntoIterator<Item = Self>) -> Vec<Answer> {
        futures_util::future::join_all(calls.into_iter().map(Self::into_future)).await
    }

    /// Sends it again after each 202, 429 or 503, as a client should.
    pub async fn settled(self) -> Answer {
        super::eventually(&format!("{} has a final answer", self.0.uri()), async || {
            Some(self.clone().await).filter(|answer| ![202, 429, 503].contains(&answer.status))
        })
        .await
    }
}

impl IntoFuture for Call {
    type Output = Answer;
    type IntoFuture = BoxFuture<'static, Answer>;

    fn into_future(self) -> Self::IntoFuture {
        let what = format!("{} {}", self.0.method(), self.0.uri());
        Box::pin(async move { self.try_send().await.unwrap_or_else(|e| panic!("{what}: {e}")) })
    }
}

#[derive(Clone, Default)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Bytes,
    /// Null unless the body is JSON.
    pub json: Value,
}

impl Answer {
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{self:?}");
        self
    }

    #[track_caller]
    pub fn expect_problem(self, status: u16, code: &str) -> Self {
        assert_eq!((self.status, self["code"].as_str()), (status, Some(code)), "{self:?}");
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn string(&self, field: &str) -> &str {
        let Some(text) = self[field].as_str() else { panic!("no string {field} in {self:?}") };
        text
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }
}

impl Index<&str> for Answer {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        &self.json[field]
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.status, self.text())
    }
}
