use std::io::{IsTerminal, stderr};

use anyhow::Context;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{LogFormat, TelemetryConfig};

/// Logs to standard error, from a thread of its own. Dropping the guard writes out what is left.
pub fn init(config: &TelemetryConfig) -> anyhow::Result<WorkerGuard> {
    // At lower levels the libraries would log statements' parameters and requests' bodies.
    let quiet_libraries =
        ["tokio_postgres", "hyper_util", "actix_http", "actix_server", "refinery_core", "rustls"];
    let filter = config.log_level.parse::<Targets>().context("telemetry.log_level")?;
    let filter =
        filter.with_targets(quiet_libraries.map(|library| (library, tracing::Level::WARN)));

    let (writer, guard) = NonBlockingBuilder::default().lossy(false).finish(stderr());
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    let lines = match config.log_format {
        LogFormat::Text => lines.with_ansi(stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).try_init()?;
    Ok(guard)
}
