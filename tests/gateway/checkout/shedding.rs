//! More orders than the database can commit.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::time::sleep;
use uuid::Uuid;

use crate::harness::*;

/// What every commit takes at the least.
const COMMIT: Duration = Duration::from_millis(500);
/// Well above the 512 waiting changes that a shard always accepts.
const BUYERS: u32 = 1000;
/// Fewer than the 32 orders in progress that a merchant is always allowed.
const QUIET_ORDERS: usize = 20;

#[tokio::test]
async fn a_flood_is_refused_without_waiting_for_the_database_and_a_quiet_merchant_is_served() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let World { gateway, sandbox, database, .. } = &World::with("actors.shards = 1").await;
    let slow_down = format!(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM pg_sleep({}); RETURN NULL; END $$;
        CREATE TRIGGER dawdle BEFORE INSERT ON order_journal EXECUTE FUNCTION dawdle()",
        COMMIT.as_secs_f64()
    );
    database.execute(&slow_down).await;

    let (paid, refused) = (Cell::new(0), RefCell::new(Vec::new()));
    let (quick_refusals, is_over) = (Cell::new(0), Cell::new(false));
    let buyer = async |number| {
        // Spread out, or a starved test would open connections long before it writes to them.
        sleep(COMMIT * number / BUYERS).await;
        while !is_over.get() {
            let (id, sent) = (Uuid::new_v4().to_string(), Instant::now());
            let answer = gateway.checkout(&id, order(&id)).await;
            if answer.status == 200 {
                paid.update(|count| count + 1);
                continue;
            }
            let answer = answer.expect_problem(429, "overloaded");
            assert!(answer.string("detail").contains("are waiting"), "{answer:?}");
            assert!(answer.header("retry-after").is_some());
            refused.borrow_mut().push(id.clone());
            if sent.elapsed() < COMMIT && quick_refusals.get() < QUIET_ORDERS {
                quick_refusals.update(|count| count + 1);
                gateway.checkout(&id, order(&id)).bearer(OTHER_KEY).await.expect(200);
            }
            sleep(COMMIT).await;
        }
    };
    let watcher = async {
        let is_enough = async || quick_refusals.get() == QUIET_ORDERS;
        until("refusals come sooner than any commit could", is_enough).await;
        is_over.set(true);
    };
    tokio::join!(join_all((0..BUYERS).map(&buyer)), watcher);

    let claimed = "(SELECT DISTINCT order_key FROM order_journal WHERE merchant = 'shop') AS it";
    assert_eq!(database.count(claimed).await as usize, paid.get());
    assert_eq!(sandbox.summary().await.calls.authorize as usize, paid.get() + QUIET_ORDERS);
    let id = refused.borrow_mut().pop().unwrap();
    gateway.checkout(&id, order(&id)).await.expect(200);
}
