//! The pages that `payonce dev` serves.

use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;

use crate::browser::Browser;
use crate::harness::{AMOUNT, Call, Database, Process, World, payonce};

#[tokio::test]
#[ignore = "needs chromium"]
async fn the_demo_shows_twenty_clicks_and_what_the_ledger_holds() {
    let cleaned_up = Database::shared().await;
    std::fs::set_permissions(&cleaned_up.scratch, PermissionsExt::from_mode(0o755)).unwrap();
    let data = cleaned_up.scratch.path().join("data");
    let mut dev = payonce(&["dev", "--data-dir", data.to_str().unwrap()]);
    dev.args(["listen", "admin-listen", "sandbox-listen"].map(|it| format!("--{it}=127.0.0.1:0")));
    let mut dev = Process::spawn(&dev);
    let browser = Browser::start().await;
    browser.open(dev.printed("Demo checkout").await.trim()).await;
    browser.shows("#pay", "19,900").await;
    browser.snap("demo-empty").await;

    for (fault, sender, saga, ledger, charges) in [
        ("tok_lost_reply", "same", "COMPLETED", "19,900 captured", "1"),
        ("tok_slow", "distinct", "COMPLETED", "19,900 captured", "1"),
        ("tok_3ds", "library", "COMPLETED", "19,900 captured", "1"),
        ("tok_declined", "same", "COMPENSATED", "declined", "0"),
        ("tok_lost_request", "library", "COMPENSATED", "Shut out", "0"),
        ("sold_out", "same", "COMPENSATED", "voided", "0"),
        ("too_few_points", "same", "COMPENSATED", "then refunded", "0"),
    ] {
        browser.click(&format!("[value={fault}]")).await;
        browser.click(&format!("[value={sender}]")).await;
        browser.click("#storm:enabled").await;
        if fault == "tok_3ds" {
            let link = browser.find("#challenge:not([hidden])").await.attr("href").await;
            let link: url::Url = link.unwrap().unwrap().parse().unwrap();
            let pass = Call::new("POST", link.authority().parse().unwrap(), link.path());
            let form = "application/x-www-form-urlencoded";
            assert!(pass.body("result=pass").header("content-type", form).await.status < 400);
        }
        browser.shows("#saga", saga).await;
        browser.shows("#ledger", ledger).await;
        browser.shows("#stopped-count", "19").await;
        assert_eq!(browser.shows("#charge-count", "").await, charges, "{fault}");
        browser.run("scrollTo(0, 0)", &[]).await;
        browser.snap(&format!("demo-{fault}")).await;
    }

    let ledger = dev.printed("Sandbox ledger  http://").await;
    let sandbox = ledger.split_once('/').unwrap().0.parse().unwrap();
    let summary = Call::new("GET", sandbox, "/sandbox/ledger/summary").await;
    let money = ["captured", "refunded", "held"].map(|total| summary[total].as_u64().unwrap());
    assert_eq!(money, [4 * AMOUNT, AMOUNT, 0]);

    dev.signal(Signal::SIGINT);
    assert!(dev.finished().await.status.success());
    std::fs::remove_dir_all(data.join("postgres").canonicalize().unwrap()).unwrap();
}

#[tokio::test]
async fn a_real_gateway_has_no_demo() {
    let World { gateway, .. } = &World::start().await;
    gateway.get("/demo").await.expect(404);
    gateway.post("/demo/orders").await.expect(404);
}
