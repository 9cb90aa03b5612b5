//! The testkit's processes, with every failure a panic.

use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};
use std::process::{Command, ExitStatus};

use payonce_testkit::process;
use payonce_testkit::rig::Payonce;

use super::eventually;

pub fn binary() -> Payonce {
    Payonce(env!("CARGO_BIN_EXE_payonce").into())
}

/// The real binary, for [`Process::spawn`].
pub fn payonce(arguments: &[&str]) -> Command {
    binary().command(arguments)
}

pub struct Process(pub(super) process::Process);

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(command: &Command) -> Self {
        Self(process::Process::spawn(command).unwrap())
    }

    pub async fn run(command: &Command) -> Finished {
        Self::spawn(command).finished().await
    }

    pub async fn printed(&self, marker: &str) -> String {
        self.0.printed(marker).await.unwrap()
    }

    pub async fn listening(&self, what: &str) -> SocketAddr {
        self.printed(&format!("{what} listening on http://")).await.trim().parse().unwrap()
    }

    /// Changes the soft limit while it runs. What is open stays open.
    #[cfg(target_os = "linux")]
    pub fn limit_open_files(&self, limit: u64) {
        let (id, files) = (self.id() as i32, rlimit::Resource::NOFILE);
        let (mut soft, mut hard) = (0, 0);
        rlimit::prlimit(id, files, None, Some((&mut soft, &mut hard))).unwrap();
        rlimit::prlimit(id, files, Some((limit, hard)), None).unwrap();
    }

    pub async fn finished(&mut self) -> Finished {
        let status = eventually(&format!("{} ends", self.name), async || self.exit_status()).await;
        Finished { status, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Deref for Process {
    type Target = process::Process;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Process {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
