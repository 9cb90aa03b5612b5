use std::io::{self, BufWriter, IsTerminal, Stderr, Write, stderr};
use std::time::Duration;

use anyhow::Context;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::config::{LogFormat, TelemetryConfig};
use crate::traces::Exporter;

/// Lines gather for this long, so that a busy gateway does not wake a thread and write for each.
const GATHER: Duration = Duration::from_millis(10);

/// Dropping it writes out the spans and lines that are left.
pub struct Telemetry {
    _spans: Option<Exporter>,
    _lines: WorkerGuard,
}

/// Logs to standard error, from a thread of its own, and exports traces if there is a collector.
pub fn init(config: &TelemetryConfig) -> anyhow::Result<Telemetry> {
    // At lower levels the libraries would log statements' parameters and requests' bodies.
    let quiet_libraries =
        ["tokio_postgres", "hyper_util", "actix_http", "actix_server", "refinery_core", "rustls"];
    let filter = config.log_level.parse::<Targets>().context("telemetry.log_level")?;
    let filter =
        filter.with_targets(quiet_libraries.map(|library| (library, tracing::Level::WARN)));
    // It reports each broken connection as an error, which lets any client flood the log.
    let filter = filter.with_target("actix_http::h1::dispatcher", LevelFilter::OFF);

    let output = Gathering(BufWriter::with_capacity(64 << 10, stderr()));
    let (writer, guard) = NonBlockingBuilder::default().lossy(false).finish(output);
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    let lines = match config.log_format {
        LogFormat::Text => lines.with_ansi(stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).try_init()?;
    Ok(Telemetry {
        _spans: config.otlp_endpoint.as_ref().map(Exporter::start).transpose()?,
        _lines: guard,
    })
}

struct Gathering(BufWriter<Stderr>);

impl Write for Gathering {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.write(line)
    }

    /// The logging thread calls this each time it has emptied its queue.
    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()?;
        std::thread::sleep(GATHER);
        Ok(())
    }
}
