//! What only Toss Payments does.

use std::collections::BTreeSet;

use payonce_testkit::fakes::Fault::*;
use payonce_testkit::fakes::toss::{KEY, NEXT_KEY, WIDGET_KEY, approve, shown};
use serde_json::{Value, json};

use super::rig::{Kind, Rig, SHORT_TIMEOUT, SHORT_WAIT, failure, path, provider, refused_by_name};
use crate::harness::{AMOUNT, until};

fn billing() -> Value {
    json!({"paymentMethodToken": "Zm9v/YmFy+==", "customerId": "buyer-1", "offSession": true})
}

fn with_key(key: &str) -> String {
    format!("providers.main.secret = '{key}'\n")
}

async fn comes_to_rest(rig: &Rig) {
    let due = "payment_attempts where due_at is not null";
    until("nothing is due", async || rig.world.database.count(due).await == 0).await;
}

#[tokio::test]
async fn a_confirm_and_a_cancel_carry_whole_won() {
    let rig = Rig::with(Kind::Toss, &with_key(WIDGET_KEY)).await;
    let paid = rig.pay("o").await;
    let order_id = rig.gateway().get("/orders/o").await["providerOrderId"].clone();
    let on_the_wire = format!(r#"{{"paymentKey":"tgen_0","orderId":{order_id},"amount":19900}}"#);
    assert_eq!(rig.fake().requests("authorize")[0].input, on_the_wire);
    assert_eq!(paid["pgPaymentId"], "tgen_0");

    rig.act(&paid, "refunds", json!({})).settled().await.expect(200);
    assert_eq!(rig.fake().requests("refund")[0].json()["cancelAmount"], 19_900);
    refused_by_name(rig.checkout("p", billing()).await, 422, "offSession");
}

#[tokio::test]
async fn what_toss_cannot_take_is_refused_by_name() {
    let rig = Rig::start(Kind::Toss).await;
    for (fields, status, field) in [
        (json!({"currency": "JPY", "amount": 80}), 422, "currency"),
        (json!({"currency": "USD", "amount": 820}), 422, "currency"),
        (json!({"currency": "KWD", "amount": 18_600}), 422, "currency"),
        (json!({"amount": 99}), 422, "amount"),
        (json!({"capture": "manual"}), 422, "capture"),
        (json!({"offSession": true}), 400, "customerId"),
        (json!({"paymentMethodToken": "k".repeat(201)}), 400, "paymentMethodToken"),
    ] {
        refused_by_name(rig.checkout("o", fields).await, status, field);
    }
    assert_eq!(rig.world.database.count("payment_attempts").await, 0);
}

#[tokio::test]
async fn a_wrong_key_is_a_set_up_fault() {
    let rig = Rig::with(Kind::Toss, &with_key("test_sk_mistyped")).await;
    let failure =
        failure(rig.click("o").await.settled().await, "gateway", "provider_misconfigured");
    assert_eq!(failure["providerCode"], "UNAUTHORIZED_KEY");
}

#[tokio::test]
async fn another_orders_payment_key_fails_and_leaves_that_payment_alone() {
    let rig = Rig::start(Kind::Toss).await;
    let theirs = json!({"paymentMethodToken": rig.pay("theirs").await["pgPaymentId"]});
    for fault in [None, Some(Drop), Some(Answer(400, "ALREADY_PROCESSED_PAYMENT"))] {
        if let Some(fault) = fault {
            rig.fail_once("authorize", fault).await;
        }
        let answer = rig.checkout("ours", theirs.clone()).settled().await;
        assert_eq!(answer["payment"]["pgPaymentId"], Value::Null);
        assert_eq!(
            failure(answer, "provider", "declined")["providerCode"],
            "payment_of_another_order"
        );
    }
    let unconfirmed = json!({"paymentMethodToken": rig.window("third").await});
    rig.checkout("ours", unconfirmed.clone()).settled().await.expect(402);
    rig.gateway().post("/orders/ours/cancel").await.expect(200);
    rig.checkout("third", unconfirmed).settled().await.expect(200);

    assert!(rig.fake().requests("refund").is_empty() && rig.fake().requests("void").is_empty());
    rig.assert_money("theirs", AMOUNT, 0).await;
}

#[tokio::test]
async fn a_payment_from_an_old_tab_is_rejected_and_is_no_set_up_fault() {
    let rig = Rig::start(Kind::Toss).await;
    let old_tab = rig.click("o").await;
    rig.fail_once("authorize", Refuse).await;
    rig.click("o").await.settled().await.expect(402);
    let rejected = failure(old_tab.settled().await, "provider", "rejected");
    assert_eq!(rejected["providerCode"], "FORBIDDEN_REQUEST");
    let message = rejected["message"].as_str().unwrap();
    assert!(message.contains("providerOrderId") && message.contains("client key"), "{message}");
    rig.pay("o").await;
    rig.assert_money("o", AMOUNT, 0).await;
    assert!(!rig.gateway().log().contains("refused our credentials"));

    rig.fail_once("authorize", Answer(403, "FORBIDDEN_REQUEST")).await;
    failure(rig.checkout("p", billing()).settled().await, "gateway", "provider_misconfigured");
}

#[tokio::test]
async fn a_plain_refusal_of_a_billing_charge_frees_the_order() {
    let rig = Rig::start(Kind::Toss).await;
    for (code, source, expected) in [
        ("INVALID_CARD", "provider", "declined"),
        ("INVALID_CARD_COMPANY", "provider", "declined"),
        ("EXCEED_UNKNOWN_CASE", "provider", "declined"),
        ("EXCEEDS_TRANSFER_AMOUNT_MAXIMUM", "provider", "declined"),
        ("USER_ACCOUNT_ON_HOLD", "provider", "declined"),
        ("NOT_ALLOWED_INSTALLMENT_BELOW_AMOUNT", "provider", "declined"),
        ("INVALID_CARD_INSTALLMENT_AMOUNT", "provider", "declined"),
        ("ALREADY_CLOSE_ACCOUNT", "provider", "declined"),
        ("MAINTAINED_METHOD", "provider", "rejected"),
        ("NOT_SUPPORTED_PROCESS", "provider", "rejected"),
        ("NOT_FOUND_METHOD", "provider", "rejected"),
        ("NOT_REGISTERED_SUBMALL", "gateway", "provider_misconfigured"),
        ("NOT_FOUND_MERCHANT_INTEGRATION", "gateway", "provider_misconfigured"),
        ("API_VERSION_UPDATE_NEEDED", "gateway", "provider_misconfigured"),
        ("NOT_REGISTERED_CARD_COMPANY", "provider", "declined"),
        ("INVALID_CARD_PASSWORD", "provider", "declined"),
        ("INVALID_CARD_IDENTITY", "provider", "declined"),
        ("NOT_SUPPORTED_MONTHLY_INSTALLMENT_PLAN_BELOW_AMOUNT", "provider", "declined"),
        ("KYC_BLOCKED", "provider", "rejected"),
        ("ALREADY_REMOVED_BILLING_KEY", "provider", "rejected"),
        ("INVALID_BILLING_AUTH", "provider", "rejected"),
        ("INVALID_AUTHORIZE_AUTH", "provider", "rejected"),
        ("INVALID_CUSTOMER_KEY", "provider", "rejected"),
        ("INVALID_PAYMENT_KEY", "provider", "rejected"),
        ("API_KEY_ACCESS_DENIED", "gateway", "provider_misconfigured"),
    ] {
        rig.fail_once("authorize", Answer(400, code)).await;
        let answer = rig.checkout("o", billing()).settled().await;
        assert_eq!(failure(answer, source, expected)["providerCode"], code);
    }
    rig.checkout("o", billing()).settled().await.expect(200);
    rig.assert_money("o", AMOUNT, 0).await;
}

#[tokio::test]
async fn maintenance_on_a_resend_says_nothing_of_the_first_charge() {
    let rig = Rig::with(Kind::Toss, SHORT_WAIT).await;
    rig.fail_once("authorize", Drop).await;
    rig.fail_once("authorize", Answer(400, "MAINTAINED_METHOD")).await;
    rig.checkout("o", billing()).await.expect(202);
    rig.received("authorize", 3).await;
    rig.checkout("o", billing()).await.expect_problem(409, "order_in_progress");
}

#[tokio::test]
async fn a_refund_that_met_maintenance_is_sent_again_under_a_new_key() {
    let rig = Rig::start(Kind::Toss).await;
    let paid = rig.pay("o").await;
    rig.fail_once("refund", Answer(400, "MAINTAINED_METHOD")).await;
    rig.act(&paid, "refunds", json!({"amount": 1000})).settled().await.expect(200);
    rig.assert_money("o", AMOUNT, 1000).await;
}

#[tokio::test]
async fn a_code_that_proves_nothing_is_looked_up() {
    let rig = Rig::start(Kind::Toss).await;
    for code in ["CARD_PROCESSING_ERROR", "UNAPPROVED_ORDER_ID", "FDS_ERROR", "DUPLICATED_ORDER_ID"]
    {
        rig.fail_once("authorize", ActThenAnswer(400, code)).await;
        rig.checkout(code, billing()).settled().await.expect(200);
        rig.assert_money(code, AMOUNT, 0).await;
    }
}

#[tokio::test]
async fn a_refused_refund_fails_unless_toss_shows_it() {
    let rig = Rig::start(Kind::Toss).await;
    let paid = rig.pay("o").await;
    let refund = || rig.act(&paid, "refunds", json!({"amount": 1000})).settled();
    for (status, code) in
        [(400, "INVALID_REQUEST"), (403, "EXCEED_CANCEL_LIMIT"), (400, "NOT_SUPPORTED_PROCESS")]
    {
        rig.fail_once("refund", Answer(status, code)).await;
        refund().await.expect_problem(402, "refund_failed");
        rig.fail_once("refund", ActThenAnswer(status, code)).await;
        refund().await.expect(200);
    }
    rig.assert_money("o", AMOUNT, 3000).await;
}

#[tokio::test]
async fn a_virtual_account_is_withdrawn_and_fails_as_not_supported() {
    let rig = Rig::start(Kind::Toss).await;
    rig.fail_once("authorize", VirtualAccount).await;
    rig.fail_once("void", Error).await;
    failure(rig.click("o").await.settled().await, "provider", "not_supported");
    assert_eq!(rig.first_payment().status, "CANCELED");
    rig.pay("o").await;
    rig.assert_money("o", AMOUNT, 0).await;
}

#[tokio::test]
async fn a_deposit_that_beats_the_withdrawal_pays_the_order() {
    for (held, cancels) in [("lookup", 0), ("void", 1)] {
        let rig = Rig::start(Kind::Toss).await;
        rig.fail_once("authorize", VirtualAccount).await;
        rig.fail_once(held, Hang).await;
        let click = rig.click_until_held("o").await;
        approve(&mut rig.fake().state().ledger, 0);
        rig.release().await;
        click.await.unwrap().unwrap().expect(200);
        assert_eq!(rig.fake().requests("void").len(), cancels);
        rig.assert_money("o", AMOUNT, 0).await;
    }
}

#[tokio::test]
async fn a_replayed_provider_error_locks_the_order_until_toss_settles_it() {
    let rig = Rig::with(Kind::Toss, &[SHORT_WAIT, SHORT_TIMEOUT].concat()).await;
    rig.fail_once("authorize", Error).await;
    let click = rig.click("o").await;
    click.clone().await.expect(202);
    rig.received("authorize", 3).await;
    rig.prompt(&rig.first_payment().reference).await;
    rig.checkout("o", json!({})).await.expect_problem(409, "order_in_progress");

    rig.fake().state().ledger.payments[0].status = "EXPIRED";
    assert_eq!(failure(click.settled().await, "provider", "declined")["providerCode"], "EXPIRED");
    rig.pay("o").await;
    rig.assert_money("o", AMOUNT, 0).await;
}

#[tokio::test]
async fn an_abort_beside_a_running_confirm_is_not_believed() {
    let mut rig = Rig::start(Kind::Toss).await;
    rig.fail_once("authorize", RunSlowly).await;
    let _click = rig.click_until_held("o").await;
    rig.world.gateway.restart().await;
    // These resends get a 409.
    rig.received("authorize", 3).await;
    rig.fake().state().ledger.payments[0].status = "ABORTED";
    rig.received("lookup", rig.fake().requests("lookup").len() + 3).await;
    assert_eq!(rig.gateway().get("/orders/o").await["status"], "IN_PROGRESS");
    rig.fake().state().ledger.payments[0].status = "IN_PROGRESS";
    rig.release().await;
    rig.gateway().reaches("/orders/o", "status", "PAID").await;
    rig.assert_money("o", AMOUNT, 0).await;
}

#[tokio::test]
async fn only_a_lasting_not_found_payment_frees_the_order_and_a_late_charge_goes_back() {
    let mut rig = Rig::with(Kind::Toss, &[SHORT_WAIT, &with_key(WIDGET_KEY)].concat()).await;
    rig.fail_once("authorize", Error).await;
    let payment = path(&rig.click("o").await.await.expect(202));
    rig.received("authorize", 1).await;
    let reads_as =
        |rig: &Rig, code| rig.fake().state().faults = vec![("lookup", Answer(404, code)); 1000];

    reads_as(&rig, "NOT_FOUND_MERCHANT");
    rig.let_ages_pass().await;
    rig.received("lookup", rig.fake().requests("lookup").len() + 3).await;
    assert_eq!(rig.gateway().get("/orders/o").await["status"], "IN_PROGRESS");

    reads_as(&rig, "NOT_FOUND_PAYMENT");
    rig.gateway().reaches("/orders/o", "status", "OPEN").await;
    approve(&mut rig.fake().state().ledger, 0);
    rig.fake().state().faults.clear();
    rig.gateway().reaches(&payment, "status", "REFUNDED").await;
    assert_eq!(rig.review().await["reason"], "late_charge");
    rig.assert_money("o", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn a_payment_that_stays_in_progress_is_never_given_up() {
    let mut rig = Rig::with(Kind::Toss, SHORT_WAIT).await;
    rig.fail_once("authorize", Answer(400, "A_CODE_FROM_THE_FUTURE")).await;
    rig.click("o").await.await.expect(202);
    rig.received("authorize", 1).await;
    rig.let_ages_pass().await;
    rig.received("lookup", rig.fake().requests("lookup").len() + 3).await;
    assert_eq!(rig.review().await["reason"], "payment_unknown");
    assert_eq!(rig.gateway().get("/orders/o").await["status"], "IN_PROGRESS");
}

#[tokio::test]
async fn a_billing_key_is_charged_once_and_never_shown() {
    let rig = Rig::start(Kind::Toss).await;
    for fault in [ActThenDrop, ActThenAnswer(500, "COMMON_ERROR"), Drop, UnknownStatus] {
        let order = fault.into();
        rig.fail_once("authorize", fault).await;
        let paid = rig.checkout(order, billing()).settled().await.expect(200);
        assert!(paid.string("pgPaymentId").starts_with("tgen_"));
        rig.assert_money(order, AMOUNT, 0).await;
    }
    let charge = &rig.fake().requests("authorize")[0];
    assert_eq!(charge.path, "/v1/billing/Zm9v%2FYmFy%2B%3D%3D");
    assert_eq!(charge.json()["customerKey"], "buyer-1");
    assert!(!rig.gateway().log().contains("Zm9v"));

    let mut wordy = billing();
    wordy["description"] = "가".repeat(150).into();
    rig.checkout("wordy", wordy).settled().await.expect(200);
    rig.fail_once("authorize", Refuse).await;
    failure(rig.checkout("declined", billing()).await, "provider", "declined");
}

#[tokio::test]
async fn an_unknown_billing_charge_waits_for_an_operator() {
    let mut rig = Rig::with(Kind::Toss, SHORT_WAIT).await;
    rig.fail_once("authorize", Error).await;
    rig.checkout("o", billing()).await.expect(202);
    rig.received("authorize", 2).await;
    rig.let_ages_pass().await;
    rig.fake().state().keys.clear();
    rig.received("lookup", rig.fake().requests("lookup").len() + 3).await;
    assert_eq!(rig.review().await["reason"], "payment_unknown");
    rig.assert_money("o", 0, 0).await;
}

#[tokio::test]
async fn a_replayed_error_gets_a_new_key_only_where_the_refund_cannot_run_twice() {
    let rig = Rig::with(Kind::Toss, SHORT_WAIT).await;
    let [whole, part] = [rig.pay("whole").await, rig.pay("part").await];
    rig.fail_once("refund", Error).await;
    rig.act(&whole, "refunds", json!({})).settled().await.expect(200);
    rig.assert_money("whole", AMOUNT, AMOUNT).await;

    rig.fail_once("refund", Error).await;
    rig.act(&part, "refunds", json!({"amount": 1000})).await.expect(202);
    rig.received("refund", rig.fake().requests("refund").len() + 3).await;
    rig.assert_money("part", AMOUNT, 0).await;
}

#[tokio::test]
async fn a_refund_made_elsewhere_leaves_room_at_toss_for_the_next_to_run_twice() {
    let rig = Rig::with(Kind::Toss, SHORT_WAIT).await;
    let paid = rig.pay("o").await;
    rig.fake().state().faults = vec![("refund", Error); 10_000];
    let stuck_refund = async || {
        rig.act(&paid, "refunds", json!({"amount": 9000})).await.expect(202);
        rig.received("refund", rig.fake().requests("refund").len() + 4).await
    };
    stuck_refund().await;
    rig.resolve("refunded_externally").await;
    rig.gateway().reaches(&path(&paid), "refundedAmount", 9000).await;

    // It is more than half of our balance and less than half of Toss's, so it gets no new key.
    let sent = stuck_refund().await;
    let keys: BTreeSet<_> = sent.iter().map(|it| it.header("idempotency-key")).collect();
    assert_eq!(keys.len(), 2, "{keys:?}");
}

#[tokio::test]
async fn a_widget_payment_that_an_operator_found_charged_can_be_refunded() {
    let rig = Rig::with(Kind::Toss, &[SHORT_WAIT, &with_key(WIDGET_KEY)].concat()).await;
    rig.fake().state().faults = vec![("lookup", Answer(404, "NOT_FOUND")); 10_000];
    rig.fail_once("authorize", ActThenError).await;
    let click = rig.click("o").await;
    click.clone().await.expect(202);
    rig.resolve("charged").await;
    let paid = click.settled().await.expect(200);
    // So the buyer's token is all that Toss can be asked by.
    assert_eq!(paid["pgPaymentId"], Value::Null);

    rig.fake().state().faults.clear();
    rig.act(&paid, "refunds", json!({})).settled().await.expect(200);
    rig.assert_money("o", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn an_unsigned_webhook_only_prompts_a_look_up() {
    let mut rig = Rig::start(Kind::Toss).await;
    let unsigned = provider("toss", &rig.fake().url(), KEY).replace("main", "unsigned");
    rig.world.reconfigure(&format!("merchants.shop.providers = ['unsigned']\n{unsigned}"));
    rig.world.gateway.restart().await;
    rig.fail_once("authorize", Refuse).await;
    rig.click("declined").await.settled().await.expect(402);
    rig.pay("paid").await;

    for (place, order, claim, status) in
        [(0, "declined", "DONE", "FAILED"), (1, "paid", "CANCELED", "CAPTURED")]
    {
        let mut lie = shown(&rig.fake().state().ledger.payments[place]);
        lie["status"] = claim.into();
        // A deposit's callback is flat.
        for event in [json!({"eventType": "PAYMENT_STATUS_CHANGED", "data": lie}), lie] {
            let before = rig.fake().requests("lookup").len();
            let post = rig.gateway().post("/providers/unsigned/webhooks").without("authorization");
            post.json(event).settled().await.expect(200);
            rig.received("lookup", before + 1).await;
            comes_to_rest(&rig).await;
            let order = rig.gateway().get(&format!("/orders/{order}")).await;
            assert_eq!(order["payments"][0]["status"], status);
        }
    }
    rig.assert_money("declined", 0, 0).await;
    rig.assert_money("paid", AMOUNT, 0).await;
}

#[tokio::test]
async fn an_unsigned_webhook_prompts_a_look_up_beside_a_webhook_secret() {
    let rig = Rig::start(Kind::Toss).await;
    rig.pay("o").await;
    let before = rig.fake().requests("lookup").len();
    let event = json!({"eventType": "PAYMENT_STATUS_CHANGED", "data": shown(&rig.first_payment())});
    let post = rig.gateway().post("/providers/main/webhooks").without("authorization");
    post.json(event).settled().await.expect(200);
    rig.received("lookup", before + 1).await;
    rig.assert_money("o", AMOUNT, 0).await;
}

#[tokio::test]
async fn a_refund_is_not_resent_under_a_rotated_secret_key() {
    let mut rig = Rig::with(Kind::Toss, SHORT_WAIT).await;
    let paid = rig.pay("o").await;
    rig.fail_once("refund", RunSlowly).await;
    rig.act(&paid, "refunds", json!({"amount": 1000})).await.expect(202);
    rig.holds_a_call().await;
    rig.world.reconfigure(&with_key(NEXT_KEY));
    rig.world.gateway.restart().await;
    rig.received("lookup", 3).await;
    rig.release().await;
    rig.gateway().reaches(&path(&paid), "refundedAmount", 1000).await;
    rig.assert_money("o", AMOUNT, 1000).await;

    rig.act(&paid, "refunds", json!({})).settled().await.expect(200);
    rig.assert_money("o", AMOUNT, AMOUNT).await;
}

#[tokio::test]
async fn a_prompt_about_a_declined_widget_payment_comes_to_rest() {
    let rig = Rig::with(Kind::Toss, &with_key(WIDGET_KEY)).await;
    rig.fail_once("authorize", Refuse).await;
    rig.click("o").await.settled().await.expect(402);
    rig.prompt(&rig.first_payment().reference).await;
    comes_to_rest(&rig).await;
}
