use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::harness::until;

#[tokio::test]
async fn two_gateways_settle_and_reconcile_by_themselves_once_the_provider_answers() {
    let mut world = world("").await;
    // In the last day that has been over for an hour, or in the one before it.
    let at = Timestamp::now() - SignedDuration::from_hours(26);
    let day = TimeZone::UTC.to_datetime(at).date();
    pay(&world, "twice").await.at(&world, &at.to_string()).await.plant(&world).await;
    world.sandbox.set_faults(json!({"outage": true})).await;

    world.reconfigure(r#"books = { daily = true, check_every = "200ms" }"#);
    world.gateway.restart().await;
    world.gateway.logged("settlement will be tried again").await;
    let _second = world.another_gateway().await;
    world.sandbox.set_faults(json!({})).await;

    let settled = async || admin_list(&world, "/admin/settlements", "day captures net").await;
    let is_done = async || !settled().await.is_empty() && !queue(&world).await.is_empty();
    until("the day is settled and reconciled", is_done).await;
    assert_eq!(settled().await, [format!("{day} 1 19303")]);
    assert_eq!(queue(&world).await, ["charged_twice shop twice"]);
    assert_eq!(world.database.count("settlement_lines").await, 1);
    assert!(world.gateway.terminate().await.status.success());
}

#[tokio::test]
async fn a_failing_provider_holds_up_no_other_and_comes_to_review() {
    // `broken` is before `main` in every order, and its list is not found.
    let mut world = world(
        r#"providers.broken = { kind = "http", url = "{sandbox}/nowhere" }
        merchants.shop.providers = ["main", "broken"]"#,
    )
    .await;
    let at = Timestamp::now() - SignedDuration::from_hours(26);
    pay(&world, "twice").await.at(&world, &at.to_string()).await.plant(&world).await;
    let long_ago = "insert into merchant_providers values ('shop', 'main', current_date - 20)";
    world.database.execute(long_ago).await;

    world.reconfigure(r#"books = { daily = true, check_every = "200ms" }"#);
    world.gateway.restart().await;
    let both = ["charged_twice shop twice", "not_reconciled shop null"];
    until("both are in review", async || queue(&world).await == both).await;

    world.reconfigure(r#"providers.broken.url = "{sandbox}""#);
    world.gateway.restart().await;
    let behind = "merchant_providers where reconciled_through < current_date - 3";
    until("it has caught up", async || world.database.count(behind).await == 0).await;
    assert_eq!(queue(&world).await, both[..1]);
}

#[tokio::test]
async fn a_retired_provider_is_still_reconciled_and_an_absent_one_keeps_its_place() {
    let mut world = world(WITH_SPARE).await;
    let paid = pay_with(&world, "old", json!({"provider": "spare"})).await.at(&world, NOON).await;
    Report::of(&world, "settle --to 2026-03-01").await.exits(0);
    let at = Timestamp::now() - SignedDuration::from_hours(26);
    paid.with("at", at.to_string()).plant(&world).await;
    world
        .database
        .execute("insert into merchant_providers values ('shop', 'gone', '2026-03-01')")
        .await;
    let recently = "update merchant_providers set reconciled_through = current_date - 4 where provider = 'main'";
    world.database.execute(recently).await;

    world.reconfigure(
        r#"merchants.shop.providers = ["main"]
        books = { daily = true, check_every = "200ms" }"#,
    );
    world.gateway.restart().await;
    until("it is found", async || queue(&world).await == ["charged_twice shop old"]).await;
    let unmoved =
        "merchant_providers where provider = 'gone' and reconciled_through = '2026-03-01'";
    assert_eq!(world.database.count(unmoved).await, 1);
}
