//! Delivery to a webhook: at the full checkout rate, at half of it, and from a backlog.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use actix_web::HttpResponse;
use actix_web::web::{Bytes, Data};
use anyhow::{Context, ensure};
use hdrhistogram::Histogram;
use jiff::Timestamp;
use payonce_testkit::fakes;
use payonce_testkit::rig::Server;
use serde::Deserialize;

use crate::stage::{Bench, Stage, peak_megabytes};
use crate::turn::Contender;
use crate::{median, workloads};

const EVENTS_PER_COMMIT: u64 = 250;
/// If no event arrives for this long, we assume that the relay has stopped.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Milliseconds from each event's timestamp, which is taken just before its commit, to its arrival.
type Delays = Data<Mutex<Histogram<u64>>>;

pub async fn measure(bench: &Bench<'_>) -> anyhow::Result<()> {
    let (options, mut baseline) = (bench.options, Vec::new());
    let mut results: Vec<_> =
        options.gateways().into_iter().map(|who| (who, vec![], vec![])).collect();
    for _ in 0..options.rounds {
        if options.includes(Contender::Baseline) {
            baseline.push(bench.turn(&workloads::NEW_ORDERS, Contender::Baseline).await?.rate);
        }
        for (who, full, half) in &mut results {
            let webhook = Webhook::start(bench).await?;
            let gateway = webhook.stage.gateway(*who).await?;
            let at_full = webhook.at_full_rate(&gateway).await?;
            half.push(webhook.at_rate(&gateway, at_full.rate / 2.0).await?);
            full.push(at_full);
        }
        results.rotate_left(1);
    }
    results.sort_by_key(|(who, ..)| *who == Contender::Payonce);
    let (seconds, peak) = Webhook::start(bench).await?.drain_backlog().await?;

    println!(
        "\n| With a webhook | Server | Checkouts/s | Event delay p50 ms | p99 ms | Longest ms |"
    );
    println!("|---|---|--:|--:|--:|--:|");
    for (who, full, half) in &results {
        for (name, runs) in [("full load", full), ("half load", half)] {
            let of = |figure: fn(&Run) -> f64| median(runs.iter().map(figure));
            let (rate, p50, p99) = (of(|it| it.rate), of(|it| it.p50), of(|it| it.p99));
            let longest = of(|it| it.longest);
            println!("| {name} | {who} | {rate:.0} | {p50:.0} | {p99:.0} | {longest:.0} |");
        }
    }
    let (_, full, _) = results.last().context("no gateway ran")?;
    let lag = median(full.iter().map(|run| run.longest)) / 1e3;
    println!("\nAt full load the relay {}.", if lag < 1.0 { "kept up" } else { "DID NOT keep up" });
    if !baseline.is_empty() {
        let ratio = median(full.iter().map(|run| run.rate)) / median(baseline.into_iter());
        println!("That load is {ratio:.2}× the baseline's, which delivers nothing.");
    }
    let events = bench.options.orders;
    let peak = peak.map(|megabytes| format!(", in {megabytes:.0} MB")).unwrap_or_default();
    println!(
        "A backlog of {events} events drained at {:.0} a second{peak}.",
        events as f64 / seconds
    );
    Ok(())
}

struct Run {
    rate: f64,
    p50: f64,
    p99: f64,
    longest: f64,
}

/// A stage whose merchant has a webhook.
struct Webhook<'a> {
    stage: Stage<'a>,
    _receiver: fakes::server::Server,
    delays: Delays,
}

impl<'a> Webhook<'a> {
    async fn start(bench: &'a Bench<'a>) -> anyhow::Result<Self> {
        let delays: Delays = Data::new(Mutex::new(Histogram::new(3)?));
        let receiver = fakes::server::Server::spawn(delays.clone(), receive);
        let address = receiver.address;
        let stage = bench.stage().await?;
        stage.configure(&format!(
            "[[merchants.plain.webhooks]]\nurl = 'http://{address}'\nsecret = 'whsec_{{secret}}'"
        ))?;
        Ok(Self { stage, _receiver: receiver, delays })
    }

