//! What a pruned payment costs, and what becomes of the rest of its space.

use super::*;

const PAYMENTS: usize = 1500;

/// Of all tables, with their indexes.
async fn bytes(world: &World, tables: &str) -> i64 {
    let sizes = format!(
        "select sum(pg_total_relation_size(relid))::bigint from pg_stat_user_tables where relname ~ '{tables}'"
    );
    world.database.value(&sizes).await
}

#[tokio::test]
async fn a_pruned_payment_takes_at_most_250_bytes() {
    const OTHERS: &str = "^(?!pruned_)";
    let world = world("").await;
    world.database.execute("vacuum full").await;
    let empty = bytes(&world, OTHERS).await;
    let paid = pay_many(&world.gateway, "order", PAYMENTS).await;
    stream::iter(&paid).for_each_concurrent(32, |it| books::list(&world, it, json!({}))).await;
    world.database.execute(&format!("update order_journal set at = '{DAY} 12:00Z'")).await;
    run(&command(&world, &format!("settle --to {DAY}")), 0).await;
    assert_eq!(world.database.count("provider_transactions").await, PAYMENTS as i64);
    assert_eq!(prune(&world).await, format!("pruned {PAYMENTS} orders\n"));

    world.database.execute("delete from calls_in_flight").await;
    world.database.execute("vacuum full").await;
    let each = bytes(&world, "^pruned_").await / PAYMENTS as i64;
    // The books' small tables now have their first pages, which no payment should pay for.
    let elsewhere = bytes(&world, OTHERS).await - empty;
    assert!(elsewhere <= 16 * 8192, "{elsewhere}");
    println!("a pruned payment takes {each} bytes, and all other tables grew by {elsewhere}");
    assert!(each <= 250, "{each}");
}

/// On a PostgreSQL of its own, where no other test's transaction holds back the vacuum.
#[tokio::test]
async fn new_orders_take_the_space_of_pruned_ones() {
    const ORDERS: &str = "^(order_journal|payment_attempts)$";
    let world = World::setup().private_postgres().config("books.daily = false").start().await;
    pay_many(&world.gateway, "old", PAYMENTS).await;
    let first = bytes(&world, ORDERS).await;
    close_day(&world, DAY).await;
    prune(&world).await;

    let before = bytes(&world, ORDERS).await;
    pay_many(&world.gateway, "new", PAYMENTS).await;
    let grown = bytes(&world, ORDERS).await - before;
    println!("{PAYMENTS} orders took {first} bytes, and as many after a prune took {grown} more");
    assert!(grown < first / 2, "{grown} of {first}");
}
