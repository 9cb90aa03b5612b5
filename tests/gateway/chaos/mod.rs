//! The promises under faults of every kind at once. See `docs/chaos.md`.

mod audit;
mod bad_answers;
mod buyer;
mod client;
mod dashboard;
mod evidence;
mod faults;
mod forgeries;
mod histories;
mod listeners;
mod neighbours;
mod node;
mod operator;
mod personal;
mod retention;

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;

use crate::harness::{Database, PATIENCE, Sandbox};
use client::Client;
use dashboard::Dashboard;
use faults::{Havoc, KILLS};
use listeners::{Feed, Receiver};
use node::Node;
use operator::Operator;
use retention::{Retention, Stories};

/// A small run is spread over this many seconds, so that its faults meet traffic.
const SHORTEST_STORM: usize = 10;
/// A gateway that is built without optimization would spend a faster storm on timeouts.
const MOST_ORDERS_A_SECOND: usize = if cfg!(debug_assertions) { 200 } else { 1200 };
/// Orders a second while the storm waits for the faults to catch up with it.
const TRICKLE: usize = 20;
const TICKS_A_SECOND: usize = 20;
const PROGRESS_EVERY: Duration = Duration::from_secs(10);
const REPLAYS_AT_ONCE: usize = 64;

#[derive(Clone, Copy, Debug)]
struct Size {
    seed: usize,
    orders: usize,
    kills: usize,
    crashes: usize,
    prunes: usize,
}

impl Size {
    fn from_env() -> Self {
        let read = |name, default| {
            std::env::var(name).map_or(default, |text| {
                text.trim().parse().unwrap_or_else(|_| panic!("{name} must be a whole number"))
            })
        };
        Self {
            seed: read("CHAOS_SEED", 1),
            orders: read("CHAOS_ORDERS", 500),
            kills: read("CHAOS_KILLS", 4),
            crashes: read("CHAOS_CRASHES", 1),
            prunes: read("CHAOS_PRUNES", 1),
        }
    }
}

#[tokio::test]
async fn every_record_agrees_after_a_storm_of_faults() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let size = Size::from_env();
    println!("{size:?}");
    let (mut database, shop_database) = tokio::join!(Database::private(), Database::shared());
    let sandbox = Sandbox::with_shop(&shop_database).await;
    sandbox.call("POST", "/sandbox/shop/stock").json(buyer::supplies()).await.expect(200);
    let receiver = Receiver::start();
    let client = Client::default();
    let config = node::write_config(&database, &sandbox, receiver.address);
    let start = |place| Node::start(&config, &database, &client.gateways[place]);
    let mut nodes: [Node; 2] = tokio::join!(start(0), start(1)).into();

    let began = Instant::now();
    let (havoc, feed) = (Havoc::new(size, &client), Feed::default());
    let (operator, stories) = (Operator::new(&config, &database), Stories::default());
    let retention = Retention {
        size,
        client: &client,
        havoc: &havoc,
        feed: &feed,
        operator: &operator,
        stories: &stories,
        is_over: false.into(),
    };
    let dashboard = Dashboard { sandbox: &sandbox, client: &client, reversed: 0.into() };
    let story = async {
        let faults = havoc.wreak(&mut nodes, &mut database, &sandbox, &receiver);
        let faults = async {
            faults.await;
            println!("{:.0?}: the last fault is over", began.elapsed());
        };
        let ((), (), taken) = tokio::join!(storm(&retention, &dashboard), faults, retention.run());
        println!("{:.0?}: {} orders are answered", began.elapsed(), havoc.orders.get());
        come_to_rest(size, dashboard.reversed.get(), &database, &receiver, &feed).await;
        println!("{:.0?}: at rest, and every event is delivered", began.elapsed());
        taken
    };
    let progress = async {
        loop {
            tokio::time::sleep(PROGRESS_EVERY).await;
            let (orders, kills) = (havoc.orders.get(), havoc.struck.borrow().get(KILLS).copied());
            let (kills, events) = (kills.unwrap_or(0), receiver.heard.count());
            println!("{:.0?}: {orders} orders, {kills} kills, {events} webhooks", began.elapsed());
        }
    };
    let taken = tokio::select! {
        taken = story => taken,
        never = feed.follow(&client) => never,
        never = progress => never,
    };
    let mut stories = Vec::from_iter(stories.ended.take().into_values().chain(taken));
    let replay = |story| buyer::replay(&client, story);
    stream::iter(&mut stories).for_each_concurrent(REPLAYS_AT_ONCE, replay).await;

    let (cases, mut violations) =
        evidence::gather(stories, &database, &operator.export, &sandbox, &receiver, &feed).await;
    violations
        .extend(nodes.iter_mut().flat_map(Node::complaints).chain(operator.complaints.take()));
    let broken: Vec<_> = cases.iter().filter(|(_, case)| !audit::judge(case).is_empty()).collect();
    violations.extend(broken.iter().map(|(id, case)| format!("{id}: {:?}", audit::judge(case))));

    println!("faults: {:#?}", havoc.struck.borrow());
    println!("answers: {:#?}", client.tally.borrow());
    println!("records: {:#?}", evidence::totals(cases.values()));
    println!("webhooks that came again: {}", receiver.repeats());
    println!("{:.0?}: {} violations", began.elapsed(), violations.len());
    let first = &violations[..violations.len().min(20)];
    assert!(first.is_empty(), "{size:?}: {first:#?}\nthe first order: {:#?}", broken.first());
    println!("forged records that the audit caught: {}", forgeries::try_all(cases.values()));
}

