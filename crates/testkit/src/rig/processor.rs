//! Where the machine's processor time goes while a rig is under load, by Linux's accounts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use procfs_core::process::Stat;
use procfs_core::{ExplicitSystemInfo, FromRead, FromReadSI, KernelStats};
use strum::IntoEnumIterator;

use super::Server;
use crate::postgres::LocalPostgres;

/// `USER_HZ`, the unit of every time in `/proc`.
const TICKS_PER_SECOND: u64 = 100;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter, strum::IntoStaticStr,
)]
#[strum(serialize_all = "camelCase")]
pub enum Part {
    /// In 0.1.0, whose threads have no names of their own, this includes the shards.
    HttpWorkers,
    Shards,
    /// The gateway's supervisors, relay and logging.
    OtherThreads,
    Postgres,
    /// This process, and the programs that it runs to their end.
    Load,
    Provider,
    /// Other programs, the kernel's own threads, and time that the host kept from this machine.
    Elsewhere,
    Idle,
}

/// Counts from its start.
pub struct Meter {
    processes: Processes,
    start: Reading,
}

/// Adding one to another gives that of both periods.
#[derive(Clone, Default)]
pub struct ProcessorTime {
    /// By the clock.
    pub elapsed_seconds: f64,
    pub seconds: BTreeMap<Part, f64>,
    pub busiest_thread_seconds: BTreeMap<Part, f64>,
}

struct Processes {
    gateway: u32,
    postgres: u32,
    providers: Vec<u32>,
}

/// In ticks.
struct Reading {
    at: Instant,
    parts: BTreeMap<Part, u64>,
    threads: BTreeMap<(Part, i32), u64>,
}

impl Meter {
    /// `None` except on Linux. Step services count among the `providers`.
    pub fn start<'a>(
        gateway: &Server,
        postgres: &LocalPostgres,
        providers: impl IntoIterator<Item = &'a Server>,
    ) -> Option<Self> {
        let pid_file = std::fs::read_to_string(postgres.folder().join("data/postmaster.pid"));
        let processes = Processes {
            gateway: gateway.process.id(),
            postgres: pid_file.ok()?.lines().next()?.parse().ok()?,
            providers: providers.into_iter().map(|server| server.process.id()).collect(),
        };
        Some(Self { start: processes.read()?, processes })
    }

    /// `None` if one of its processes has ended.
    pub fn read(&self) -> Option<ProcessorTime> {
        let (start, now) = (&self.start, self.processes.read()?);
        let seconds = |now: u64, before: Option<&u64>| {
            now.saturating_sub(before.copied().unwrap_or(0)) as f64 / TICKS_PER_SECOND as f64
        };
        let elapsed_seconds = (now.at - start.at).as_secs_f64();
        let mut time = ProcessorTime { elapsed_seconds, ..ProcessorTime::default() };
        for (part, ticks) in now.parts {
            time.seconds.insert(part, seconds(ticks, start.parts.get(&part)));
        }
        for (thread, ticks) in now.threads {
            let busiest = time.busiest_thread_seconds.entry(thread.0).or_default();
            *busiest = busiest.max(seconds(ticks, start.threads.get(&thread)));
        }

        // In a container, the host may have idle cores that we are not allowed to use.
        let cores = std::thread::available_parallelism().ok()?.get() as f64;
        let host_idle = time.seconds.remove(&Part::Idle)?;
        let unused = (cores * elapsed_seconds - time.seconds.values().sum::<f64>()).max(0.0);
        let idle = unused.min(host_idle);
        time.seconds.extend([(Part::Idle, idle), (Part::Elsewhere, unused - idle)]);
        Some(time)
    }
}

impl ProcessorTime {
    pub fn seconds(&self, part: Part) -> f64 {
        self.seconds.get(&part).copied().unwrap_or_default()
    }

    /// Of all the cores, from 0 to 1.
    pub fn share(&self, part: Part) -> f64 {
        self.seconds(part) / self.seconds.values().sum::<f64>()
    }

