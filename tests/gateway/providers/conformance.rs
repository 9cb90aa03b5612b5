//! The same scenarios against every connector, judged by its provider's ledger.

use payonce::providers::Listed;
use payonce_core::MovementKind;
use payonce_testkit::fakes::Fault::{self, *};
use serde_json::json;

use super::rig::{Kind, Rig, SHORT_TIMEOUT, failure, new_key, path};
use crate::harness::{AMOUNT, Call, SIGNING_SECRET, order, until};

macro_rules! for_each_kind {
    ($kinds:tt: $($scenario:ident,)*) => { $(for_each_kind!(@one $scenario $kinds);)* };
    (@one $scenario:ident [$($name:ident = $kind:ident),*]) => {
        mod $scenario {
            $(#[tokio::test]
            async fn $name() {
                super::$scenario(super::Kind::$kind).await;
            })*
        }
    };
}

for_each_kind! { [http = Http, stripe = Stripe, toss = Toss]:
    a_storm_of_clicks_charges_once,
    a_decline_frees_the_order,
    a_charge_with_a_bad_answer_is_found_and_never_repeated,
    a_rate_limit_is_ridden_out,
    a_lost_request_is_resent_or_shut_out,
    a_late_request_never_charges_twice,
    a_crash_during_the_charge_is_recovered,
    an_order_cancelled_during_the_charge_gets_its_money_back,
    each_refund_runs_once_whatever_befalls_it,
    a_refused_refund_frees_its_amount,
    a_refusing_step_returns_the_money,
    a_webhook_is_verified_and_only_prompts,
    an_outage_pauses_the_provider_until_it_ends,
    an_order_is_paid_once_across_providers,
    transactions_list_what_moved,
}

for_each_kind! { [http = Http, stripe = Stripe]:
    a_hold_is_captured_once_or_voided,
}

fn step(phase: &str, answer: &str) -> String {
    format!(
        "[[merchants.shop.steps]]\nname = 'stock'\nphase = '{phase}'\n\
         url = '{{sandbox}}/sandbox/steps/{answer}'\nsecret = '{{signing_secret}}'"
    )
}

async fn a_storm_of_clicks_charges_once(kind: Kind) {
    let rig = Rig::with(kind, &step("before_capture", "ok")).await;
    let click = rig.click("o").await;
    let answers = Call::all((0..20).map(|n| click.clone().key(&format!("key-{}", n % 4)))).await;
    let mut statuses: Vec<_> = answers.iter().map(|answer| answer.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [[200; 5], [409; 5], [409; 5], [409; 5]].concat());
    rig.assert_money("o", AMOUNT, 0).await;
}

async fn a_decline_frees_the_order(kind: Kind) {
    let rig = Rig::start(kind).await;
    rig.fail_once("authorize", Refuse).await;
    let failure = failure(rig.click("o").await.settled().await, "provider", "declined");
    let codes = ["card_declined", "insufficient_funds", "REJECT_CARD_COMPANY"];
    assert_eq!(failure["providerCode"], codes[kind as usize]);
    rig.assert_money("o", 0, 0).await;
    rig.pay("o").await;
    rig.assert_money("o", AMOUNT, 0).await;
}

async fn a_charge_with_a_bad_answer_is_found_and_never_repeated(kind: Kind) {
    let rig = Rig::start(kind).await;
    for fault in [ActThenDrop, ActThenError, Garbage, WrongAmount, WrongCurrency, WrongReference] {
        let order = fault.into();
        rig.fail_once("authorize", fault).await;
        rig.fail_once("lookup", Error).await;
        assert_eq!(rig.pay(order).await["capturedAmount"], AMOUNT);
        rig.assert_money(order, AMOUNT, 0).await;

        // Had the bad answer been believed, the order would never have been unknown.
        let timeline = rig.gateway().admin("GET", &format!("/admin/orders/shop/{order}")).await;
        assert!(timeline.text().contains("UNKNOWN"), "{timeline:?}");
    }
}

async fn a_rate_limit_is_ridden_out(kind: Kind) {
    let rig = Rig::start(kind).await;
    rig.fail_once("authorize", RateLimit).await;
    rig.pay("o").await;
    rig.assert_money("o", AMOUNT, 0).await;
}

