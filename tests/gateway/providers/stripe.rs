//! What only Stripe does.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use payonce_testkit::fakes::Fault::*;
use payonce_testkit::fakes::ledger::Refund;
use payonce_testkit::fakes::stripe::{CAPTURE_BEFORE, CUSTOMER, SAVED_CARD, approve, decline};
use serde_json::json;

use super::rig::{Kind, Rig, SHORT_TIMEOUT, SHORT_WAIT, failure, path, refused_by_name};
use crate::harness::{AMOUNT, Call};

const RETURN_URL: &str = "https://shop.example/back?order=1&x=y";

#[tokio::test]
async fn amounts_go_on_the_wire_in_stripes_units() {
    let rig = Rig::start(Kind::Stripe).await;
    for (currency, amount, on_the_wire) in [
        ("KRW", 19_900, "amount=19900&currency=krw&"),
        ("JPY", 80, "amount=80&currency=jpy&"),
        ("USD", 820, "amount=820&currency=usd&"),
        ("KWD", 18_600, "amount=18600&currency=kwd&"),
        ("ISK", 500, "amount=50000&currency=isk&"),
        ("MGA", 700_000, "amount=7000&currency=mga&"),
    ] {
        let paid = rig.checkout(currency, json!({"currency": currency, "amount": amount})).await;
        let paid = paid.expect(200);
        assert_eq!(paid["capturedAmount"], amount);
        let create = rig.fake().requests("prepare").pop().unwrap();
        assert!(create.input.starts_with(on_the_wire.as_bytes()), "{create:?}");

        assert_eq!(
            rig.act(&paid, "refunds", json!({})).settled().await.expect(200)["amount"],
            amount
        );
        let theirs = create.form()["amount"].parse().unwrap();
        rig.assert_money(currency, theirs, theirs).await;
        let listed = rig.transactions(-1, 1).await;
        let listed: Vec<_> = listed.iter().filter(|it| it.currency == currency).collect();
        assert_eq!(listed.iter().map(|it| it.amount).collect::<Vec<_>>(), [amount; 2]);
        let other_currency = (currency != "KRW").then(|| "KRW".into());
        assert_eq!(listed[1].fee, Some(payonce::providers::Fee { amount: 300, other_currency }));
    }
}

#[tokio::test]
async fn what_stripe_cannot_take_is_refused_by_name_and_never_rounded() {
    let rig = Rig::start(Kind::Stripe).await;
    for (currency, amount, field) in [
        ("KWD", 18_605_i64, "amount"),
        ("MGA", 700_050, "amount"),
        ("USD", 49, "amount"),
        ("JPY", 49, "amount"),
        ("KRW", 1_000_000_000_000, "amount"),
        ("ISK", 9_007_199_254_740_991, "amount"),
        ("UGX", 5000, "currency"),
    ] {
        let answer = rig.checkout("o", json!({"currency": currency, "amount": amount})).await;
        refused_by_name(answer, 422, field);
    }
    refused_by_name(rig.checkout("o", json!({"offSession": true})).await, 400, "customerId");
    let not_stripes = json!({"offSession": true, "customerId": "kim"});
    refused_by_name(rig.checkout("o", not_stripes).await, 400, "customerId");
    assert_eq!(rig.world.database.count("payment_attempts").await, 0);

    let dinars = json!({"currency": "KWD", "amount": 18_600, "capture": "manual"});
    let held = rig.checkout("o", dinars).settled().await.expect(200);
    refused_by_name(rig.act(&held, "capture", json!({"amount": 1005})).await, 422, "amount");
    rig.act(&held, "capture", json!({"amount": 9300})).settled().await.expect(200);
    refused_by_name(rig.act(&held, "refunds", json!({"amount": 1005})).await, 422, "amount");
    rig.assert_money("o", 9300, 0).await;
}

#[tokio::test]
async fn a_wrong_key_is_a_set_up_fault_and_is_not_shown() {
    let rig = Rig::with(Kind::Stripe, "providers.main.secret = 'sk_test_mistyped'").await;
    let answer = rig.click("o").await.await;
    rig.gateway().logged("refused our credentials").await;
    assert!(!(answer.text() + &rig.gateway().log()).contains("mistyped"));
    failure(answer, "gateway", "provider_misconfigured");
}

#[tokio::test]
async fn a_token_that_stripe_quotes_is_not_passed_on_however_long() {
    let rig = Rig::start(Kind::Stripe).await;
    let token = format!("pm_missing{}", "x".repeat(600));
    let answer = rig.checkout("o", json!({"paymentMethodToken": token})).await;
    assert_eq!(
        failure(answer, "provider", "rejected")["message"],
        "No such PaymentMethod: '[token]'"
    );
}

