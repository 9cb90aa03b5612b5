//! Sending the clicks, and keeping what the gateway said about each order.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hdrhistogram::Histogram;
use http::StatusCode;
use http::header::RETRY_AFTER;
use indicatif::ProgressBar;
use payonce_platform::outbound::Response;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::Args;
use super::client::{Gateway, Sandbox};
use super::plan::{CURRENCY, Plan};
use super::verdict::Reported;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Storm<'a> {
    pub args: &'a Args,
    pub plan: &'a Plan,
    pub gateway: &'a Gateway,
    pub sandbox: &'a Sandbox,
}

pub struct Tally {
    pub orders: Vec<Reported>,
    pub elapsed: Duration,
    pub latency_micros: Histogram<u64>,
    /// Each click's last answer, by kind.
    pub answers: BTreeMap<String, u64>,
    /// The answers after which a click was sent again, by kind.
    pub retries: BTreeMap<String, u64>,
}

struct Click {
    order: usize,
    number: u32,
    body: Bytes,
}

struct ClickResult {
    click: Click,
    latency: Duration,
    last: Answer,
    retried: Vec<String>,
}

struct Answer {
    kind: String,
    meaning: Meaning,
    retry_after: Option<Duration>,
}

enum Meaning {
    Paid(blake3::Hash),
    Failed(blake3::Hash),
    PaidByAnother,
    /// Refused for good, which says nothing about the money.
    Rejected,
    Pending {
        action_url: Option<String>,
    },
    TryAgain,
}

/// The few fields of any answer that a storm reads.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AnswerFields {
    code: Option<String>,
    next_action: Option<NextAction>,
}

#[derive(Deserialize)]
struct NextAction {
    url: String,
}

impl Storm<'_> {
    pub async fn fire(&self, progress: &ProgressBar) -> Tally {
        progress.set_length(u64::from(self.args.orders) * u64::from(self.args.clicks));
        progress.set_message("clicking");
        let mut tally = self.send_all(progress).await;
        if !self.args.unprotected {
            progress.set_message("settling");
            self.wait_until_settled(&mut tally.orders).await;
        }
        tally
    }

    fn concurrency(&self) -> usize {
        self.args.concurrency.unwrap_or(if self.args.rate.is_some() { 4096 } else { 256 }) as usize
    }

    async fn send_all(&self, progress: &ProgressBar) -> Tally {
        let mut tally = Tally {
            orders: vec![Reported::default(); self.plan.orders.len()],
            elapsed: Duration::ZERO,
            latency_micros: Histogram::new(3).expect("three digits are a valid precision"),
            answers: BTreeMap::new(),
            retries: BTreeMap::new(),
        };
        let clicks = (0..self.plan.orders.len()).flat_map(|order| {
            let body = self.body(order);
            (0..self.args.clicks).map(move |number| Click { order, number, body: body.clone() })
        });
        let started = Instant::now();
        let mut last_answer = started;
        let mut results = stream::iter(clicks)
            .map(|click| self.send(click, started))
            .buffer_unordered(self.concurrency());
        while let Some(result) = results.next().await {
            progress.inc(1);
            let gave_up =
                matches!(result.last.meaning, Meaning::Pending { .. } | Meaning::TryAgain);
            let unanswered_throughout = last_answer.elapsed() >= result.latency;
            tally.record(result, self.args);
            if !gave_up {
                last_answer = Instant::now();
            } else if unanswered_throughout && !self.args.unprotected {
                // No click was answered while this one retried, so the gateway is down: stop the storm.
                tally.orders.iter_mut().for_each(|reported| reported.gave_up = true);
                break;
            }
        }
        tally.elapsed = started.elapsed();
        tally
    }

    fn body(&self, index: usize) -> Bytes {
        let (order, order_id) = (&self.plan.orders[index], self.plan.order_id(index));
        let mut body = json!({
            "orderId": order_id,
            "amount": order.amount,
            "currency": CURRENCY,
            "paymentMethodToken": self.args.token,
        });
        if let Some(basket) = &order.basket {
            body["metadata"] = basket.metadata(&self.plan.prefix);
        }
        if self.args.unprotected {
            (body["reference"], body["capture"]) = (json!(order_id), json!(true));
        }
        body.to_string().into()
    }

    async fn send(&self, click: Click, started: Instant) -> ClickResult {
        let due = match self.args.rate {
            // All the clicks of one order are due at the same instant.
            Some(rate) => {
                let clicks_before = click.order as u64 * u64::from(self.args.clicks);
                let due = started + Duration::from_secs(clicks_before) / rate.get();
                sleep_until(due).await;
                due
            }
            None => Instant::now(),
        };
        let mut retried = Vec::new();
        let last = if self.args.unprotected {
            Answer::of_provider(self.sandbox.authorize(click.body.clone(), self.args.wait).await)
        } else {
            self.send_until_final(&click, &mut retried).await
        };
        ClickResult { click, latency: due.elapsed(), last, retried }
    }

    /// Sends the same request until its answer is final, or its time is up.
    async fn send_until_final(&self, click: &Click, retried: &mut Vec<String>) -> Answer {
        let key_number = if self.args.keys.is_shared(click.number) { 0 } else { click.number + 1 };
        let key = format!("{}{}-{key_number}", self.plan.prefix, click.order);
        let (first_sent, mut failing_since, mut pause) = (Instant::now(), None, FIRST_PAUSE);
        // Change gateway every two clicks: mixed keys alternate, and the shared key must reach all.
        let mut turn = click.order + click.number.div_ceil(2) as usize;
        loop {
            let time_left = self.args.wait.saturating_sub(first_sent.elapsed()).max(LONGEST_PAUSE);
            let answer = self.gateway.checkout(turn, &key, click.body.clone(), time_left).await;
            let answer = Answer::of_gateway(answer);
            let mut retry_budget = self.args.wait.saturating_sub(first_sent.elapsed());
            match &answer.meaning {
                Meaning::TryAgain => {
                    let failing = failing_since.get_or_insert_with(Instant::now).elapsed();
                    retry_budget = retry_budget.min(self.args.retry_for.saturating_sub(failing));
                }
                Meaning::Pending { action_url } => {
                    failing_since = None;
                    if let Some(url) = action_url {
                        // If this fails, the next 202 brings another chance.
                        _ = self.sandbox.pass_challenge(url).await;
                    }
                }
                _ => return answer,
            }
            if retry_budget.is_zero() {
                return answer;
            }
            let jittered = pause.mul_f64(rand::random_range(0.5..1.0));
            sleep(answer.retry_after.unwrap_or_default().max(jittered).min(retry_budget)).await;
            retried.push(answer.kind);
            (turn, pause) = (turn + 1, LONGEST_PAUSE.min(pause * 2));
        }
    }

    /// Asks about each order whose clicks left its outcome open, until it is no longer in progress.
    async fn wait_until_settled(&self, orders: &mut [Reported]) {
        let started = Instant::now();
        let open = orders
            .iter_mut()
            .enumerate()
            .filter(|(_, reported)| reported.clicked && reported.is_open());
        let settle = async |(index, reported): (usize, &mut Reported)| {
            let (order_id, mut last_answer) = (self.plan.order_id(index), started);
            for turn in index.. {
                match self.gateway.order(turn, &order_id).await {
                    Ok(None) => return,
                    Ok(Some(order)) if order.status == "IN_PROGRESS" => {
                        last_answer = Instant::now()
                    }
                    Ok(Some(order)) => {
                        reported.paid = order.status == "PAID";
                        (reported.failed, reported.gave_up) = (!order.payments.is_empty(), false);
                        return;
                    }
                    Err(_) => {}
                }
                if started.elapsed() >= self.args.wait
                    || last_answer.elapsed() >= self.args.retry_for
                {
                    return;
                }
                sleep(LONGEST_PAUSE / 4).await;
            }
        };
        let settled = stream::iter(open).for_each_concurrent(self.concurrency(), settle);
        // Orders still open by then are reported as such.
        _ = tokio::time::timeout(self.args.wait.saturating_add(LONGEST_PAUSE), settled).await;
    }
}

