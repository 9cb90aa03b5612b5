//! Delivery to a webhook: at the full checkout rate, at half of it, and from a backlog.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use actix_web::web::{self, Bytes, Data};
use actix_web::{App, HttpResponse, HttpServer};
use anyhow::{Context, ensure};
use hdrhistogram::Histogram;
use jiff::Timestamp;
use payonce_testkit::rig::Server;
use serde::Deserialize;

use crate::stage::{Bench, Stage, peak_megabytes};
use crate::turn::Contender;
use crate::{median, workloads};

pub const NAME: &str = "events";

const EVENTS_PER_COMMIT: u64 = 250;
/// Without a new event for this long, the relay has stopped.
const PATIENCE: Duration = Duration::from_secs(30);

/// Milliseconds from each event's timestamp, which is taken just before its commit, to its arrival.
type Delays = Data<Mutex<Histogram<u64>>>;

pub async fn measure(bench: &Bench<'_>) -> anyhow::Result<()> {
    let (mut baseline, mut full, mut half) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..bench.options.rounds {
        baseline.push(bench.turn(&workloads::NEW_ORDERS, Contender::Baseline).await?.rate);
        let webhook = Webhook::set(bench).await?;
        let gateway = webhook.stage.rig.gateway().await?;
        let at_full = webhook.at_full_rate(&gateway).await?;
        half.push(webhook.at_rate(&gateway, at_full.rate / 2.0).await?);
        full.push(at_full);
        drop(gateway);
        webhook.receiver.stop(false).await;
    }
    let webhook = Webhook::set(bench).await?;
    let (seconds, peak) = webhook.drain_backlog().await?;
    webhook.receiver.stop(false).await;

    println!("\n| With a webhook | Checkouts/s | Event delay p50 ms | p99 ms | Longest ms |");
    println!("|---|--:|--:|--:|--:|");
    for (name, runs) in [("full load", &full), ("half load", &half)] {
        let of = |figure: fn(&Run) -> f64| median(runs.iter().map(figure));
        let (rate, p50, p99) = (of(|it| it.rate), of(|it| it.p50), of(|it| it.p99));
        println!("| {name} | {rate:.0} | {p50:.0} | {p99:.0} | {:.0} |", of(|it| it.longest));
    }
    let ratio = median(full.iter().map(|run| run.rate)) / median(baseline.into_iter());
    let lag = median(full.iter().map(|run| run.longest)) / 1e3;
    let verdict = if lag < 1.0 { "kept up" } else { "DID NOT keep up" };
    println!("\nFull load is {ratio:.2}× the baseline without delivery, and the relay {verdict}.");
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
    receiver: actix_web::dev::ServerHandle,
    delays: Delays,
}

impl<'a> Webhook<'a> {
    async fn set(bench: &'a Bench<'a>) -> anyhow::Result<Self> {
        let delays: Delays = Data::new(Mutex::new(Histogram::new(3)?));
        let shared = delays.clone();
        let app = move || App::new().app_data(shared.clone()).default_service(web::to(receive));
        let receiver = HttpServer::new(app).workers(1).disable_signals().bind("127.0.0.1:0")?;
        let (address, running) = (receiver.addrs()[0], receiver.run());
        let receiver = running.handle();
        actix_web::rt::spawn(running);

        let stage = bench.stage().await?;
        stage.configure(&format!(
            "[[merchants.plain.webhooks]]\nurl = 'http://{address}'\nsecret = 'whsec_{{secret}}'"
        ))?;
        Ok(Self { stage, receiver, delays })
    }

    async fn at_full_rate(&self, gateway: &Server) -> anyhow::Result<Run> {
        self.finish(self.stage.checkout_rate(gateway)?, 0).await
    }

    /// wrk cannot keep to a schedule, and the storm can.
    async fn at_rate(&self, gateway: &Server, rate: f64) -> anyhow::Result<Run> {
        let (earlier, rate) = (self.committed().await?, rate.ceil() as u64);
        let (rig, began) = (&self.stage.rig, Timestamp::now());
        let storm = rig
            .payonce
            .command(&["storm", "--url", &gateway.url, "--sandbox-url", &rig.sandbox.url])
            .args(["--key", &rig.key("plain"), "--clicks=1", &format!("--rate={rate}")])
            .arg(format!("--orders={}", rate * self.stage.bench.options.seconds))
            .output()?;
        ensure!(storm.status.success(), "{}", String::from_utf8_lossy(&storm.stdout));
        let sql = "select (count(*) / extract(epoch from max(at) - min(at)))::float8 \
                   from order_journal where events is not null and at >= $1";
        self.finish(self.stage.database.query_one(sql, &[&began]).await?.get(0), earlier).await
    }

    /// Returns the seconds that it took, and the gateway's peak memory.
    async fn drain_backlog(&self) -> anyhow::Result<(f64, Option<f64>)> {
        // The first start registers the webhook, whose lease ends with it.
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

    /// Waits for the run's events, and leaves the receiver's count at zero for the next.
    async fn finish(&self, rate: f64, earlier: u64) -> anyhow::Result<Run> {
        self.stage.await_rest().await?;
        self.await_arrivals(self.committed().await? - earlier).await?;
        let mut delays = self.delays.lock().ok().context("the receiver panicked")?;
        let [p50, p99, longest] = [0.5, 0.99, 1.0].map(|it| delays.value_at_quantile(it) as f64);
        delays.reset();
        eprintln!("  {NAME}: {rate:.0} a second, and the longest delay was {longest} ms");
        Ok(Run { rate, p50, p99, longest })
    }

    async fn committed(&self) -> anyhow::Result<u64> {
        let sql = "select coalesce(sum(cardinality(events)), 0) from order_journal";
        Ok(self.stage.database.query_one(sql, &[]).await?.get::<_, i64>(0).try_into()?)
    }

    async fn await_arrivals(&self, expected: u64) -> anyhow::Result<()> {
        let (mut arrived, mut last_arrival) = (0, Instant::now());
        while arrived < expected && last_arrival.elapsed() < PATIENCE {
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
