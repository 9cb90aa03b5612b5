//! A provider of the `http` protocol that approves everything, and shows whatever a test wants.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use payonce_testkit::fakes::server::{Reply, Request, Server};
use serde_json::{Value, json};

pub struct Scripted {
    server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    payments: HashMap<String, Value>,
    transactions: Vec<Value>,
}

impl Scripted {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = Server::start(move |request| {
            let body = shared.lock().unwrap().answer(&request);
            async move { Some(Reply::new(200, &body)) }
        });
        Self { server, state }
    }

    /// Makes it the provider `main`.
    pub fn config(&self) -> String {
        format!("providers.main.url = 'http://{}'\n", self.server.address)
    }

    /// Replaces one field of a payment.
    pub fn show(&self, reference: &str, field: &str, value: Value) {
        self.state.lock().unwrap().payments.get_mut(reference).unwrap()[field] = value;
    }

    /// Its list of transactions has only these rows.
    pub fn list(&self, rows: Vec<Value>) {
        self.state.lock().unwrap().transactions = rows;
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Value {
        let mut body = request.json();
        match request.path.split('/').collect::<Vec<_>>()[1..] {
            ["transactions"] => {
                let [from, to] = ["from", "to"].map(|it| request.form()[it].parse().unwrap());
                let at = |row: &Value| row["at"].as_str().unwrap().parse::<Timestamp>().unwrap();
                let rows = self.transactions.iter().filter(|row| (from..to).contains(&at(row)));
                json!({"items": Vec::from_iter(rows)})
            }
            ["payments"] => {
                let reference = body["reference"].as_str().unwrap().to_owned();
                let payment = json!({
                    "id": format!("pg_{reference}"), "reference": reference, "status": "CAPTURED",
                    "amount": body["amount"], "capturedAmount": body["amount"],
                    "currency": body["currency"], "refunds": [],
                });
                self.payments.entry(reference).or_insert(payment).clone()
            }
            ["payments", reference, "refunds"] => {
                let payment = self.payments.get_mut(reference).unwrap();
                body["status"] = "SUCCEEDED".into();
                payment["refunds"].as_array_mut().unwrap().push(body);
                payment.clone()
            }
            ["payments", reference] => self.payments[reference].clone(),
            _ => panic!("unexpected request to {}", request.path),
        }
    }
}
