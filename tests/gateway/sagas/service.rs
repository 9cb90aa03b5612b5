//! A step service that answers from a script and records what it is sent.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use actix_web::http::StatusCode;
use actix_web::web::{Bytes, Data};
use actix_web::{HttpRequest, HttpResponse};
use payonce_testkit::fakes::server::Server;
use serde_json::{Value, json};

use crate::harness::SIGNING_SECRET;

pub struct Service {
    state: Data<Mutex<State>>,
    server: Server,
}

#[derive(Default)]
struct State {
    script: HashMap<String, VecDeque<u16>>,
    calls: Vec<Value>,
}

impl Service {
    pub fn start() -> Self {
        let state = Data::<Mutex<State>>::default();
        Self { server: Server::spawn(state.clone(), answer), state }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    /// Configuration for one step of the merchant `shop`. More of its keys may follow.
    pub fn step(&self, name: &str, phase: &str) -> String {
        format!(
            "[[merchants.shop.steps]]\nname = '{name}'\nphase = '{phase}'\n\
             url = '{}'\nsecret = '{{signing_secret}}'\ntimeout = '30s'\n",
            self.url()
        )
    }

    /// Sets the next statuses for a call such as `stock.do`. When they run out, it answers 200.
    /// The call `unsigned` stands for requests with no valid signature, whose default is 401.
    pub fn answers(&self, call: &str, statuses: &[u16]) {
        self.state.lock().unwrap().script.insert(call.into(), statuses.to_vec().into());
    }

    pub fn calls(&self, order_id: &str) -> Vec<Value> {
        let calls = &self.state.lock().unwrap().calls;
        calls.iter().filter(|call| call["orderId"] == order_id).cloned().collect()
    }

    /// The calls about one order, as in `stock.do stock.undo`.
    pub fn story(&self, order_id: &str) -> String {
        self.calls(order_id).iter().map(name).collect::<Vec<_>>().join(" ")
    }
}

async fn answer(state: Data<Mutex<State>>, request: HttpRequest, body: Bytes) -> HttpResponse {
    let headers = request.headers().iter().map(|(name, value)| {
        (name.as_str().parse().unwrap(), http::HeaderValue::from_bytes(value.as_bytes()).unwrap())
    });
    let verifier = standardwebhooks::Webhook::new(SIGNING_SECRET).unwrap();
    let State { script, calls } = &mut *state.lock().unwrap();
    let mut next = |call: &str| script.get_mut(call).and_then(VecDeque::pop_front);
    let status = if verifier.verify(&body, &headers.collect()).is_ok() {
        calls.push(serde_json::from_slice(&body).unwrap());
        next(&name(calls.last().unwrap())).unwrap_or(200)
    } else {
        next("unsigned").unwrap_or(401)
    };
    HttpResponse::build(StatusCode::from_u16(status).unwrap())
        .insert_header(("location", "/elsewhere"))
        .json(json!({"code": "sold_out", "message": "none\0left"}))
}

fn name(call: &Value) -> String {
    format!("{}.{}", call["step"].as_str().unwrap(), call["action"].as_str().unwrap())
}
