//! One server under one workload, with a fresh database and sandbox, and the checks on it.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::{StreamExt, TryStreamExt};
use payonce::local_postgres::{LocalPostgres, random_secret};
use payonce::outbound;
use payonce::sandbox::statement::Summary;
use uuid::Uuid;

use crate::Options;
use crate::servers::Server;
use crate::workloads::{AMOUNT, Workload};
use crate::wrk::{self, Load};

const TIMEOUT: Duration = Duration::from_secs(60);
/// So that no server opens its database connections on the clock.
const WARM_UP_ORDERS: u64 = 512;
const PAYING_AT_ONCE: usize = 128;

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Contender {
    Payonce,
    Baseline,
    Constant,
}

#[derive(Clone)]
pub struct Figures {
    pub rate: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub peak_megabytes: Option<f64>,
}

pub struct Bench<'a> {
    pub options: &'a Options,
    pub payonce: PathBuf,
    pub postgres: LocalPostgres,
}

impl Bench<'_> {
    /// Runs wrk once, and again until it has had `at_least` answers.
    pub async fn turn(
        &self,
        workload: &Workload,
        who: Contender,
        at_least: u64,
    ) -> anyhow::Result<Figures> {
        let figures = self.play(workload, who, at_least).await;
        let figures = figures.with_context(|| format!("{}, {who}", workload.name))?;
        // Also a checkpoint, so that the next turn does not pay for this one's writes.
        let (client, connection) =
            tokio_postgres::connect(&self.postgres.url("postgres"), tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        client.batch_execute("DROP DATABASE bench (FORCE)").await?;
        Ok(figures)
    }

    async fn play(
        &self,
        workload: &Workload,
        who: Contender,
        at_least: u64,
    ) -> anyhow::Result<Figures> {
        let (this, file) = (std::env::current_exe()?, |name| self.postgres.folder().join(name));
        let mut sandbox = Command::new(&self.payonce);
        sandbox.args(["sandbox", "--listen", "127.0.0.1:0"]);
        let sandbox = Server::start(&mut sandbox, &file("sandbox.log"))?;
        let steps = Server::start(Command::new(&this).arg("constant"), &file("steps.log"))?;

        let secret = random_secret();
        let config = include_str!("payonce.toml")
            .replace("{secret}", &secret)
            .replace("{database}", &self.postgres.database("bench").await?)
            .replace("{sandbox}", &sandbox.url)
            .replace("{steps}", &steps.url);
        std::fs::write(file("payonce.toml"), config)?;

        let mut command =
            Command::new(if who == Contender::Payonce { &self.payonce } else { &this });
        let pool = format!("--baseline-pool={}", self.options.baseline_pool);
        match who {
            Contender::Payonce => command.args(["serve", "--config"]).arg(file("payonce.toml")),
            Contender::Baseline => command.args([&pool, "baseline"]).arg(file("payonce.toml")),
            Contender::Constant => command.arg("constant"),
        };
        let server = Server::start(&mut command, &file("server.log"))?;

        let key = format!("{secret}-{}", workload.merchant);
        let plain = format!("{secret}-plain");
        let paid = WARM_UP_ORDERS + workload.paid_per_second * self.options.seconds;
        let payments = futures_util::stream::iter(0..paid).map(|_| pay(&server.url, &plain));
        let payments: String = payments.buffer_unordered(PAYING_AT_ONCE).try_collect().await?;
        std::fs::write(file("paid.txt"), payments)?;

        let mut runs: Vec<Load> = Vec::new();
        let answers = |runs: &[Load]| runs.iter().map(|run| run.requests).sum::<u64>();
        while runs.is_empty() || answers(&runs) < at_least {
            let run =
                wrk::run(self.options, &server.url, workload.pattern, &key, &file("paid.txt"))?;
            let rate = run.requests as f64 / run.seconds;
            eprintln!(
                "  {}, {who}: {rate:.0} a second, statuses {:?}",
                workload.name, run.statuses
            );
            check_answers(workload, &run)?;
            runs.push(run);
        }

        let peak_megabytes = server.peak_megabytes();
        drop(server);
        if who != Contender::Constant {
            self.check_ledger(workload, paid, &runs, &ledger(&sandbox.url).await?)?;
        }
        Ok(Figures {
            rate: answers(&runs) as f64 / runs.iter().map(|run| run.seconds).sum::<f64>(),
            p50_ms: crate::median(runs.iter().map(|run| run.p50_ms)),
            p99_ms: crate::median(runs.iter().map(|run| run.p99_ms)),
            peak_megabytes,
        })
    }

    fn check_ledger(
        &self,
        workload: &Workload,
        paid: u64,
        runs: &[Load],
        ledger: &Summary,
    ) -> anyhow::Result<()> {
        let twice = ledger.double_charged_orders;
        ensure!(twice == 0, "{twice} orders were charged twice");
        // wrk leaves a request open on each connection, and makes one more to test its script.
        let open = self.options.connections + 1;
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
}

fn check_answers(workload: &Workload, run: &Load) -> anyhow::Result<()> {
    ensure!(run.requests > 0, "nothing was answered");
    ensure!(run.socket_errors == 0, "{} requests got no answer", run.socket_errors);
    let expected = run.statuses.keys().all(|status| workload.statuses.contains(status));
    ensure!(expected, "the statuses were {:?}, not only {:?}", run.statuses, workload.statuses);
    Ok(())
}

/// Pays a new order as the script would, and returns its line for the script.
async fn pay(url: &str, secret_key: &str) -> anyhow::Result<String> {
    let (order, key) = (Uuid::new_v4(), Uuid::new_v4());
    let body = serde_json::json!({
        "orderId": order, "amount": AMOUNT, "currency": "KRW", "paymentMethodToken": "tok_ok"
    });
    let request = http::Request::post(format!("{url}/payments/checkout"))
        .header("authorization", format!("Bearer {secret_key}"))
        .header("content-type", "application/json")
        .header("idempotency-key", key.to_string())
        .body(body.to_string().into())?;
    let answer = outbound::send(request, TIMEOUT).await?;
    let payment: serde_json::Value = serde_json::from_slice(answer.body())?;
    ensure!(answer.status() == 200, "paying an order gave {} {payment}", answer.status());
    Ok(format!("{order} {key} {}\n", payment["paymentId"].as_str().context("no paymentId")?))
}

async fn ledger(sandbox: &str) -> anyhow::Result<Summary> {
    let request = http::Request::get(format!("{sandbox}/sandbox/ledger/summary"));
    let answer = outbound::send(request.body(Default::default())?, TIMEOUT).await?;
    Ok(serde_json::from_slice(answer.body())?)
}
