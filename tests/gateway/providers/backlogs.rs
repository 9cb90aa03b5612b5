//! Neither one provider's trouble nor a flood of webhooks may cost much.

use serde_json::json;

use super::rig::{Kind, Rig};
use crate::harness::payments::*;
use crate::harness::*;

#[tokio::test]
async fn a_backlog_at_a_provider_that_hangs_holds_up_no_work_at_another() {
    const BACKLOG: usize = 10_000;
    let hung = Sandbox::start().await;
    let config = format!(
        "providers.hung = {{ kind = 'http', url = '{}', timeout = '10m', max_in_flight = 8 }}
        merchants.shop.providers = ['main', 'hung']
        server.max_active_orders = 8",
        hung.url()
    );
    let mut world = World::with(&config).await;
    keep_failing(&hung, "provider", "hang").await;
    world.sandbox.fail_once("authorize", "act_then_hang").await;
    world.gateway.checkout("first", order_with("stuck", json!({"provider": "hung"}))).spawn();
    world.gateway.checkout("k", order("o")).spawn();
    hung.holds(1).await;
    world.sandbox.holds(1).await;
    world.gateway.kill();

    // Copies of the stuck order, all due before the other. Their ids keep its time, from which its
    // record counts.
    let copies = format!(
        "create temporary table copies as
        select attempt.* from payment_attempts as attempt, generate_series(1, {BACKLOG})
        where order_key = 'stuck';
        update copies set
            order_key = 'stuck-' || gen_random_uuid(),
            payment_id = (left(payment_id::text, 15) || substr(gen_random_uuid()::text, 16))::uuid,
            due_at = due_at - interval '1h', wake_at = due_at - interval '1h';
        insert into payment_attempts table copies;
        insert into order_journal (merchant, order_key, version, sequence, write_token, at, cause, payment_id)
        select 'shop', order_key, 1, 0, 0, now(), 'checkout', payment_id from copies"
    );
    world.database.execute(&copies).await;
    let is_due = async || world.database.count("payment_attempts where due_at > now()").await == 0;
    until("all are due", is_due).await;
    world.gateway.restart().await;

    world.gateway.reaches("/orders/o", "status", "PAID").await;
    hung.holds(5).await;
    let untouched = "payment_attempts where due_at < now() - interval '30min'";
    assert!(world.database.count(untouched).await > 0, "it waited for the whole backlog");
    world.gateway.checkout("new", order("new")).await.expect(200);
}

#[tokio::test]
async fn repeated_webhooks_about_one_payment_cost_few_commits_and_calls() {
    const WEBHOOKS: usize = 300;
    let rig = Rig::start(Kind::Toss).await;
    let reference = rig.reference(&rig.pay("o").await);
    for _ in 0..WEBHOOKS {
        rig.prompt(&reference).await;
    }
    // Ten look-ups would take over four minutes, and each has three commits.
    let look_ups = rig.received("lookup", 1).await.len();
    let commits = rig.world.database.count("order_journal").await;
    assert!(look_ups <= 10 && commits <= 36, "{look_ups} look-ups and {commits} commits");
    // The last one is still followed up.
    until("it is at rest", async || {
        rig.world.database.count("payment_attempts where due_at is not null").await == 0
    })
    .await;
}