#[tokio::test]
async fn saved_cards_and_confirmation_tokens_go_where_stripe_takes_them() {
    let rig = Rig::start(Kind::Stripe).await;
    let saved = json!({"paymentMethodToken": "pm_1", "customerId": "cus_1", "offSession": true});
    rig.checkout("a&b=c", saved).settled().await.expect(200);
    rig.checkout("o", json!({"paymentMethodToken": "ctoken_1"})).settled().await.expect(200);
    let [creates, confirms] = ["prepare", "authorize"].map(|it| rig.fake().requests(it));
    assert_eq!(
        [&creates[0].form()["customer"], &creates[0].form()["payment_method"]],
        ["cus_1", "pm_1"]
    );
    assert_eq!(confirms[0].form()["off_session"], "true");
    assert!(!creates[1].form().contains_key("payment_method"));
    assert_eq!(confirms[1].form()["confirmation_token"], "ctoken_1");
    for order in ["a&b=c", "o"] {
        rig.assert_money(order, AMOUNT, 0).await;
    }
}

#[tokio::test]
async fn only_a_customer_id_of_stripes_goes_to_stripe() {
    let rig = Rig::start(Kind::Stripe).await;
    for (customer, token, sent) in [
        ("kim", "ctoken_1", None),
        ("customer_7", "pm_card_visa", None),
        (CUSTOMER, SAVED_CARD, Some(CUSTOMER)),
    ] {
        let fields = json!({"customerId": customer, "paymentMethodToken": token});
        rig.checkout(customer, fields).settled().await.expect(200);
        let create = rig.fake().requests("prepare").pop().unwrap().form();
        assert_eq!(create.get("customer").map(String::as_str), sent);
        rig.assert_money(customer, AMOUNT, 0).await;
    }
}

#[tokio::test]
async fn a_confirmation_token_that_needs_three_d_secure_gets_its_page_and_pays() {
    let rig = Rig::start(Kind::Stripe).await;
    rig.fail_once("authorize", Challenge).await;
    let click =
        rig.checkout("o", json!({"paymentMethodToken": "ctoken_1", "returnUrl": RETURN_URL}));
    assert_eq!(click.clone().await.expect(202)["nextAction"]["url"], "https://3ds.example/pi_0");
    approve(&mut rig.fake().state().ledger, 0);
    click.settled().await.expect(200);
    rig.assert_money("o", AMOUNT, 0).await;
}

#[tokio::test]
async fn the_manuals_elements_options_match_the_intent() {
    let rig = Rig::start(Kind::Stripe).await;
    rig.checkout("o", json!({"paymentMethodToken": "ctoken_1"})).settled().await.expect(200);
    let intent = rig.fake().requests("prepare")[0].form();
    for option in [
        format!("allowedPaymentMethodTypes: [{:?}]", intent["allowed_payment_method_types[0]"]),
        format!("captureMethod: {:?}", intent["capture_method"]),
    ] {
        assert!(include_str!("../../../docs/stripe.md").contains(&option), "{option}");
    }
}

#[tokio::test]
async fn a_refused_confirm_is_cancelled_and_explained_without_tokens_or_keys() {
    let rig = Rig::with(Kind::Stripe, SHORT_WAIT).await;
    rig.fake().state().faults = vec![("void", RateLimit); 10_000];
    let click = rig.checkout("o", json!({"paymentMethodToken": "ctoken_used"}));
    click.clone().await.expect(202);
    rig.received("void", 2).await;
    rig.click("o").await.await.expect_problem(409, "order_in_progress");
    rig.fake().state().faults.clear();
    let refused = failure(click.settled().await, "provider", "declined");
    assert_eq!(refused["providerCode"], "invalid_request_error");
    assert_eq!(refused["message"], "[token] ([token]) paid [token], not pi_0, with key '[token]'.");
    assert_eq!(rig.first_payment().status, "canceled");

    for (status, code) in
        [(400, "payment_intent_incompatible_payment_method"), (402, "incorrect_postal_code")]
    {
        rig.fail_once("authorize", Answer(status, code)).await;
        let answer = rig.click("o").await.settled().await;
        assert_eq!(failure(answer, "provider", "declined")["providerCode"], code);
    }
    assert_eq!(rig.fake().requests("authorize").len(), 3);
    assert!(rig.fake().state().ledger.payments.iter().all(|it| it.status == "canceled"));
}

#[tokio::test]
async fn a_refused_confirm_that_charged_all_the_same_pays_the_order() {
    let rig = Rig::start(Kind::Stripe).await;
    for (order, status) in [("invalid", 400), ("declined", 402)] {
        rig.fail_once("authorize", ActThenAnswer(status, "")).await;
        rig.pay(order).await;
        rig.assert_money(order, AMOUNT, 0).await;
    }
}

