//! What endpoints cost while nothing happens. `IDLE_MERCHANTS` sets their number.

use std::time::Instant;

use crate::harness::{SIGNING_SECRET, World, eventually, until};

const HEARTBEATS: i64 = 8;
/// A list of 500 endpoints alone would be eight times this.
const WAL_PER_HEARTBEAT: i64 = 1000;

#[tokio::test]
async fn idle_merchants_with_webhooks_write_almost_no_wal() {
    let merchants = std::env::var("IDLE_MERCHANTS").map_or(500, |count| count.parse().unwrap());
    let merchant = |n| {
        format!(
            "[merchants.m{n}]\nsecret_keys = ['{{key}}-{n}']\nproviders = ['main']
            webhooks = [{{ url = '{{sandbox}}/hooks/{n}', secret = '{SIGNING_SECRET}' }}]\n"
        )
    };
    let config: String = (0..merchants).map(merchant).collect();
    // A server has one WAL for all its databases.
    let World { database, .. } = &World::setup().config(&config).private_postgres().start().await;
    let held = "event_endpoints where holder is not null";
    until("every endpoint is served", async || database.count(held).await == merchants).await;

    let session = database.connect().await;
    let read = async || {
        let sql = "select alive_until::text, (pg_current_wal_insert_lsn() - '0/0')::bigint
            from relay_processes";
        let row = session.query_one(sql, &[]).await.unwrap();
        (row.get::<_, String>(0), row.get::<_, i64>(1))
    };
    // What the start left to do, such as a vacuum, spoils only the first tries.
    until("heartbeats are all that is written", async || {
        let (began, mut last) = (Instant::now(), read().await);
        let start = last.1;
        for _ in 0..HEARTBEATS {
            let next = async || Some(read().await).filter(|it| it.0 != last.0);
            last = eventually("the next heartbeat", next).await;
        }
        let written = last.1 - start;
        let rate = written as f64 / began.elapsed().as_secs_f64();
        println!("{merchants} idle merchants: {rate:.0} bytes of WAL a second");
        written < HEARTBEATS * WAL_PER_HEARTBEAT
    })
    .await;
}
