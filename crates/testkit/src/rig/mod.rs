//! A database, a sandbox and a gateway on free loopback ports, as real processes. The tests, the
//! benchmark and `payonce tune` all start theirs here.

mod database;
mod payonce;
mod processor;

use std::path::{Path, PathBuf};

use figment::Figment;
use figment::providers::{Format, Toml};

pub use self::database::Database;
pub use self::payonce::{Payonce, Server};
pub use self::processor::{Meter, Part, ProcessorTime};
use crate::postgres::random_secret;

pub struct Rig {
    pub payonce: Payonce,
    pub sandbox: Server,
    // After the sandbox, so that it is dropped after it.
    pub database: Database,
    secret: String,
}

impl Rig {
    pub async fn start(
        payonce: Payonce,
        database: Database,
        sandbox_arguments: &[&str],
    ) -> anyhow::Result<Self> {
        let sandbox = payonce.sandbox(sandbox_arguments).await?;
        Ok(Self { payonce, sandbox, database, secret: random_secret() })
    }

    /// Writes the gateway's configuration: these TOML fragments, merged over `base.toml`.
    /// `{database}`, `{sandbox}` and `{secret}` are filled in.
    pub fn configure(&self, fragments: &[impl AsRef<str>]) -> anyhow::Result<()> {
        let all =
            [include_str!("base.toml")].into_iter().chain(fragments.iter().map(AsRef::as_ref));
        let filled = all.map(|fragment| {
            fragment
                .replace("{database}", &self.database.url)
                .replace("{sandbox}", &self.sandbox.url)
                .replace("{secret}", &self.secret)
        });
        write_config(&self.config_file(), filled)
    }

    pub fn config_file(&self) -> PathBuf {
        self.database.scratch.path().join("payonce.toml")
    }

    /// The key that a fragment writes as `{secret}-NAME`. The admin token's name is `admin`.
    pub fn key(&self, name: &str) -> String {
        format!("{}-{name}", self.secret)
    }

    pub async fn gateway(&self) -> anyhow::Result<Server> {
        self.payonce.gateway(&self.config_file(), &[]).await
    }
}

/// Tables merge. Any other value replaces that of an earlier fragment.
pub fn write_config(
    file: &Path,
    fragments: impl IntoIterator<Item = String>,
) -> anyhow::Result<()> {
    let merge = |earlier: Figment, fragment: String| earlier.merge(Toml::string(&fragment));
    let merged: toml::Table = fragments.into_iter().fold(Figment::new(), merge).extract()?;
    Ok(std::fs::write(file, merged.to_string())?)
}
