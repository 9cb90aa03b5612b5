//! The command line.

mod books;
#[cfg(feature = "tools")]
mod dev;
mod retention;
mod try_provider;
#[cfg(feature = "tools")]
mod tune;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use payonce_platform::config::Config;
use payonce_platform::{logging, outbound};

use crate::app::{Budget, Gateway, Server, stop_signal};

/// Not 1, which `storm`, `reconcile` and `erase` return when they find a problem.
const COULD_NOT_RUN: u8 = 2;

/// A payment gateway that never charges an order twice.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a private PostgreSQL, the sandbox and the gateway, to try things out.
    #[cfg(feature = "tools")]
    Dev(dev::Args),
    /// Run the gateway, after applying pending migrations.
    Serve(ConfigFile),
    /// Validate the configuration and reach the database.
    Check(ConfigFile),
    /// Pay and refund with a Stripe or Toss test key, to see that the connector works.
    TryProvider(try_provider::Args),
    /// Run the mock provider and the example shop's services.
    #[cfg(feature = "tools")]
    Sandbox(payonce_sandbox::Args),
    /// Fire duplicate clicks at a gateway, and audit the provider's ledger.
    #[cfg(feature = "tools")]
    Storm(payonce_storm::Args),
    /// Close the days that are over, and report each day's gross, fee and net.
    Settle(books::SettleArgs),
    /// Compare our books with the providers' lists. Exits 1 on a difference.
    Reconcile(books::ReconcileArgs),
    /// Remove what a customer's orders say about them. Exits 1 if one is not at rest.
    Erase(retention::EraseArgs),
    /// Delete the history of old orders that are at rest, settled and delivered.
    Prune(retention::PruneArgs),
    /// Measure which shard count is fastest on this machine.
    #[cfg(feature = "tools")]
    Tune(tune::Args),
}

#[derive(Args)]
struct ConfigFile {
    /// The configuration file.
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

impl ConfigFile {
    /// For a command that opens no listener.
    fn load(&self) -> anyhow::Result<Config> {
        Config::load_for_tool(&self.config)
    }
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    // The usual soft limit is 1,024, and the gateway takes on only the work that fits within it.
    let _ = rlimit::increase_nofile_limit(1 << 20);
    actix::System::new().block_on(run(command)).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(COULD_NOT_RUN)
    })
}

async fn run(command: Command) -> anyhow::Result<ExitCode> {
    choose_proxies(&command)?;
    match command {
        #[cfg(feature = "tools")]
        Command::Dev(args) => dev::run(args).await?,
        Command::TryProvider(args) => return try_provider::run(args).await,
        #[cfg(feature = "tools")]
        Command::Sandbox(args) => payonce_sandbox::run(args).await?,
        #[cfg(feature = "tools")]
        Command::Storm(args) => return payonce_storm::run(args).await,
        Command::Settle(args) => books::settle(args).await?,
        Command::Reconcile(args) => return books::reconcile(args).await,
        Command::Erase(args) => return retention::erase(args).await,
        Command::Prune(args) => retention::prune(args).await?,
        #[cfg(feature = "tools")]
        Command::Tune(args) => tune::run(args).await?,
        Command::Serve(file) => serve(Config::load(&file.config)?).await?,
        Command::Check(file) => check(Config::load(&file.config)?).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The tools reach the parts that run beside them directly, whatever `NO_PROXY` says.
fn choose_proxies(command: &Command) -> anyhow::Result<()> {
    let direct = match command {
        #[cfg(feature = "tools")]
        Command::Tune(_) => return Ok(()),
        #[cfg(feature = "tools")]
        Command::Dev(dev) => outbound::this_machine(
            &[dev.listen, dev.admin_listen, dev.sandbox_listen].map(|address| address.ip()),
        ),
        #[cfg(feature = "tools")]
        Command::Sandbox(_) | Command::Storm(_) => outbound::this_machine(&[]),
        _ => Vec::new(),
    };
    outbound::use_proxies_from_env(&direct)
}

async fn serve(config: Config) -> anyhow::Result<()> {
    let _logs = logging::init(&config.telemetry)?;
    let server = Server::start(config).await?;
    let stop = stop_signal()?;
    println!("gateway listening on http://{}", server.address);
    println!("admin listening on http://{}", server.admin_address);
    stop.await;
    server.stop().await;
    Ok(())
}

async fn check(config: Config) -> anyhow::Result<()> {
    Budget::of_this_process(&config)?;
    let Gateway { store, .. } = Gateway::new(config)?;
    drop(store.check_server().await?);
    anyhow::ensure!(store.is_writable().await, "the database is read-only");
    for warning in store.durability_warnings().await? {
        eprintln!("warning: {warning}");
    }
    println!("the configuration is valid, and the database is reachable");
    Ok(())
}
