//! Divides the limit on open files, so that clients, calls and the database cannot starve each other.

use anyhow::{Context, ensure};
use payonce_platform::config::Config;
use rlimit::Resource;

use super::half_the_cores;
use crate::store::CONNECTIONS_PER_CHANNEL;

/// For the database connections beyond `pool_size` and the shards', Kafka, traces, the listeners and files.
const RESERVED: usize = 64;
/// Each thread's event loop.
const PER_THREAD: usize = 4;
/// A few consoles, scrapers and health checks.
const MIN_ADMIN_CONNECTIONS: usize = 32;
/// With fewer, the gateway would start and then refuse nearly everyone.
const MIN_CLIENTS: usize = 32;

pub struct Budget {
    pub open_files: usize,
    pub api_connections: usize,
    pub admin_connections: usize,
    /// To providers, steps and webhooks.
    pub call_sockets: usize,
}

impl Budget {
    pub fn of_this_process(config: &Config) -> anyhow::Result<Self> {
        let limit = Resource::NOFILE.get_soft().context("cannot read the limit on open files")?;
        let open_files = usize::try_from(limit).unwrap_or(usize::MAX);
        let threads = [config.server.workers, config.actors.shards]
            .map(|count| count.unwrap_or_else(half_the_cores));
        // For shards that are added later, and for calls that try a host at two addresses at once.
        let slack = open_files / 64;
        let admin_connections = MIN_ADMIN_CONNECTIONS.max(open_files / 64);
        let set_aside = (RESERVED + slack + admin_connections)
            .saturating_add(config.database.pool_size)
            .saturating_add(config.database.max_writers.min(threads[1]) * CONNECTIONS_PER_CHANNEL)
            .saturating_add(threads.iter().sum::<usize>().saturating_mul(PER_THREAD));
        // A checkout in progress is one connection in and one out.
        let half = open_files.saturating_sub(set_aside) / 2;
        ensure!(
            half >= MIN_CLIENTS,
            "the limit on open files is {open_files}, too few to serve with; raise it (ulimit -n)"
        );
        Ok(Self { open_files, api_connections: half, admin_connections, call_sockets: half })
    }

    /// How many orders may be active, each with a socket for its call. A quarter of the sockets stays
    /// free for due work and webhooks, and a quarter of the connections for refusing more orders.
    pub fn active_orders(&self) -> usize {
        self.call_sockets / 4 * 3
    }
}
