//! One server under one workload, on a fresh stage, and the checks on it.

use anyhow::{Context, ensure};
use futures_util::{StreamExt, TryStreamExt};
use payonce_sandbox::statement::Summary;
use payonce_testkit::rig::{ProcessorTime, Server};
use uuid::Uuid;

use crate::providers::Fakes;
use crate::stage::{Bench, Stage, peak_megabytes, send, this_program};
use crate::workloads::{AMOUNT, Workload};
use crate::wrk::Load;
use crate::{Options, delay, open_files, peers};

/// Paid before the timing starts, so that every server has opened its database connections.
const WARM_UP_ORDERS: u64 = 512;
const PAYING_AT_ONCE: usize = 128;

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Contender {
    Payonce,
    /// The payonce binary that `--rival` names.
    Rival,
    Baseline,
    Constant,
    Restate,
    Dbos,
}

impl Contender {
    pub fn is_peer(self) -> bool {
        matches!(self, Self::Restate | Self::Dbos)
    }
}

#[derive(Clone)]
pub struct Figures {
    pub rate: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub peak_megabytes: Option<f64>,
    pub requests: u64,
    /// Not for the peers, whose processes we do not know.
    pub processor: Option<ProcessorTime>,
}

impl Bench<'_> {
    pub async fn turn(&self, workload: &Workload, who: Contender) -> anyhow::Result<Figures> {
        let is_payonce = matches!(who, Contender::Payonce | Contender::Rival);
        let substitute = workload.substitute.filter(|_| !is_payonce);
        let figures = self.run(substitute.unwrap_or(workload), who).await;
        figures.with_context(|| format!("{}, {who}", workload.name))
    }

    async fn run(&self, workload: &Workload, who: Contender) -> anyhow::Result<Figures> {
        let connections =
            workload.connections.map(|wanted| open_files::fit(wanted, open_files::ORDERS_SHARE));
        let options = Options {
            connections: connections.transpose()?.unwrap_or(self.options.connections),
            seconds: workload.seconds.unwrap_or(self.options.seconds),
            ..self.options.clone()
        };
        let mut stage = self.stage().await?;
        let fakes = Fakes::start();
        let (mut config, database) = (fakes.config(), &stage.rig.database);
        if let Some(round_trip) = workload.database_round_trip {
            let url = database.url_through(delay::distant(database.address, round_trip)?);
            config += &format!("[database]\nurl = '{url}'\n");
        }
        stage.configure(&config)?;
        let mut server = start(&mut stage, who).await?;

        let (paid, plain) =
            (WARM_UP_ORDERS + workload.paid_per_second * options.seconds, stage.rig.key("plain"));
        let payments = futures_util::stream::iter(0..paid).map(|_| pay(&server.url, &plain));
        let payments: String = payments.buffer_unordered(PAYING_AT_ONCE).try_collect().await?;
        std::fs::write(self.file("paid.txt"), payments)?;
        stage.set_provider_latency(workload.provider_latency).await?;
        if workload.after_restart {
            drop(server);
            server = start(&mut stage, who).await?;
        }

        let meter = stage.meter(&server).filter(|_| !who.is_peer());
        let run = stage.load(&options, &server.url, workload.pattern, workload.merchant)?;
        let processor = meter.and_then(|meter| meter.read());
        let (rate, peak_megabytes) = (run.rate(), peak_megabytes(&server.process));
        eprintln!("  {}, {who}: {rate:.0} a second, statuses {:?}", workload.name, run.statuses);
        run.check(workload.statuses)?;
        let (p50_ms, p99_ms, requests) = (run.p50_ms, run.p99_ms, run.requests - run.refused());
        let figures = Figures { rate, p50_ms, p99_ms, peak_megabytes, requests, processor };

        drop(server);
        if who != Contender::Constant {
            check_ledger(workload, &options, paid, &[run], &fakes.add_to(stage.ledger().await?))?;
        }
        Ok(figures)
    }
}

async fn start(stage: &mut Stage<'_>, who: Contender) -> anyhow::Result<Server> {
    let (options, config) = (stage.bench.options, stage.rig.config_file());
    match who {
        Contender::Payonce | Contender::Rival => stage.gateway(who).await,
        Contender::Baseline => {
            let pool = format!("--baseline-pool={}", options.baseline_pool);
            Server::start(this_program()?.args([&pool, "baseline"]).arg(config)).await
        }
        Contender::Constant => Server::start(this_program()?.arg("constant")).await,
        Contender::Restate => peers::restate(stage).await,
        Contender::Dbos => peers::dbos(stage).await,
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
    let most: u64 = runs.iter().map(|run| run.begun - run.refused()).sum();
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
