use payonce_testkit::fakes::Fault;

use super::*;
use crate::books::{NONE, Report, queue};
use crate::harness::payments::{assert_has, cancel, each};
use crate::harness::{AMOUNT, OTHER_KEY, until};

#[tokio::test]
async fn a_chargeback_is_announced_takes_the_balance_and_costs_its_fee() {
    for (kind, net) in [(Kind::Http, "-2097"), (Kind::Stripe, "-1800")] {
        let rig = Rig::with(kind, NO_DAILY_RUN).await;
        let (world, paid) = (&rig.world, rig.pay("o").await);
        rig.dispute(&paid, AMOUNT).await;
        rig.notify(&paid).await;

        let dispute = announced(world, "payment.completed dispute.opened").await;
        let expected = json!({
            "paymentId": paid["paymentId"], "orderId": "o", "amount": AMOUNT, "currency": "KRW",
            "status": "OPEN", "reason": "fraudulent",
        });
        assert_has(&dispute, expected);
        assert!(dispute["respondBy"].is_string() && dispute["pgDisputeId"].is_string());
        let read = format!("/disputes/{}", dispute["disputeId"].as_str().unwrap());
        assert_eq!(world.gateway.get(&read).await.json, dispute);
        assert_eq!(world.gateway.get(&path(&paid)).await["disputedAmount"], AMOUNT);
        assert_eq!(world.gateway.get("/orders/o").await["status"], "PAID");
        let refund = rig.act(&paid, "refunds", json!({"amount": 1})).await;
        refund.expect_problem(422, "refund_exceeds_balance");
        rig.click("o").await.await.expect_problem(409, "order_already_paid");
        until("the metric counts it", async || {
            let metrics = world.gateway.admin("GET", "/metrics").await.text();
            metrics.lines().any(|it| it.starts_with("payonce_disputes_open") && it.ends_with(" 1"))
        })
        .await;

        let settled = Report::of(world, "settle").await.exits(0);
        assert_eq!(settled.rows("type gross"), ["CAPTURE 19900", "DISPUTE -19900"]);
        assert_eq!(settled.rows("fee")[1], "1500");
        assert_eq!(settled.rows("pg_payment_id"), [paid.string("pgPaymentId"); 2]);
        assert_eq!(settled.total_rows("day net").last().unwrap(), &format!("total {net}"));
        Report::of(world, "reconcile").await.exits(0).assert_nets_are_equal();

        // No webhook: an open dispute is polled.
        rig.close_dispute(&paid, true).await;
        let won = announced(world, "payment.completed dispute.opened dispute.closed").await;
        assert_has(&won, json!({"disputeId": dispute["disputeId"], "status": "WON"}));
        rig.act(&paid, "refunds", json!({})).settled().await.expect(200);
        let lines = Report::of(world, "settle").await.exits(0).rows("type gross");
        assert_eq!(lines[2..], ["DISPUTE_REVERSAL 19900", "REFUND -19900"]);
        Report::of(world, "reconcile").await.exits(0).assert_nets_are_equal();
    }
}

#[tokio::test]
async fn reconciliation_finds_a_dispute_that_was_opened_and_lost_unseen() {
    for kind in WITH_HOLDS_AND_DISPUTES {
        let rig = Rig::with(kind, NO_DAILY_RUN).await;
        let paid = rig.pay("o").await;
        rig.dispute(&paid, 5000).await;
        rig.close_dispute(&paid, false).await;

        Report::of(&rig.world, "reconcile").await.exits(0).assert_nets_are_equal();
        let lost = announced(&rig.world, "payment.completed dispute.opened dispute.closed").await;
        assert_has(&lost, json!({"amount": 5000, "status": "LOST"}));
        assert_eq!(queue(&rig.world).await, NONE);
    }
}