impl Tally {
    fn record(&mut self, result: ClickResult, args: &Args) {
        let ClickResult { click, latency, last, retried } = result;
        let reported = &mut self.orders[click.order];
        reported.clicked = true;
        match last.meaning {
            Meaning::Paid(_) | Meaning::PaidByAnother => reported.paid = true,
            Meaning::Failed(_) => reported.failed = true,
            Meaning::Pending { .. } | Meaning::TryAgain => reported.gave_up = true,
            Meaning::Rejected => {}
        }
        if let Meaning::Paid(bytes) | Meaning::Failed(bytes) = last.meaning
            && args.keys.is_shared(click.number)
            && !args.unprotected
        {
            reported.record_shared_answer(bytes);
        }
        // Recording resizes the histogram, and fails only past any time that a run can take.
        _ = self.latency_micros.record(latency.as_micros() as u64);
        *self.answers.entry(last.kind).or_default() += 1;
        for kind in retried {
            *self.retries.entry(kind).or_default() += 1;
        }
    }
}

impl Answer {
    fn of_gateway(response: anyhow::Result<Response>) -> Self {
        let Ok(response) = response else {
            return Self {
                kind: "no answer".into(),
                meaning: Meaning::TryAgain,
                retry_after: None,
            };
        };
        let (status, body) = (response.status(), response.body());
        let fields: AnswerFields = match status {
            StatusCode::OK => AnswerFields::default(),
            _ => serde_json::from_slice(body).unwrap_or_default(),
        };
        let meaning = match (status.as_u16(), fields.code.as_deref()) {
            (200, _) => Meaning::Paid(blake3::hash(body)),
            (402, _) => Meaning::Failed(blake3::hash(body)),
            (409, Some("order_already_paid")) => Meaning::PaidByAnother,
            (202, _) => Meaning::Pending { action_url: fields.next_action.map(|next| next.url) },
            (408 | 429 | 500.., _) => Meaning::TryAgain,
            _ => Meaning::Rejected,
        };
        let mut kind = status.as_str().to_owned();
        if let Some(code) = fields.code {
            kind.push(' ');
            kind.extend(code.escape_debug().take(60));
        }
        if response.headers().contains_key("idempotent-replayed") {
            kind.push_str(" replayed");
        }
        let seconds =
            response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        Self { kind, meaning, retry_after: seconds.map(Duration::from_secs) }
    }

    fn of_provider(response: anyhow::Result<Response>) -> Self {
        #[derive(Deserialize)]
        #[serde(tag = "status", rename_all = "UPPERCASE")]
        enum Payment {
            Captured,
            Declined,
        }
        let payment = response.as_ref().ok().and_then(|it| serde_json::from_slice(it.body()).ok());
        let mut answer = Self::of_gateway(response);
        answer.meaning = match (answer.meaning, payment) {
            (paid, Some(Payment::Captured)) => paid,
            (Meaning::Paid(bytes), Some(Payment::Declined)) => Meaning::Failed(bytes),
            _ => Meaning::TryAgain,
        };
        answer
    }
}
