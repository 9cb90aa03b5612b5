//! The benchmark: `cargo run --release --example bench`. See `loadtest/README.md`.

mod baseline;
mod books;
mod chart;
mod console;
mod constant;
mod delay;
mod events;
mod growth;
mod open_files;
mod open_loop;
mod overload;
mod peers;
mod providers;
mod recovery;
mod stage;
mod storage;
mod stuck;
mod turn;
mod upgrade;
mod workloads;
mod wrk;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Parser, Subcommand, value_parser};
use payonce_testkit::postgres::LocalPostgres;
use payonce_testkit::rig::{Part, Payonce};
use strum::IntoEnumIterator;

use stage::Bench;
use turn::{Contender, Figures};
use workloads::Workload;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures payonce beside the textbook design, in turns, on one PostgreSQL.
#[derive(Clone, Parser)]
struct Options {
    /// Which to run, separated by commas [default: all]
    #[arg(long, value_delimiter = ',', value_parser = workload_names())]
    workloads: Vec<String>,
    /// The length of one turn
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..))]
    seconds: u64,
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    rounds: u64,
    #[arg(long, default_value_t = 256, value_parser = value_parser!(u64).range(1..))]
    connections: u64,
    /// How many orders the growth, storage and console workloads store, and how many events the backlog holds
    #[arg(long, default_value_t = 1_000_000)]
    orders: u64,
    /// The growth workload also goes on for at least this long
    #[arg(long, default_value_t = 0)]
    minutes: u64,
    /// Settings for PostgreSQL as NAME=VALUE, separated by commas [default: its own]
    #[arg(long, value_delimiter = ',')]
    postgres: Vec<String>,
    /// The sizes of the books workload's day, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "100000,1000000")]
    transactions: Vec<u32>,
    /// The baseline's database connections; on two cores, it does best with about this many
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u16).range(1..=90))]
    baseline_pool: u16,
    /// The kilobytes a second that reach the database where the overload workload makes it the limit
    #[arg(long, default_value_t = 8000, value_parser = value_parser!(u32).range(100..))]
    link_kilobytes: u32,
    /// Leave out the textbook design
    #[arg(long)]
    no_baseline: bool,
    /// Another payonce binary, such as the last release, to measure in turns with this one
    #[arg(long, value_name = "PATH")]
    rival: Option<PathBuf>,
    /// Also measure Restate and DBOS, which needs Node.js
    #[arg(long)]
    peers: bool,
    /// Draw the workloads that the peers take part in to this SVG file
    #[arg(long, requires = "peers")]
    chart: Option<PathBuf>,
    /// Use the programs that are already built
    #[arg(long)]
    no_build: bool,
    #[command(subcommand)]
    server: Option<Serve>,
}

impl Options {
    fn includes(&self, who: Contender) -> bool {
        match who {
            Contender::Payonce | Contender::Constant => true,
            Contender::Rival => self.rival.is_some(),
            Contender::Baseline => !self.no_baseline,
            Contender::Restate | Contender::Dbos => self.peers,
        }
    }

    /// The rival, if there is one, and then this checkout.
    fn gateways(&self) -> Vec<Contender> {
        [Contender::Rival, Contender::Payonce].into_iter().filter(|it| self.includes(*it)).collect()
    }
}

/// The benchmark starts these itself.
#[derive(Clone, Subcommand)]
enum Serve {
    #[command(hide = true)]
    Baseline { config: PathBuf },
    #[command(hide = true)]
    Constant,
    #[command(hide = true)]
    List { transactions: u32 },
}

/// The workloads that have a module of their own, in the order in which they run.
#[derive(strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum Scenario {
    Growth,
    Storage,
    Recovery,
    Stuck,
    Overload,
    Events,
    Books,
    Console,
    Upgrade,
}

fn workload_names() -> PossibleValuesParser {
    let names = workloads::ALL.iter().map(|workload| workload.name);
    PossibleValuesParser::new(names.chain(Scenario::iter().map(Into::into)))
}

#[actix_web::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    match &options.server {
        Some(Serve::Baseline { config }) => {
            baseline::serve(config, options.baseline_pool.into()).await
        }
        Some(Serve::Constant) => constant::serve().await,
        Some(Serve::List { transactions }) => books::serve_list(*transactions).await,
        None => measure(options).await,
    }
}