#[tokio::test]
async fn a_cancel_leaves_the_disputed_part_and_returns_it_when_the_dispute_is_won() {
    let rig = Rig::start(Kind::Http).await;
    let paid = rig.pay("o").await;
    rig.dispute(&paid, 5000).await;
    rig.notify(&paid).await;
    rig.gateway().reaches(&path(&paid), "disputedAmount", 5000).await;

    cancel(rig.gateway(), "o").settled().await.expect(200);
    rig.assert_money("o", AMOUNT, 14_900).await;
    rig.close_dispute(&paid, true).await;
    rig.gateway().reaches(&path(&paid), "refundedAmount", AMOUNT).await;
    rig.assert_money("o", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn a_refund_that_races_a_dispute_is_a_case() {
    let rig = Rig::start(Kind::Http).await;
    let paid = rig.pay("o").await;
    rig.fail_once("refund", Fault::Hang).await;
    let refund = rig.act(&paid, "refunds", json!({"amount": 4000})).spawn();
    rig.holds_a_call().await;
    rig.dispute(&paid, AMOUNT).await;
    rig.release().await;
    refund.await.unwrap().unwrap().expect(200);

    let case = rig.review().await;
    assert_eq!(case["reason"], "provider_disagrees");
    assert!(case["stuck"][0]["theirs"].as_str().unwrap().contains("4000 KRW more"), "{case}");
    let payment = rig.gateway().get(&path(&paid)).await;
    assert_has(&payment.json, json!({"refundedAmount": 4000, "disputedAmount": AMOUNT}));
    rig.resolve("acknowledged").await;
    assert_eq!(queue(&rig.world).await, NONE);
}

#[tokio::test]
async fn the_list_is_filtered_paged_and_the_merchants_own() {
    let rig = Rig::start(Kind::Http).await;
    let mut payments = Vec::new();
    for order in ["a", "b", "c"] {
        let paid = rig.pay(order).await;
        rig.dispute(&paid, 100).await;
        if order == "b" {
            rig.close_dispute(&paid, false).await;
        }
        rig.notify(&paid).await;
        payments.push(rig.gateway().reaches(&path(&paid), "disputedAmount", 100).await);
    }
    let list = async |query: &str| rig.gateway().get(&format!("/disputes?{query}")).await;
    let first = list("limit=2").await.expect(200);
    let made = first["items"][1]["createdAt"].as_str().unwrap();

    assert_eq!(each(&first["items"], "orderId"), ["c", "b"]);
    for (query, orders) in [
        (format!("cursor={}", first.string("nextCursor")), "a"),
        ("status=OPEN".into(), "ca"),
        ("status=LOST".into(), "b"),
        ("orderId=a".into(), "a"),
        (format!("paymentId={}", payments[2].string("paymentId")), "c"),
        (format!("from={made}"), "cb"),
        (format!("to={made}"), "a"),
    ] {
        let page = list(&query).await.expect(200);
        let expected: Vec<_> = orders.chars().map(String::from).collect();
        assert_eq!(each(&page["items"], "orderId"), expected, "{query}");
        assert!(page["nextCursor"].is_null(), "{query}");
    }
    for query in ["status=NEW", "limit=0", "cursor=x", "colour=red"] {
        list(query).await.expect_problem(400, "invalid_request");
    }
    let one = format!("/disputes/{}", first["items"][0]["disputeId"].as_str().unwrap());
    rig.gateway().get(&one).bearer(OTHER_KEY).await.expect_problem(404, "not_found");
    assert_eq!(rig.gateway().get("/disputes").bearer(OTHER_KEY).await["items"], json!([]));
    rig.gateway().get("/disputes").without("authorization").await.expect(401);
    let open = rig.gateway().admin("GET", "/admin/disputes?status=OPEN&merchant=shop").await;
    assert_eq!(each(&open["items"], "orderId"), ["c", "a"]);
}

#[tokio::test]
async fn stripes_inquiry_takes_no_money_and_is_a_case_until_it_closes() {
    let rig = Rig::start(Kind::Stripe).await;
    let paid = rig.pay("o").await;
    let inquiry = Dispute { amount: AMOUNT, status: "warning_needs_response" };
    rig.fake().state().ledger.payments[0].disputes.push(inquiry);
    rig.notify(&paid).await;

    let case = rig.review().await;
    assert!(case["stuck"][0]["theirs"].as_str().unwrap().starts_with("inquiry du_"), "{case}");
    assert_eq!(rig.gateway().get(&path(&paid)).await["disputedAmount"], 0);
    rig.fake().state().ledger.payments[0].disputes[0].status = "warning_closed";
    until("the case closes", async || queue(&rig.world).await.is_empty()).await;
}
