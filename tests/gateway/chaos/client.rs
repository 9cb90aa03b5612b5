//! A merchant's HTTP client: it sends a request to any gateway until the answer is final, and keeps
//! what each answer claimed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use uuid::Uuid;

use super::Address;
use super::personal::{NAME, erased};
use crate::harness::{Answer, Call, PATIENCE};

/// A gateway may repeat another's "in progress" for a second after it has ceased to be true.
const STALE_FOR: Duration = Duration::from_millis(1100);

#[derive(Default)]
pub struct Client {
    pub gateways: [Address; 2],
    pub tally: RefCell<BTreeMap<String, u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Checkout,
    Capture,
    Refund,
    Void,
    Cancel,
    Erase,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub kind: Kind,
    pub bearer: &'static str,
    pub path: String,
    pub key: Option<String>,
    pub body: String,
}

/// A request, and the answers to it that said more than "try again".
#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Request,
    pub answers: Vec<Seen>,
}

#[derive(Clone, Debug)]
pub struct Seen {
    /// Zero if no final answer ever came.
    pub status: u16,
    pub code: String,
    pub payment: Option<Uuid>,
    pub refund: Option<Uuid>,
    pub amount: u64,
    pub captured: u64,
    pub refunded: u64,
    pub digest: blake3::Hash,
    /// Of the bytes that an erasure would leave.
    pub erased_digest: blake3::Hash,
    pub names_the_buyer: bool,
    /// It came after the order's story, when an erasure or a prune may have come between.
    pub is_late: bool,
}

impl Client {
    /// Sends `copies` of the request at once, as a double click does.
    pub async fn exchange(&self, request: Request, copies: usize) -> Exchange {
        let copies = futures_util::future::join_all((0..copies).map(|_| self.settle(&request)));
        let answers = copies.await.concat();
        Exchange { request, answers }
    }

    pub async fn settle(&self, request: &Request) -> Vec<Seen> {
        let (mut answers, mut is_in_doubt) = (Vec::new(), false);
        let (mut pause, deadline) = (Duration::from_millis(100), Instant::now() + 2 * PATIENCE);
        while Instant::now() < deadline {
            let answer = self.send("POST", &request.path, |call| request.fill(call)).await;
            let seen = answer.as_ref().map(Seen::of);
            self.count(seen.as_ref());
            match seen {
                Some(seen) if seen.code == "order_in_progress" && is_in_doubt => {
                    is_in_doubt = false;
                    sleep(STALE_FOR).await;
                    continue;
                }
                Some(seen) if seen.status == 202 => answers.push(seen),
                Some(Seen { status: 408 | 429 | 503, .. }) | None => {}
                Some(seen) => {
                    answers.push(seen);
                    return answers;
                }
            }
            is_in_doubt = true;
            sleep(pause.mul_f64(rand::random_range(0.5..1.0))).await;
            pause = (2 * pause).min(Duration::from_secs(2));
        }
        answers.push(Seen::of(&Answer::default()));
        answers
    }

    /// Sends one request, to a gateway that is not known to be dead.
    pub async fn send(
        &self,
        method: &str,
        path: &str,
        fill: impl FnOnce(Call) -> Call,
    ) -> Option<Answer> {
        let first = rand::random_range(0..2);
        let gateway = self.gateways[first].get().or(self.gateways[1 - first].get())?;
        fill(Call::new(method, gateway, path)).try_send().await.ok()
    }

    pub fn saw(&self, answer: &str) -> u64 {
        self.tally.borrow().get(answer).copied().unwrap_or_default()
    }

    fn count(&self, seen: Option<&Seen>) {
        let name = seen.map_or("none".into(), |seen| format!("{} {}", seen.status, seen.code));
        *self.tally.borrow_mut().entry(name.trim_end().into()).or_default() += 1;
    }
}

impl Request {
    fn fill(&self, call: Call) -> Call {
        let call = call.bearer(self.bearer).body(self.body.clone());
        self.key.iter().fold(call, |call, key| call.key(key))
    }
}

impl Exchange {
    pub fn success(&self) -> Option<&Seen> {
        self.answers.iter().find(|seen| seen.status == 200)
    }

    /// The answers that must never change.
    pub fn stored(&self) -> impl Iterator<Item = &Seen> {
        let is_keyed = self.request.key.is_some();
        self.answers.iter().filter(move |seen| is_keyed && [200, 402].contains(&seen.status))
    }
}

impl Seen {
    fn of(answer: &Answer) -> Self {
        let inner = [&answer["payment"], &answer["refund"]].into_iter().find(|it| it.is_object());
        let object = inner.unwrap_or(&answer.json);
        let id = |field| object[field].as_str().and_then(|id| id.parse().ok());
        let number = |field| object[field].as_u64().unwrap_or_default();
        Self {
            status: answer.status,
            code: answer["code"].as_str().unwrap_or_default().into(),
            payment: id("paymentId"),
            refund: id("refundId"),
            amount: number("amount"),
            captured: number("capturedAmount"),
            refunded: number("refundedAmount"),
            digest: blake3::hash(&answer.bytes),
            erased_digest: blake3::hash(erased(&answer.text()).as_bytes()),
            names_the_buyer: answer.text().contains(NAME),
            is_late: false,
        }
    }
}
