//! Toss lists a virtual account that was withdrawn unpaid just like a refunded one.

use std::collections::HashMap;

use payonce_testkit::fakes::Fault::{Hang, VirtualAccount};
use payonce_testkit::fakes::ledger::Refund;
use payonce_testkit::fakes::toss::approve;

use super::rig::{Kind, Rig, new_key};
use crate::harness::{AMOUNT, Process};

/// Each difference's order and type.
async fn reconcile(rig: &Rig) -> Vec<String> {
    let out = rig.world.database.scratch.path().join(new_key());
    let run = Process::run(rig.gateway().command(&["reconcile"]).arg("--out").arg(&out)).await;
    assert!(matches!(run.status.code(), Some(0 | 1)), "{run:?}");
    let describe = |row: csv::Result<HashMap<String, String>>| {
        let row = row.unwrap();
        ["order_id", "difference", "type"].map(|column| &*row[column]).join(" ")
    };
    let mut found: Vec<_> =
        csv::Reader::from_path(out).unwrap().deserialize().map(describe).collect();
    found.sort();
    found
}

fn refund_at_toss(rig: &Rig, place: usize) {
    let payment = &mut rig.fake().state().ledger.payments[place];
    payment.refunds.push(Refund {
        reference: "by hand".into(),
        amount: AMOUNT,
        status: "succeeded",
    });
    payment.status = "CANCELED";
}

#[tokio::test]
async fn reconciliation_books_the_refund_of_an_account_only_if_it_was_paid() {
    let rig = Rig::with(Kind::Toss, "books.daily = false").await;
    rig.fail_once("authorize", VirtualAccount).await;
    rig.click("withdrawn").await.settled().await.expect(402);
    rig.pay("withdrawn").await;
    assert_eq!(reconcile(&rig).await, [""; 0]);

    // A deposit beats the withdrawal, and goes back before or after we have seen it.
    for (order, place, status) in [("seen", 2, 200), ("unseen", 3, 402)] {
        rig.fail_once("authorize", VirtualAccount).await;
        rig.fail_once("lookup", Hang).await;
        let click = rig.click_until_held(order).await;
        approve(&mut rig.fake().state().ledger, place);
        if order == "unseen" {
            refund_at_toss(&rig, place);
        }
        rig.release().await;
        click.await.unwrap().unwrap().expect(status);
    }
    refund_at_toss(&rig, 2);
    assert_eq!(reconcile(&rig).await, [""; 0]);
    for (order, refunded) in [("withdrawn", 0), ("seen", AMOUNT), ("unseen", AMOUNT)] {
        let order = rig.gateway().get(&format!("/orders/{order}")).await;
        assert_eq!(order["payments"][0]["refundedAmount"], refunded, "{order:?}");
    }
}