async fn a_lost_request_is_resent_or_shut_out(kind: Kind) {
    let rig = Rig::with(kind, if kind == Kind::Http { SHORT_TIMEOUT } else { "" }).await;
    rig.fail_once("authorize", Drop).await;
    if kind == Kind::Http {
        failure(rig.click("o").await.settled().await, "gateway", "provider_timeout");
    }
    rig.pay("o").await;
    rig.assert_money("o", AMOUNT, 0).await;
}

async fn a_late_request_never_charges_twice(kind: Kind) {
    let rig = Rig::with(kind, SHORT_TIMEOUT).await;
    rig.fail_once("authorize", Hang).await;
    // Toss cannot shut it out, so there it is resent under its key.
    if kind != Kind::Toss {
        failure(rig.click("o").await.settled().await, "gateway", "provider_timeout");
    }
    rig.pay("o").await;
    rig.holds_a_call().await;
    rig.release().await;
    rig.assert_money("o", AMOUNT, 0).await;
}

async fn a_crash_during_the_charge_is_recovered(kind: Kind) {
    let mut rig = Rig::start(kind).await;
    rig.fail_once("authorize", ActThenHang).await;
    let _click = rig.click_until_held("o").await;
    rig.world.gateway.restart().await;
    rig.gateway().reaches("/orders/o", "status", "PAID").await;
    rig.assert_money("o", AMOUNT, 0).await;
}

async fn an_order_cancelled_during_the_charge_gets_its_money_back(kind: Kind) {
    let rig = Rig::start(kind).await;
    rig.fail_once("authorize", ActThenHang).await;
    let click = rig.click_until_held("o").await;
    let cancel = rig.gateway().post("/orders/o/cancel").spawn();
    rig.gateway().reaches("/orders/o", "status", "CANCELLED").await;
    rig.release().await;
    failure(click.await.unwrap().unwrap(), "gateway", "order_cancelled");
    cancel.await.unwrap().unwrap().expect(200);
    rig.assert_money("o", AMOUNT, AMOUNT).await;
}

async fn each_refund_runs_once_whatever_befalls_it(kind: Kind) {
    let rig = Rig::start(kind).await;
    let (paid, mut refunded) = (rig.pay("o").await, 0);
    for fault in [ActThenDrop, ActThenError, Garbage, Drop, RateLimit] {
        rig.fail_once("refund", fault).await;
        let refund = rig.act(&paid, "refunds", json!({"amount": 1000})).settled().await;
        assert_eq!(refund.expect(200)["status"], "SUCCEEDED", "{fault:?}");
        refunded += 1000;
        rig.assert_money("o", AMOUNT, refunded).await;
    }
    rig.act(&paid, "refunds", json!({})).settled().await.expect(200);
    rig.assert_money("o", AMOUNT, AMOUNT).await;
}

async fn a_refused_refund_frees_its_amount(kind: Kind) {
    let rig = Rig::start(kind).await;
    let paid = rig.pay("o").await;
    rig.fail_once("refund", Refuse).await;
    rig.act(&paid, "refunds", json!({})).settled().await.expect_problem(402, "refund_failed");
    rig.assert_money("o", AMOUNT, 0).await;
    rig.act(&paid, "refunds", json!({})).settled().await.expect(200);
    rig.assert_money("o", AMOUNT, AMOUNT).await;
}

async fn a_refusing_step_returns_the_money(kind: Kind) {
    let rig = Rig::with(kind, &step("after_capture", "refuse")).await;
    // A refusal that is stored under its key must not stop the next try.
    rig.fail_once("refund", Refuse).await;
    let failed = rig.click("o").await.settled().await.expect(402);
    assert_eq!(failed["payment"]["sagaState"], "COMPENSATED");
    rig.assert_money("o", AMOUNT, AMOUNT).await;
}

async fn a_webhook_is_verified_and_only_prompts(kind: Kind) {
    let rig = Rig::start(kind).await;
    let reference = rig.reference(&rig.pay("o").await);
    rig.fail_once("lookup", Hang).await;
    let wrong = "whsec_YW5vdGhlciBzZWNyZXQgb2YgZW5vdWdoIGJ5dGVz";
    rig.webhook(&reference, wrong).await.expect_problem(401, "unauthorized");
    let unsigned = if kind == Kind::Toss { 200 } else { 401 };
    rig.gateway().post("/providers/main/webhooks").json(json!({})).await.expect(unsigned);
    rig.gateway().post("/providers/nobody/webhooks").await.expect_problem(404, "not_found");
    for stranger in [&new_key(), "not ours"] {
        rig.prompt(stranger).await;
    }
    assert_eq!(rig.world.database.count("order_journal where cause = 'prompt'").await, 0);

    rig.world.database.set_read_only(true).await;
    rig.webhook(&reference, SIGNING_SECRET).await.expect(503);
    rig.world.database.set_read_only(false).await;
    rig.webhook(&reference, SIGNING_SECRET).settled().await.expect(200);
    rig.holds_a_call().await;
    rig.release().await;
    rig.assert_money("o", AMOUNT, 0).await;
}

