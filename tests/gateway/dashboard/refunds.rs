//! Refunds and captures that are made in the provider's dashboard.

use super::*;
use crate::books::{NONE, Report, queue};
use crate::harness::payments::{assert_has, cancel};
use crate::harness::{AMOUNT, Call};
use crate::providers::rig::SHORT_WAIT;

#[tokio::test]
async fn a_cancel_returns_what_a_dashboard_refund_left() {
    for kind in ALL {
        let rig = Rig::with(kind, NO_DAILY_RUN).await;
        let paid = rig.pay("o").await;
        rig.refund_there(&paid, 5000).await;

        cancel(rig.gateway(), "o").settled().await.expect(200);
        rig.assert_money("o", AMOUNT, AMOUNT).await;
        let refunds = standing_refunds(&rig.world, "o").await;
        assert_eq!(refunds, ["provider 5000 SUCCEEDED", "gateway 14900 SUCCEEDED"], "{kind:?}");
        Report::of(&rig.world, "reconcile").await.exits(0);
    }
}

#[tokio::test]
async fn a_refused_refund_teaches_what_is_left() {
    for kind in ALL {
        let rig = Rig::start(kind).await;
        let paid = rig.pay("o").await;
        rig.refund_there(&paid, 5000).await;

        rig.act(&paid, "refunds", json!({})).settled().await.expect_problem(402, "refund_failed");
        let rest = rig.act(&paid, "refunds", json!({})).settled().await.expect(200);
        assert_has(&rest.json, json!({"amount": 14_900, "origin": "merchant"}));
        rig.assert_money("o", AMOUNT, AMOUNT).await;
    }
}

#[tokio::test]
async fn a_webhook_books_a_dashboard_refund_and_the_same_sum_is_not_refunded_again() {
    for kind in ALL {
        let rig = Rig::with(kind, NO_DAILY_RUN).await;
        let paid = rig.pay("o").await;
        rig.refund_there(&paid, 10_000).await;
        rig.notify(&paid).await;

        let refund = announced(&rig.world, "payment.completed refund.succeeded").await;
        assert_has(&refund, json!({"origin": "provider", "amount": 10_000, "reason": null}));
        let read = rig.gateway().get(&format!("/refunds/{}", refund["refundId"].as_str().unwrap()));
        assert_eq!(read.await.json, refund);
        assert_eq!(rig.gateway().get(&path(&paid)).await["refundedAmount"], 10_000);
        let again = rig.act(&paid, "refunds", json!({"amount": 10_000})).settled().await;
        again.expect_problem(422, "refund_exceeds_balance");

        rig.assert_money("o", AMOUNT, 10_000).await;
        let lines = Report::of(&rig.world, "settle").await.exits(0).rows("type gross");
        assert_eq!(lines, ["CAPTURE 19900", "REFUND -10000"], "{kind:?}");
        Report::of(&rig.world, "reconcile").await.exits(0).assert_nets_are_equal();
    }
}

#[tokio::test]
async fn reconciliation_books_a_dashboard_refund_that_no_webhook_told_of() {
    for kind in ALL {
        let rig = Rig::with(kind, NO_DAILY_RUN).await;
        let paid = rig.pay("o").await;
        for _ in 0..2 {
            rig.refund_there(&paid, 3000).await;
        }
        for _ in 0..2 {
            Report::of(&rig.world, "reconcile").await.exits(0).assert_nets_are_equal();
        }
        assert_eq!(standing_refunds(&rig.world, "o").await, ["provider 3000 SUCCEEDED"; 2]);
        let too_much = rig.act(&paid, "refunds", json!({"amount": 13_901})).settled().await;
        too_much.expect_problem(422, "refund_exceeds_balance");
    }
}

#[tokio::test]
async fn two_processes_and_a_reconciliation_book_a_dashboard_refund_once() {
    let rig = Rig::with(Kind::Http, NO_DAILY_RUN).await;
    let (paid, other) = (rig.pay("o").await, rig.world.another_gateway().await);
    let refund = |gateway: &crate::harness::Gateway, key| {
        crate::harness::payments::refund(gateway, &path(&paid), key, json!({"amount": AMOUNT}))
    };
    rig.refund_there(&paid, 5000).await;

    let refusals = Call::all([refund(rig.gateway(), "a"), refund(&other, "b")]);
    let (_, (), report) =
        tokio::join!(refusals, rig.notify(&paid), Report::of(&rig.world, "reconcile"));
    assert_ne!(report.run.status.code(), Some(2), "{}", report.run.stderr);
    refund(&other, "b").settled().await;
    refund(&other, "a").settled().await;
    assert_eq!(standing_refunds(&rig.world, "o").await, ["provider 5000 SUCCEEDED"]);
    rig.assert_money("o", AMOUNT, 5000).await;
}

#[tokio::test]
async fn a_refund_that_was_declared_and_that_the_provider_then_shows_is_one_refund() {
    for kind in ALL {
        let rig = Rig::with(kind, &[NO_DAILY_RUN, SHORT_WAIT].concat()).await;
        let paid = rig.pay("o").await;
        rig.set_outage(true).await;
        rig.refund_there(&paid, AMOUNT).await;
        cancel(rig.gateway(), "o").await.expect(202);
        rig.resolve("refunded_externally").await;
        rig.set_outage(false).await;

        rig.notify(&paid).await;
        Report::of(&rig.world, "reconcile").await.exits(0);
        assert_eq!(standing_refunds(&rig.world, "o").await, ["gateway 19900 SUCCEEDED"]);
        assert_eq!(queue(&rig.world).await, NONE);
        rig.assert_money("o", AMOUNT, AMOUNT).await;
    }
}

#[tokio::test]
async fn a_hold_that_is_captured_in_part_in_the_dashboard_completes_with_that_part() {
    for kind in WITH_HOLDS_AND_DISPUTES {
        for learned_from in ["a webhook", "reconciliation", "a capture"] {
            let slow_polls = "retry.max_delay = '1h'";
            let rig = Rig::with(kind, &[NO_DAILY_RUN, slow_polls].concat()).await;
            let manual = json!({"capture": "manual", "paymentMethodToken": "pm_card_visa"});
            let held = rig.checkout("o", manual).settled().await.expect(200);
            rig.capture_there(&held, 6000).await;
            match learned_from {
                "a webhook" => rig.notify(&held).await,
                "reconciliation" => drop(Report::of(&rig.world, "reconcile").await.exits(0)),
                _ => drop(rig.act(&held, "capture", json!({})).settled().await.expect(402)),
            }

            let payment = announced(&rig.world, "payment.authorized payment.completed").await;
            assert_has(&payment, json!({"status": "CAPTURED", "capturedAmount": 6000}));
            rig.assert_money("o", 6000, 0).await;
            Report::of(&rig.world, "reconcile").await.exits(0).assert_nets_are_equal();
            assert_eq!(queue(&rig.world).await, NONE);
        }
    }
}
