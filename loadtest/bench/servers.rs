//! The processes of one turn.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, bail};

pub struct Server {
    pub url: String,
    process: Killed,
    /// Open, so that its later lines do not fail.
    stdout: Option<BufReader<ChildStdout>>,
    _behind: Option<Box<Server>>,
}

impl Server {
    /// Waits until it says where it listens. Its log goes to a file, as it would in service.
    pub fn start(command: &mut Command, log: &Path) -> anyhow::Result<Self> {
        let mut process = spawn(command.stdout(Stdio::piped()), log)?;
        let stdout = process.0.stdout.take().map(BufReader::new);
        let mut server = Self { url: String::new(), process, stdout, _behind: None };
        match server.next_url() {
            Some(url) => Ok(Self { url, ..server }),
            None => bail!("{command:?} did not start:\n{}", std::fs::read_to_string(log)?),
        }
    }

    /// A program that is told its `url`, and that `service` lives and dies with.
    pub fn in_front_of(
        service: Self,
        command: &mut Command,
        url: String,
        log: &Path,
    ) -> anyhow::Result<Self> {
        let process = spawn(command.stdout(Stdio::null()), log)?;
        Ok(Self { url, process, stdout: None, _behind: Some(Box::new(service)) })
    }

    /// Of the next listener that it announces.
    pub fn next_url(&mut self) -> Option<String> {
        let announced = |line: String| Some(line.split_once(" listening on ")?.1.to_owned());
        self.stdout.as_mut()?.lines().map_while(Result::ok).find_map(announced)
    }

    pub fn peak_megabytes(&self) -> Option<f64> {
        peak_megabytes(&self.process.0)
    }
}

fn spawn(command: &mut Command, log: &Path) -> anyhow::Result<Killed> {
    let child = command.stderr(File::create(log)?).spawn();
    Ok(Killed(child.with_context(|| format!("cannot start {command:?}"))?))
}

/// Known on Linux only.
pub fn peak_megabytes(process: &Child) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    let kibibytes: f64 = peak.trim_end_matches("kB").trim().parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
