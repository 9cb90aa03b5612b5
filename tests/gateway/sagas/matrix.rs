//! Every call of a saga, against every way in which a call can go wrong. Each case is an order, and
//! ends wholly done or wholly undone in the provider's ledger and the shop's tables.

use futures_util::future::join_all;
use serde_json::json;

use crate::harness::payments::*;
use crate::harness::*;

/// Each call, with the fault in another call that makes the saga need it.
const CALLS: [(&str, Option<(&str, &str)>); 13] = [
    ("order.do", None),
    ("authorize", None),
    ("lookup", Some(("authorize", "act_then_drop"))),
    ("inventory.do", None),
    ("coupon.do", None),
    ("capture", None),
    ("points.do", None),
    ("void", Some(("coupon.do", "refuse"))),
    ("refund", Some(("points.do", "refuse"))),
    ("points.undo", Some(("points.do", "act_then_error"))),
    ("coupon.undo", Some(("points.do", "refuse"))),
    ("inventory.undo", Some(("capture", "refuse"))),
    ("order.undo", Some(("authorize", "refuse"))),
];

struct Case {
    id: String,
    call: &'static str,
    fault: &'static str,
    /// Another fault already turns this saga around.
    is_doomed: bool,
}

/// Sets up one order for each call and fault. The fault strikes once.
async fn plant(sandbox: &Sandbox, faults: &[&'static str]) -> Vec<Case> {
    let mut cases = Vec::new();
    for (call, cause) in CALLS {
        for fault in faults {
            let id = format!("{call}-{fault}-{}", cases.len());
            sandbox.add_rule(json!({"orderId": id, "on": call, "fault": fault, "times": 1})).await;
            if let Some((on, fault)) = cause {
                sandbox.add_rule(json!({"orderId": id, "on": on, "fault": fault})).await;
            }
            cases.push(Case { id, call, fault, is_doomed: cause.is_some() && call != "lookup" });
        }
    }
    cases
}

impl Case {
    fn click(&self, gateway: &Gateway) -> Call {
        gateway.checkout(&self.id, shop::basket(&self.id))
    }

    /// The money and the shop must agree with the answer. Returns whether that is "paid".
    async fn audit(&self, world: &World) -> bool {
        let answer = self.click(&world.gateway).settled().await;
        let is_paid = answer.status == 200;
        if is_paid {
            shop::assert_wholly_done(&world.sandbox, &self.id).await;
        } else {
            answer.expect_problem(402, "payment_failed");
            shop::assert_wholly_undone(&world.sandbox, &self.id).await;
        }
        assert!(world.sandbox.ledger(&self.id).await.calls.authorize <= 1, "{}", self.id);
        is_paid
    }
}

async fn assert_every_fault_struck(sandbox: &Sandbox) {
    let faults = sandbox.call("GET", "/sandbox/faults").await;
    let missed: Vec<_> =
        faults["rules"].as_array().unwrap().iter().filter(|rule| rule["hits"] == 0).collect();
    assert!(missed.is_empty(), "{missed:?}");
}

#[tokio::test]
async fn every_call_is_refused_loses_its_reply_or_answers_nonsense() {
    let world = shop::setup("30s").start().await;
    let cases = plant(&world.sandbox, &["refuse", "act_then_drop", "garbage"]).await;
    for (case, is_paid) in cases.iter().zip(join_all(cases.iter().map(|it| it.audit(&world))).await)
    {
        let is_turned_down = case.fault == "refuse" && case.call != "lookup";
        assert_eq!(is_paid, !case.is_doomed && !is_turned_down, "{}", case.id);
    }
    assert_every_fault_struck(&world.sandbox).await;
}

#[tokio::test]
async fn a_huge_answer_from_a_step_is_one_failed_try() {
    let World { gateway, sandbox, .. } = &shop::setup("30s").start().await;
    sandbox.fail_once("inventory.do", "huge_body").await;
    gateway.checkout("k", shop::basket("o")).await.expect(200);
    shop::assert_wholly_done(sandbox, "o").await;
}

/// Short, since cases wait it out; long enough for the calls that are not meant to time out.
async fn impatient_world() -> World {
    shop::setup("5s").config("providers.main.timeout = '5s'").start().await
}

/// Only an authorization that never arrived fails its saga; every other call is made again.
async fn assert_all_recover(world: &World, cases: &[Case]) {
    let audit = async || join_all(cases.iter().map(|case| case.audit(world))).await;
    let paid = audit().await;
    for (case, is_paid) in cases.iter().zip(&paid) {
        let never_arrived = (case.call, case.fault) == ("authorize", "hang");
        assert_eq!(*is_paid, !case.is_doomed && !never_arrived, "{}", case.id);
    }
    assert_every_fault_struck(&world.sandbox).await;

    // The calls that were given up for lost arrive after all, and must change nothing.
    end_faults(&world.sandbox).await;
    assert_eq!(audit().await, paid);
}

#[tokio::test]
async fn every_call_times_out_before_or_after_it_acts() {
    let world = impatient_world().await;
    let cases = plant(&world.sandbox, &["hang", "act_then_hang"]).await;
    assert_all_recover(&world, &cases).await;
}

#[tokio::test]
async fn the_gateway_is_killed_before_or_after_every_call_acts() {
    let mut world = impatient_world().await;
    let cases = plant(&world.sandbox, &["hang", "act_then_hang"]).await;
    for case in &cases {
        case.click(&world.gateway).spawn();
    }
    world.sandbox.holds(cases.len()).await;
    world.gateway.restart().await;

    until("every saga has come to rest with no request to help it", async || {
        world.database.count("payment_attempts WHERE due_at IS NOT NULL").await == 0
    })
    .await;
    assert_all_recover(&world, &cases).await;
}
