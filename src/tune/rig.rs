//! A temporary PostgreSQL, a sandbox and a gateway, on free loopback ports.

use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use actix_web::dev::ServerHandle;
use anyhow::ensure;
use indicatif::ProgressBar;
use payonce_platform::config::Config;
use payonce_platform::outbound;
use serde_json::json;
use url::Url;

use super::Args;
use crate::app::Server;
use crate::local_postgres::{LocalPostgres, random_secret};
use crate::sandbox;
use crate::storm::{self, Report, Verdict};

pub struct Rig {
    gateway: Server,
    sandbox: ServerHandle,
    sandbox_url: Url,
    secret: String,
    _postgres: LocalPostgres,
}

impl Rig {
    pub async fn start() -> anyhow::Result<Self> {
        let postgres = LocalPostgres::temporary(&[]).await?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let sandbox_url = format!("http://{}", listener.local_addr()?);
        let options = sandbox::Options { listener, shop: None, webhook: None, state_file: None };
        let serving = sandbox::start(options).await?;
        let sandbox = serving.handle();
        actix::spawn(serving);

        let secret = random_secret();
        // With no overrides, so that a shell set up for production cannot lead the storms there.
        let config = Config::from_toml(
            &include_str!("payonce.toml")
                .replace("{secret}", &secret)
                .replace("{database}", &postgres.database("tune").await?)
                .replace("{sandbox}", &sandbox_url),
        )?;
        let (gateway, sandbox_url) = (Server::start(config).await?, sandbox_url.parse()?);
        Ok(Self { gateway, sandbox, sandbox_url, secret, _postgres: postgres })
    }

    /// Only a storm that the provider's ledger bears out is a measurement.
    pub async fn storm(&self, shards: usize, args: &Args) -> anyhow::Result<Report> {
        self.resize(shards).await?;
        let storm = storm::Args {
            urls: vec![format!("http://{}", self.gateway.address).parse()?],
            key: Some(self.secret.clone()),
            sandbox_url: self.sandbox_url.clone(),
            orders: args.orders,
            clicks: args.clicks,
            concurrency: Some(args.concurrency),
            ..storm::Args::default()
        };
        // On a thread of its own, since the store works on this one.
        let report = tokio::task::spawn_blocking(move || {
            actix::System::new().block_on(storm::measure(&storm, &ProgressBar::hidden()))
        })
        .await??;
        let is_proven = report.findings.verdict == Verdict::Proven;
        ensure!(is_proven, "the storm at {shards} shards went wrong:\n\n{report}");
        Ok(report)
    }

    pub async fn stop(self) {
        self.gateway.stop().await;
        self.sandbox.stop(false).await;
    }

    async fn resize(&self, count: usize) -> anyhow::Result<()> {
        let request =
            http::Request::put(format!("http://{}/admin/shards", self.gateway.admin_address))
                .header(http::header::AUTHORIZATION, format!("Bearer {}-admin", self.secret))
                .body(json!({"count": count}).to_string().into())?;
        let status = outbound::send(request, Duration::from_secs(30)).await?.status();
        ensure!(status.is_success(), "changing to {count} shards was answered with {status}");
        Ok(())
    }
}
