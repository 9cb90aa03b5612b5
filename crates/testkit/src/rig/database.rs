//! An empty database that is removed when it is dropped.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};

use tempfile::TempDir;

use crate::postgres::{LocalPostgres, connect};

pub struct Database {
    pub url: String,
    pub name: String,
    pub address: SocketAddr,
    /// For the caller's files. It goes away with the cluster's folder, even after `kill -9`.
    pub scratch: TempDir,
    /// The server, if this database has it to itself.
    pub private: Option<LocalPostgres>,
}

impl Database {
    pub async fn on(postgres: &LocalPostgres) -> anyhow::Result<Self> {
        static CREATED: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test_{}", CREATED.fetch_add(1, Ordering::Relaxed));
        Self::named(postgres, name).await
    }

    pub async fn named(postgres: &LocalPostgres, name: String) -> anyhow::Result<Self> {
        Ok(Self {
            url: postgres.database(&name).await?,
            name,
            address: (Ipv4Addr::LOCALHOST, postgres.port()).into(),
            scratch: tempfile::tempdir_in(postgres.folder())?,
            private: None,
        })
    }

    /// Takes over the server, which then stops when the database is dropped.
    pub async fn owning(postgres: LocalPostgres) -> anyhow::Result<Self> {
        let mut database = Self::on(&postgres).await?;
        database.private = Some(postgres);
        Ok(database)
    }

    /// Its URL, with the proxy's address in place of the server's.
    pub fn url_through(&self, proxy: SocketAddr) -> String {
        self.url.replace(&self.address.to_string(), &proxy.to_string())
    }

    /// The URL of the server's own database, `postgres`.
    pub fn server_url(&self) -> String {
        self.url.replace(&self.name, "postgres")
    }
}

impl Drop for Database {
    /// Drops it in the background. Even empty, a database takes 7 MB, and there are hundreds of tests.
    fn drop(&mut self) {
        if self.private.is_some() {
            return;
        }
        let (url, drop) = (self.server_url(), format!("DROP DATABASE {} (FORCE)", self.name));
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(async { anyhow::Ok(connect(&url).await?.batch_execute(&drop).await?) })
        });
    }
}