#[tokio::test]
async fn a_refused_refund_fails_unless_stripe_lists_it() {
    let rig = Rig::start(Kind::Stripe).await;
    let paid = rig.pay("o").await;
    let refund = || rig.act(&paid, "refunds", json!({"amount": 1000})).settled();
    for code in ["balance_insufficient", "insufficient_funds", ""] {
        rig.fail_once("refund", Answer(400, code)).await;
        refund().await.expect_problem(402, "refund_failed");
        rig.fail_once("refund", ActThenAnswer(400, code)).await;
        refund().await.expect(200);
    }
    rig.assert_money("o", AMOUNT, 3000).await;
}

#[tokio::test]
async fn a_lost_create_leaves_only_an_intent_that_nobody_confirms() {
    let rig = Rig::start(Kind::Stripe).await;
    rig.fail_once("prepare", ActThenDrop).await;
    rig.fail_once("prepare", Error).await;
    assert_eq!(rig.pay("o").await["pgPaymentId"], "pi_1");
    assert_eq!(rig.first_payment().status, "requires_confirmation");
    rig.assert_money("o", AMOUNT, 0).await;
}

#[tokio::test]
async fn a_stored_500_or_an_unclear_error_is_resent_under_its_key_and_then_shut_out() {
    let rig = Rig::with(Kind::Stripe, SHORT_TIMEOUT).await;
    for (fault, place) in [(Error, 0), (Answer(424, "a_code_from_the_future"), 1)] {
        rig.fail_once("authorize", fault).await;
        failure(rig.click("o").await.settled().await, "gateway", "provider_timeout");
        assert_eq!(rig.fake().state().ledger.payments[place].status, "canceled");
    }
    let confirms = rig.fake().requests("authorize");
    let keys: BTreeSet<_> = confirms.iter().map(|it| it.header("idempotency-key")).collect();
    assert_eq!(keys.len(), 2);
    rig.assert_money("o", 0, 0).await;
}

#[tokio::test]
async fn an_unknown_status_is_looked_up() {
    let rig = Rig::start(Kind::Stripe).await;
    rig.fail_once("authorize", UnknownStatus).await;
    rig.pay("o").await;
    assert!(!rig.fake().requests("lookup").is_empty());
    rig.assert_money("o", AMOUNT, 0).await;
}

#[tokio::test]
async fn a_409_while_the_first_confirm_runs_keeps_the_order_locked() {
    let mut rig = Rig::start(Kind::Stripe).await;
    rig.fail_once("authorize", RunSlowly).await;
    let _click = rig.click_until_held("o").await;
    rig.world.gateway.restart().await;
    rig.received("authorize", 3).await;
    rig.click("o").await.await.expect_problem(409, "order_in_progress");
    rig.release().await;
    rig.gateway().reaches("/orders/o", "status", "PAID").await;
    rig.assert_money("o", AMOUNT, 0).await;
}

#[tokio::test]
async fn three_d_secure_is_passed_failed_or_declined_without_a_return_url() {
    let rig = Rig::start(Kind::Stripe).await;
    let challenge = async |order| {
        rig.fail_once("authorize", Challenge).await;
        let click = rig.checkout(order, json!({"returnUrl": RETURN_URL}));
        assert!(
            click.clone().await.expect(202)["nextAction"]["url"].as_str().unwrap().contains("3ds")
        );
        click
    };
    let click = challenge("passed").await;
    assert_eq!(rig.fake().requests("authorize")[0].form()["return_url"], RETURN_URL);
    approve(&mut rig.fake().state().ledger, 0);
    click.settled().await.expect(200);
    rig.assert_money("passed", AMOUNT, 0).await;

    let click = challenge("failed").await;
    decline(&mut rig.fake().state().ledger.payments[1], "stolen_card");
    let answer = click.settled().await;
    assert!(!answer.text().contains("stolen"), "{answer:?}");
    failure(answer, "provider", "declined");
    assert_eq!(rig.fake().state().ledger.payments[1].status, "canceled");

    rig.fail_once("authorize", Challenge).await;
    let failure = failure(rig.click("no-url").await.settled().await, "provider", "declined");
    assert_eq!(failure["providerCode"], "authentication_required");
}

#[tokio::test]
async fn an_abandoned_challenge_is_cancelled() {
    let rig = Rig::with(Kind::Stripe, "providers.main.action_timeout = '300ms'").await;
    rig.fail_once("authorize", Challenge).await;
    let answer = rig.checkout("o", json!({"returnUrl": RETURN_URL})).settled().await;
    failure(answer, "gateway", "action_timeout");
    assert_eq!(rig.first_payment().status, "canceled");
}

