//! The simulator's proofs rest on its model of the store, so the model is held to the real one.

mod moves;

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use payonce::store::{Commit, Duty, OrderRef, Store, Write};
use payonce_core::{Change, MerchantName, Order, OrderId, PaymentId, Time};
use payonce_simulator::store::ModelStore;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use uuid::Uuid;

use crate::harness::Database;
use moves::Writer;

/// The last two are one order.
const ORDERS: [&str; 3] =
    ["주문-1", "6f9619ff-8b86-4011-b42d-00c04fc964ff", "6F9619FF-8B86-4011-B42D-00C04FC964FF"];

#[tokio::test]
async fn the_model_store_and_postgresql_agree_on_every_write_and_read() {
    let database = Database::shared().await;
    let store = Store::new(&serde_json::from_value(json!({"url": database.url})).unwrap()).unwrap();
    store.migrate().await.unwrap();

    let mut verdicts = HashSet::new();
    for seed in 0..24 {
        let mut rng = StdRng::seed_from_u64(seed);
        let merchant: MerchantName = format!("seed-{seed}").as_str().into();
        let mut model = ModelStore::default();
        let mut writers = [0, 0, 1, 2].map(|id| Writer::new(OrderId::parse(ORDERS[id]).unwrap()));

        for step in 0..120 {
            let writer = &mut writers[rng.random_range(0..4)];
            let Some((order, change)) = writer.next_write(&mut rng, step) else { continue };
            let token = Uuid::from_u128(rng.random());
            // A write whose reply was lost is sent again.
            for _ in 0..if rng.random_ratio(1, 8) { 2 } else { 1 } {
                let modelled = model.commit(&order, &change, token);
                let real = store.commit(write(&merchant, &order, &change, token)).await;
                let agree = matches!(
                    (modelled, &real),
                    (Ok(Commit::Won), Ok(Commit::Won))
                        | (Ok(Commit::Lost), Ok(Commit::Lost))
                        | (Err(_), Err(_))
                );
                assert!(agree, "seed {seed}, step {step}: {modelled:?}, but really {real:?}");
                verdicts.insert(match modelled {
                    Ok(Commit::Won) => "won",
                    Ok(Commit::Lost) if model.load(&order.id).version < order.version => {
                        "key taken"
                    }
                    Ok(Commit::Lost) => "version taken",
                    Err(constraint) => constraint,
                });
            }

            let stored = store.order(&merchant, &order.id).await.unwrap();
            assert_eq!(model.load(&order.id), stored, "seed {seed}, step {step}");
            let due_at = due_at(&store, &merchant, &order.id).await;
            assert_eq!(model.due_at(&order.id), due_at, "seed {seed}, step {step}");
            writer.copy = stored;
        }
    }
    let all = [
        "won",
        "version taken",
        "key taken",
        "one_live_attempt_per_order",
        "capture_within_amount",
        "refunds_within_capture",
    ];
    assert_eq!(verdicts, all.into());
}

fn write(merchant: &MerchantName, order: &Order, change: &Change, token: Uuid) -> Write {
    let at = OrderRef { merchant: merchant.clone(), key: order.id.key() };
    Write { at, order: Arc::new(order.clone()), change: Arc::new(change.clone()), token }
}

async fn due_at(store: &Store, merchant: &str, id: &OrderId) -> Option<Time> {
    let (from, to) =
        ((Timestamp::UNIX_EPOCH, PaymentId::default()), Time(4_000_000_000_000).into());
    let mut due = Vec::new();
    for duty in [Duty::Polling, Duty::Compensation] {
        for (lane, _) in store.due_lanes(duty, from.0, to).await.unwrap() {
            if *lane.merchant == *merchant {
                due.extend(store.due_orders(&lane, from, to, 1000).await.unwrap());
            }
        }
    }
    due.iter().filter(|due| due.id.key() == id.key()).map(|due| due.place.0.into()).min()
}
