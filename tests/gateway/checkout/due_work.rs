//! How supervisors come by the work that a killed process left.

use super::killed_with_charges;
use crate::harness::payments::*;
use crate::harness::*;

const BACKLOG: usize = 600;
const COMPLETED: &str = "payment_attempts WHERE saga_state = 'COMPLETED'";

/// Two processes, each with a part of a backlog whose look-ups hang. The table `takes` has a row for
/// each time that one of them took an order.
async fn two_at_a_backlog() -> (World, Gateway) {
    let mut world = killed_with_charges(BACKLOG).await;
    let not_due = "payment_attempts WHERE due_at > now()";
    until("all are due", async || world.database.count(not_due).await == 0).await;
    // Hidden until both processes run.
    let hide = "DELETE FROM calls_in_flight; UPDATE payment_attempts SET wake_at = NULL";
    world.database.execute(hide).await;
    let note_takes = "
        CREATE TABLE takes (order_key text, process text);
        CREATE FUNCTION note_take() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO takes VALUES (new.order_key, current_setting('application_name'));
            RETURN NULL;
        END $$;
        CREATE TRIGGER note_take AFTER UPDATE ON payment_attempts FOR EACH ROW
            WHEN (new.wake_at > old.wake_at AND new.record = old.record) EXECUTE FUNCTION note_take()";
    world.database.execute(note_takes).await;

    let url = world.database.url.clone();
    world.reconfigure(&format!("database.url = '{url}?application_name=first'"));
    world.gateway.restart().await;
    world.reconfigure(&format!("database.url = '{url}?application_name=second'"));
    let second = world.another_gateway().await;
    keep_failing(&world.sandbox, "lookup", "hang").await;
    world.database.execute("UPDATE payment_attempts SET wake_at = now()").await;
    let takers = "(SELECT DISTINCT process FROM takes) AS it";
    until("both have taken work", async || world.database.count(takers).await == 2).await;
    (world, second)
}

async fn assert_all_complete(world: &World, orders: usize) {
    until("all are completed", async || world.database.count(COMPLETED).await == orders as i64)
        .await;
    let ledger = world.sandbox.summary().await;
    assert_eq!(
        (ledger.calls.authorize as usize, ledger.captured),
        (orders, orders as u64 * AMOUNT)
    );
}

#[tokio::test]
async fn two_processes_share_a_backlog_and_do_not_each_load_all_of_it() {
    let (world, _second) = two_at_a_backlog().await;
    end_faults(&world.sandbox).await;
    assert_all_complete(&world, BACKLOG).await;

    // An order is taken again if its process is slow enough to outlast the lease.
    let takes = world.database.count("takes").await as usize;
    let look_ups = world.sandbox.summary().await.calls.lookup as usize;
    for count in [takes, look_ups] {
        assert!((BACKLOG..BACKLOG * 3 / 2).contains(&count), "{takes} takes, {look_ups} look-ups");
    }
}

#[tokio::test]
async fn what_a_killed_process_had_taken_is_finished_by_the_other() {
    let (world, mut second) = two_at_a_backlog().await;
    second.kill();
    assert_eq!(world.database.count(COMPLETED).await, 0);
    end_faults(&world.sandbox).await;
    assert_all_complete(&world, BACKLOG).await;
}

#[tokio::test]
async fn a_locked_payment_holds_up_no_other_call_in_flight_and_is_not_forgotten() {
    let mut world = killed_with_charges(20).await;
    let as_one_batch = "
        WITH lists AS (DELETE FROM calls_in_flight RETURNING *)
        INSERT INTO calls_in_flight
        SELECT min(look_at), gen_random_uuid(), merchant, array_agg(payment)
        FROM lists, unnest(payment_ids) AS payment GROUP BY merchant";
    world.database.execute(as_one_batch).await;
    let locker = world.database.connect().await;
    let lock = "BEGIN; SELECT FROM payment_attempts WHERE order_key = 'o7' FOR UPDATE";
    locker.batch_execute(lock).await.unwrap();

    world.gateway.restart().await;
    until("the others are completed", async || world.database.count(COMPLETED).await == 19).await;
    assert_eq!(world.gateway.get("/orders/o7").await["status"], "IN_PROGRESS");

    locker.batch_execute("ROLLBACK").await.unwrap();
    assert_all_complete(&world, 20).await;
    until("no list is left", async || world.database.count("calls_in_flight").await == 0).await;
}