/// Starts orders until there are enough of them and the last fault and the last prune are over.
async fn storm(retention: &Retention<'_>, dashboard: &Dashboard<'_>) {
    let &Retention { size, havoc, stories, ref is_over, .. } = retention;
    let rate = (size.orders / SHORTEST_STORM).clamp(TRICKLE, MOST_ORDERS_A_SECOND);
    let mut ticks = tokio::time::interval(Duration::from_secs(1) / TICKS_A_SECOND as u32);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut playing = FuturesUnordered::new();
    let play = async |number| {
        let story = buyer::play(dashboard, size.seed, number).await;
        stories.playing.borrow_mut().remove(&number);
        stories.ended.borrow_mut().insert(number, story);
    };
    while havoc.orders.get() < size.orders || !havoc.is_over() || !is_over.get() {
        tokio::select! {
            Some(()) = playing.next() => {}
            _ = ticks.tick() => {
                let pace = if havoc.is_behind() { TRICKLE } else { rate };
                let room = (3 * rate).saturating_sub(playing.len());
                for _ in 0..(pace / TICKS_A_SECOND).min(room) {
                    let number = havoc.orders.replace(havoc.orders.get() + 1);
                    stories.playing.borrow_mut().insert(number, Timestamp::now());
                    playing.push(play(number));
                }
            }
        }
    }
    playing.count().await;
}

/// Only watches: nothing here prods a gateway.
async fn come_to_rest(
    size: Size,
    polled_cases: i64,
    database: &Database,
    receiver: &Receiver,
    feed: &Feed,
) {
    let deadline = Instant::now() + PATIENCE + Duration::from_millis(size.orders as u64);
    loop {
        let open = database.count("payment_attempts WHERE due_at IS NOT NULL").await;
        let cases = "payment_attempts WHERE due_at IS NOT NULL AND review_id IS NOT NULL";
        let is_at_rest = open == polled_cases && database.count(cases).await == polled_cases;
        let events = "SELECT coalesce(sum(length(event_types)), 0)
            + (SELECT coalesce(sum(sequence), 0) FROM pruned_orders) FROM order_journal";
        let events = database.value::<i64>(events).await as usize;
        let heard = receiver.heard.count().min(feed.heard.count());
        // After the deadline, the audit names what is stuck or missing.
        if (is_at_rest && heard >= events) || Instant::now() > deadline {
            return;
        }
        tokio::time::sleep(Duration::from_millis(200 + size.orders as u64 / 100)).await;
    }
}

/// Where a gateway listens; `None` while it is dead.
type Address = Cell<Option<SocketAddr>>;

/// The sandbox's faults, with a late authorization that comes just after the gateways' timeout.
fn sandbox_faults(rules: &[serde_json::Value]) -> serde_json::Value {
    json!({"late": "2500ms", "rules": rules})
}
