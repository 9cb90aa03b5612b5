//! What every measurement starts from: a fresh rig, a step service and a configuration.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bytes::Bytes;
use payonce_platform::outbound;
use payonce_sandbox::statement::Summary;
use payonce_testkit::postgres::{LocalPostgres, connect};
use payonce_testkit::process::Process;
use payonce_testkit::rig::{Database, Meter, Payonce, Rig, Server};
use tokio_postgres::Client;

use crate::Options;
use crate::turn::Contender;
use crate::wrk::{self, Load};

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Bench<'a> {
    pub options: &'a Options,
    pub payonce: Payonce,
    pub postgres: LocalPostgres,
}

pub struct Stage<'a> {
    pub bench: &'a Bench<'a>,
    pub database: Client,
    /// The step service first, then any others that must run for as long as the stage.
    pub services: Vec<Server>,
    pub rig: Rig,
}

impl Bench<'_> {
    pub fn file(&self, name: &str) -> PathBuf {
        self.postgres.folder().join(name)
    }

    pub async fn stage(&self) -> anyhow::Result<Stage<'_>> {
        // This stage must not pay for the last one's writes, or for the removal of its database.
        let server = connect(&self.postgres.url("postgres")).await?;
        await_no_row(&server, "select from pg_database where datname like 'test%' limit 1").await?;
        server.batch_execute("checkpoint").await?;

        let rig =
            Rig::start(self.payonce.clone(), Database::on(&self.postgres).await?, &[]).await?;
        let stage = Stage {
            bench: self,
            database: connect(&rig.database.url).await?,
            services: vec![Server::start(this_program()?.arg("constant")).await?],
            rig,
        };
        stage.configure("")?;
        std::fs::write(self.file("paid.txt"), "")?;
        Ok(stage)
    }
}

impl Stage<'_> {
    /// Writes `payonce.toml` with `more` merged over it.
    pub fn configure(&self, more: &str) -> anyhow::Result<()> {
        let ours = include_str!("payonce.toml").replace("{steps}", &self.services[0].url);
        self.rig.configure(&[&ours, more])
    }

    /// This checkout's gateway, unless the rival's is asked for.
    pub async fn gateway(&self, who: Contender) -> anyhow::Result<Server> {
        if who != Contender::Rival {
            return self.rig.gateway().await;
        }
        let rival = Payonce(self.bench.options.rival.clone().context("no --rival")?);
        rival.gateway(&self.rig.config_file(), &[]).await
    }

    pub fn meter(&self, server: &Server) -> Option<Meter> {
        Meter::start(server, &self.bench.postgres, [&self.rig.sandbox, &self.services[0]])
    }

    pub fn load(
        &self,
        options: &Options,
        url: &str,
        pattern: &str,
        merchant: &str,
    ) -> anyhow::Result<Load> {
        wrk::run(options, url, pattern, &self.rig.key(merchant), &self.bench.file("paid.txt"))
    }

    /// Measures new orders a second, and fails unless all of them are paid.
    pub fn checkout_rate(&self, gateway: &Server) -> anyhow::Result<f64> {
        let run = self.load(self.bench.options, &gateway.url, "new_orders", "plain")?;
        run.check(&[200])?;
        Ok(run.rate())
    }

    pub async fn set_provider_latency(&self, latency: &str) -> anyhow::Result<()> {
        self.set_faults(serde_json::json!({"latency": latency})).await
    }

    pub async fn set_faults(&self, faults: serde_json::Value) -> anyhow::Result<()> {
        let request = http::Request::put(format!("{}/sandbox/faults", self.rig.sandbox.url));
        send(request, faults.to_string()).await.map(drop)
    }

    pub async fn count(&self, sql: &str) -> anyhow::Result<i64> {
        Ok(self.database.query_one(sql, &[]).await?.get(0))
    }

    /// Waits until no payment has work left.
    pub async fn await_rest(&self) -> anyhow::Result<()> {
        let open = "select from payment_attempts where due_at is not null limit 1";
        await_no_row(&self.database, open).await
    }

    pub async fn ledger(&self) -> anyhow::Result<Summary> {
        let request =
            http::Request::get(format!("{}/sandbox/ledger/summary", self.rig.sandbox.url));
        Ok(serde_json::from_slice(&send(request, "").await?)?)
    }
}

/// The body of a successful answer. It sends again after a 429, which a burst of thousands may get.
pub async fn send(
    request: http::request::Builder,
    json: impl Into<Bytes>,
) -> anyhow::Result<Bytes> {
    let request = request.header("content-type", "application/json").body(json.into())?;
    let (target, began) = (request.uri(), Instant::now());
    let mut answer = outbound::send(request.clone(), TIMEOUT).await?;
    while answer.status() == http::StatusCode::TOO_MANY_REQUESTS && began.elapsed() < 10 * TIMEOUT {
        tokio::time::sleep(Duration::from_millis(rand::random_range(100..1000))).await;
        answer = outbound::send(request.clone(), TIMEOUT).await?;
    }
    let (status, body) = (answer.status(), answer.into_body());
    ensure!(status.is_success(), "{target} gave {status} {}", String::from_utf8_lossy(&body));
    Ok(body)
}

/// The benchmark itself, which also plays the baseline and other servers.
pub fn this_program() -> anyhow::Result<Command> {
    Ok(Command::new(std::env::current_exe()?))
}

/// `None` except on Linux.
pub fn peak_megabytes(process: &Process) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    let kibibytes: f64 = peak.trim_end_matches("kB").trim().parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

pub async fn await_no_row(client: &Client, query: &str) -> anyhow::Result<()> {
    let began = Instant::now();
    while client.query_opt(query, &[]).await?.is_some() {
        ensure!(began.elapsed() < 10 * TIMEOUT, "this still finds a row: {query}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}
