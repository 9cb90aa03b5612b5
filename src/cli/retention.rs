//! `payonce erase` and `payonce prune`.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;
use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use payonce_core::{Invalid, OrderId};
use payonce_platform::{clock, logging};

use super::ConfigFile;
use super::books::parse_day;
use crate::app::Gateway;
use crate::books::{Progress, day_of};
use crate::retention::{Erasure, Tally};

/// A prune cannot be undone, so a mistyped year or month must not start one.
const MAX_DAYS_AHEAD: i32 = 7;

#[derive(Args)]
pub struct EraseArgs {
    #[command(flatten)]
    config: ConfigFile,
    /// The merchant, which need no longer be configured.
    #[arg(long, value_name = "NAME")]
    merchant: String,
    /// The orders' customerId.
    #[arg(long, value_name = "ID", value_parser = parse_customer, allow_negative_numbers = true)]
    customer: String,
}

#[derive(Args)]
pub struct PruneArgs {
    #[command(flatten)]
    config: ConfigFile,
    /// The first day to keep, in each merchant's time zone.
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = parse_day)]
    before: Date,
    /// Append each order's history to this JSON Lines file before deleting it.
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

/// Fails with 1 if any of the customer's orders is left as it was.
pub async fn erase(args: EraseArgs) -> anyhow::Result<ExitCode> {
    let config = args.config.load()?;
    let (_logs, gateway) = (logging::init(&config.telemetry)?, Gateway::connect(config).await?);
    let Gateway { config, store, merchants, retention, .. } = &gateway;
    let name = &*args.merchant;
    ensure!(
        merchants.get(name).is_some()
            || store.merchants_with_history().await?.contains(&name.into()),
        "--merchant {name} is not configured and has no orders; expected one of: {}",
        config.merchants.keys().map(String::as_str).collect::<Vec<_>>().join(", ")
    );
    let (merchant, progress) = (merchants.owner(name), Progress::on_terminal());
    let Erasure { erased, not_at_rest, unreadable } = retention
        .erase_customer(&merchant, &args.customer, &progress)
        .await
        .context("the erasure is not complete; run it again")?;
    drop(progress);

    writeln!(stdout(), "erased {}", orders(erased))?;
    for (left, why) in [(&not_at_rest, "is not at rest"), (&unreadable, "is unreadable")] {
        left.iter().try_for_each(|id| writeln!(stdout(), "not erased: order {id} {why}"))?;
    }
    let is_complete = not_at_rest.is_empty() && unreadable.is_empty();
    Ok(if is_complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub async fn prune(args: PruneArgs) -> anyhow::Result<()> {
    let config = args.config.load()?;
    let (_logs, gateway) = (logging::init(&config.telemetry)?, Gateway::connect(config).await?);
    let (before, today) = (args.before, day_of(clock::timestamp(), &TimeZone::UTC));
    ensure!(
        before <= today.saturating_add(MAX_DAYS_AHEAD.days()),
        "--before {before} is more than a week ahead; today is {today}"
    );
    let (progress, mut tally) = (Progress::on_terminal(), Tally::default());
    let finished =
        gateway.retention.prune(before, args.out.as_deref(), &progress, &mut tally).await;
    drop(progress);

    let mut lines = vec![format!("pruned {}", orders(tally.pruned))];
    lines.extend(tally.kept.iter().map(|(why, count)| format!("kept {}: {why}", orders(*count))));
    let printed = writeln!(stdout(), "{}", lines.join("\n"));
    finished.and(printed.map_err(Into::into))
}

/// The API holds a `customerId` to the rules of an order's id.
fn parse_customer(id: &str) -> Result<String, Invalid> {
    OrderId::parse(id).map(|_| id.into())
}

fn orders(count: usize) -> String {
    format!("{count} order{}", if count == 1 { "" } else { "s" })
}
