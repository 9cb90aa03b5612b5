//! A gateway as a service manager runs it: started again until it stays up.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::Address;
use crate::harness::{Database, Process, Proxy, Sandbox, eventually, fill_secrets, payonce};

const RESTART_PAUSE: Duration = Duration::from_millis(250);

pub struct Node<'a> {
    /// Between this gateway and PostgreSQL.
    pub proxy: Proxy,
    command: Command,
    process: Process,
    address: &'a Address,
    complaints: Vec<String>,
}

pub fn write_config(database: &Database, sandbox: &Sandbox, receiver: SocketAddr) -> PathBuf {
    let config = fill_secrets(include_str!("payonce.toml"))
        .replace("{database}", &database.url)
        .replace("{sandbox}", &sandbox.url())
        .replace("{receiver}", &format!("http://{receiver}"));
    let file = database.scratch.path().join("payonce.toml");
    std::fs::write(&file, config).unwrap();
    file
}

impl<'a> Node<'a> {
    pub async fn start(config: &Path, database: &Database, address: &'a Address) -> Self {
        let proxy = Proxy::to(database.address).await;
        let mut command = payonce(&["serve", "--config"]);
        command.arg(config).env("PAYONCE_DATABASE__URL", database.url_through(proxy.address));
        let process = serve(&command, address).await;
        Self { proxy, command, process, address, complaints: Vec::new() }
    }

    pub async fn kill_and_restart(&mut self) {
        self.complaints = self.complaints();
        self.process.kill();
        self.address.set(None);
        self.process = serve(&self.command, self.address).await;
    }

    pub async fn freeze(&mut self, time: Duration) {
        self.process.signal(Signal::SIGSTOP);
        tokio::time::sleep(time).await;
        self.process.signal(Signal::SIGCONT);
    }

    /// The gateway's panics, and any exit that we did not cause.
    pub fn complaints(&mut self) -> Vec<String> {
        let log = self.process.stderr();
        let panics = log.lines().filter(|line| line.contains("panicked")).map(Into::into);
        let end = self.process.exit_status().map(|status| format!("a gateway ended: {status}"));
        self.complaints.iter().cloned().chain(panics).chain(end).collect()
    }
}

/// Retries, because a gateway refuses to start while it cannot write to the database.
async fn serve(command: &Command, address: &Address) -> Process {
    let mut process = Process::spawn(command);
    let listening = eventually("a gateway starts", async || {
        if process.exit_status().is_some() {
            tokio::time::sleep(RESTART_PAUSE).await;
            process = Process::spawn(command);
        }
        let output = process.stdout();
        output
            .lines()
            .find_map(|line| line.split_once("gateway listening on http://")?.1.parse().ok())
    });
    address.set(Some(listening.await));
    process
}
