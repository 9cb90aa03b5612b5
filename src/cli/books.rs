//! `payonce settle` and `payonce reconcile`.

use std::collections::{BTreeSet, HashSet};
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use clap::Args;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use payonce_platform::config::Config;
use payonce_platform::logging;

use super::ConfigFile;
use crate::app::Gateway;
use crate::books::{
    CsvFile, Difference, Line, Period, Progress, Session, Settlement, Settler, day_of, reports,
};

/// Each day is at least one request to the provider, so a mistyped year must not start a run.
const MAX_DAYS_TO_RECONCILE: i32 = 366;
const DIFFERENCES_PRINTED: usize = 20;

#[derive(Args)]
pub struct SettleArgs {
    #[command(flatten)]
    scope: Scope,
    /// Write each capture, refund and dispute to this CSV file.
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write each day's totals, and the period's, to this CSV file.
    #[arg(long, value_name = "FILE")]
    totals: Option<PathBuf>,
    /// Ask no provider. In the days that this closes, fees not listed earlier stay unknown.
    #[arg(long)]
    without_fees: bool,
}

#[derive(Args)]
pub struct ReconcileArgs {
    #[command(flatten)]
    scope: Scope,
    /// Write each difference to this CSV file.
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write our net, the provider's and all that lies between them to this CSV file.
    #[arg(long, value_name = "FILE")]
    totals: Option<PathBuf>,
}

#[derive(Args)]
struct Scope {
    #[command(flatten)]
    config: ConfigFile,
    /// Only this merchant [default: all]
    #[arg(long)]
    merchant: Option<String>,
    /// The first day, in the merchant's time zone [default: --to, or else yesterday]
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = parse_day)]
    from: Option<Date>,
    /// The last day, which is included [default: today]
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = parse_day)]
    to: Option<Date>,
}

/// One merchant's part of a command.
struct Job {
    merchant: String,
    zone: TimeZone,
    period: Period,
}

pub async fn settle(args: SettleArgs) -> anyhow::Result<()> {
    let config = args.scope.config.load()?;
    let (_logs, gateway) = (logging::init(&config.telemetry)?, Gateway::connect(config).await?);
    let jobs = args.scope.jobs(&gateway.config)?;
    let (mut lines, mut totals) =
        create_csv_files((args.out, reports::LINE_HEADER), (args.totals, reports::TOTALS_HEADER))?;
    let progress = Progress::on_terminal();
    let session = Session::begin(&gateway.books, &progress).await?;

    let mut printed = Vec::new();
    let finished = run_each(&jobs, async |Job { merchant, zone, period }| {
        let asks_providers = !args.without_fees;
        let settler = Settler { session: &session, merchant, zone, asks_providers };
        settler.close_through(period.to.min(session.last_listed_day(zone))).await?;
        let write = lines.as_mut().map(|csv| {
            |line: &Line, is_closed| {
                reports::line(merchant, zone, line, is_closed).try_for_each(|row| csv.write(&row))
            }
        });
        let days = settler.report(period, write).await?;
        let whole_period = Settlement::totals_of(&days);
        let rows = days.iter().map(|day| (day.day.to_string(), day));
        let rows = rows.chain(whole_period.iter().map(|total| ("total".into(), total)));
        if let Some(csv) = &mut totals {
            rows.clone().try_for_each(|(when, sums)| csv.write(&reports::totals(&when, sums)))?;
        }
        if days.is_empty() {
            let Period { from, to, .. } = period;
            printed.push(format!("{merchant}: no money moved from {from} to {to}"));
        }
        // Totals of one day each would only repeat those days.
        let shown = if whole_period.len() < days.len() { usize::MAX } else { days.len() };
        printed.extend(rows.take(shown).map(|(when, sums)| reports::summary(&when, sums)));
        Ok(())
    })
    .await;
    drop(session);
    drop(progress);
    conclude(finished, lines.into_iter().chain(totals), &printed)
}

