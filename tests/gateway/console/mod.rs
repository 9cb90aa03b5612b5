//! What an operator uses: the console, metrics, shards, and deploying without downtime.

mod connections;
mod deploying;
mod image;
mod metrics;
mod pages;
mod parts;
mod postgres;
mod postgres_tls;
mod search;
mod shards;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::net::SocketAddr;

use indicatif::ProgressBar;
use payonce_storm::{self as storm, Verdict};
use serde_json::{Value, json};

use crate::harness::{Gateway, KEY, Sandbox, World, eventually, order_with, until};

/// An open outcome gets its 202, and its place in the review queue, at once.
const IMPATIENT: &str = "server.wait = '300ms'\nretry.review_after = '100ms'";

/// The provider takes the money and then says nothing more. Returns the case.
async fn leave_unknown(world: &World, id: &str, fields: Value) -> Value {
    for (on, fault) in [("authorize", "act_then_drop"), ("lookup", "error"), ("void", "error")] {
        world.sandbox.add_rule(json!({"on": on, "fault": fault, "orderId": id})).await;
    }
    world.gateway.checkout(&uuid::Uuid::new_v4().to_string(), order_with(id, fields)).await;
    case_of(&world.gateway, id, "payment_unknown").await
}

async fn case_of(gateway: &Gateway, order: &str, reason: &str) -> Value {
    eventually(&format!("{order} is in review as {reason}"), async || {
        let queue = gateway.admin("GET", "/admin/reviews").await;
        let mut cases = queue["items"].as_array()?.iter();
        cases.find(|case| case["orderId"] == order && case["reason"] == reason).cloned()
    })
    .await
}

/// Keeps a storm going for as long as `disturb` runs, and checks that every order was paid once.
/// Returns why clicks had to be sent again.
async fn during_a_storm(
    gateway: SocketAddr,
    sandbox: &Sandbox,
    disturb: impl Future<Output = ()>,
) -> BTreeMap<String, u64> {
    let args = storm::Args {
        urls: vec![format!("http://{gateway}").parse().unwrap()],
        key: Some(KEY.into()),
        sandbox_url: sandbox.url().parse().unwrap(),
        orders: 100,
        clicks: 4,
        concurrency: Some(32),
        ..storm::Args::default()
    };
    // So that some payments are always in flight.
    sandbox.set_faults(json!({"latency": "30ms"})).await;
    let (is_over, mut retries) = (Cell::new(false), BTreeMap::new());
    let storms = async {
        while !is_over.get() {
            let report = storm::measure(&args, &ProgressBar::hidden()).await.unwrap();
            assert_eq!(
                (report.findings.verdict, report.findings.paid),
                (Verdict::Proven, 100),
                "{report}"
            );
            let is_final = |answer: &String| answer.starts_with("200") || answer.starts_with("409");
            assert!(report.answers.keys().all(is_final), "{report}");
            retries.extend(report.retries);
        }
    };
    let disturbance = async {
        more_is_paid(sandbox).await;
        disturb.await;
        more_is_paid(sandbox).await;
        is_over.set(true);
    };
    tokio::join!(storms, disturbance);
    retries
}

async fn more_is_paid(sandbox: &Sandbox) {
    let goal = sandbox.summary().await.charged_orders + 20;
    until("more orders are paid", async || sandbox.summary().await.charged_orders >= goal).await;
}
