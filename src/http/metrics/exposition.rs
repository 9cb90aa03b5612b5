//! One scrape: the counters, and gauges that are read for it.

use std::sync::LazyLock;

use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{Counter, CounterVec, Gauge, GaugeVec, Opts, Result, TextEncoder};

use super::CHECKOUTS;
use crate::actors::Orders;
use crate::reviews::Backlog;

/// `limit` is `server.max_active_orders`. If the backlog could not be read, its gauges are left
/// out, since a zero would silence their alerts.
pub fn exposition(orders: &Orders, limit: usize, backlog: Option<Backlog>) -> Result<String> {
    LazyLock::force(&CHECKOUTS);
    let mut scrape = Scrape(prometheus::gather());
    let version = [(env!("CARGO_PKG_VERSION"), 1.0)];
    scrape.gauges("payonce_build_info", "The running version.", "version", version)?;
    let is_up = f64::from(backlog.is_some());
    scrape.gauge("payonce_database_up", "Whether this scrape could read the database.", is_up)?;
    let dropped = Counter::new("payonce_log_lines_dropped_total", "Lines that found no room.")?;
    dropped.inc_by(payonce_platform::logging::dropped_lines() as f64);
    scrape.0.extend(dropped.collect());
    scrape.actors(orders, limit)?;
    if let Some(backlog) = &backlog {
        scrape.backlog(backlog)?;
    }
    TextEncoder::new().encode_to_string(&scrape.0)
}

struct Scrape(Vec<MetricFamily>);

impl Scrape {
    fn actors(&mut self, orders: &Orders, limit: usize) -> Result<()> {
        for (name, help, value) in [
            ("payonce_active_orders", "Orders that have an actor.", orders.active()),
            ("payonce_active_orders_limit", "server.max_active_orders.", limit),
            ("payonce_shards", "Shards on which new actors start.", orders.shards.count()),
        ] {
            self.gauge(name, help, value as f64)?;
        }

        let loads = orders.shards.loads();
        let shards = || loads.iter().map(|load| (load.shard.to_string(), load));
        let actors = shards().map(|(shard, load)| (shard, load.actors as f64));
        self.gauges("payonce_shard_actors", "Actors on a shard.", "shard", actors)?;
        let queued = shards().map(|(shard, load)| (shard, load.queued as f64));
        self.gauges("payonce_shard_queued", "Messages waiting on a shard.", "shard", queued)?;
        let busy = Opts::new("payonce_shard_busy_seconds_total", "Time a shard has worked.");
        let busy = CounterVec::new(busy, &["shard"])?;
        for (shard, load) in shards() {
            busy.with_label_values(&[shard]).inc_by(load.busy_seconds);
        }
        self.0.extend(busy.collect());
        Ok(())
    }

    fn backlog(&mut self, backlog: &Backlog) -> Result<()> {
        let Backlog { open, disputes, .. } = backlog;
        for (name, help, count) in [
            ("payonce_payments_open", "Payments with work ahead.", open.payments_open),
            ("payonce_payments_unknown", "Payments of unknown outcome.", open.payments_unknown),
            ("payonce_payments_compensating", "Payments being undone.", open.payments_compensating),
            ("payonce_reviews_open", "Cases in the review queue.", backlog.reviews_open),
            ("payonce_disputes_open", "Disputes that are not decided.", disputes.disputes_open),
            ("payonce_disputes_due_soon", "Those due within 3 days.", disputes.disputes_due_soon),
        ] {
            self.gauge(name, help, count as f64)?;
        }
        let (overdue, age) = (open.overdue_seconds, backlog.outbox_oldest_seconds);
        self.gauge("payonce_work_overdue_seconds", "How late the most overdue work is.", overdue)?;
        self.gauge("payonce_outbox_oldest_seconds", "Age of the oldest undelivered event.", age)?;
        let cases = backlog.payment_reviews.iter().map(|(reason, &cases)| (reason, cases as f64));
        self.gauges("payonce_payment_reviews", "Payments in review, by reason.", "reason", cases)
    }

    fn gauge(&mut self, name: &str, help: &str, value: f64) -> Result<()> {
        let gauge = Gauge::new(name, help)?;
        gauge.set(value);
        self.0.extend(gauge.collect());
        Ok(())
    }

    fn gauges(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (impl AsRef<str>, f64)>,
    ) -> Result<()> {
        let gauges = GaugeVec::new(Opts::new(name, help), &[label])?;
        for (of, value) in values {
            gauges.with_label_values(&[of.as_ref()]).set(value);
        }
        self.0.extend(gauges.collect());
        Ok(())
    }
}
