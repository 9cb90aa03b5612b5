//! What every measurement stands on: a fresh database, a sandbox, a step service and a configuration.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::ensure;
use bytes::Bytes;
use payonce::local_postgres::{LocalPostgres, random_secret};
use payonce::sandbox::statement::Summary;
use payonce_platform::outbound;
use tokio_postgres::{Client, NoTls};

use crate::Options;
use crate::servers::Server;
use crate::wrk::{self, Load};

const DATABASE: &str = "bench";
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Bench<'a> {
    pub options: &'a Options,
    pub payonce: PathBuf,
    pub postgres: LocalPostgres,
}

pub struct Stage<'a> {
    pub bench: &'a Bench<'a>,
    pub database: Client,
    /// What the next [`Stage::configure`] gives the servers.
    pub database_url: String,
    pub sandbox: Server,
    pub secret: String,
    steps: Server,
}

impl Bench<'_> {
    pub fn file(&self, name: &str) -> PathBuf {
        self.postgres.folder().join(name)
    }

    pub async fn stage(&self) -> anyhow::Result<Stage<'_>> {
        // The checkpoint keeps this stage from paying for the last one's writes.
        let server = connect(&self.postgres.url("postgres")).await?;
        server.batch_execute(&format!("drop database if exists {DATABASE} (force)")).await?;
        server.batch_execute("checkpoint").await?;
        let database_url = self.postgres.database(DATABASE).await?;

        let (mut sandbox, mut steps) =
            (Command::new(&self.payonce), Command::new(std::env::current_exe()?));
        let stage = Stage {
            bench: self,
            database: connect(&database_url).await?,
            database_url,
            sandbox: Server::start(
                sandbox.args(["sandbox", "--listen", "127.0.0.1:0"]),
                &self.file("sandbox.log"),
            )?,
            steps: Server::start(steps.arg("constant"), &self.file("steps.log"))?,
            secret: random_secret(),
        };
        stage.configure("")?;
        std::fs::write(self.file("paid.txt"), "")?;
        Ok(stage)
    }
}

impl Stage<'_> {
    /// Writes `payonce.toml` with `more` appended.
    pub fn configure(&self, more: &str) -> anyhow::Result<()> {
        let config = [include_str!("payonce.toml"), more]
            .concat()
            .replace("{secret}", &self.secret)
            .replace("{database}", &self.database_url)
            .replace("{sandbox}", &self.sandbox.url)
            .replace("{steps}", &self.steps.url);
        Ok(std::fs::write(self.bench.file("payonce.toml"), config)?)
    }

    pub fn payonce(&self, command: &str) -> Command {
        let mut payonce = Command::new(&self.bench.payonce);
        payonce.args([command, "--config"]).arg(self.bench.file("payonce.toml"));
        payonce
    }

    pub fn gateway(&self) -> anyhow::Result<Server> {
        Server::start(&mut self.payonce("serve"), &self.bench.file("server.log"))
    }

    pub fn key(&self, merchant: &str) -> String {
        format!("{}-{merchant}", self.secret)
    }

    pub fn load(
        &self,
        options: &Options,
        url: &str,
        pattern: &str,
        merchant: &str,
    ) -> anyhow::Result<Load> {
        wrk::run(options, url, pattern, &self.key(merchant), &self.bench.file("paid.txt"))
    }

    /// New orders a second, all of them paid.
    pub fn checkout_rate(&self, gateway: &Server) -> anyhow::Result<f64> {
        let run = self.load(self.bench.options, &gateway.url, "new_orders", "plain")?;
        run.check(&[200])?;
        Ok(run.rate())
    }

    pub async fn slow_the_provider(&self, latency: &str) -> anyhow::Result<()> {
        self.set_faults(serde_json::json!({"latency": latency})).await
    }

    pub async fn set_faults(&self, faults: serde_json::Value) -> anyhow::Result<()> {
        let request = http::Request::put(format!("{}/sandbox/faults", self.sandbox.url));
        send(request, faults.to_string()).await.map(drop)
    }

    pub async fn count(&self, sql: &str) -> anyhow::Result<i64> {
        Ok(self.database.query_one(sql, &[]).await?.get(0))
    }

    /// Waits until no payment has work left.
    pub async fn await_rest(&self) -> anyhow::Result<()> {
        let (open, began) =
            ("select from payment_attempts where due_at is not null limit 1", Instant::now());
        while self.database.query_opt(open, &[]).await?.is_some() {
            ensure!(began.elapsed() < 10 * TIMEOUT, "payments did not come to rest");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    pub async fn ledger(&self) -> anyhow::Result<Summary> {
        let request = http::Request::get(format!("{}/sandbox/ledger/summary", self.sandbox.url));
        Ok(serde_json::from_slice(&send(request, "").await?)?)
    }
}

/// The body of a successful answer.
pub async fn send(
    request: http::request::Builder,
    json: impl Into<Bytes>,
) -> anyhow::Result<Bytes> {
    let request = request.header("content-type", "application/json").body(json.into())?;
    let target = request.uri().clone();
    let answer = outbound::send(request, TIMEOUT).await?;
    let status = answer.status();
    ensure!(
        status.is_success(),
        "{target} gave {status} {}",
        String::from_utf8_lossy(answer.body())
    );
    Ok(answer.into_body())
}

async fn connect(url: &str) -> anyhow::Result<Client> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}
