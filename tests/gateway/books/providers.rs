//! Providers that are retired, or whose lists hold more than captures and refunds.

use payonce_testkit::fakes::ledger::Payment;
use payonce_testkit::fakes::server::{Reply, Server};

use super::*;
use crate::harness::{OTHER_KEY, order};
use crate::providers::rig::{Kind, Rig};

const NO_DAILY_RUN: &str = "books.daily = false";

#[tokio::test]
async fn a_provider_that_is_no_longer_offered_is_reconciled_on_days_without_bookings() {
    let world = world(WITH_SPARE).await;
    let paid = pay_with(&world, "old", json!({"provider": "spare"})).await.at(&world, NOON).await;
    paid.with("refundReference", "by-hand").with("at", "2026-03-20T12:00:00Z").plant(&world).await;
    paid.with("reference", "pi_second").with("at", "2026-03-20T12:00:00Z").plant(&world).await;
    world.reconfigure(r#"merchants.shop.providers = ["main"]"#);

    let report = Report::of(&world, "reconcile --merchant shop --to 2026-03-20").await.exits(1);
    let found = report.rows("provider difference merchant type");
    for difference in ["spare missing_here shop REFUND", "spare charged_twice shop CAPTURE"] {
        assert!(found.contains(&difference.into()), "{found:#?}");
    }
}

#[tokio::test]
async fn a_provider_that_is_not_configured_fails_its_merchant_alone() {
    let world = world(&WITH_SPARE.replace("shop", "other")).await;
    let theirs = order_with("old", json!({"provider": "spare"}));
    let theirs = world.gateway.checkout("k", theirs).bearer(OTHER_KEY).await.expect(200);
    Moved::from(theirs).at(&world, NOON).await;
    Moved::from(world.gateway.checkout("k", order("new")).await.expect(200)).at(&world, NOON).await;
    world.reconfigure(r#"merchants.other.providers = ["main"]"#);
    let file = &world.gateway.config_file;
    let mut config: toml::Table = std::fs::read_to_string(file).unwrap().parse().unwrap();
    config["providers"].as_table_mut().unwrap().remove("spare");
    std::fs::write(file, config.to_string()).unwrap();

    for (command, done) in [("reconcile", "shop, 2026-03-01"), ("settle", "closed shop main")] {
        let Report { run, csv, .. } =
            Report::of(&world, &format!("{command} --to 2026-03-01")).await.exits(2);
        assert!(run.stderr.contains("other used provider spare"), "{}", run.stderr);
        assert!(run.stdout.contains(done) && !run.stdout.contains("other"), "{}", run.stdout);
        assert_eq!(csv, "");
    }
    assert_eq!(admin_list(&world, "/admin/settlements", "merchant").await, ["shop"]);
    Report::of(&world, "reconcile --to 2026-03-02").await.exits(0);
    let forced = Report::of(&world, "settle --to 2026-03-01 --without-fees").await.exits(0);
    assert_eq!(forced.rows("status provider fee"), ["closed spare unknown", "closed main 597"]);
}

#[tokio::test]
async fn an_unreadable_row_is_a_difference_and_the_rest_are_read() {
    for (kind, currency, captured) in [(Kind::Stripe, "ugx", 5000), (Kind::Toss, "KRW", u64::MAX)] {
        let rig = Rig::with(kind, NO_DAILY_RUN).await;
        let (reference, currency) = ("foreign".into(), currency.into());
        let strange = Payment { reference, currency, captured, ..Payment::default() };
        rig.fake().state().ledger.open("strange", strange);
        rig.pay("fine").await;
        let report = Report::of(&rig.world, "reconcile").await.exits(1);
        assert_eq!(report.rows("difference type their_amount"), ["missing_here UNREADABLE "]);
        assert!(report.run.stdout.contains("which we cannot read"), "{}", report.run.stdout);
    }
}

#[tokio::test]
async fn a_row_of_an_unknown_type_is_a_difference() {
    let list = Server::start(|_| async {
        let row = |kind| json!({"reference": kind, "type": kind, "amount": 1, "currency": "KRW", "at": NOON});
        let items = ["CAPTURE", "CHARGEBACK", "REFUND_REVERSAL"].map(row);
        Some(Reply::new(200, &json!({"items": items})))
    });
    let world = world(&format!("providers.main.url = 'http://{}'", list.address)).await;
    let report = Report::of(&world, "reconcile --to 2026-03-01").await.exits(1);
    assert_eq!(
        sorted(report.rows("reference type")),
        ["CAPTURE CAPTURE", "CHARGEBACK UNREADABLE", "REFUND_REVERSAL UNREADABLE"]
    );
}

#[tokio::test]
async fn a_refund_that_bounces_long_after_and_without_a_webhook_is_found_and_failed() {
    let rig = Rig::with(Kind::Stripe, NO_DAILY_RUN).await;
    let (world, paid) = (&rig.world, rig.pay("o").await);
    let refund = rig.act(&paid, "refunds", json!({"amount": 5000})).settled().await.expect(200);
    world.database.execute(&format!("update order_journal set at = '{NOON}'")).await;
    rig.fake().state().ledger.payments[0].at = NOON.parse().unwrap();
    Report::of(world, "reconcile --to 2026-03-01").await.exits(0);

    rig.fake().state().ledger.payments[0].refunds[0].status = "failed";
    Report::of(world, "reconcile").await.exits(0);
    let refund = rig.gateway().get(&format!("/refunds/{}", refund.string("refundId"))).await;
    assert_eq!(refund["status"], "FAILED");
    assert_eq!(queue(world).await, NONE);
    rig.assert_money("o", 19_900, 0).await;
}
