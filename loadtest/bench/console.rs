//! The console's requests on a large database, and what an open console and a scraper cost.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::stage::{Bench, Stage, await_no_row, send};
use crate::{median, turn};

const LIMIT_MS: f64 = 100.0;
const SAMPLES_PER_PAGE: usize = 11;
/// We fetch these every second. The console and Prometheus fetch the last two less often.
const WATCHED: [&str; 4] = ["/admin/activity", "/admin/shards", "/admin/backlog", "/metrics"];

/// A payment that stays unknown goes into review at once.
const REVIEW_SOON: &str =
    "server.wait = '1s'\nretry = { first_delay = '50ms', review_after = '50ms' }";
const NONE_IN_REVIEW: &str = "select from payment_attempts having count(review_id) = 0";

#[derive(Clone)]
struct Admin {
    url: String,
    token: String,
}

pub async fn measure(bench: &Bench<'_>) -> anyhow::Result<()> {
    let (options, stage) = (bench.options, bench.stage().await?);
    let key = make_originals(&stage).await?;
    eprintln!("  storing {} payments", options.orders);
    let client = &stage.database;
    let seed = include_str!("../sql/console.sql").replace("{orders}", &options.orders.to_string());
    client.batch_execute(&seed).await?;
    client.batch_execute("checkpoint").await?;

    let gateway = stage.rig.gateway().await?;
    let admin = Admin { url: gateway.admin_url().await?, token: stage.rig.key("admin") };
    let slowest = time_pages(&admin, &key).await?;
    let unreadable = stage.count("select count(*) from unreadable_orders").await?;
    ensure!(unreadable == 0, "the gateway cannot read {unreadable} of the copies");
    let mut rates = [Vec::new(), Vec::new()];
    // Alone, watched, watched, alone, so that a drifting machine favours neither.
    for turn in 0..2 * options.rounds as usize {
        let is_watched = turn.div_ceil(2) % 2 == 1;
        let watcher = is_watched.then(actix::Arbiter::new);
        watcher.iter().for_each(|thread| _ = thread.spawn(admin.clone().watch()));
        rates[usize::from(is_watched)].push(stage.checkout_rate(&gateway)?);
        watcher.iter().for_each(|thread| _ = thread.stop());
    }
    eprintln!("  alone {:.0?}, watched {:.0?}", rates[0], rates[1]);
    let [alone, watched] = rates.map(|rates| median(rates.into_iter()));
    let cost = 100.0 * (1.0 - watched / alone);
    println!("\nNew orders a second: {alone:.0} alone, {watched:.0} watched, a cost of {cost:.1}%");
    ensure!(slowest < LIMIT_MS, "a page took {slowest:.0} ms, and the limit is {LIMIT_MS}");
    Ok(())
}

/// Leaves one order paid and one in review, and returns the idempotency key of the first.
async fn make_originals(stage: &Stage<'_>) -> anyhow::Result<String> {
    stage.configure(REVIEW_SOON)?;
    let (gateway, secret_key) = (stage.rig.gateway().await?, stage.rig.key("plain"));
    turn::pay(&gateway.url, &secret_key).await?;
    stage.await_rest().await?;
    let key = stage.database.query_one("select idempotency_key from payment_attempts", &[]).await?;

    let rules = json!([
        {"on": "authorize", "fault": "act_then_drop"},
        {"on": "lookup", "fault": "wrong_amount"},
    ]);
    stage.set_faults(json!({"rules": rules})).await?;
    turn::pay(&gateway.url, &secret_key).await?;
    await_no_row(&stage.database, NONE_IN_REVIEW).await?;
    drop(gateway);
    stage.set_faults(json!({"rules": []})).await?;
    stage.configure("")?;
    Ok(key.get(0))
}

/// Returns the slowest page's median.
async fn time_pages(admin: &Admin, key: &str) -> anyhow::Result<f64> {
    let found: Value = serde_json::from_slice(&admin.get("/admin/search?q=order-3").await?)?;
    let payment = found["items"][0]["paymentId"].as_str().context("the search found nothing")?;
    let pages = [
        "/admin/payments",
        "/admin/payments?merchant=steps",
        "/admin/payments?open=true",
        &format!("/admin/payments?cursor={payment}"),
        "/admin/search?q=order-3",
        "/admin/search?q=o",
        &format!("/admin/search?q={key}"),
        "/admin/search?q=nothing",
        &format!("/admin/search?q={payment}"),
        "/admin/orders/plain/order-3",
        "/admin/reviews",
        "/admin/deliveries",
        "/admin/providers",
        "/admin/settlements?limit=200",
    ];
    println!("\n| Request | Median ms | Slowest ms |\n|---|--:|--:|");
    let mut slowest = 0.0_f64;
    for path in WATCHED.into_iter().chain(pages) {
        let mut times = Vec::new();
        for _ in 0..SAMPLES_PER_PAGE {
            let began = Instant::now();
            admin.get(path).await?;
            times.push(began.elapsed().as_secs_f64() * 1000.0);
        }
        let (most, usual) = (times.iter().copied().fold(0.0, f64::max), median(times.into_iter()));
        println!("| {path} | {usual:.1} | {most:.1} |");
        slowest = slowest.max(usual);
    }
    Ok(slowest)
}

impl Admin {
    async fn get(&self, path: &str) -> anyhow::Result<bytes::Bytes> {
        let request = http::Request::get(format!("{}{path}", self.url))
            .header("authorization", format!("Bearer {}", self.token));
        send(request, "").await
    }

    async fn watch(self) {
        loop {
            for path in WATCHED {
                if let Err(error) = self.get(path).await {
                    eprintln!("  the watcher failed, so the cost is too low: {error}");
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
