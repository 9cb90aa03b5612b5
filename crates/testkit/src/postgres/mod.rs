//! A private, real PostgreSQL for `payonce dev`, the tests and the benchmark. It listens on
//! loopback behind a password, and stops when its owner does, even by `kill -9`.

mod account;
mod folder;
mod programs;
mod tether;

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use payonce_platform::database::describe;
use tokio::time::{sleep, timeout};
use tokio_postgres::{Client, NoTls};

use folder::Folder;
pub use folder::{random_secret, write_private};
use programs::{Programs, Sources};
use tether::{Shutdown, Tethered};

/// Room for replaying a large write-ahead log on a busy machine.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct LocalPostgres {
    // Dropped in this order: the server must be gone before its folder.
    server: Option<Tethered>,
    folder: Folder,
    programs: Programs,
    password: String,
    port: u16,
    settings: Vec<String>,
}

impl LocalPostgres {
    /// Starts the cluster that is kept in `folder`, creating it the first time.
    pub async fn open(folder: &Path) -> anyhow::Result<Self> {
        Self::launch(Folder::kept(folder).await?, &[]).await
    }

    /// Starts a cluster that vanishes with this value or this process. `settings` are
    /// `name=value` pairs over PostgreSQL's own, durable defaults.
    pub async fn temporary(settings: &[&str]) -> anyhow::Result<Self> {
        Self::launch(Folder::temporary()?, settings).await
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://payonce:{}@127.0.0.1:{}/{database}", self.password, self.port)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Where the cluster and its log really are.
    pub fn folder(&self) -> &Path {
        &self.folder.path
    }

    /// Creates the database unless it exists, and returns its URL.
    pub async fn database(&self, name: &str) -> anyhow::Result<String> {
        let create = async {
            let client = self.connect().await?;
            let find = "SELECT FROM pg_database WHERE datname = $1";
            if client.query_opt(find, &[&name]).await?.is_none() {
                let quoted = name.replace('"', "\"\"");
                client.batch_execute(&format!("CREATE DATABASE \"{quoted}\"")).await?;
            }
            Ok(())
        };
        match create.await {
            Ok(()) => Ok(self.url(name)),
            Err(error) => bail!("cannot create the database {name}: {}", describe(&error)),
        }
    }

    /// Ends all sessions and writes a checkpoint.
    pub async fn stop(&mut self) {
        self.shut_down(Shutdown::Fast).await;
    }

    /// Stops with no checkpoint, so that the next start recovers from the write-ahead log.
    pub async fn crash(&mut self) {
        self.shut_down(Shutdown::Immediate).await;
    }

    /// Starts again on the same port, after a stop if it is running.
    pub async fn restart(&mut self) -> anyhow::Result<()> {
        self.stop().await;
        let mut arguments = vec!["-D".into(), self.folder.path.join("data").into()];
        let port = format!("port={}", self.port);
        let fixed = ["listen_addresses=127.0.0.1", "unix_socket_directories=", &port];
        for setting in self.settings.iter().map(String::as_str).chain(fixed) {
            arguments.extend(["-c".into(), setting.into()]);
        }
        let mut server =
            Tethered::spawn(&self.programs.path("postgres"), &arguments, &self.folder)?;

        let deadline = Instant::now() + START_TIMEOUT;
        while !matches!(timeout(CONNECT_TIMEOUT, self.connect()).await, Ok(Ok(_))) {
            let may_still_start = server.is_running() && Instant::now() < deadline;
            ensure!(may_still_start, "PostgreSQL did not start:\n{}", self.folder.last_log_lines());
            sleep(POLL_INTERVAL).await;
        }
        self.server = Some(server);
        Ok(())
    }

    async fn launch(folder: Folder, settings: &[&str]) -> anyhow::Result<Self> {
        let version = fs::read_to_string(folder.path.join("data/PG_VERSION")).ok();
        let major = version.and_then(|text| text.trim().parse().ok());
        let programs = Programs::find(&Sources::of_this_machine()?, major, folder.account).await?;
        if major.is_none() {
            initialize(&folder, &programs).await?;
        }
        let password = folder.path.join("password");
        let password = fs::read_to_string(&password)
            .with_context(|| format!("cannot read {}", password.display()))?;
        let settings = settings.iter().map(ToString::to_string).collect();
        let mut postgres = Self { server: None, folder, programs, password, port: 0, settings };

        let mut tries_left = 3;
        loop {
            postgres.port = free_port()?;
            match postgres.restart().await {
                // Someone took the port between our check and the server's start.
                Err(error) if tries_left > 0 && error.to_string().contains("could not bind") => {
                    tries_left -= 1;
                }
                started => return started.map(|()| postgres),
            }
        }
    }

    async fn shut_down(&mut self, how: Shutdown) {
        if let Some(mut server) = self.server.take() {
            server.request_shutdown(how);
            server.wait().await;
        }
    }

    async fn connect(&self) -> Result<Client, tokio_postgres::Error> {
        connect(&self.url("postgres")).await
    }
}

pub async fn connect(url: &str) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// Creates the cluster under another name and then renames it, so that `data` is never half made.
async fn initialize(folder: &Folder, programs: &Programs) -> anyhow::Result<()> {
    let (unfinished, password) = (folder.path.join("unfinished"), folder.path.join("password"));
    if unfinished.exists() {
        fs::remove_dir_all(&unfinished)?;
    }
    write_private(&password, &random_secret())?;
    folder.account.take_over(&password)?;

    let mut arguments =
        vec!["-D".into(), unfinished.clone().into(), "--pwfile".into(), password.into()];
    let options = ["--username=payonce", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"];
    arguments.extend(options.map(Into::into));
    arguments.extend(folder.is_temporary().then(|| "--no-sync".into()));
    let mut initdb = Tethered::spawn(&programs.path("initdb"), &arguments, folder)?;
    ensure!(initdb.wait().await, "initdb failed:\n{}", folder.last_log_lines());
    fs::rename(unfinished, folder.path.join("data")).context("cannot move the new cluster in place")
}

/// Picks a port below the ephemeral range, so that it is still free for a restart.
fn free_port() -> anyhow::Result<u16> {
    let mut ports = std::iter::repeat_with(|| rand::random_range(15_000..32_000)).take(100);
    let free = ports.find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok());
    free.context("found no free port on 127.0.0.1")
}
