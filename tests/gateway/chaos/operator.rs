//! Runs `payonce erase`, `settle` and `prune` as a scheduled job does: again until one succeeds.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use tokio::time::sleep;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use crate::harness::{Database, PATIENCE, Process, eventually, payonce};

const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// A large run's prune shares the machine with the storm.
const LONGEST_JOB: Duration = PATIENCE.saturating_mul(10);

pub struct Operator {
    /// Where every prune appends.
    pub export: PathBuf,
    pub complaints: RefCell<Vec<String>>,
    config: PathBuf,
    zones: PathBuf,
    url: String,
}

impl Operator {
    pub fn new(config: &Path, database: &Database) -> Self {
        let [export, zones] = ["pruned.jsonl", "zones"].map(|it| database.scratch.path().join(it));
        std::fs::create_dir(&zones).unwrap();
        let (config, url) = (config.into(), database.url.clone());
        Self { export, complaints: RefCell::default(), config, zones, url }
    }

    pub fn erase(&self, customer: &str) -> Command {
        self.command(&["erase", "--merchant", "plain", "--customer", customer])
    }

    pub fn settle(&self, day: Date) -> Command {
        self.command(&["settle", "--without-fees", "--to", &day.to_string()])
    }

    /// `--before` takes a day, so this command alone gets a time zone whose midnight is at `second`.
    pub fn prune_before(&self, second: Timestamp) -> Command {
        let offset = -(second.as_second() % 86_400) as i32;
        std::fs::write(self.zones.join("Chaos"), zone_file(offset)).unwrap();
        let day = TimeZone::UTC.to_datetime(second).date().to_string();
        let mut command = self.command(&["prune", "--before", &day]);
        command.arg("--out").arg(&self.export).env("TZDIR", &self.zones);
        for merchant in ["PLAIN", "SHOP"] {
            command.env(format!("PAYONCE_MERCHANTS__{merchant}__TIMEZONE"), "Chaos");
        }
        command
    }

    pub async fn run(&self, command: &Command) {
        self.run_or_kill(command, async || false).await;
    }

    /// Kills it as soon as it `is_midway`. Returns false if it has succeeded before that.
    pub async fn run_or_kill(
        &self,
        command: &Command,
        mut is_midway: impl AsyncFnMut() -> bool,
    ) -> bool {
        let (mut process, deadline) = (Process::spawn(command), Instant::now() + LONGEST_JOB);
        let mut failures = 0;
        loop {
            assert!(Instant::now() < deadline, "{} never ended", process.name);
            let must_die = is_midway().await;
            match process.exit_status() {
                Some(status) if status.success() => return false,
                Some(status) => {
                    if !matches!(status.code(), Some(1 | 2))
                        || process.stderr().contains("panicked")
                    {
                        let complaint = format!("{}: {status}: {}", process.name, process.stderr());
                        self.complaints.borrow_mut().push(complaint);
                    }
                    failures += 1;
                    assert!(RETRY_PAUSE * failures < PATIENCE, "{} keeps failing", process.name);
                    sleep(RETRY_PAUSE).await;
                    process = Process::spawn(command);
                }
                None if must_die => return true,
                None => sleep(Duration::from_millis(5)).await,
            }
        }
    }

    /// Outlasts the database's faults.
    pub async fn query(&self, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Vec<Row> {
        eventually(sql, async || {
            let session = payonce_testkit::postgres::connect(&self.url).await.ok()?;
            session.query(sql, parameters).await.ok()
        })
        .await
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = payonce(arguments);
        command.arg("--config").arg(&self.config);
        command
    }
}

/// A day that is long over, and later for each round.
pub fn past_day(round: usize) -> Date {
    Date::constant(2000, 1, 1) + (round as i64).days()
}

/// A TZif file (RFC 8536) with one fixed offset, in seconds.
fn zone_file(offset: i32) -> Vec<u8> {
    let counts = [0_u32, 0, 0, 0, 1, 4].map(u32::to_be_bytes);
    [b"TZif", &[0; 16][..], counts.as_flattened(), &offset.to_be_bytes(), b"\0\0LMT\0"].concat()
}
