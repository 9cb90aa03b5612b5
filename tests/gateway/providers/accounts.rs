//! Only the account that was sent a charge can free its order.

use payonce_testkit::fakes::Fault;
use serde_json::json;

use super::rig::{Kind, Rig};
use crate::harness::payments::*;
use crate::harness::records::{API_KEY, AWAITED_BY, PROVIDER_KIND, Record};
use crate::harness::*;

const OLD: &str = "the-old-api-key";
const NEW: &str = "the-new-api-key";

/// Order `o`, whose authorization met `fault` under the old key, and whose gateway is gone.
async fn interrupted(fault: &str) -> (World, Front) {
    let front = Front::start();
    let setup = World::setup().config(SHORT_TIMEOUT).config("retry.review_after = '5s'");
    let mut world = setup.config(&front.config(&[OLD])).start().await;
    front.state().accounts.insert(OLD, world.sandbox.address);
    world.sandbox.fail_once("authorize", fault).await;
    world.gateway.checkout("k", order("o")).spawn();
    world.sandbox.holds(1).await;
    world.gateway.kill();
    (world, front)
}

async fn restart_with(world: &mut World, front: &Front, keys: &[&str]) {
    world.reconfigure(&front.config(keys));
    world.gateway.restart().await;
}

async fn store_as_the_release_did(world: &World) {
    let unpin = |attempt: &mut Record| {
        for field in [PROVIDER_KIND, API_KEY] {
            assert!(attempt.has(field));
            attempt.clear(field);
        }
        attempt.clear(AWAITED_BY);
    };
    world.database.edit_attempts(unpin).await;
}

/// Long past its timeout, the order is still locked.
async fn assert_locked(gateway: &Gateway) {
    until("it is in review or has moved on", async || {
        gateway.admin("GET", "/admin/reviews").await["items"] != json!([])
            || gateway.get("/orders/o").await["status"] != "IN_PROGRESS"
    })
    .await;
    gateway.checkout("k2", order("o")).await.expect_problem(409, "order_in_progress");
}

#[tokio::test]
async fn a_provider_of_another_kind_is_not_asked() {
    let mut rig = Rig::with(Kind::Toss, "providers.main.account = 'shop'").await;
    let original = std::fs::read_to_string(&rig.gateway().config_file).unwrap();
    rig.fail_once("authorize", Fault::ActThenHang).await;
    rig.click_until_held("o").await;
    rig.world.gateway.kill();

    rig.world.reconfigure("providers.main = { kind = 'http', url = '{sandbox}' }");
    rig.let_ages_pass().await;
    assert_locked(rig.gateway()).await;
    assert_has(&rig.review().await, json!({"reason": "configuration_missing"}));
    assert_eq!(rig.world.sandbox.summary().await.calls.lookup, 0);

    std::fs::write(&rig.gateway().config_file, original).unwrap();
    rig.world.gateway.restart().await;
    rig.gateway().reaches("/orders/o", "status", "PAID").await;
    rig.assert_money("o", AMOUNT, 0).await;
}

#[tokio::test]
async fn another_accounts_key_frees_no_order_and_voids_nothing() {
    let ((mut world, front), stranger) =
        (interrupted("act_then_hang").await, Sandbox::start().await);
    front.state().accounts.insert(NEW, stranger.address);
    restart_with(&mut world, &front, &[NEW]).await;
    assert_locked(&world.gateway).await;
    let case = case(&world.gateway, "payment_unknown").await;
    assert!(case["lastError"].as_str().unwrap().contains("another key"), "{case}");

    restart_with(&mut world, &front, &[NEW, OLD]).await;
    world.gateway.reaches("/orders/o", "status", "PAID").await;
    world.sandbox.assert_charged_once("o").await;
    let calls = stranger.summary().await.calls;
    assert_eq!((calls.authorize, calls.void), (0, 0));
}

#[tokio::test]
async fn a_rotation_finds_a_charge_although_the_old_key_is_revoked() {
    for keys in [&[NEW][..], &[NEW, OLD]] {
        let (mut world, front) = interrupted("act_then_hang").await;
        front.state().accounts = [(NEW, world.sandbox.address)].into();
        restart_with(&mut world, &front, keys).await;
        let paid = world.gateway.checkout("k", order("o")).settled().await.expect(200);
        refund(&world.gateway, &path_of(&paid), "r", json!({})).await.expect(200);
        world.sandbox.assert_money("o", AMOUNT, AMOUNT).await;
    }
}

#[tokio::test]
async fn a_rotation_shuts_out_a_lost_charge() {
    let (mut world, front) = interrupted("hang").await;
    front.state().accounts.insert(NEW, world.sandbox.address);
    restart_with(&mut world, &front, &[NEW, OLD]).await;
    world.gateway.checkout("k", order("o")).settled().await.expect(402);
    world.sandbox.release().await;
    world.sandbox.assert_not_charged("o").await;
}

#[tokio::test]
async fn a_payment_that_the_release_pinned_still_matches() {
    let (mut world, _front) = interrupted("hang").await;
    store_as_the_release_did(&world).await;
    world.gateway.restart().await;
    world.gateway.checkout("k", order("o")).settled().await.expect(402);
    pay(&world.gateway, "o").await;
    world.sandbox.release().await;
    world.sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_charge_of_the_releases_is_not_freed_by_a_newer_key_of_another_account() {
    let ((mut world, front), stranger) =
        (interrupted("act_then_hang").await, Sandbox::start().await);
    store_as_the_release_did(&world).await;
    world.database.edit_attempts(Record::age_arrival).await;
    front.state().accounts.insert(NEW, stranger.address);
    restart_with(&mut world, &front, &[NEW, OLD]).await;
    world.gateway.checkout("k", order("o")).settled().await.expect(200);
    world.sandbox.assert_charged_once("o").await;
}

#[tokio::test]
async fn a_void_that_the_release_began_is_finished() {
    let (mut world, front) = interrupted("hang").await;
    front.state().refusal = Some(("/void", 500, "error"));
    world.gateway.restart().await;
    until("a void was tried", async || front.state().refused > 0).await;
    world.gateway.kill();
    front.state().refusal = None;
    store_as_the_release_did(&world).await;
    world.gateway.restart().await;
    world.gateway.checkout("k", order("o")).settled().await.expect(402);
}