    async fn at_full_rate(&self, gateway: &Server) -> anyhow::Result<Run> {
        self.finish(self.stage.checkout_rate(gateway)?, 0).await
    }

    /// Uses `payonce storm`, because wrk cannot send at a fixed rate.
    async fn at_rate(&self, gateway: &Server, rate: f64) -> anyhow::Result<Run> {
        let (earlier, rate) = (self.committed_events().await?, rate.ceil() as u64);
        let (rig, began) = (&self.stage.rig, Timestamp::now());
        let storm = rig
            .payonce
            .command(&["storm", "--url", &gateway.url, "--sandbox-url", &rig.sandbox.url])
            .args(["--key", &rig.key("plain"), "--clicks=1", &format!("--rate={rate}")])
            .arg(format!("--orders={}", rate * self.stage.bench.options.seconds))
            .output()?;
        ensure!(storm.status.success(), "{}", String::from_utf8_lossy(&storm.stdout));
        let sql = "select (count(*) / extract(epoch from max(at) - min(at)))::float8 \
                   from order_journal where saga_state = 'COMPLETED' and at >= $1";
        self.finish(self.stage.database.query_one(sql, &[&began]).await?.get(0), earlier).await
    }

    /// Returns the seconds that it took, and the gateway's peak memory.
    async fn drain_backlog(&self) -> anyhow::Result<(f64, Option<f64>)> {
        // Start a gateway once to register the webhook, then delete that gateway's lease.
        drop(self.stage.rig.gateway().await?);
        self.stage.database.batch_execute("delete from relay_processes").await?;
        let (sql, events) =
            (include_str!("../sql/synthetic_events.sql"), self.stage.bench.options.orders);
        for first in (0..events).step_by(EVENTS_PER_COMMIT as usize) {
            let count = EVENTS_PER_COMMIT.min(events - first) as i32;
            self.stage.database.execute(sql, &[&"plain", &format!("{first}-"), &count]).await?;
        }
        let (gateway, began) = (self.stage.rig.gateway().await?, Instant::now());
        self.await_arrivals(events).await?;
        Ok((began.elapsed().as_secs_f64(), peak_megabytes(&gateway.process)))
    }

    /// Waits for the run's events, then resets the histogram for the next run.
    async fn finish(&self, rate: f64, earlier: u64) -> anyhow::Result<Run> {
        self.stage.await_rest().await?;
        self.await_arrivals(self.committed_events().await? - earlier).await?;
        let mut delays = self.delays.lock().ok().context("the receiver panicked")?;
        let [p50, p99, longest] = [0.5, 0.99, 1.0].map(|it| delays.value_at_quantile(it) as f64);
        delays.reset();
        eprintln!("  events: {rate:.0} a second, and the longest delay was {longest} ms");
        Ok(Run { rate, p50, p99, longest })
    }

    /// A simple checkout has one event.
    async fn committed_events(&self) -> anyhow::Result<u64> {
        Ok(self.stage.ledger().await?.charged_orders)
    }

    async fn await_arrivals(&self, expected: u64) -> anyhow::Result<()> {
        let (mut arrived, mut last_arrival) = (0, Instant::now());
        while arrived < expected && last_arrival.elapsed() < STALL_TIMEOUT {
            tokio::time::sleep(Duration::from_millis(20)).await;
            let now = self.delays.lock().map_or(0, |delays| delays.len());
            if now > arrived {
                (arrived, last_arrival) = (now, Instant::now());
            }
        }
        ensure!(arrived == expected, "{arrived} events arrived, not {expected}");
        Ok(())
    }
}

async fn receive(delays: Delays, body: Bytes) -> HttpResponse {
    #[derive(Deserialize)]
    struct Event {
        timestamp: Timestamp,
    }
    let (Ok(Event { timestamp }), Ok(mut delays)) = (serde_json::from_slice(&body), delays.lock())
    else {
        return HttpResponse::BadRequest().finish();
    };
    let delay = Timestamp::now().as_millisecond().abs_diff(timestamp.as_millisecond());
    // The histogram grows to fit any value.
    let _ = delays.record(delay);
    HttpResponse::NoContent().finish()
}
