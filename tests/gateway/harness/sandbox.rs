use std::net::SocketAddr;

use payonce_sandbox::statement::{OrderLine, Statement, Summary};
use payonce_testkit::rig::Server;
use serde_json::{Value, json};

use super::process::binary;
use super::{AMOUNT, Call, Database, Process, SIGNING_SECRET, eventually, until};

/// One `payonce sandbox`. Tests read its ledger to learn what happened to the money.
pub struct Sandbox {
    pub address: SocketAddr,
    _process: Process,
}

impl Sandbox {
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    pub async fn with_shop(database: &Database) -> Self {
        Self::start_with(&shop_arguments(&database.url)).await
    }

    pub async fn start_with(arguments: &[&str]) -> Self {
        Self::of(binary().sandbox(arguments).await.unwrap()).await
    }

    pub(super) async fn of(server: Server) -> Self {
        let process = Process(server.process);
        Self { address: process.listening("sandbox").await, _process: process }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn call(&self, method: &str, path: &str) -> Call {
        Call::new(method, self.address, path)
    }

    /// Replaces all settings and rules; `{}` ends every fault.
    pub async fn set_faults(&self, settings: Value) {
        self.call("PUT", "/sandbox/faults").json(settings).await.expect(200);
    }

    /// Makes the next call of one kind go wrong, as in `fail_once("authorize", "act_then_hang")`.
    pub async fn fail_once(&self, on: &str, fault: &str) {
        self.add_rule(json!({"on": on, "fault": fault, "times": 1})).await;
    }

    pub async fn add_rule(&self, rule: Value) {
        self.call("POST", "/sandbox/faults").json(rule).await.expect(200);
    }

    /// Waits until this many calls hang.
    pub async fn holds(&self, calls: usize) {
        until(&format!("the sandbox holds {calls} calls"), async || {
            self.call("GET", "/sandbox/held").await["calls"].as_array().unwrap().len() >= calls
        })
        .await;
    }

    /// Lets the hanging calls go on, and returns once they have acted.
    pub async fn release(&self) {
        self.call("POST", "/sandbox/release").await.expect(200);
    }

    /// All zeros for an order that the provider never heard of.
    pub async fn ledger(&self, order_id: &str) -> OrderLine {
        let query = serde_urlencoded::to_string([("orderId", order_id)]).unwrap();
        let answer = self.call("GET", &format!("/sandbox/ledger?{query}")).await.expect(200);
        serde_json::from_slice::<Statement>(&answer.bytes).unwrap().orders.pop().unwrap_or_default()
    }

    pub async fn ledger_when(
        &self,
        order_id: &str,
        holds: impl Fn(&OrderLine) -> bool,
    ) -> OrderLine {
        let line = async || Some(self.ledger(order_id).await).filter(&holds);
        eventually(&format!("the ledger of {order_id} is as expected"), line).await
    }

    /// Over all orders.
    pub async fn summary(&self) -> Summary {
        let answer = self.call("GET", "/sandbox/ledger/summary").await.expect(200);
        serde_json::from_slice(&answer.bytes).unwrap()
    }

    pub async fn assert_charged_once(&self, order_id: &str) {
        self.assert_money(order_id, AMOUNT, 0).await;
    }

    pub async fn assert_not_charged(&self, order_id: &str) {
        self.assert_money(order_id, 0, 0).await;
    }

    /// Also asserts that nothing is still held, and that two payments never held money at once.
    pub async fn assert_money(&self, order_id: &str, captured: u64, refunded: u64) {
        let line = self.ledger(order_id).await;
        let found = (line.captured, line.refunded, line.held, line.double_charged);
        assert_eq!(found, (captured, refunded, 0, false), "{line:#?}");
    }
}

pub(super) fn shop_arguments(database_url: &str) -> [&str; 4] {
    ["--database-url", database_url, "--step-secret", SIGNING_SECRET]
}
