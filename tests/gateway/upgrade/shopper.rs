//! A client that remembers what one version answered, to ask the next version again.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::harness::{ADMIN_TOKEN, Answer, Call, Database, Gateway, KEY, OTHER_KEY, eventually};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub bearer: String,
    pub key: Option<String>,
    pub body: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exchange {
    pub request: Request,
    pub status: u16,
    pub answer: String,
}

pub struct Shopper {
    pub gateway: Cell<SocketAddr>,
    /// The answers that must never change.
    pub final_answers: RefCell<Vec<Exchange>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FeedPage {
    items: Vec<Box<RawValue>>,
    next_cursor: String,
}

impl Request {
    pub fn get(bearer: &str, path: &str) -> Self {
        Self {
            method: "GET".into(),
            path: path.into(),
            bearer: bearer.into(),
            key: None,
            body: None,
        }
    }

    pub fn post(bearer: &str, path: &str, body: Value) -> Self {
        Self { method: "POST".into(), body: Some(body.to_string()), ..Self::get(bearer, path) }
    }

    pub fn put(bearer: &str, order: &str, terms: Value) -> Self {
        Self { method: "PUT".into(), ..Self::post(bearer, &format!("/orders/{order}"), terms) }
    }

    pub fn checkout(bearer: &str, key: &str, body: Value) -> Self {
        Self::post(bearer, "/payments/checkout", body).key(key)
    }

    pub fn key(self, key: &str) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub fn to(&self, gateway: &Gateway) -> Call {
        self.call(if self.bearer == ADMIN_TOKEN { gateway.admin_address } else { gateway.address })
    }

    /// Takes the new fields out of an answer that was not stored.
    pub fn as_released(&self, answer: &Answer) -> String {
        let is_stored = self.key.is_some() || self.path.starts_with("/events");
        let new = [
            r#""disputedAmount":0,"#,
            r#""origin":"merchant","#,
            r#""origin":"gateway","#,
            r#""disputes":[],"#,
            r#""disputes":0,"#,
            r#""disputed":0,"#,
        ];
        let new = new.iter().filter(|_| !is_stored);
        new.fold(answer.text(), |text, field| text.replace(field, ""))
    }

    fn call(&self, server: SocketAddr) -> Call {
        let call = Call::new(&self.method, server, &self.path).bearer(&self.bearer);
        let call = self.key.iter().fold(call, |call, key| call.key(key));
        self.body.iter().fold(call, |call, body| call.body(body.clone()))
    }

    async fn read(self, gateway: &Gateway) -> Exchange {
        let answer = self.to(gateway).settled().await.expect(200);
        Exchange { request: self, status: answer.status, answer: answer.text() }
    }
}

impl Exchange {
    pub async fn assert_same_at(&self, gateway: &Gateway) {
        let Self { request, status, answer } = self;
        let again = request.to(gateway).settled().await;
        assert_eq!((again.status, &request.as_released(&again)), (*status, answer), "{request:?}");
    }
}

impl Shopper {
    pub fn at(gateway: &Gateway) -> Self {
        Self { gateway: gateway.address.into(), final_answers: RefCell::default() }
    }

    /// Sends it again until its answer is final, even if the gateway dies meanwhile.
    pub async fn settle(&self, request: Request) -> Answer {
        self.send_until(request, |answer| answer.status != 202).await
    }

    /// For a request whose work cannot end yet.
    pub async fn begin(&self, request: Request) -> Answer {
        self.send_until(request, |_| true).await.expect(202)
    }

    async fn send_until(&self, request: Request, is_enough: impl Fn(&Answer) -> bool) -> Answer {
        let what = format!("{request:?} is answered");
        let answer = eventually(&what, async || {
            let answer = request.call(self.gateway.get()).try_send().await.ok()?;
            (![429, 503].contains(&answer.status) && is_enough(&answer)).then_some(answer)
        });
        let answer = answer.await;
        if request.key.is_some() && [200, 402].contains(&answer.status) {
            let exchange = Exchange { request, status: answer.status, answer: answer.text() };
            self.final_answers.borrow_mut().push(exchange);
        }
        answer
    }
}

/// Every order, timeline, payment, refund, event and settlement, as the gateway shows it now.
pub async fn read_everything(gateway: &Gateway, database: &Database) -> Vec<Exchange> {
    let mut requests = vec![Request::get(ADMIN_TOKEN, "/admin/settlements")];
    let mut reads = Vec::new();
    for (merchant, bearer) in [("shop", KEY), ("other", OTHER_KEY)] {
        let ids = async |column: &str, table: &str| {
            let sql = format!(
                "select distinct {column}::text from {table} where merchant = '{merchant}'"
            );
            let rows = database.rows(&sql).await.into_iter();
            rows.map(|row| utf8_percent_encode(row.get(0), NON_ALPHANUMERIC).to_string())
        };
        for id in ids("order_key", "order_journal").await {
            requests.push(Request::get(bearer, &format!("/orders/{id}")));
            requests.push(Request::get(ADMIN_TOKEN, &format!("/admin/orders/{merchant}/{id}")));
        }
        for id in ids("payment_id", "payment_attempts").await {
            requests.push(Request::get(bearer, &format!("/payments/{id}")));
        }
        for id in ids("refund_id", "refunds").await {
            requests.push(Request::get(bearer, &format!("/refunds/{id}")));
        }
        for filter in ["limit=20", "status=FAILED", "status=REFUNDED", "sagaState=COMPENSATED"] {
            requests.push(Request::get(bearer, &format!("/payments?{filter}")));
        }
        reads.extend(read_feed(gateway, bearer).await.0);
    }
    for request in requests {
        reads.push(request.read(gateway).await);
    }
    reads
}

/// Its pages, each of which is asked for by the cursor of the one before, and their events.
pub async fn read_feed(gateway: &Gateway, bearer: &str) -> (Vec<Exchange>, Vec<String>) {
    let (mut pages, mut events, mut cursor) = (Vec::new(), Vec::new(), String::new());
    loop {
        let page =
            Request::get(bearer, &format!("/events?limit=7&after={cursor}")).read(gateway).await;
        let FeedPage { items, next_cursor } = serde_json::from_str(&page.answer).unwrap();
        pages.push(page);
        if items.is_empty() {
            return (pages, events);
        }
        events.extend(items.iter().map(|event| event.get().to_owned()));
        cursor = next_cursor;
    }
}
