//! `payonce dev`, as a newcomer uses it.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::harness::{AMOUNT, Call, Database, Process, payonce};

#[tokio::test]
async fn the_printed_curl_pays_once_across_a_kill_and_a_second_dev_says_why_not() {
    let cleaned_up = Database::shared().await;
    std::fs::set_permissions(&cleaned_up.scratch, PermissionsExt::from_mode(0o755)).unwrap();
    let data = cleaned_up.scratch.path().join("data");
    let mut first = Process::spawn(&dev(&data));
    let paid = paste_the_curl(&first).await;
    assert!(paid.contains(r#""status":"CAPTURED""#), "{paid}");

    let second = Process::run(&dev(&data)).await;
    assert!(
        !second.status.success() && second.stderr.contains("another payonce dev"),
        "{second:?}"
    );

    first.kill();
    let mut third = Process::spawn(&dev(&data));
    assert_eq!(paste_the_curl(&third).await, paid);
    let ledger = third.printed("Sandbox ledger  http://").await;
    let sandbox = ledger.split_once('/').unwrap().0.parse().unwrap();
    assert_eq!(Call::new("GET", sandbox, "/sandbox/ledger/summary").await["captured"], AMOUNT);

    third.signal(Signal::SIGINT);
    assert!(third.finished().await.status.success());
    let cluster = data.join("postgres").canonicalize().unwrap();
    assert!(!cluster.join("data/postmaster.pid").exists());
    std::fs::remove_dir_all(cluster).unwrap();
}

fn dev(data: &Path) -> Command {
    let any = "127.0.0.1:0";
    let mut dev =
        payonce(&["dev", "--listen", any, "--admin-listen", any, "--sandbox-listen", any]);
    // Nothing listens there, so `dev` works only if it reaches its own parts directly.
    dev.arg("--data-dir").arg(data).env("HTTP_PROXY", "http://127.0.0.1:1");
    dev
}

async fn paste_the_curl(dev: &Process) -> String {
    dev.printed("paymentMethodToken").await;
    let printed = dev.stdout();
    let curl = printed.split("\n\n").find(|part| part.trim().starts_with("curl")).unwrap();
    Process::run(Command::new("sh").args(["-c", curl]).env("no_proxy", "*")).await.stdout
}