#[tokio::test]
async fn a_processing_payment_is_waited_for_and_not_resent() {
    let rig = Rig::with(Kind::Stripe, SHORT_WAIT).await;
    rig.fail_once("authorize", Pending).await;
    let click = rig.click("o").await;
    let waiting = click.clone().await.expect(202);
    rig.received("lookup", 3).await;
    // It claims success, and is not believed.
    rig.prompt(waiting.string("paymentId")).await;
    assert_eq!(click.clone().await.expect(202)["status"], "UNKNOWN");
    approve(&mut rig.fake().state().ledger, 0);
    click.settled().await.expect(200);
    assert_eq!(rig.fake().requests("authorize").len(), 1);
}

#[tokio::test]
async fn a_hold_knows_its_deadline_and_its_lapse_is_noticed() {
    let rig = Rig::start(Kind::Stripe).await;
    let held = rig.checkout("o", json!({"capture": "manual"})).settled().await.expect(200);
    let stored = &rig.world.database.attempts().await[0];
    assert_eq!(stored.hold_expires_at(), Some(CAPTURE_BEFORE * 1000));
    rig.fake().state().ledger.take(0, "canceled", 0, 0);
    let lapsed = rig.gateway().reaches(&path(&held), "status", "VOIDED").await;
    assert_eq!(lapsed["failure"]["code"], "hold_expired");
}

#[tokio::test]
async fn a_pending_refund_succeeds_and_then_fails_behind_a_page_of_others() {
    let rig = Rig::with(Kind::Stripe, SHORT_WAIT).await;
    let paid = rig.pay("o").await;
    rig.fail_once("refund", Pending).await;
    let refund = rig.act(&paid, "refunds", json!({"amount": 5000})).await.expect(202);
    let refund = format!("/refunds/{}", refund.string("refundId"));
    rig.received("lookup", 2).await;

    let from_the_dashboard = Refund { reference: String::new(), amount: 1, status: "succeeded" };
    rig.fake().state().ledger.payments[0].refunds.extend(vec![from_the_dashboard; 120]);
    rig.fake().state().ledger.payments[0].refunds[0].status = "succeeded";
    rig.gateway().reaches(&refund, "status", "SUCCEEDED").await;
    assert_eq!(rig.transactions(-1, 1).await.len(), 122);

    rig.fake().state().ledger.payments[0].refunds[0].status = "failed";
    rig.prompt(paid.string("paymentId")).await;
    rig.gateway().reaches(&refund, "status", "FAILED").await;
    assert_eq!(rig.gateway().get(&path(&paid)).await["refundedAmount"], 120);
    assert_eq!(rig.fake().requests("refund").len(), 1);

    rig.act(&paid, "refunds", json!({})).settled().await.expect(200);
    rig.assert_money("o", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn a_refund_with_a_stored_500_is_never_sent_once_its_key_has_expired() {
    let mut rig = Rig::with(Kind::Stripe, SHORT_WAIT).await;
    let paid = rig.pay("o").await;
    rig.fail_once("refund", Error).await;
    rig.act(&paid, "refunds", json!({"amount": 5000})).await.expect(202);
    rig.received("refund", 3).await;
    assert_eq!(rig.review().await["reason"], "refund_unresolved");

    rig.let_ages_pass().await;
    rig.fake().state().keys.clear();
    rig.received("lookup", rig.fake().requests("lookup").len() + 3).await;
    rig.assert_money("o", AMOUNT, 0).await;
}

#[tokio::test]
async fn checkouts_beyond_the_rate_limit_are_refused_before_they_claim() {
    let rig = Rig::with(Kind::Stripe, "providers.main.requests_per_second = 4").await;
    let answers = Call::all((0..100).map(|n| rig.checkout(&format!("o-{n}"), json!({})))).await;
    let count = |status| answers.iter().filter(|answer| answer.status == status).count();
    assert_eq!(count(200) + count(429) + count(503), 100, "{answers:?}");
    assert!(count(200) > 0 && count(429) > 0, "{answers:?}");
    assert_eq!(rig.world.database.count("payment_attempts").await, count(200) as i64);
    assert_eq!(rig.fake().state().ledger.payments.len(), count(200));
}

#[tokio::test]
async fn a_backlog_of_look_ups_does_not_hold_up_a_payment() {
    let mut rig = Rig::start(Kind::Stripe).await;
    let paid =
        join_all((0..40).map(|n| rig.checkout(&format!("o-{n}"), json!({})).settled())).await;
    rig.world.reconfigure("providers.main.requests_per_second = 4");
    rig.world.gateway.restart().await;
    let before = rig.fake().requests("lookup").len();
    let prompts = paid.iter().map(|payment| rig.prompt(payment.string("paymentId")));
    join_all(prompts).await;
    rig.pay("o").await;
    assert!(rig.fake().requests("lookup").len() - before < 30);
}
