use super::*;
use crate::harness::{AMOUNT, OTHER_KEY, order, until};

async fn reconcile(world: &World, day: &str) -> Report {
    Report::of(world, &format!("reconcile --to {day}")).await
}

async fn act(world: &World, id: &str, action: &str, body: Value) -> Answer {
    world.gateway.admin("POST", &format!("/admin/reviews/{id}/{action}")).json(body).await
}

#[tokio::test]
async fn a_clean_run_finds_nothing() {
    let world = world("").await;
    let paid = pay(&world, "주문").await;
    paid.refund(&world, 1000).await;
    paid.refund(&world, 1000).await;
    pay_with(&world, "dollars", json!({"currency": "USD"})).await;
    pay_with(&world, "lost-reply", json!({"paymentMethodToken": "tok_lost_reply"})).await;
    let held = pay_with(&world, "part", json!({"capture": "manual"})).await;
    let capture = world.gateway.post(&format!("/payments/{}/capture", held.payment()));
    capture.key("c").json(json!({"amount": 5000})).await.expect(200);
    pay_with(&world, "held", json!({"capture": "manual"})).await;
    let declined = order_with("again", json!({"paymentMethodToken": "tok_declined"}));
    world.gateway.checkout("declined", declined).await.expect(402);
    pay(&world, "again").await;
    pay(&world, "cancelled").await;
    world.gateway.post("/orders/cancelled/cancel").json(json!({})).settled().await.expect(200);
    world.gateway.checkout("k", order("주문")).bearer(OTHER_KEY).await.expect(200);
    world.sandbox.fail_once("transactions", "error").await;

    for line in ["reconcile", "reconcile --merchant shop", "reconcile --merchant other"] {
        let report = Report::of(&world, line).await.exits(0);
        assert!(report.run.stdout.contains("no differences"));
        assert_eq!(report.rows("difference"), NONE);
    }
    assert_eq!(queue(&world).await, NONE);
}

#[tokio::test]
async fn each_kind_of_difference_is_found_and_queued_once() {
    let world = world("").await;
    let fine = pay(&world, "fine").await;
    fine.with("reference", "pi_foreign").with("orderId", "stranger").plant(&world).await;
    fine.with("refundReference", "by-hand").with("amount", 500).plant(&world).await;
    pay(&world, "lost").await.unlist(&world).await;
    pay(&world, "lost-refund").await.refund(&world, 700).await.unlist(&world).await;
    let less = pay(&world, "less").await;
    less.relist(&world, less.with("amount", 19_000)).await;
    let yen = pay(&world, "yen").await;
    yen.relist(&world, yen.with("currency", "JPY")).await;
    let refund = pay(&world, "odd-refund").await.refund(&world, 700).await;
    refund.relist(&world, refund.with("amount", 70)).await;
    pay(&world, "twice").await.plant(&world).await;
    pay(&world, "two-references").await.with("reference", "pi_second").plant(&world).await;

    let (one, two) = tokio::join!(Report::of(&world, "reconcile"), Report::of(&world, "reconcile"));
    for report in [one.exits(1), two.exits(1)] {
        assert_eq!(
            sorted(report.rows("difference merchant order_id type our_amount their_amount")),
            [
                "amount_differs shop less CAPTURE 19900 19000",
                "amount_differs shop odd-refund REFUND 700 70",
                "amount_differs shop yen CAPTURE 19900 19900",
                "charged_twice shop twice CAPTURE  19900",
                "charged_twice shop two-references CAPTURE  19900",
                "missing_here  stranger CAPTURE  19900",
                "missing_here shop fine REFUND  500",
                "missing_there shop lost CAPTURE 19900 ",
                "missing_there shop lost-refund REFUND 700 ",
            ]
        );
        let queued = admin_list(&world, "/admin/reviews", "reviewId reason").await;
        assert_eq!(sorted(queued), sorted(report.rows("review_id difference")));
    }
    let other = Report::of(&world, "reconcile --merchant other").await.exits(1);
    assert_eq!(other.rows("order_id"), ["stranger"]);
}

