//! Reconciling and settling one large day, from a seeded journal and a list that is made up to match.

use std::process::Command;
use std::time::{Duration, Instant};

use actix_web::web::{self, Json, Query};
use actix_web::{App, HttpServer};
use anyhow::ensure;
use jiff::{SignedDuration, Timestamp};
use payonce_testkit::process::Process;
use payonce_testkit::rig::Server;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::stage::{Bench, peak_megabytes, this_program};
use crate::turn;

const DAY: &str = "2026-03-01";
const MIDNIGHT: Timestamp = Timestamp::constant(1_772_323_200, 0);
const FIRST_ID: u128 = 0x019c_a6b1_dc00_7000_8000 << 48;
const PAGE: u32 = 1000;
const FEE: u64 = 597;
const DISPUTE_FEE: u64 = 1500;

pub async fn measure(bench: &Bench<'_>) -> anyhow::Result<()> {
    println!("\n| Command | Transactions | Seconds | Peak MB |\n|---|--:|--:|--:|");
    let record = record_of_a_payment(bench).await?;
    for &size in &bench.options.transactions {
        let mut stage = bench.stage().await?;
        stage.rig.sandbox =
            Server::start(this_program()?.args(["list", &size.to_string()])).await?;
        stage.configure("")?;
        let run = |name: &str, day: &str| {
            let mut command = bench.payonce.command(&[name, "--merchant", "plain", "--to", day]);
            command.arg("--config").arg(stage.rig.config_file());
            time(command.arg("--out").arg(bench.file("books.csv")))
        };

        run("reconcile", "2026-01-01")?; // makes the tables
        let client = &stage.database;
        let seed = include_str!("../sql/books.sql");
        client.execute(seed, &[&i64::from(size), &MIDNIGHT, &record]).await?;

        let (captures, disputes) = (u64::from(size - size / 10), u64::from(size + 100) / 200);
        let fees = captures * FEE + disputes * DISPUTE_FEE;
        for (name, expected) in
            [("reconcile", "no differences".into()), ("settle", format!("fee {},", fees))]
        {
            // Each command fetches the list for itself, and pays for no earlier writes.
            client.batch_execute("truncate provider_days, provider_transactions").await?;
            client.batch_execute("checkpoint").await?;
            let (seconds, peak, printed) = run(name, DAY)?;
            ensure!(printed.contains(&expected), "expected {expected:?} in:\n{printed}");
            let peak = peak.map(|megabytes| format!("{megabytes:.0}")).unwrap_or_default();
            println!("| {name} | {size} | {seconds:.1} | {peak} |");
        }
    }
    Ok(())
}

/// From a stage of its own, so that the books to be measured are still unopened.
async fn record_of_a_payment(bench: &Bench<'_>) -> anyhow::Result<Vec<u8>> {
    let stage = bench.stage().await?;
    let gateway = stage.rig.gateway().await?;
    turn::pay(&gateway.url, &stage.rig.key("plain")).await?;
    Ok(stage.database.query_one("select record from payment_attempts", &[]).await?.get(0))
}

/// Runs the command, and returns its seconds, its peak memory and what it printed.
pub fn time(command: &Command) -> anyhow::Result<(f64, Option<f64>, String)> {
    let (began, mut peak) = (Instant::now(), None);
    let mut process = Process::spawn(command)?;
    while process.exit_status().is_none() {
        peak = peak_megabytes(&process).or(peak);
        std::thread::sleep(Duration::from_millis(20));
    }
    let (printed, succeeded) =
        (process.stdout(), process.exit_status().is_some_and(|it| it.success()));
    ensure!(succeeded, "{command:?} failed:\n{printed}{}", process.stderr());
    Ok((began.elapsed().as_secs_f64(), peak, printed))
}

#[derive(Deserialize)]
struct PageQuery {
    from: Timestamp,
    #[serde(default)]
    cursor: u32,
}

pub async fn serve_list(size: u32) -> anyhow::Result<()> {
    let page = move |Query(PageQuery { from, cursor }): Query<PageQuery>| async move {
        let size = if from == MIDNIGHT { size } else { 0 };
        let end = cursor.saturating_add(PAGE).min(size);
        let items: Vec<_> = (cursor..end).map(|number| transaction(number, size)).collect();
        Json(json!({"items": items, "nextCursor": (end < size).then(|| end.to_string())}))
    };
    let server = HttpServer::new(move || App::new().route("/transactions", web::get().to(page)))
        .workers(1)
        .bind("127.0.0.1:0")?;
    println!("list listening on http://{}", server.addrs()[0]);
    Ok(server.run().await?)
}

fn transaction(number: u32, size: u32) -> Value {
    let id = |number| Uuid::from_u128(FIRST_ID + u128::from(number));
    let at = MIDNIGHT + SignedDuration::from_hours(24).mul_f64(f64::from(number) / f64::from(size));
    let (kind, payment, refund, amount, fee) = match number % 200 {
        99 => ("DISPUTE", id(number - 1), None, 3000, DISPUTE_FEE),
        199 => ("REFUND", id(number - 1), Some(format!("dashboard-{number}")), 3000, 0),
        _ if number % 10 == 9 => ("REFUND", id(number - 1), Some(id(number).to_string()), 3000, 0),
        _ => ("CAPTURE", id(number), None, 19_900, FEE),
    };
    json!({
        "reference": payment, "refundReference": refund, "orderId": payment, "type": kind,
        "amount": amount, "fee": fee, "currency": "KRW", "at": at,
    })
}
