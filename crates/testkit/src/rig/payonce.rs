//! A payonce binary, and the servers that it runs.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::Process;

#[derive(Clone)]
pub struct Payonce(pub PathBuf);

/// A process that serves HTTP until it is dropped.
pub struct Server {
    pub url: String,
    pub process: Process,
}

impl Payonce {
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.0);
        command.args(arguments);
        command
    }

    pub async fn sandbox(&self, arguments: &[&str]) -> anyhow::Result<Server> {
        Server::start(self.command(&["sandbox", "--listen", "127.0.0.1:0"]).args(arguments)).await
    }

    pub async fn gateway(&self, config: &Path, env: &[(String, String)]) -> anyhow::Result<Server> {
        Server::start(self.command(&["serve", "--config"]).arg(config).envs(env.to_vec())).await
    }
}

impl Server {
    /// Waits until it prints where it listens.
    pub async fn start(command: &Command) -> anyhow::Result<Self> {
        let process = Process::spawn(command)?;
        Ok(Self { url: process.printed(" listening on ").await?, process })
    }

    /// Only a gateway has an admin listener.
    pub async fn admin_url(&self) -> anyhow::Result<String> {
        self.process.printed("admin listening on ").await
    }
}
