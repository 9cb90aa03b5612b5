//! Duplicate-click storms, judged by the provider's ledger. See `docs/load-testing.md`.

mod clicks;
mod client;
mod plan;
mod report;
mod shop;
mod verdict;

use std::num::NonZeroU32;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::value_parser;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use url::Url;

use self::client::{Gateway, Sandbox};
pub use self::plan::Keys;
use self::plan::Plan;
pub use self::report::{Latency, Report};
pub use self::verdict::{Findings, Verdict, Violation};

#[derive(Clone, clap::Parser)]
#[group(id = "storm_args")]
pub struct Args {
    /// A gateway. Repeat it to spread each order's clicks over several
    #[arg(long = "url", value_name = "URL", default_value = "http://127.0.0.1:8080", value_parser = http_url)]
    pub urls: Vec<Url>,
    /// The merchant's secret key [default: that of `payonce dev`]
    #[arg(long, env = "STORM_KEY", hide_env_values = true)]
    pub key: Option<String>,
    /// The sandbox that is this merchant's provider
    #[arg(long, default_value = "http://127.0.0.1:8090", value_parser = http_url)]
    pub sandbox_url: Url,
    /// How many orders to pay
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(1..=10_000_000))]
    pub orders: u32,
    /// Clicks on each order
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u32).range(1..=100_000))]
    pub clicks: u32,
    /// Which idempotency keys an order's clicks carry
    #[arg(long, value_enum, default_value_t = Keys::Mixed)]
    pub keys: Keys,
    /// Clicks in flight at most [default: 256, or 4096 with --rate]
    #[arg(long, value_parser = value_parser!(u32).range(1..=20_000))]
    pub concurrency: Option<u32>,
    /// Clicks a second, on a fixed schedule; latency counts from when a click was due
    #[arg(long)]
    pub rate: Option<NonZeroU32>,
    /// Chooses the amounts and baskets. Order ids are new in every run
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// The payment method token of every click
    #[arg(long, default_value = "tok_ok")]
    pub token: String,
    /// Have the sandbox lose this share of its replies to authorizations during the run
    #[arg(long, value_name = "SHARE", num_args = 0..=1, default_missing_value = "0.1", value_parser = share)]
    pub lost_replies: Option<f64>,
    /// Buy from the example shop, and audit its stock, coupons and points too
    #[arg(long, conflicts_with = "unprotected")]
    pub shop: bool,
    /// The control: click straight at the sandbox, which must end in double charges
    #[arg(long)]
    pub unprotected: bool,
    /// How long a click is sent again after 429s, 5xx answers and connection errors
    #[arg(long, default_value = "20s", value_parser = humantime::parse_duration)]
    pub retry_for: Duration,
    /// How long a click follows 202s, and how long orders get to come to rest afterwards
    #[arg(long, default_value = "2m", value_parser = humantime::parse_duration)]
    pub wait: Duration,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
}

/// The command. A storm that could not run has proved nothing, so it exits with 2, never with 1.
pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let template = "{msg:9} {wide_bar} {human_pos}/{human_len} clicks, {eta} left";
    let progress = ProgressBar::no_length().with_style(ProgressStyle::with_template(template)?);
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let interrupted = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    let outcome = measure_until(&args, &progress, interrupted).await;
    progress.finish_and_clear();

    let verdict = outcome.as_ref().map_or(Verdict::Inconclusive, |report| report.findings.verdict);
    match outcome {
        Ok(report) if args.json => println!("{}", serde_json::to_string_pretty(&report)?),
        Ok(report) => print!("{report}"),
        Err(error) => {
            eprintln!("error: {error:#}");
            if args.json {
                println!("{:#}", json!({"verdict": verdict, "error": format!("{error:#}")}));
            }
        }
    }
    Ok(ExitCode::from(verdict as u8))
}

/// Runs one storm and prints nothing but `progress`, which may be hidden.
pub async fn measure(args: &Args, progress: &ProgressBar) -> anyhow::Result<Report> {
    measure_until(args, progress, std::future::pending()).await
}

async fn measure_until(
    args: &Args,
    progress: &ProgressBar,
    interrupted: impl Future<Output = ()>,
) -> anyhow::Result<Report> {
    rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")?;
    let (gateway, sandbox) = (Gateway::new(args)?, Sandbox::new(&args.sandbox_url));
    let plan = Plan::new(args);
    sandbox.ledger(&plan.prefix).await?;
    if !args.unprotected {
        gateway.check(&plan.order_id(0)).await?;
    }
    if args.shop {
        sandbox.stock_up(&shop::supplies(&plan)).await?;
    }

    let earlier_rate = match args.lost_replies {
        Some(rate) => Some(sandbox.swap_lost_reply_rate(rate).await?),
        None => None,
    };
    let storm = clicks::Storm { args, plan: &plan, gateway: &gateway, sandbox: &sandbox };
    let tally = tokio::select! {
        tally = storm.fire(progress) => Some(tally),
        () = interrupted => None,
    };
    if let Some(rate) = earlier_rate {
        sandbox.swap_lost_reply_rate(rate).await?;
    }
    let tally = tally.context("interrupted")?;

    progress.set_message("auditing");
    let ledger = sandbox.ledger(&plan.prefix).await?;
    let shop = if args.shop { Some(sandbox.audit(&plan.prefix).await?) } else { None };
    let findings = verdict::judge(&plan, &tally.orders, &ledger, shop.as_ref());
    Ok(Report::new(args, &plan, tally, findings))
}

impl Default for Args {
    fn default() -> Self {
        clap::Parser::parse_from(["storm"])
    }
}

fn http_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("expected an address such as http://127.0.0.1:8080")
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("expected a number from 0 to 1, such as 0.1")
}
