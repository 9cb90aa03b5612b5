//! Three times the orders that the gateway can take, offered whether or not it keeps up.

use std::time::Duration;

use anyhow::ensure;
use hdrhistogram::Histogram;
use payonce_testkit::rig::{Part, Server};
use strum::IntoEnumIterator;

use crate::open_loop::{Generator, MAX_SECONDS, Outcome};
use crate::stage::{Bench, Stage};
use crate::{Options, delay, median, open_files};

const TIMES_CAPACITY: f64 = 3.0;
/// Allows about 1,000 orders a second when the provider takes 100 ms.
const MAX_IN_FLIGHT: u64 = 100;
/// Past half of Linux's 28,232 local ports, connecting becomes very slow.
const MAX_CONNECTIONS: u64 = 14_000;

/// What runs out first.
#[derive(Clone, Copy, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
enum Limit {
    /// All defaults. Refusals, and the generator, take their time from the paid orders.
    Cores,
    /// It is behind a narrow link, so cores are spare.
    Database,
    Provider,
}

/// Each column's heading and decimals.
const COLUMNS: [(&str, usize); 12] = [
    ("Capacity", 0),
    ("Offered/s", 0),
    ("× capacity", 2),
    ("Paid/s", 0),
    ("% of capacity", 0),
    ("Paid p50 ms", 0),
    ("p99 ms", 0),
    ("Refused p50 ms", 0),
    ("p99 ms", 0),
    ("Generator % of cores", 0),
    ("Idle %", 0),
    ("Capacity afterwards", 0),
];

pub async fn measure(bench: &Bench<'_>) -> anyhow::Result<()> {
    let connections = open_files::fit(MAX_CONNECTIONS, open_files::CONNECTIONS_SHARE)?;
    let headings: String = COLUMNS.iter().map(|(heading, _)| format!(" {heading} |")).collect();
    println!("\n| Limit |{headings}\n|---|{}", "--:|".repeat(COLUMNS.len()));
    for limit in Limit::iter() {
        let mut rounds = Vec::new();
        for _ in 0..bench.options.rounds {
            rounds.push(overload(bench, limit, connections).await?);
        }
        let cell = |(column, (_, decimals)): (usize, &(_, usize))| {
            format!(" {:.decimals$} |", median(rounds.iter().map(|row| row[column])))
        };
        let cells: String = COLUMNS.iter().enumerate().map(cell).collect();
        println!("| {limit} |{cells}");
    }
    Ok(())
}

/// One round's row. A figure that is missing is not a number.
async fn overload(
    bench: &Bench<'_>,
    limit: Limit,
    connections: u64,
) -> anyhow::Result<[f64; COLUMNS.len()]> {
    let stage = bench.stage().await?;
    let closed_loop = limit.impose(&stage).await?;
    let gateway = stage.rig.gateway().await?;
    let capacity = capacity_of(&stage, &gateway, &closed_loop).await?;

    let generator = Generator::connect(&gateway.url, &stage.rig.key("plain"), connections).await?;
    let length = Duration::from_secs(closed_loop.seconds.min(MAX_SECONDS));
    let (before, meter) = (stage.ledger().await?, stage.meter(&gateway));
    let Outcome { paid, refused, elapsed } =
        generator.offer(TIMES_CAPACITY * capacity, length).await?;
    let processor = meter.and_then(|meter| meter.read());

    stage.await_rest().await?;
    let ledger = stage.ledger().await?;
    let charged = ledger.charged_orders - before.charged_orders;
    ensure!(ledger.double_charged_orders == 0, "an order was charged twice");
    ensure!(charged == paid.len(), "{charged} orders were charged, and {} got a 200", paid.len());

    let offered = (paid.len() + refused.len()) as f64 / length.as_secs_f64();
    let paid_rate = charged as f64 / elapsed.as_secs_f64();
    eprintln!("  overload, {limit}: {paid_rate:.0} paid a second, of {capacity:.0}");
    let percent = |part| processor.as_ref().map_or(f64::NAN, |it| 100.0 * it.share(part));
    Ok([
        capacity,
        offered,
        offered / capacity,
        paid_rate,
        100.0 * paid_rate / capacity,
        milliseconds(&paid, 0.5),
        milliseconds(&paid, 0.99),
        milliseconds(&refused, 0.5),
        milliseconds(&refused, 0.99),
        percent(Part::Load),
        percent(Part::Idle),
        capacity_of(&stage, &gateway, &closed_loop).await?,
    ])
}

impl Limit {
    /// Returns the options of a closed loop that just reaches it.
    async fn impose(self, stage: &Stage<'_>) -> anyhow::Result<Options> {
        let (options, database) = (stage.bench.options.clone(), &stage.rig.database);
        match self {
            Self::Cores => Ok(options),
            Self::Database => {
                let bytes_per_second = f64::from(options.link_kilobytes) * 1e3;
                let url = database.url_through(delay::narrow(database.address, bytes_per_second)?);
                stage.configure(&format!("database.url = '{url}'"))?;
                Ok(options)
            }
            Self::Provider => {
                stage.configure(&format!("providers.main.max_in_flight = {MAX_IN_FLIGHT}"))?;
                stage.set_provider_latency("100ms").await?;
                Ok(Options { connections: MAX_IN_FLIGHT, ..options })
            }
        }
    }
}

async fn capacity_of(
    stage: &Stage<'_>,
    gateway: &Server,
    options: &Options,
) -> anyhow::Result<f64> {
    let run = stage.load(options, &gateway.url, "new_orders", "plain")?;
    run.check(&[200])?;
    // The requests that wrk left open would take the next run's room.
    stage.await_rest().await?;
    Ok(run.rate())
}

fn milliseconds(latencies: &Histogram<u64>, quantile: f64) -> f64 {
    if latencies.is_empty() { f64::NAN } else { latencies.value_at_quantile(quantile) as f64 / 1e3 }
}