/// Fails with 1 if the period has a difference that nobody has acknowledged.
pub async fn reconcile(args: ReconcileArgs) -> anyhow::Result<ExitCode> {
    let config = args.scope.config.load()?;
    let (_logs, gateway) = (logging::init(&config.telemetry)?, Gateway::connect(config).await?);
    let jobs = args.scope.jobs(&gateway.config)?;
    for Job { period: Period { from, to, .. }, .. } in &jobs {
        ensure!(
            from.until(*to)?.get_days() < MAX_DAYS_TO_RECONCILE,
            "{from} to {to} is more than the {MAX_DAYS_TO_RECONCILE} days that one run reconciles"
        );
    }
    let (mut out, mut totals) = create_csv_files(
        (args.out, reports::DIFFERENCE_HEADER),
        (args.totals, reports::STATEMENT_HEADER),
    )?;
    let progress = Progress::on_terminal();
    let session = Session::begin(&gateway.books, &progress).await?;

    let (mut printed, mut ownerless, mut open_in_all) = (Vec::new(), HashSet::new(), 0);
    let finished = run_each(&jobs, async |Job { merchant, zone, period }| {
        let (mut open, mut acknowledged) = (0, 0);
        let report = |found: &Difference| {
            // A difference with no known merchant turns up for each of them: report it once.
            if found.owner.merchant.is_none() && !ownerless.insert(found.id) {
                return Ok(());
            }
            *if found.acknowledged.is_some() { &mut acknowledged } else { &mut open } += 1;
            if found.acknowledged.is_none() && open <= DIFFERENCES_PRINTED {
                let order = found.owner.order_id.as_deref().unwrap_or("unknown");
                let (kind, description) = (found.mismatch.name(), found.describe());
                printed.push(format!("{kind}, order {order}: {description}"));
            }
            out.as_mut().map_or(Ok(()), |csv| csv.write(&reports::difference(found, zone)))
        };
        let statements = session.reconcile(merchant, period, report).await?;
        if open > DIFFERENCES_PRINTED {
            printed.push(format!("and {} more, which --out lists", open - DIFFERENCES_PRINTED));
        }
        for statement in &statements {
            for (currency, items) in statement.currencies() {
                printed.push(reports::statement_summary(merchant, statement, currency, &items));
                let Some(csv) = &mut totals else { continue };
                let row =
                    |item| reports::statement_item(merchant, period, statement, currency, item);
                items.iter().try_for_each(|item| csv.write(&row(item)))?;
            }
        }
        let Period { from, to, .. } = period;
        printed.push(match (open, acknowledged) {
            (0, 0) => format!("{merchant}, {from} to {to}: no differences"),
            _ => format!("{merchant}, {from} to {to}: {open} open, {acknowledged} acknowledged"),
        });
        open_in_all += open;
        Ok(())
    })
    .await;
    drop(session);
    // Let the refunds that its look-ups set off record their results. A gateway does the rest.
    let _ =
        tokio::time::timeout(gateway.config.server.shutdown_timeout, gateway.orders_idle()).await;
    drop(progress);
    conclude(finished, out.into_iter().chain(totals), &printed)?;
    Ok(if open_in_all == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// If one merchant's job fails, the others still run.
async fn run_each(
    jobs: &[Job],
    mut work: impl AsyncFnMut(&Job) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut failures = BTreeSet::new();
    for job in jobs {
        failures.extend(work(job).await.err().map(|error| format!("{error:#}")));
    }
    ensure!(failures.is_empty(), "{}", Vec::from_iter(failures).join("\n"));
    Ok(())
}

impl Scope {
    fn jobs(&self, config: &Config) -> anyhow::Result<Vec<Job>> {
        if let Some(name) = self.merchant.as_ref().filter(|it| !config.merchants.contains_key(*it))
        {
            let names: Vec<&str> = config.merchants.keys().map(String::as_str).collect();
            bail!("--merchant {name} is not configured; expected one of: {}", names.join(", "));
        }
        if let Some((from, to)) = self.from.zip(self.to) {
            ensure!(from <= to, "--from {from} is after --to {to}");
        }
        let mut jobs = Vec::new();
        for (merchant, config) in &config.merchants {
            let (zone, now) = (config.timezone.clone(), payonce_platform::clock::timestamp());
            let today = day_of(now, &zone);
            let from = self.from.or(self.to).unwrap_or(today.yesterday()?);
            if from <= today && self.merchant.as_ref().is_none_or(|wanted| wanted == merchant) {
                let period = Period::new(from, self.to.unwrap_or(today).min(today), &zone)?;
                jobs.push(Job { merchant: merchant.clone(), zone, period });
            }
        }
        ensure!(!jobs.is_empty(), "that period has not begun for any merchant");
        Ok(jobs)
    }
}

/// Refuses a time of day, whose zone would be silently dropped.
pub fn parse_day(text: &str) -> Result<Date, &'static str> {
    let day = Date::strptime("%Y-%m-%d", text.trim()).ok();
    day.filter(|day| day.year() >= 1970).ok_or("expected a day such as 2027-01-31")
}

/// Takes the path and header of `--out`, and of `--totals`.
fn create_csv_files(
    out: (Option<PathBuf>, &str),
    totals: (Option<PathBuf>, &str),
) -> anyhow::Result<(Option<CsvFile>, Option<CsvFile>)> {
    ensure!(out.0.is_none() || out.0 != totals.0, "--out and --totals name one file");
    let create = |(path, header): (Option<PathBuf>, _)| path.map(|it| CsvFile::create(&it, header));
    Ok((create(out).transpose()?, create(totals).transpose()?))
}

/// A run that did not finish prints what it has, and writes no file.
fn conclude(
    finished: anyhow::Result<()>,
    files: impl IntoIterator<Item = CsvFile>,
    lines: &[String],
) -> anyhow::Result<()> {
    let written = finished.and_then(|()| files.into_iter().try_for_each(CsvFile::finish));
    let printed = lines.iter().try_for_each(|line| writeln!(stdout(), "{line}"));
    written.and(printed.map_err(Into::into))
}
