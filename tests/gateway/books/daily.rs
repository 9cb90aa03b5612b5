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
