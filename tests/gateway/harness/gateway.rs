use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::process::binary;
use super::{ADMIN_TOKEN, Answer, Call, Finished, KEY, Process, eventually, payonce};

/// One `payonce serve`. Requests are the merchant `shop`'s unless they say otherwise.
pub struct Gateway {
    pub address: SocketAddr,
    pub admin_address: SocketAddr,
    pub config_file: PathBuf,
    /// May be changed before a restart.
    pub env: Vec<(String, String)>,
    pub process: Process,
    /// Kept for their logs.
    earlier: Vec<Process>,
}

impl Gateway {
    pub async fn start(config_file: PathBuf, env: Vec<(String, String)>) -> Self {
        let process = Process(binary().gateway(&config_file, &env).await.unwrap().process);
        Self::of(process, config_file, env).await
    }

    /// For a process that was started in another way, such as from another version's binary.
    pub async fn of(process: Process, config_file: PathBuf, env: Vec<(String, String)>) -> Self {
        let address = process.listening("gateway").await;
        let admin_address = process.listening("admin").await;
        Self { address, admin_address, config_file, env, process, earlier: Vec::new() }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn checkout(&self, idempotency_key: &str, body: Value) -> Call {
        self.post("/payments/checkout").key(idempotency_key).json(body)
    }

    pub fn get(&self, path: &str) -> Call {
        self.call("GET", path)
    }

    pub fn post(&self, path: &str) -> Call {
        self.call("POST", path)
    }

    pub fn call(&self, method: &str, path: &str) -> Call {
        Call::new(method, self.address, path).bearer(KEY)
    }

    pub fn admin(&self, method: &str, path: &str) -> Call {
        Call::new(method, self.admin_address, path).bearer(ADMIN_TOKEN)
    }

    /// Reads `path` until its `field` has this value.
    pub async fn reaches(&self, path: &str, field: &str, value: impl Into<Value>) -> Answer {
        let value = value.into();
        eventually(&format!("{path} has {field} {value}"), async || {
            Some(self.get(path).await).filter(|answer| answer[field] == value)
        })
        .await
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// SIGTERM, and the drain that follows.
    pub async fn terminate(&mut self) -> Finished {
        self.process.signal(Signal::SIGTERM);
        self.process.finished().await
    }

    /// Kills it if it still runs, and starts it again on new ports.
    pub async fn restart(&mut self) {
        self.kill();
        let next = Self::start(self.config_file.clone(), self.env.clone()).await;
        let Self { process, earlier, .. } = std::mem::replace(self, next);
        self.earlier = earlier;
        self.earlier.push(process);
    }

    /// Another command, such as `check`, with the same configuration.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = payonce(arguments);
        command.arg("--config").arg(&self.config_file).envs(self.env.clone());
        command
    }

    /// All that it has logged, before any restart too.
    pub fn log(&self) -> String {
        self.earlier.iter().chain([&self.process]).map(|process| process.stderr()).collect()
    }

    /// Waits for a log line that holds `text`, and returns it.
    pub async fn logged(&self, text: &str) -> String {
        let line = async || self.log().lines().find(|line| line.contains(text)).map(Into::into);
        eventually(&format!("the gateway logs {text:?}"), line).await
    }
}
