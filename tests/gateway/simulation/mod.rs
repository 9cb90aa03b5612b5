//! The simulator's proofs rest on its model of the store, so the model is held to the real one.

mod moves;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use payonce::store::prune::{self, PruneRow};
use payonce::store::{Channel, Commit, Duty, OrderRef, Store, Write, events};
use payonce_core::{Change, Json, MerchantName, Order, OrderId, OrderKey, Time};
use payonce_simulator::store::ModelStore;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use tokio::runtime::Handle;
use tokio_postgres::{Client, Statement};
use uuid::Uuid;

use crate::harness::Database;
use moves::{NAME, Writer};

/// The last two are one order.
const ORDERS: [&str; 3] =
    ["주문-1", "6f9619ff-8b86-4011-b42d-00c04fc964ff", "6F9619FF-8B86-4011-B42D-00C04FC964FF"];

/// Longer than a supervisor's lease, so that each step finds all that is due.
const STEP_MS: i64 = 2001;

const EVENTS: &str = "SELECT * FROM event_page($1, 0, '', 0, 9223372036854775807, 10000)
    WHERE order_key = $2 ORDER BY sequence";
const ROWS_AS_TEXT: &str = "SELECT text FROM (
    SELECT merchant, order_key, it::text AS text FROM order_journal AS it
    UNION ALL SELECT merchant, order_key, it::text FROM payment_attempts AS it
    UNION ALL SELECT merchant, order_key, it::text FROM refunds AS it
    UNION ALL SELECT merchant, order_key, it::text FROM orders AS it
    ) AS rows WHERE merchant = $1 AND order_key = $2";

/// One merchant's rows, in both stores.
struct Pair<'a> {
    merchant: MerchantName,
    model: ModelStore,
    store: &'a Store,
    channel: &'a Channel,
    session: &'a Client,
    events: &'a Statement,
    rows_as_text: &'a Statement,
}

#[tokio::test]
async fn the_model_store_and_postgresql_agree_on_every_write_and_read() {
    let database = Database::shared().await;
    let store = Store::new(&serde_json::from_value(json!({"url": database.url})).unwrap()).unwrap();
    store.migrate().await.unwrap();
    let channel = store.open_channel(0, &Handle::current()).unwrap();
    let session = database.connect().await;
    session.batch_execute("SET bytea_output = escape").await.unwrap();
    let events = &session.prepare(EVENTS).await.unwrap();
    let rows_as_text = &session.prepare(ROWS_AS_TEXT).await.unwrap();

    let mut verdicts = HashSet::new();
    for seed in 0..24 {
        let mut rng = StdRng::seed_from_u64(seed);
        let (merchant, model) = (format!("seed-{seed}").as_str().into(), ModelStore::default());
        let mut pair = Pair {
            merchant,
            model,
            store: &store,
            channel: &channel,
            session: &session,
            events,
            rows_as_text,
        };
        let mut writers = [0, 0, 1, 2].map(|id| Writer::new(OrderId::parse(ORDERS[id]).unwrap()));

        for step in 0..120 {
            let (writer, at) =
                (&mut writers[rng.random_range(0..4)], format!("seed {seed}, step {step}"));
            let now = Time(1_800_000_000_000 + step * STEP_MS);
            if writer.copy.after_pruning().is_some() && rng.random_ratio(1, 6) {
                verdicts.insert(pair.prune(&writer.copy, now, &at).await);
            } else if let Some((order, change)) = writer.next_write(&mut rng, now) {
                let token = Uuid::from_u128(rng.random());
                // A write whose reply was lost is sent again.
                for _ in 0..if rng.random_ratio(1, 8) { 2 } else { 1 } {
                    verdicts.insert(pair.commit(&order, &change, token, &at).await);
                }
            } else {
                continue;
            }
            writer.copy = pair.read(&writer.copy.id, &at).await;
            pair.take_due_work(now, &at).await;
        }
    }
    let all = [
        "won",
        "erased",
        "version taken",
        "key taken",
        "version pruned",
        "key pruned",
        "order closed",
        "prune won",
        "prune lost",
        "one_live_attempt_per_order",
        "capture_within_amount",
        "refunds_within_capture",
    ];
    assert_eq!(verdicts, all.into());
}

impl Pair<'_> {
    async fn commit(
        &mut self,
        order: &Order,
        change: &Change,
        token: Uuid,
        at: &str,
    ) -> &'static str {
        let guard = self.model.guard_against(order, change.key.as_ref());
        let modelled = self.model.commit(order, change, token);
        let write = Write {
            at: OrderRef { merchant: self.merchant.clone(), key: order.id.key() },
            order: Arc::new(order.clone()),
            change: Arc::new(change.clone()),
            token,
        };
        let real = self.channel.commit(write).await;
        assert_eq!(
            modelled.ok(),
            real.as_ref().ok().copied(),
            "{at}: {guard:?}, {modelled:?}, {real:?}"
        );
        modelled.err().or(guard).unwrap_or(if change.erases { "erased" } else { "won" })
    }

    async fn prune(&mut self, copy: &Order, now: Time, at: &str) -> &'static str {
        let has_won = self.model.prune(copy) == Some(Commit::Won);
        let row = PruneRow::of(copy, now.into()).unwrap();
        let pruned = prune::prune(self.session, &self.merchant, &[&row]).await.unwrap();
        assert_eq!(usize::from(has_won), pruned, "{at}");
        if has_won { "prune won" } else { "prune lost" }
    }

    /// Compares the order, its events, and how many copies of its details are stored.
    async fn read(&mut self, id: &OrderId, at: &str) -> Order {
        let (merchant, key) = (&*self.merchant, id.key());
        let stored = self.store.order(&self.merchant, id).await.unwrap();
        assert_eq!(self.model.load(id), stored, "{at}");

        let rows = self.session.query(self.events, &[&merchant, &key.as_str()]).await.unwrap();
        let changes: Vec<_> = rows.iter().map(|row| (merchant, row)).collect();
        let rendered = events::render(&self.store.general, &changes, usize::MAX).await.unwrap();
        let rendered: Option<Vec<Json>> = rendered.into_iter().flatten().collect();
        assert_eq!(Some(self.model.events(id)), rendered, "{at}");

        let rows =
            self.session.query(self.rows_as_text, &[&merchant, &key.as_str()]).await.unwrap();
        let copies = rows.iter().map(|row| row.get::<_, &str>(0).matches(NAME).count());
        assert_eq!(self.model.copies_of(NAME, id), copies.sum::<usize>(), "{at}");
        stored
    }

    /// A supervisor must get the orders that the model has due, and no others.
    async fn take_due_work(&self, now: Time, at: &str) {
        let ids = ORDERS.map(|id| OrderId::parse(id).unwrap());
        let is_due = |id: &&OrderId| self.model.due_at(id).is_some_and(|due_at| due_at <= now);
        let modelled: BTreeSet<OrderKey> = ids.iter().filter(is_due).map(OrderId::key).collect();

        let (store, now, mut taken) = (self.store, Timestamp::from(now), BTreeSet::new());
        store.schedule_calls_in_flight(now).await.unwrap();
        for duty in [Duty::Polling, Duty::Compensation] {
            for (lane, since) in store.due_lanes(duty, Timestamp::UNIX_EPOCH, now).await.unwrap() {
                if lane.merchant == self.merchant {
                    let due = store.take_due_orders(&lane, since, now, 1000).await.unwrap();
                    taken.extend(due.iter().map(|due| due.id.key()));
                }
            }
        }
        assert_eq!(modelled, taken, "{at}");
    }
}
