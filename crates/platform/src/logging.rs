use std::io::{self, BufWriter, IsTerminal, Write, stderr};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Context;
use tracing_appender::non_blocking::{ErrorCounter, NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::config::{LogFormat, TelemetryConfig};
use crate::traces::Exporter;

/// The logging thread sleeps this long after a flush, so that a busy gateway writes in batches.
const FLUSH_INTERVAL: Duration = Duration::from_millis(10);

/// Past this many unwritten lines the rest are dropped: a stalled reader must not stop payments.
const MAX_QUEUED_LINES: usize = 128_000;

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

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

    let (writer, guard) = in_background(stderr());
    DROPPED.get_or_init(|| writer.error_counter());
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

pub fn dropped_lines() -> usize {
    DROPPED.get().map_or(0, ErrorCounter::dropped_lines)
}

fn in_background(output: impl Write + Send + 'static) -> (NonBlocking, WorkerGuard) {
    let output = BatchingWriter(BufWriter::with_capacity(64 << 10, output));
    NonBlockingBuilder::default().buffered_lines_limit(MAX_QUEUED_LINES).lossy(true).finish(output)
}

struct BatchingWriter<W: Write>(BufWriter<W>);

impl<W: Write> Write for BatchingWriter<W> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.write(line)
    }

    /// The logging thread calls this each time it has emptied its queue.
    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()?;
        std::thread::sleep(FLUSH_INTERVAL);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_stalls_costs_lines_and_blocks_nobody() {
        let (_unread, pipe) = io::pipe().unwrap();
        let (mut writer, _guard) = in_background(pipe);
        for _ in 0..2 * MAX_QUEUED_LINES {
            writer.write_all(&[b'x'; 100]).unwrap();
        }
        assert!(writer.error_counter().dropped_lines() > 0);
    }
}