#[tokio::test]
async fn the_other_side_of_midnight_is_no_difference() {
    let world = world(r#"merchants.shop.timezone = "Asia/Seoul""#).await;
    for (before, after) in [
        ("2026-03-01T14:59:59Z", "2026-03-01T15:00:01Z"),
        ("2026-03-01T23:59:59Z", "2026-03-02T00:00:01Z"),
    ] {
        let paid = pay(&world, before).await.dated(&world, before, after).await;
        paid.refund(&world, 100).await.dated(&world, after, before).await;
        pay(&world, after).await.dated(&world, after, before).await;
    }
    for day in ["2026-03-01", "2026-03-02"] {
        reconcile(&world, day).await.exits(0);
        Report::of(&world, &format!("settle --to {day}")).await.exits(0);
        reconcile(&world, day).await.exits(0);
    }
    assert_eq!(queue(&world).await, NONE);
}

#[tokio::test]
async fn what_we_learned_days_later_is_no_difference() {
    let world = world("").await;
    learn_late(&world, "slow", NOON, "2026-03-09T12:00:00Z")
        .await
        .with("at", NOON)
        .plant(&world)
        .await;
    for day in ["2026-03-09", "2026-03-01"] {
        reconcile(&world, day).await.exits(0);
    }
}

#[tokio::test]
async fn a_second_charge_days_later_is_found_on_its_day_though_the_first_is_settled() {
    let world = world("").await;
    let paid = pay(&world, "twice").await.at(&world, NOON).await;
    paid.with("at", "2026-03-05T12:00:00Z").plant(&world).await;
    pay(&world, "lost").await.at(&world, "2026-03-05T12:00:00Z").await.unlist(&world).await;
    Report::of(&world, "settle --to 2026-03-05 --without-fees").await.exits(0);
    let report = reconcile(&world, "2026-03-05").await.exits(1);
    assert_eq!(report.rows("difference order_id"), ["charged_twice twice", "missing_there lost"]);
    reconcile(&world, "2026-03-01").await.exits(0);
    assert_eq!(queue(&world).await.len(), 2);
}

#[tokio::test]
async fn refunds_without_ids_and_a_providers_own_order_id_are_matched() {
    let world = world("").await;
    let terms = json!({"amount": AMOUNT, "currency": "KRW"});
    let put = world.gateway.call("PUT", "/orders/window").json(terms).await.expect(200);
    let paid = pay(&world, "window").await;
    let named = |moved: &Moved| moved.with("reference", put.string("providerOrderId"));
    assert_ne!(named(&paid).payment(), paid.payment());
    paid.relist(&world, named(&paid)).await;
    let mut last = paid.clone();
    for (amount, id) in [(100, "a"), (200, "b"), (100, "c")] {
        let refund = paid.refund(&world, amount).await;
        last = refund.relist(&world, named(&refund).with("refundReference", id)).await;
    }
    Report::of(&world, "reconcile").await.exits(0);
    last.unlist(&world).await;
    let report = Report::of(&world, "reconcile").await.exits(1);
    assert_eq!(report.rows("difference type our_amount"), ["missing_there REFUND 100"]);
}

#[tokio::test]
async fn a_payment_in_flight_differs_only_by_its_amount_and_is_judged_again_once_it_has_ended() {
    let world = world(r#"server.wait = "100ms""#).await;
    world.sandbox.fail_once("authorize", "act_then_hang").await;
    world.gateway.checkout("k", order("flying")).spawn();
    world.sandbox.holds(1).await;
    let charged = world.sandbox.ledger("flying").await.payments.remove(0).reference;
    let listed = Moved(json!({"reference": charged, "orderId": "flying", "currency": "KRW"}));
    world.sandbox.add_rule(json!({"on": "lookup", "fault": "error"})).await;
    let listed = listed.with("at", NOON);
    listed.relist(&world, listed.with("amount", 1)).await;
    let report = reconcile(&world, "2026-03-01").await.exits(1);
    assert_eq!(report.rows("difference"), ["amount_differs"]);
    listed.relist(&world, listed.with("amount", AMOUNT)).await;
    reconcile(&world, "2026-03-01").await.exits(0);
    assert_eq!(queue(&world).await, NONE);

    world.database.execute("update provider_transactions set amount = 1").await;
    world.sandbox.set_faults(json!({})).await;
    world.sandbox.release().await;
    world.gateway.reaches("/orders/flying", "status", "PAID").await;
    reconcile(&world, "2026-03-20").await.exits(0);
    assert_eq!(queue(&world).await, ["amount_differs shop flying"]);
}

#[tokio::test]
async fn a_difference_leaves_the_queue_when_it_is_gone_and_returns_if_it_does() {
    let world = world("").await;
    let paid = pay(&world, "lost").await.at(&world, NOON).await;
    paid.unlist(&world).await;
    let id = reconcile(&world, "2026-03-01").await.exits(1).rows("review_id").remove(0);
    act(&world, &id, "retry", json!({})).await.expect(200);
    assert_eq!(queue(&world).await, ["missing_there shop lost"]);

    paid.plant(&world).await;
    reconcile(&world, "2026-03-20").await.exits(0);
    assert_eq!(queue(&world).await, NONE);

    paid.unlist(&world).await;
    assert_eq!(reconcile(&world, "2026-03-01").await.exits(1).rows("review_id"), [&*id]);
    paid.plant(&world).await;
    until("the retry is taken", async || act(&world, &id, "retry", json!({})).await.status == 200)
        .await;
    assert_eq!(queue(&world).await, NONE);
}

#[tokio::test]
async fn an_acknowledged_difference_stays_out_of_the_queue() {
    let world = world("").await;
    let paid = pay(&world, "twice").await;
    paid.plant(&world).await;
    let id = Report::of(&world, "reconcile").await.exits(1).rows("review_id").remove(0);
    let resolve = async |outcome| {
        let body = json!({"outcome": outcome, "operator": "김민지", "note": "=refunded by hand"});
        act(&world, &id, "resolve", body).await
    };
    resolve("charged").await.expect_problem(409, "invalid_state");
    resolve("acknowledged").await.expect(200);
    resolve("acknowledged").await.expect_problem(409, "invalid_state");

    let report = Report::of(&world, "reconcile").await.exits(0);
    assert_eq!(report.rows("acknowledged_by note"), ["김민지 '=refunded by hand"]);
    assert_eq!(queue(&world).await, NONE);
    paid.plant(&world).await;
    Report::of(&world, "reconcile").await.exits(1);
    assert_eq!(queue(&world).await, ["charged_twice shop twice"]);
}

#[tokio::test]
async fn a_late_charge_on_an_attempt_that_was_given_up_is_returned() {
    let world = world("").await;
    world.sandbox.add_rule(json!({"on": "authorize", "fault": "rate_limit"})).await;
    let failed = world.gateway.checkout("first", order("late")).await.expect(402);
    world.sandbox.set_faults(json!({})).await;
    let id = failed["payment"]["paymentId"].as_str().unwrap();
    pay(&world, "late").await;
    // The provider charges after all what it had turned away.
    let resent = order_with("late", json!({"reference": id, "capture": true}));
    world.sandbox.call("POST", "/payments").json(resent).await.expect(200);

    Report::of(&world, "reconcile").await.exits(0);
    let line = world.sandbox.ledger_when("late", |line| line.refunded > 0).await;
    assert_eq!((line.captured, line.refunded), (2 * AMOUNT, AMOUNT));
    Report::of(&world, "reconcile").await.exits(0);
    assert_eq!(queue(&world).await, ["late_charge shop late"]);
}

#[tokio::test]
async fn every_page_of_a_long_list_is_read() {
    let world = world(
        r#"merchants.other.providers = ["spare"]
        providers.spare = { kind = "http", url = "{sandbox}" }"#,
    )
    .await;
    let foreign = Moved(json!({"orderId": "o\0", "amount": 1, "currency": "KRW", "at": NOON}));
    for number in 0..1005 {
        foreign.with("reference", format!("pi_{number}")).plant(&world).await;
    }
    let report = Report::of(&world, "reconcile --merchant shop --to 2026-03-01").await.exits(1);
    assert_eq!(report.rows("difference merchant"), ["missing_here shop"; 1005]);
    assert!(report.run.stdout.contains("and 985 more"));
}

#[tokio::test]
async fn a_reversed_refund_does_not_hide_one_made_by_hand_afterwards() {
    let world = world("").await;
    let paid = pay(&world, "again").await.at(&world, NOON).await;
    let refund = paid.refund(&world, 30).await.at(&world, NOON).await;
    reverse_refunds(&world).await;
    let by_hand = refund.with("refundReference", "by-hand").with("at", "2026-03-03T12:00:00Z");
    refund.relist(&world, by_hand).await;
    let report = reconcile(&world, "2026-03-03").await.exits(1);
    assert_eq!(report.rows("difference type their_amount"), ["missing_here REFUND 30"]);
}
