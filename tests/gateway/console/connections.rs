//! How many database connections a process opens, and which of them commit.

use std::cell::Cell;

use serde_json::json;

use super::{during_a_storm, more_is_paid};
use crate::harness::payments::pay;
use crate::harness::{Database, World};

const SESSIONS: &str = "SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'payonce'";

/// From now on, each journal row says which session wrote it.
async fn note_writers(database: &Database) {
    let note = "ALTER TABLE order_journal ADD writer integer DEFAULT pg_backend_pid()";
    database.execute(note).await;
}

async fn writers(database: &Database) -> i64 {
    database.value("SELECT count(DISTINCT writer) FROM order_journal").await
}

#[tokio::test]
async fn each_shard_commits_on_its_own_connections_up_to_max_writers() {
    for (shards, max_writers, expected) in [(1, 8, 1), (6, 8, 6), (6, 3, 3)] {
        let config = format!("actors.shards = {shards}\ndatabase.max_writers = {max_writers}");
        let World { gateway, database, .. } = &World::with(&config).await;
        note_writers(database).await;
        // One at a time, so that no shard needs a second connection.
        for number in 0..12 {
            pay(gateway, &format!("o{number}")).await;
        }
        assert_eq!(writers(database).await, expected, "{config}");
    }
}

#[tokio::test]
async fn connections_stay_within_their_bound_while_the_shards_go_from_1_to_64() {
    const POOL_SIZE: i64 = 2;
    const MAX_WRITERS: i64 = 5;
    let config = format!(
        "actors.shards = 1\ndatabase = {{ pool_size = {POOL_SIZE}, max_writers = {MAX_WRITERS} }}"
    );
    let World { gateway, sandbox, database, .. } = &World::with(&config).await;
    note_writers(database).await;
    let (session, shards) = (database.connect().await, Cell::new(1));
    let watch = async {
        loop {
            let open: i64 = session.query_one(SESSIONS, &[]).await.unwrap().get(0);
            let bound = POOL_SIZE + 1 + 4 * shards.get().min(MAX_WRITERS);
            assert!(open <= bound, "{open} connections with {} shards", shards.get());
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    let storm = during_a_storm(gateway.address, sandbox, async {
        for count in [2, 4, 16, 64] {
            shards.set(count);
            gateway.admin("PUT", "/admin/shards").json(json!({"count": count})).await.expect(200);
            more_is_paid(sandbox).await;
        }
        // Enough for every shard to have had an order.
        for _ in 0..5 {
            more_is_paid(sandbox).await;
        }
    });
    tokio::select! {
        retries = storm => assert_eq!(retries, [].into()),
        () = watch => {}
    }
    assert!((MAX_WRITERS..=4 * MAX_WRITERS).contains(&writers(database).await));
}
