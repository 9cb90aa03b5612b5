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
    _stdout: BufReader<ChildStdout>,
}

impl Server {
    /// Waits until it says where it listens. Its log goes to a file, as it would in service.
    pub fn start(command: &mut Command, log: &Path) -> anyhow::Result<Self> {
        let child = command.stdout(Stdio::piped()).stderr(File::create(log)?).spawn();
        let mut process = Killed(child.with_context(|| format!("cannot start {command:?}"))?);
        let mut stdout = BufReader::new(process.0.stdout.take().context("no pipe")?);
        let announced = |line: String| Some(line.split_once(" listening on ")?.1.to_owned());
        match (&mut stdout).lines().map_while(Result::ok).find_map(announced) {
            Some(url) => Ok(Self { url, process, _stdout: stdout }),
            None => bail!("{command:?} did not start:\n{}", std::fs::read_to_string(log)?),
        }
    }

    pub fn peak_megabytes(&self) -> Option<f64> {
        peak_megabytes(&self.process.0)
    }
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
