//! A child that cannot outlive us: a small shell script ends it when our pipe to it closes.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};

use anyhow::Context;

use super::folder::Folder;

/// PostgreSQL's shutdown modes, displayed as their signals.
#[derive(Clone, Copy, strum::Display)]
pub enum Shutdown {
    #[strum(to_string = "INT")]
    Fast,
    #[strum(to_string = "QUIT")]
    Immediate,
}

pub struct Tethered(Child);

impl Tethered {
    pub fn spawn(program: &Path, arguments: &[OsString], folder: &Folder) -> anyhow::Result<Self> {
        let mut shell = folder.account.command("/bin/sh");
        shell
            .args([
                "-c",
                include_str!("tether.sh"),
                "tether",
                &folder.default_shutdown().to_string(),
            ])
            .arg(program)
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(folder.in_use.try_clone()?)
            .stderr(folder.new_log()?)
            // Ctrl-C must not stop it: the gateway needs its database while it drains.
            .process_group(0);
        shell.spawn().map(Self).with_context(|| format!("cannot start {}", program.display()))
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }

    pub fn request_shutdown(&mut self, how: Shutdown) {
        if let Some(mut pipe) = self.0.stdin.take() {
            // Fails only if it has ended already.
            let _ = writeln!(pipe, "{how}");
        }
    }

    /// Returns whether the program exited with success.
    pub async fn wait(&mut self) -> bool {
        while self.is_running() {
            tokio::time::sleep(super::POLL_INTERVAL).await;
        }
        self.0.wait().is_ok_and(|status| status.success())
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        // `wait` closes our pipe first, which makes the script stop the program.
        let _ = self.0.wait();
    }
}
