use super::{NOON, Report, pay, world};

#[tokio::test]
async fn every_table_has_a_replica_identity() {
    let world = world("").await;
    let lacking = "select coalesce(array_agg(relname::text order by relname), '{}') from pg_class
        where relkind = 'r' and relnamespace = 'public'::regnamespace
            and pg_get_replica_identity_index(oid) is null";
    assert_eq!(world.database.value::<Vec<String>>(lacking).await, super::NONE);
}

#[tokio::test]
async fn the_books_are_kept_while_all_tables_are_published() {
    let world = world("").await;
    world.database.execute("create publication everything for all tables").await;
    pay(&world, "order-1").await.at(&world, NOON).await;
    Report::of(&world, "reconcile --to 2026-03-01").await.exits(0);
    let settled = Report::of(&world, "settle --to 2026-03-01").await.exits(0);
    assert_eq!(settled.rows("order_id status"), ["order-1 closed"]);
}