async fn an_outage_pauses_the_provider_until_it_ends(kind: Kind) {
    let rig = Rig::with(kind, "server.wait = '100ms'").await;
    let is_down =
        async || rig.gateway().admin("GET", "/admin/providers").await["items"][0]["down"] == true;
    rig.set_outage(true).await;
    let mut orders = 0;
    until("the provider pauses itself", async || {
        orders += 1;
        rig.click(&format!("early-{orders}")).await.await;
        is_down().await
    })
    .await;
    let click = rig.click("o").await;
    click.clone().await.expect_problem(503, "provider_unavailable");
    assert_eq!(rig.world.database.count("payment_attempts where order_key = 'o'").await, 0);

    rig.set_outage(false).await;
    click.settled().await.expect(200);
    assert!(!is_down().await);
    rig.assert_money("o", AMOUNT, 0).await;
}

async fn an_order_is_paid_once_across_providers(kind: Kind) {
    let both = "providers.spare = { kind = 'http', url = '{sandbox}' }\n\
                merchants.shop.providers = ['main', 'spare']";
    let rig = Rig::with(kind, both).await;
    let spare = |order| rig.checkout(order, json!({"provider": "spare"}));
    rig.fail_once("authorize", ActThenHang).await;
    let click = rig.click_until_held("o").await;
    assert_eq!(spare("o").await.status, 409);
    rig.release().await;
    click.await.unwrap().unwrap().expect(200);
    spare("o").await.expect_problem(409, "order_already_paid");
    rig.assert_money("o", AMOUNT, 0).await;
    let at_the_sandbox = rig.world.sandbox.ledger("o").await.captured;
    assert_eq!(at_the_sandbox, if kind == Kind::Http { AMOUNT } else { 0 });

    rig.fail_once("authorize", Refuse).await;
    rig.click("p").await.settled().await.expect(402);
    spare("p").await.expect(200);
    rig.world.sandbox.assert_charged_once("p").await;
}

async fn transactions_list_what_moved(kind: Kind) {
    let rig = Rig::start(kind).await;
    let paid = rig.pay("o").await;
    for amount in [1000, 2000] {
        rig.act(&paid, "refunds", json!({"amount": amount})).settled().await.expect(200);
    }
    let mut moved = rig.transactions(-50, 1).await;
    moved.sort_by_key(|it| it.amount);
    let reference = rig.reference(&paid);
    let found: Vec<_> =
        moved.iter().map(|it| (it.kind, it.amount, &*it.currency, &it.reference)).collect();
    let (capture, refund) =
        (Listed::Moved(MovementKind::Capture), Listed::Moved(MovementKind::Refund));
    let expected = [(refund, 1000), (refund, 2000), (capture, 19_900)];
    assert_eq!(found, expected.map(|(kind, amount)| (kind, amount, "KRW", &reference)));
    assert!(rig.transactions(-3, -1).await.is_empty());
    assert!(rig.transactions(1, 3).await.is_empty());
}

async fn a_hold_is_captured_once_or_voided(kind: Kind) {
    let rig = Rig::start(kind).await;
    let faults: [Fault; _] = [ActThenDrop, ActThenError, Drop, Error];
    for (fault, action) in faults.into_iter().flat_map(|it| [(it, "capture"), (it, "void")]) {
        let id = format!("{action}-{fault:?}");
        let mut body = order(&id);
        body["capture"] = "manual".into();
        let held = rig.gateway().checkout(&id, body).await.expect(200);
        assert_eq!(held["status"], "AUTHORIZED");

        rig.fail_once(action, fault).await;
        let (body, status, captured) = match action {
            "capture" => (json!({"amount": 5000}), "CAPTURED", 5000),
            _ => (json!({}), "VOIDED", 0),
        };
        rig.act(&held, action, body).settled().await.expect(200);
        rig.gateway().reaches(&path(&held), "status", status).await;
        rig.assert_money(&id, captured, 0).await;
    }
}
