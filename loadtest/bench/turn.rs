//! One server under one workload, on a fresh stage, and the checks on it.

use std::process::Command;

use anyhow::{Context, ensure};
use futures_util::{StreamExt, TryStreamExt};
use payonce::sandbox::statement::Summary;
use uuid::Uuid;

use crate::providers::Fakes;
use crate::servers::Server;
use crate::stage::{Bench, Stage, send};
use crate::workloads::{AMOUNT, Workload};
use crate::wrk::Load;
use crate::{Options, delay, peers};

/// So that no server opens its database connections on the clock.
const WARM_UP_ORDERS: u64 = 512;
const PAYING_AT_ONCE: usize = 128;

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Contender {
    Payonce,
    Baseline,
    Constant,
    Restate,
    Dbos,
}

#[derive(Clone)]
pub struct Figures {
    pub rate: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub peak_megabytes: Option<f64>,
}

impl Bench<'_> {
    pub async fn turn(&self, workload: &Workload, who: Contender) -> anyhow::Result<Figures> {
        let played = workload.rivals_play.filter(|_| who != Contender::Payonce);
        let figures = self.play(played.unwrap_or(workload), who).await;
        figures.with_context(|| format!("{}, {who}", workload.name))
    }

    async fn play(&self, workload: &Workload, who: Contender) -> anyhow::Result<Figures> {
        let options = Options {
            connections: workload.connections.unwrap_or(self.options.connections),
            seconds: workload.seconds.unwrap_or(self.options.seconds),
            ..self.options.clone()
        };
        let mut stage = self.stage().await?;
        if let Some(round_trip) = workload.database_round_trip {
            stage.database_url = delay::proxy(&stage.database_url, round_trip)?;
        }
        let fakes = Fakes::start();
        stage.configure(&fakes.config(|merchant| stage.key(merchant)))?;
        let mut server = start(&stage, who).await?;

        let (paid, plain) =
            (WARM_UP_ORDERS + workload.paid_per_second * options.seconds, stage.key("plain"));
        let payments = futures_util::stream::iter(0..paid).map(|_| pay(&server.url, &plain));
        let payments: String = payments.buffer_unordered(PAYING_AT_ONCE).try_collect().await?;
        std::fs::write(self.file("paid.txt"), payments)?;
        stage.slow_the_provider(workload.provider_latency).await?;
        if workload.after_restart {
            drop(server);
            server = start(&stage, who).await?;
        }

        let run = stage.load(&options, &server.url, workload.pattern, workload.merchant)?;
        let (rate, peak_megabytes) = (run.rate(), server.peak_megabytes());
        eprintln!("  {}, {who}: {rate:.0} a second, statuses {:?}", workload.name, run.statuses);
        run.check(workload.statuses)?;
        let figures = Figures { rate, p50_ms: run.p50_ms, p99_ms: run.p99_ms, peak_megabytes };

        drop(server);
        if who != Contender::Constant {
            check_ledger(workload, &options, paid, &[run], &fakes.add_to(stage.ledger().await?))?;
        }
        Ok(figures)
    }
}

async fn start(stage: &Stage<'_>, who: Contender) -> anyhow::Result<Server> {
    let (bench, mut this) = (stage.bench, Command::new(std::env::current_exe()?));
    let pool = format!("--baseline-pool={}", bench.options.baseline_pool);
    let log = bench.file("server.log");
    match who {
        Contender::Payonce => stage.gateway(),
        Contender::Baseline => {
            Server::start(this.args([&pool, "baseline"]).arg(bench.file("payonce.toml")), &log)
        }
        Contender::Constant => Server::start(this.arg("constant"), &log),
        Contender::Restate => peers::restate(stage).await,
        Contender::Dbos => peers::dbos(stage),
    }
}

pub fn check_ledger(
    workload: &Workload,
    options: &Options,
    paid: u64,
    runs: &[Load],
    ledger: &Summary,
) -> anyhow::Result<()> {
    let twice = ledger.double_charged_orders;
    ensure!(twice == 0, "{twice} orders were charged twice");
    // wrk leaves a request open on each connection, and makes one more to test its script.
    let open = options.connections + 1;
    let most: u64 = runs.iter().map(|run| run.begun).sum();
    let least = most.saturating_sub(open * runs.len() as u64);
    for (what, found, before, each) in [
        ("captured", ledger.captured, paid * AMOUNT, workload.captures),
        ("refunded", ledger.refunded, 0, workload.refunds),
    ] {
        let expected = before + least * each..=before + most * each;
        ensure!(expected.contains(&found), "the ledger has {found} {what}, not {expected:?}");
    }
    Ok(())
}

/// Pays a new order as the script would, and returns its line for the script.
pub async fn pay(url: &str, secret_key: &str) -> anyhow::Result<String> {
    let (order, key) = (Uuid::new_v4(), Uuid::new_v4());
    let body = serde_json::json!({
        "orderId": order, "amount": AMOUNT, "currency": "KRW", "paymentMethodToken": "tok_ok"
    });
    let owner =
        if url.ends_with(peers::RESTATE_OBJECT) { order.to_string() } else { "payments".into() };
    let request = http::Request::post(format!("{url}/{owner}/checkout"))
        .header("authorization", format!("Bearer {secret_key}"))
        .header("idempotency-key", key.to_string());
    let payment: serde_json::Value =
        serde_json::from_slice(&send(request, body.to_string()).await?)?;
    Ok(format!("{order} {key} {}\n", payment["paymentId"].as_str().context("no paymentId")?))
}
