//! The provider says that a paid payment is unpaid.

use super::*;
use crate::books::{NONE, Report, queue};
use crate::harness::payments::assert_has;

#[tokio::test]
async fn it_is_a_case_at_once_and_accepting_it_reverses_the_payment_but_never_frees_the_order() {
    for kind in ALL {
        let rig = Rig::with(kind, NO_DAILY_RUN).await;
        let (world, paid) = (&rig.world, rig.pay("o").await);
        let second_click = rig.checkout("o", json!({}));
        rig.show_as_unpaid(&paid).await;
        rig.notify(&paid).await;

        let case = rig.review().await;
        let outcomes = json!(["accept_provider", "acknowledged"]);
        assert_has(&case, json!({"reason": "provider_disagrees", "outcomes": outcomes}));
        let [ours, theirs] = ["ours", "theirs"].map(|side| case["stuck"][0][side].to_string());
        assert!(ours.contains("19900 KRW captured") && theirs.contains("payment"), "{case}");
        world.gateway.logged("provider_disagrees").await;
        assert_eq!(world.gateway.get(&path(&paid)).await["status"], "CAPTURED");

        rig.resolve("accept_provider").await;
        let reversed = announced(world, "payment.completed payment.reversed").await;
        assert_has(&reversed, json!({"status": "VOIDED", "capturedAmount": 0}));
        second_click.await.expect_problem(409, "order_already_paid");
        rig.assert_money("o", 0, 0).await;
        let lines = Report::of(world, "settle").await.exits(0).rows("type gross");
        assert_eq!(lines, ["CAPTURE 19900", "CAPTURE_REVERSAL -19900"], "{kind:?}");
        Report::of(world, "reconcile").await.exits(0);
        assert_eq!(queue(world).await, NONE);
    }
}

#[tokio::test]
async fn reconciliation_opens_the_case_and_an_acknowledged_one_stays_closed() {
    let mut rig = Rig::with(Kind::Http, NO_DAILY_RUN).await;
    let paid = rig.pay("o").await;
    rig.show_as_unpaid(&paid).await;
    let report = Report::of(&rig.world, "reconcile").await.exits(1);
    assert_eq!(report.rows("difference type"), ["missing_there CAPTURE"]);
    assert_eq!(queue(&rig.world).await, ["missing_there shop o", "provider_disagrees shop o"]);

    for _ in 0..2 {
        rig.resolve("acknowledged").await;
    }
    rig.world.gateway.restart().await;
    let look_ups = rig.world.sandbox.ledger("o").await.calls.lookup;
    rig.notify(&paid).await;
    rig.world.sandbox.ledger_when("o", |line| line.calls.lookup > look_ups).await;
    let at_rest = "payment_attempts WHERE due_at IS NULL";
    crate::harness::until("it rests", async || rig.world.database.count(at_rest).await == 1).await;
    assert_eq!(queue(&rig.world).await, NONE);
    assert_eq!(rig.gateway().get(&path(&paid)).await["capturedAmount"], 19_900);
}
