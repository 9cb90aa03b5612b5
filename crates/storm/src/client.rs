//! The requests that a storm makes of the gateway and of the sandbox.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode, Uri};
use payonce_platform::config::{DEV_KEY, DEV_SHOP_KEY};
use payonce_platform::outbound::{self, Response};
use payonce_sandbox::statement::{OrderLine, Statement};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use url::Url;

use super::Args;
use super::shop::Audit;

const READ_TIMEOUT: Duration = Duration::from_secs(10);
const AUDIT_TIMEOUT: Duration = Duration::from_secs(120);
const AUDIT_LIMIT: usize = 1 << 30;

pub struct Gateway {
    bases: Vec<String>,
    checkouts: Vec<Uri>,
    authorization: HeaderValue,
}

pub struct Sandbox {
    base: String,
}

#[derive(Deserialize)]
pub struct OrderState {
    pub status: String,
    #[serde(default)]
    pub payments: Vec<IgnoredAny>,
}

impl Gateway {
    pub fn new(args: &Args) -> anyhow::Result<Self> {
        ensure!(!args.urls.is_empty(), "a storm needs a gateway's URL");
        let key = args.key.as_deref().unwrap_or(if args.shop { DEV_SHOP_KEY } else { DEV_KEY });
        let authorization = HeaderValue::try_from(format!("Bearer {}", key.trim()))
            .context("--key holds a character that no key has")?;
        let bases: Vec<_> = args.urls.iter().map(base).collect();
        let checkouts = bases.iter().map(|base| format!("{base}/payments/checkout").parse());
        Ok(Self { checkouts: checkouts.collect::<Result<_, _>>()?, bases, authorization })
    }

    /// Fails at once on an error that a retry cannot fix. One gateway of several may be down.
    pub async fn check(&self, order_id: &str) -> anyhow::Result<()> {
        let mut failures = Vec::new();
        for (turn, base) in self.bases.iter().enumerate() {
            match self.get_order(turn, order_id).await.map(|answer| answer.status()) {
                Ok(status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)) => {
                    bail!("{base} answered {status}: give a merchant's secret key with --key")
                }
                Ok(_) => {}
                Err(error) => failures.push(format!("{base}: {error}")),
            }
        }
        ensure!(
            failures.len() < self.bases.len(),
            "no gateway answers; start `payonce dev`, or give --url ({})",
            failures.join("; ")
        );
        Ok(())
    }

    /// `turn` picks one of the gateways.
    pub async fn checkout(
        &self,
        turn: usize,
        key: &str,
        body: Bytes,
        timeout: Duration,
    ) -> anyhow::Result<Response> {
        let request = http::Request::post(self.checkouts[turn % self.checkouts.len()].clone())
            .header(AUTHORIZATION, self.authorization.clone())
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .header("idempotency-key", key);
        Ok(outbound::send(request.body(body)?, timeout).await?)
    }

    /// `None` if the gateway has never heard of the order.
    pub async fn order(&self, turn: usize, order_id: &str) -> anyhow::Result<Option<OrderState>> {
        let answer = self.get_order(turn, order_id).await?;
        if answer.status() == StatusCode::NOT_FOUND { Ok(None) } else { read(&answer) }
    }

    async fn get_order(&self, turn: usize, order_id: &str) -> anyhow::Result<Response> {
        let url = format!("{}/orders/{order_id}", self.bases[turn % self.bases.len()]);
        let request = http::Request::get(url).header(AUTHORIZATION, self.authorization.clone());
        Ok(outbound::send(request.body(Bytes::new())?, READ_TIMEOUT).await?)
    }
}

impl Sandbox {
    pub fn new(url: &Url) -> Self {
        Self { base: base(url) }
    }

    pub async fn authorize(&self, body: Bytes, timeout: Duration) -> anyhow::Result<Response> {
        let request = http::Request::post(format!("{}/payments", self.base)).body(body)?;
        Ok(outbound::send(request, timeout).await?)
    }

    /// Plays the buyer. Whatever host `action_url` names, the request goes to our own sandbox.
    pub async fn pass_challenge(&self, action_url: &str) -> anyhow::Result<()> {
        let (_, reference) = action_url.split_once("/sandbox/challenge/").context("not ours")?;
        let request = http::Request::post(format!("{}/sandbox/challenge/{reference}", self.base))
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(Bytes::from_static(b"result=pass"))?;
        outbound::send(request, READ_TIMEOUT).await?;
        Ok(())
    }

    pub async fn ledger(&self, prefix: &str) -> anyhow::Result<Vec<OrderLine>> {
        let (mut orders, mut cursor) = (Vec::new(), Some(Arc::<str>::default()));
        while let Some(from) = cursor {
            let query = serde_urlencoded::to_string([("prefix", prefix), ("cursor", &*from)])?;
            let page: Statement = self.call(Method::GET, &format!("ledger?{query}"), None).await?;
            orders.extend(page.orders);
            cursor = page.next_cursor;
        }
        Ok(orders)
    }

    /// Returns the rate that was set before, and leaves the other faults as they are.
    pub async fn swap_lost_reply_rate(&self, rate: f64) -> anyhow::Result<f64> {
        let mut faults: Value = self.call(Method::GET, "faults", None).await?;
        let setting = faults.pointer_mut("/rates/lostReply").context("this is not a sandbox")?;
        let earlier = std::mem::replace(setting, json!(rate));
        self.call::<IgnoredAny>(Method::PUT, "faults", Some(&faults)).await?;
        Ok(serde_json::from_value(earlier)?)
    }

    pub async fn stock_up(&self, supplies: &Value) -> anyhow::Result<()> {
        self.call::<IgnoredAny>(Method::POST, "shop/stock", Some(supplies)).await.map(drop)
    }

    pub async fn audit(&self, prefix: &str) -> anyhow::Result<Audit> {
        self.call(Method::GET, &format!("shop/audit?prefix={prefix}"), None).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> anyhow::Result<T> {
        let base = &self.base;
        let url = format!("{base}/sandbox/{path}");
        let body = body.map(Value::to_string).unwrap_or_default();
        let request = http::Request::builder().method(&method).uri(&url).body(body.into())?;
        let answer = outbound::send_with_limit(request, AUDIT_TIMEOUT, AUDIT_LIMIT).await;
        let answer = answer.with_context(|| {
            format!("no sandbox answers at {base}; start `payonce dev`, or give --sandbox-url")
        })?;
        read(&answer).with_context(|| format!("{method} {url} failed"))
    }
}

fn base(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

fn read<T: DeserializeOwned>(answer: &Response) -> anyhow::Result<T> {
    let excerpt = String::from_utf8_lossy(&answer.body()[..answer.body().len().min(300)]);
    ensure!(answer.status().is_success(), "{}: {excerpt:?}", answer.status());
    Ok(serde_json::from_slice(answer.body())?)
}