async fn measure(options: Options) -> anyhow::Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let payonce = Payonce(build(&options)?);
    let settings: Vec<&str> = options.postgres.iter().map(String::as_str).collect();
    let bench =
        Bench { options: &options, payonce, postgres: LocalPostgres::temporary(&settings).await? };
    let Options { connections, seconds, rounds, workloads, .. } = &options;
    let chosen = |name: &str| workloads.is_empty() || workloads.iter().any(|it| it == name);

    let cores = std::thread::available_parallelism()?;
    println!(
        "{cores} cores, {connections} connections, medians of {rounds} rounds of {seconds} s\n"
    );
    println!("| Workload | Server | Requests/s | p50 ms | p99 ms | Peak MB | payonce's ratio |");
    println!("|---|---|--:|--:|--:|--:|--:|");
    let (mut panels, mut processor_rows) = (Vec::new(), Vec::new());
    for workload in workloads::ALL.iter().filter(|it| chosen(it.name)) {
        let rivals = workload.rivals.iter().copied().filter(|it| options.includes(*it));
        let contenders: Vec<_> = rivals.chain(options.gateways()).collect();
        let mut results = vec![Vec::new(); contenders.len()];
        for round in 0..*rounds as usize {
            // A different server goes first in each round, so that a drifting machine favours nobody.
            for place in (0..contenders.len()).map(|place| (place + round) % contenders.len()) {
                results[place].push(bench.turn(workload, contenders[place]).await?);
            }
        }
        for (&contender, theirs) in contenders.iter().zip(&results) {
            print_row(workload, contender, theirs, &results[contenders.len() - 1]);
            processor_rows.extend(processor_row(workload, contender, theirs));
        }
        if contenders.contains(&Contender::Restate) {
            let rates = results.iter().map(|theirs| median(theirs.iter().map(|it| it.rate)));
            panels.push((workload.name, contenders.into_iter().zip(rates).collect()));
        }
    }
    if !processor_rows.is_empty() {
        let headings: String = Part::all().map(|part| format!(" {} |", part.heading())).collect();
        println!("\n| µs a request | Server |{headings}");
        println!("|---|---|{}\n{}", "--:|".repeat(Part::all().count()), processor_rows.join("\n"));
    }
    if let Some(file) = &options.chart {
        chart::draw(file, &panels)?;
    }
    for scenario in Scenario::iter().filter(|it| chosen(it.into())) {
        match scenario {
            Scenario::Growth => growth::measure(&bench).await?,
            Scenario::Storage => storage::measure(&bench).await?,
            Scenario::Recovery => recovery::measure(&bench).await?,
            Scenario::Stuck => stuck::measure(&bench).await?,
            Scenario::Overload => overload::measure(&bench).await?,
            Scenario::Events => events::measure(&bench).await?,
            Scenario::Books => books::measure(&bench).await?,
            Scenario::Console => console::measure(&bench).await?,
            Scenario::Upgrade => upgrade::measure(&bench).await?,
        }
    }
    Ok(())
}

/// Builds payonce by itself, without the features that tests and examples switch on.
fn build(options: &Options) -> anyhow::Result<PathBuf> {
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so its figures mean nothing. Add --release.");
    }
    if !options.no_build {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--bin", "payonce"]).current_dir(env!("CARGO_MANIFEST_DIR"));
        cargo.args((!cfg!(debug_assertions)).then_some("--release"));
        ensure!(cargo.status()?.success(), "payonce did not build");
        if options.peers {
            peers::build()?;
        }
    }
    let this = std::env::current_exe()?;
    Ok(this.ancestors().nth(2).context("not in a target folder")?.join("payonce"))
}

fn print_row(workload: &Workload, contender: Contender, theirs: &[Figures], ours: &[Figures]) {
    let of = |figure: fn(&Figures) -> f64| median(theirs.iter().map(figure));
    let (rate, p50, p99) = (of(|f| f.rate), of(|f| f.p50_ms), of(|f| f.p99_ms));
    let peak = theirs.iter().filter_map(|figures| figures.peak_megabytes).reduce(f64::max);
    let peak = peak.map(|megabytes| format!("{megabytes:.0}")).unwrap_or_default();
    let ratio = match contender {
        Contender::Payonce => String::new(),
        _ => format!("{:.2}×", median(ours.iter().map(|figures| figures.rate)) / rate),
    };
    let name = workload.name;
    println!("| {name} | {contender} | {rate:.0} | {p50:.1} | {p99:.1} | {peak} | {ratio} |");
}

/// The processor's time for a request, over all rounds.
fn processor_row(workload: &Workload, contender: Contender, theirs: &[Figures]) -> Option<String> {
    let times: Option<Vec<_>> = theirs.iter().map(|figures| figures.processor.clone()).collect();
    let time = times?.into_iter().reduce(|all, one| all + one)?;
    let requests = theirs.iter().map(|figures| figures.requests).sum::<u64>() as f64;
    let cell = |part| format!(" {:.1} |", time.seconds(part) * 1e6 / requests);
    let cells: String = Part::all().map(cell).collect();
    Some(format!("| {} | {contender} |{cells}", workload.name))
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
