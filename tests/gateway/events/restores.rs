//! Readers of the journal miss nothing when the database is restored or moved.

use std::process::Command;

use super::feed::Reader;
use super::receiver::Receiver;
use super::{all_delivered, committed};
use crate::harness::payments::pay;
use crate::harness::{Database, Process, World, order, until};

/// Pays an order, and expects it to be the feed's next event.
async fn pay_and_read(world: &World, reader: &mut Reader, id: &str) {
    let is_paid = async || world.gateway.checkout(id, order(id)).await.status == 200;
    until("the order is paid", is_paid).await;
    reader.events.clear();
    until(&format!("the feed has {id}"), async || {
        // It answers 503 until its connections to the earlier server are gone.
        if world.gateway.get("/events").await.status == 200 {
            reader.read(&world.gateway, 10).await;
        }
        !reader.events.is_empty()
    })
    .await;
    assert_eq!(reader.events.iter().map(|it| &it["orderId"]).collect::<Vec<_>>(), [id]);
}

async fn restart_on(world: &mut World, url: &str) {
    world.reconfigure(&format!("database.url = '{url}'"));
    world.gateway.restart().await;
}

#[tokio::test]
async fn a_cursor_from_after_the_backup_goes_on_in_each_restored_cluster() {
    let (mut world, mut reader) = (World::start().await, Reader::default());
    pay_and_read(&world, &mut reader, "in-the-backup").await;
    let copies =
        [world.database.copy_to_new_cluster().await, world.database.copy_to_new_cluster().await];
    world.database.age().await;
    pay_and_read(&world, &mut reader, "lost").await;

    for (copy, id) in copies.iter().zip(["after-one-restore", "after-another"]) {
        restart_on(&mut world, &copy.url).await;
        pay_and_read(&world, &mut reader, id).await;
    }
    let first_server = world.database.url.clone();
    restart_on(&mut world, &first_server).await;
    pay_and_read(&world, &mut reader, "back-on-the-first-server").await;
}

#[tokio::test]
async fn a_cursor_goes_on_after_the_servers_files_are_put_back() {
    let (mut world, mut reader) =
        (World::setup().private_postgres().start().await, Reader::default());
    pay_and_read(&world, &mut reader, "in-the-snapshot").await;
    let data: String = world.database.value("show data_directory").await;
    let snapshot = world.database.scratch.path().join("snapshot");
    world.database.postgres().stop().await;
    assert!(
        Process::run(Command::new("cp").arg("-a").arg(&data).arg(&snapshot)).await.status.success()
    );
    world.database.postgres().restart().await.unwrap();
    world.database.age().await;
    pay_and_read(&world, &mut reader, "lost").await;

    world.database.postgres().stop().await;
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(&snapshot, &data).unwrap();
    world.database.postgres().restart().await.unwrap();
    pay_and_read(&world, &mut reader, "after").await;
}

#[tokio::test]
async fn a_restore_onto_a_server_whose_clock_is_behind_skips_nothing() {
    let (mut world, mut reader) = (World::start().await, Reader::default());
    let a_year_ahead = "update journal_clock set shift = shift + 365 * 86400e9";
    world.database.execute(a_year_ahead).await;
    pay_and_read(&world, &mut reader, "in-the-backup").await;
    let copy = world.database.copy_to_new_cluster().await;
    world.database.age().await;
    pay_and_read(&world, &mut reader, "lost").await;
    restart_on(&mut world, &copy.url).await;
    pay_and_read(&world, &mut reader, "after").await;
}

#[tokio::test]
async fn the_feed_webhooks_and_settlement_follow_a_swap_under_a_running_process() {
    let (receiver, mut reader) = (Receiver::start(), Reader::default());
    let setup = World::setup().config("books.daily = false").config(&receiver.config());
    let mut world = setup.proxy_database().start().await;
    let settle = async |world: &World, day: &str| {
        let run =
            Process::run(&world.gateway.command(&["settle", "--to", day, "--without-fees"])).await;
        assert!(run.status.success(), "{run:?}");
    };
    let backdate = async |database: &Database| {
        database.execute("update order_journal set at = '2026-03-01T12:00:00Z'").await;
    };
    world.database.age().await;
    pay_and_read(&world, &mut reader, "before").await;
    // Backdating a change also changes the timestamp of its events.
    let before = committed(&world).await;
    all_delivered(&world.gateway).await;
    backdate(&world.database).await;
    settle(&world, "2026-03-01").await;

    let copy = world.database.copy_to_new_cluster().await;
    world.database_proxy().retarget(copy.address);
    world.database_proxy().cut();
    let _earlier = std::mem::replace(&mut world.database, copy);
    pay_and_read(&world, &mut reader, "after").await;
    pay(&world.gateway, "later").await;

    let mut expected = committed(&world).await;
    expected.extend(before);
    until("every event has arrived", async || receiver.taken() == expected).await;
    backdate(&world.database).await;
    settle(&world, "2026-03-02").await;
    assert_eq!(world.database.count("settlement_lines").await, 3);
}

#[tokio::test]
async fn restarts_after_the_backup_do_not_outrun_a_clock_that_was_once_ahead() {
    let (mut world, mut reader) = (World::start().await, Reader::default());
    world.database.execute("update journal_clock set shift = shift + 60e9").await;
    world.gateway.restart().await;
    pay_and_read(&world, &mut reader, "in-the-backup").await;
    let copy = world.database.copy_to_new_cluster().await;
    for _ in 0..3 {
        world.gateway.restart().await;
    }
    pay_and_read(&world, &mut reader, "lost").await;
    restart_on(&mut world, &copy.url).await;
    pay_and_read(&world, &mut reader, "after").await;
}
