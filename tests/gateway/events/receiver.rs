//! A merchant's webhook endpoint, which checks signatures with Standard Webhooks' own library.

use std::net::SocketAddr;
use std::sync::Mutex;

use actix_web::http::StatusCode;
use actix_web::web::{Bytes, Data};
use actix_web::{HttpRequest, HttpResponse};
use http::{HeaderMap, HeaderName};
use payonce_testkit::fakes::server::Server;
use serde_json::Value;
use standardwebhooks::Webhook;
use tokio::sync::watch;

use super::{ByOrder, by_order};
use crate::harness::{SIGNING_SECRET, until};

/// Chooses the status for an event. On `None`, the request hangs until the rule changes.
type Rule = Box<dyn Fn(&Value) -> Option<u16> + Send + Sync>;

pub struct Receiver {
    pub address: SocketAddr,
    state: Data<State>,
    _server: Server,
}

struct State {
    rule: watch::Sender<Rule>,
    tries: Mutex<Vec<Try>>,
    /// Added to every answer.
    headers: Mutex<Vec<(&'static str, String)>>,
}

#[derive(Clone)]
pub struct Try {
    pub event: Value,
    pub status: u16,
    headers: HeaderMap,
    body: Bytes,
}

impl Try {
    pub fn is_signed_with(&self, secret: &str) -> bool {
        Webhook::new(secret).unwrap().verify(&self.body, &self.headers).is_ok()
            && self.event["id"] == self.headers["webhook-id"].to_str().unwrap()
            && self.headers["user-agent"].as_bytes().starts_with(b"payonce/")
    }
}

impl Receiver {
    pub fn start() -> Self {
        let rule: Rule = Box::new(|_| Some(204));
        let state = Data::new(State {
            rule: watch::Sender::new(rule),
            tries: Mutex::default(),
            headers: Mutex::default(),
        });
        let server = Server::spawn(state.clone(), receive);
        Self { address: server.address, state, _server: server }
    }

    /// Makes it one of the merchant `shop`'s webhooks.
    pub fn config(&self) -> String {
        let url = format!("http://{}/hook?token=hush", self.address);
        format!("[[merchants.shop.webhooks]]\nurl = '{url}'\nsecret = '{SIGNING_SECRET}'\n")
    }

    pub fn answer(&self, rule: impl Fn(&Value) -> Option<u16> + Send + Sync + 'static) {
        drop(self.state.rule.send_replace(Box::new(rule)));
    }

    pub fn answer_with_headers(&self, headers: &[(&'static str, &str)]) {
        *self.state.headers.lock().unwrap() =
            headers.iter().map(|&(name, it)| (name, it.into())).collect();
    }

    pub fn tries(&self) -> Vec<Try> {
        self.state.tries.lock().unwrap().clone()
    }

    pub fn taken(&self) -> ByOrder {
        by_order(self.tries().into_iter().filter(|it| it.status < 300).map(|it| it.event))
    }

    pub async fn takes(&self, order: &str, events: usize) {
        let has_them = async || self.taken().get(order).is_some_and(|all| all.len() >= events);
        until(&format!("{order} has {events} events at the receiver"), has_them).await;
    }
}

async fn receive(state: Data<State>, request: HttpRequest, body: Bytes) -> HttpResponse {
    let headers = request.headers().iter().map(|(name, value)| {
        (name.as_str().parse::<HeaderName>().unwrap(), value.as_bytes().try_into().unwrap())
    });
    let event = serde_json::from_slice(&body).unwrap();
    let mut tried = Try { event, status: 401, headers: headers.collect(), body };
    if tried.is_signed_with(SIGNING_SECRET) {
        let answered = |rule: &Rule| rule(&tried.event).map(|it| tried.status = it).is_some();
        state.rule.subscribe().wait_for(answered).await.unwrap();
    }
    let status = StatusCode::from_u16(tried.status).unwrap();
    state.tries.lock().unwrap().push(tried);
    let mut answer = HttpResponse::build(status);
    for header in state.headers.lock().unwrap().clone() {
        answer.insert_header(header);
    }
    answer.finish()
}
