//! Starts and drains the gateway.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::ServerHandle;
use actix_web::web::{Data, ServiceConfig};
use actix_web::{App, HttpServer};
use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use crate::actors::Supervisor;
use crate::config::Config;
use crate::gateway::Gateway;
use crate::{admin, api, events, frontend, metrics, traces};

/// Longer than load balancers keep an idle connection, so that they are the ones to close it.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
const BACKLOG: u32 = 8192;

pub struct Server {
    pub address: SocketAddr,
    pub admin_address: SocketAddr,
    gateway: Arc<Gateway>,
    api: ServerHandle,
    admin: ServerHandle,
    events: events::Running,
}

impl Server {
    /// Migrates the database, then listens. Needs an actix `System`.
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        Self::start_with(config, |_| {}).await
    }

    /// With more routes beside the merchant API.
    pub async fn start_with(
        config: Config,
        more_routes: impl Fn(&mut ServiceConfig) + Clone + Send + 'static,
    ) -> anyhow::Result<Self> {
        let gateway = Arc::new(Gateway::connect(config).await?);
        for warning in gateway.store.durability_warnings().await? {
            tracing::warn!("{warning}");
        }
        let events = events::start(&gateway).await?;
        crate::providers::start(&gateway).await?;
        let (config, data) = (&gateway.config, Data::from(gateway.clone()));
        let cannot_listen = |key, address| format!("cannot listen on {address} ({key})");

        let shared = data.clone();
        let api = HttpServer::new(move || {
            App::new()
                .app_data(shared.clone())
                .wrap_fn(api::chunked::hang_up_if_unread)
                .wrap_fn(traces::serve)
                .configure(|app| api::cors::routes(app, &shared))
                .configure(api::routes)
                .configure(frontend::routes)
                .configure(&more_routes)
        })
        .workers(config.server.workers.unwrap_or_else(half_the_cores))
        .backlog(BACKLOG)
        .keep_alive(KEEP_ALIVE)
        .shutdown_timeout(config.server.shutdown_timeout.as_secs().max(1))
        // Its own handling would stop the shards while actors still have calls in flight.
        .disable_signals()
        .bind(config.server.listen)
        .with_context(|| cannot_listen("server.listen", config.server.listen))?;
        let admin = HttpServer::new(move || {
            App::new()
                .app_data(data.clone())
                .wrap_fn(api::chunked::hang_up_if_unread)
                .configure(admin::routes)
        })
        .workers(1)
        .disable_signals()
        .bind(config.admin.listen)
        .with_context(|| cannot_listen("admin.listen", config.admin.listen))?;

        let (address, admin_address) = (api.addrs()[0], admin.addrs()[0]);
        let [api, admin] = [api.run(), admin.run()].map(|server| {
            let handle = server.handle();
            actix::spawn(server);
            handle
        });
        Supervisor::start_all(&gateway);
        crate::books::start(&gateway);
        actix::spawn(metrics::log_duplicates());
        actix::spawn(metrics::activity::keep_sampling());
        Ok(Self { address, admin_address, gateway, api, admin, events })
    }

    /// Answers the requests it has and records the calls in flight, within `shutdown_timeout`.
    /// Whatever is left is due in the database, for any process to pick up.
    pub async fn stop(self) {
        tracing::info!("draining");
        self.gateway.stopping.cancel();
        let drained = async {
            self.api.stop(true).await;
            while self.gateway.orders.active() > 0 {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            self.events.stop().await;
        };
        if tokio::time::timeout(self.gateway.config.server.shutdown_timeout, drained).await.is_err()
        {
            tracing::warn!(orders = self.gateway.orders.active(), "stopping with work in flight");
        }
        self.admin.stop(false).await;
    }
}

/// Resolves on SIGTERM or Ctrl-C, from the moment of this call on.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

pub fn half_the_cores() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2))
}