    /// The share of one core that the part's busiest thread took.
    pub fn busiest_thread(&self, part: Part) -> f64 {
        self.busiest_thread_seconds.get(&part).copied().unwrap_or_default() / self.elapsed_seconds
    }
}

impl std::ops::Add for ProcessorTime {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.elapsed_seconds += other.elapsed_seconds;
        for (part, seconds) in other.seconds {
            *self.seconds.entry(part).or_default() += seconds;
        }
        for (part, seconds) in other.busiest_thread_seconds {
            *self.busiest_thread_seconds.entry(part).or_default() += seconds;
        }
        self
    }
}

impl Part {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::iter()
    }

    /// For a table's column.
    pub fn heading(self) -> &'static str {
        match self {
            Self::HttpWorkers => "HTTP",
            Self::Shards => "Shards",
            Self::OtherThreads => "Other threads",
            Self::Postgres => "PostgreSQL",
            Self::Load => "Load",
            Self::Provider => "Provider",
            Self::Elsewhere => "Elsewhere",
            Self::Idle => "Idle",
        }
    }

    /// The gateway names all its threads but the HTTP workers, which actix starts.
    fn of_gateway_thread(name: &str) -> Self {
        match name {
            _ if name.starts_with("actix-rt|") => Self::HttpWorkers,
            _ if name.starts_with("shard-") => Self::Shards,
            _ => Self::OtherThreads,
        }
    }
}

impl Processes {
    fn read(&self) -> Option<Reading> {
        let parts = [(Part::Idle, idle_ticks()?)].into();
        let mut reading = Reading { at: Instant::now(), parts, threads: BTreeMap::new() };
        for thread in threads(self.gateway)? {
            let part = Part::of_gateway_thread(&thread.comm);
            *reading.parts.entry(part).or_default() += thread.utime + thread.stime;
            reading.threads.insert((part, thread.pid), thread.utime + thread.stime);
        }
        reading.add_process(Part::Load, std::process::id())?;
        for &provider in &self.providers {
            reading.add_process(Part::Provider, provider)?;
        }
        reading.add_process(Part::Postgres, self.postgres)?;
        for backend in stats_in("/proc".as_ref())?.filter(|it| it.ppid as u32 == self.postgres) {
            // One that has just ended is lost to this reading alone.
            reading.add_process(Part::Postgres, backend.pid as u32);
        }
        Some(reading)
    }
}

impl Reading {
    /// With its threads and children that have ended.
    fn add_process(&mut self, part: Part, id: u32) -> Option<()> {
        let process = Stat::from_file(folder_of(id).join("stat")).ok()?;
        let children = (process.cutime + process.cstime) as u64;
        *self.parts.entry(part).or_default() += process.utime + process.stime + children;
        self.threads.extend(threads(id)?.map(|it| ((part, it.pid), it.utime + it.stime)));
        Some(())
    }
}

fn idle_ticks() -> Option<u64> {
    let units = ExplicitSystemInfo {
        ticks_per_second: TICKS_PER_SECOND,
        // These do not bear on processor time.
        boot_time_secs: 0,
        page_size: 0,
        is_little_endian: true,
    };
    let cores = KernelStats::from_file("/proc/stat", &units).ok()?.total;
    Some(cores.idle + cores.iowait.unwrap_or(0))
}

fn threads(process: u32) -> Option<impl Iterator<Item = Stat>> {
    stats_in(&folder_of(process).join("task"))
}

/// Leaves out entries that are not a process or a thread.
fn stats_in(folder: &Path) -> Option<impl Iterator<Item = Stat> + use<>> {
    let entries = std::fs::read_dir(folder).ok()?.flatten();
    Some(entries.filter_map(|entry| Stat::from_file(entry.path().join("stat")).ok()))
}

fn folder_of(process: u32) -> PathBuf {
    format!("/proc/{process}").into()
}
