//! `payonce try-provider`, against the fakes.

use payonce_testkit::fakes::{Fault, toss};

use super::rig::{Kind, Rig};
use crate::harness::{Finished, Process};

async fn try_provider(rig: &Rig, more: &[&str]) -> Finished {
    Process::run(rig.gateway().command(&["try-provider", "--provider", "main"]).args(more)).await
}

/// Each payment's captured, refunded and held money.
fn money(rig: &Rig) -> Vec<[u64; 3]> {
    let state = rig.fake().state();
    state.ledger.payments.iter().map(|it| [it.captured, it.refunded(), it.held]).collect()
}

#[tokio::test]
async fn it_pays_refunds_captures_voids_and_follows_a_dispute_at_stripe() {
    let rig = Rig::start(Kind::Stripe).await;
    let run = try_provider(&rig, &[]).await;
    assert!(run.status.success() && run.stdout.ends_with("main works\n"), "{run:?}");
    assert_eq!(
        money(&rig),
        [[20_000, 20_000, 0], [10_000, 0, 0], [5000, 0, 0], [0, 0, 0], [20_000, 0, 0]]
    );

    rig.fail_once("refund", Fault::Refuse).await;
    let run = try_provider(&rig, &[]).await;
    assert_eq!(run.status.code(), Some(1));
    assert!(
        run.stdout.contains("FAILED: refund half") && run.stdout.contains("charge_disputed"),
        "{run:?}"
    );
}

#[tokio::test]
async fn it_charges_a_billing_key_at_toss() {
    let rig = Rig::start(Kind::Toss).await;
    let run = try_provider(&rig, &["--token", "billing-key", "--customer", "buyer-1"]).await;
    assert!(run.status.success(), "{run:?}");
    assert_eq!(money(&rig), [[20_000, 20_000, 0]]);
}

#[tokio::test]
async fn it_takes_a_payment_key_from_tosss_window() {
    let rig = Rig::start(Kind::Toss).await;
    let typed = rig.world.database.scratch.path().join("typed");
    let mut shell = std::process::Command::new("sh");
    let script = r#"{ until [ -s "$2" ]; do sleep 0.05; done; cat "$2"; } | "$0" try-provider --provider main --config "$1""#;
    shell
        .args(["-c", script, env!("CARGO_BIN_EXE_payonce")])
        .args([&rig.gateway().config_file, &typed]);
    let mut process = Process::spawn(&shell);
    let order_id = process.printed("with orderId ").await;
    let key = toss::authenticate(&mut rig.fake().state().ledger, "o", &order_id, 20_000);
    std::fs::write(typed, format!(" {key}\r\n")).unwrap();
    let run = process.finished().await;
    assert!(run.status.success(), "{run:?}");
    assert_eq!(money(&rig), [[20_000, 20_000, 0]]);
}

#[tokio::test]
async fn it_refuses_a_live_key() {
    let rig = Rig::with(Kind::Stripe, "providers.main.secret = 'sk_live_fake'").await;
    let run = try_provider(&rig, &[]).await;
    assert!(run.status.code() == Some(2) && run.stderr.contains("expected a test key"), "{run:?}");
    assert!(rig.fake().requests("prepare").is_empty());
}
