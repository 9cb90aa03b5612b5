//! Starts and drains the gateway.

mod descriptors;
mod gateway;

use std::net::SocketAddr;

use anyhow::Context;
use payonce_platform::config::Config;
use payonce_platform::outbound;
use tokio::signal::unix::{SignalKind, signal};

use crate::actors::Supervisor;
pub use crate::actors::half_the_cores;
use crate::http::{Limits, Listener, ServerHandle, ServiceConfig, metrics};
use crate::{books, events, providers};
pub use descriptors::Budget;
pub use gateway::Gateway;

pub struct Server {
    pub address: SocketAddr,
    pub admin_address: SocketAddr,
    gateway: Gateway,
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
        mut config: Config,
        more_routes: impl Fn(&mut ServiceConfig) + Clone + Send + 'static,
    ) -> anyhow::Result<Self> {
        let budget = Budget::of_this_process(&config)?;
        if budget.active_orders() < config.server.max_active_orders {
            config.server.max_active_orders = budget.active_orders();
            tracing::info!(
                open_files = budget.open_files,
                max_active_orders = budget.active_orders(),
                "the limit on open files lowers server.max_active_orders"
            );
        }
        outbound::limit_sockets(budget.call_sockets);
        outbound::load_certificates();

        let gateway = Gateway::connect(config).await?;
        for warning in gateway.store.durability_warnings().await? {
            tracing::warn!("{warning}");
        }
        let Gateway {
            config, store, providers, broker, merchants, orders, books, stopping, ..
        } = &gateway;
        let events = events::start(config, broker.as_ref(), store, merchants, orders).await?;
        providers::start(store, providers, stopping).await?;
        let bind = |key, address| {
            Listener::bind(address).with_context(|| format!("cannot listen on {address} ({key})"))
        };
        let api = bind("server.listen", config.server.listen)?;
        let admin = bind("admin.listen", config.admin.listen)?;
        let (address, admin_address) = (api.address, admin.address);

        let (parts, shutdown_timeout) =
            (gateway.parts_for_handlers(), config.server.shutdown_timeout);
        let workers = config.server.workers.unwrap_or_else(half_the_cores);
        let limits = Limits { workers, connections: budget.api_connections, shutdown_timeout };
        let api = api.serve_api(limits, parts.clone(), merchants.clone(), more_routes)?;
        let limits = Limits { workers: 1, connections: budget.admin_connections, shutdown_timeout };
        let admin = admin.serve_admin(limits, parts)?;

        Supervisor::start_all(store, merchants, orders, stopping);
        books::start(books, stopping);
        actix::spawn(metrics::log_duplicates());
        actix::spawn(metrics::activity::keep_sampling());
        Ok(Self { address, admin_address, gateway, api, admin, events })
    }

    /// Answers the requests it has and records the calls in flight, within `shutdown_timeout`.
    /// Unfinished work stays due in the database, where any process can pick it up.
    pub async fn stop(self) {
        tracing::info!("draining");
        self.gateway.stopping.cancel();
        let drained = async {
            self.api.stop(true).await;
            self.gateway.orders_idle().await;
            self.events.stop().await;
        };
        let limit = self.gateway.config.server.shutdown_timeout;
        if tokio::time::timeout(limit, drained).await.is_err() {
            tracing::warn!(orders = self.gateway.orders.active(), "stopping with work in flight");
        }
        self.admin.stop(false).await;
    }
}

/// Resolves on SIGTERM or Ctrl-C. It listens from this call on, even before it is awaited.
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
