//! Running out of descriptors is our trouble: it fails no payment, and blames no provider.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::harness::payments::*;
use crate::harness::*;

const PATIENT: &str = "server.wait = '10m'\nproviders.main.timeout = '10m'\n";

async fn with_open_files(limit: usize, config: &str) -> World {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    World::setup().env(OPEN_FILES, &limit.to_string()).config(config).start().await
}

fn assert_never_marked_down(gateway: &Gateway) {
    assert!(!gateway.log().contains("a provider is down"));
}

#[tokio::test]
async fn buyers_beyond_the_open_files_are_refused_before_the_claim_and_pay_later() {
    let World { gateway, sandbox, database, .. } = &with_open_files(1024, PATIENT).await;
    keep_failing(sandbox, "authorize", "hang").await;
    let ids: Vec<String> = (0..700).map(|number| format!("o{number}")).collect();
    let (mut clicks, mut held) = (Vec::new(), 0);
    for wave in ids.chunks(50) {
        clicks.extend(wave.iter().map(|id| gateway.checkout(id, order(id)).spawn()));
        until("each buyer is at the provider or has an answer", async || {
            held = sandbox.call("GET", "/sandbox/held").await["calls"].as_array().unwrap().len();
            held + clicks.iter().filter(|click| click.is_finished()).count() == clicks.len()
        })
        .await;
    }
    assert_eq!(database.count("payment_attempts").await, held as i64, "claimed, and not sent");
    assert_eq!(held, 246, "one of two merchants gets three quarters of the 330 orders that fit");

    end_faults(sandbox).await;
    let mut refused = Vec::new();
    for (id, click) in ids.iter().zip(clicks) {
        let answer = click.await.unwrap().unwrap();
        if answer.status != 200 {
            answer.expect_problem(429, "overloaded");
            refused.push(id);
        }
    }
    assert_eq!(refused.len(), 700 - held);
    for wave in refused.chunks(50) {
        futures_util::future::join_all(wave.iter().map(|id| pay(gateway, id))).await;
    }
    let ledger = sandbox.summary().await;
    assert_eq!((ledger.calls.authorize, ledger.captured), (700, 700 * AMOUNT));
    assert_never_marked_down(gateway);
}

#[tokio::test]
async fn idle_connections_shut_out_neither_a_buyer_nor_the_provider() {
    let World { gateway, sandbox, .. } = &with_open_files(256, "").await;
    let mut idle = Vec::new();
    for address in [gateway.address, gateway.admin_address] {
        for _ in 0..300 {
            let mut client = TcpStream::connect(address).await.unwrap();
            client.write_all(b"GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n").await.unwrap();
            let answer = tokio::time::timeout(PATIENCE, client.read_u8()).await;
            answer.expect("a new client is answered").unwrap();
            idle.push(client);
        }
    }
    gateway.checkout("k", order("o")).await.expect(200);
    sandbox.assert_charged_once("o").await;
    assert!(!gateway.log().contains("Too many open files"));
}

#[tokio::test]
async fn webhooks_that_hang_leave_sockets_for_payments() {
    let hanging = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = hanging.local_addr().unwrap();
    let webhooks = ["a", "b", "c"].map(|path| {
        format!(
            "[[merchants.shop.webhooks]]\nurl = 'http://{address}/{path}'\n\
             secret = '{{signing_secret}}'\n"
        )
    });
    let World { gateway, sandbox, .. } = &with_open_files(256, &webhooks.concat()).await;
    let mut held = Vec::new();
    let hold = async {
        loop {
            held.push(hanging.accept().await.unwrap());
        }
    };
    let buy = async {
        for wave in 0..15 {
            let ids = Vec::from_iter((0..10).map(|number| format!("o{wave}-{number}")));
            futures_util::future::join_all(ids.iter().map(|id| pay(gateway, id))).await;
        }
    };
    tokio::select! { () = hold => {}, () = buy => {} }
    assert_eq!(sandbox.summary().await.captured, 150 * AMOUNT);
    assert!(!gateway.log().contains("Too many open files"));
    assert_never_marked_down(gateway);
}

#[tokio::test]
async fn a_limit_too_low_to_work_in_is_reported_at_once() {
    let world = World::start().await;
    let check = Process::run(world.gateway.command(&["check"]).env(OPEN_FILES, "100")).await;
    assert_eq!(check.status.code(), Some(2), "{check:?}");
    assert!(check.stderr.contains("the limit on open files is 100"), "{check:?}");
}

/// Shortages that no budget foresees. Here the limit drops under a running gateway.
#[cfg(target_os = "linux")]
mod unforeseen {
    use super::*;

    /// Opens the connections that the test will need, and then leaves no descriptor to open.
    async fn take_all_descriptors(gateway: &Gateway) {
        let terms = json!({"amount": AMOUNT, "currency": "KRW"});
        gateway.call("PUT", "/orders/warm").json(terms).await.expect(200);
        gateway.admin("GET", "/metrics").await.expect(200);
        gateway.process.limit_open_files(0);
    }

    /// A request that needs one more database connection gets a 503.
    async fn past_the_database(call: Call) -> Answer {
        eventually("the database is reached", async || {
            Some(call.clone().await).filter(|answer| answer["code"] != "database_unavailable")
        })
        .await
    }

    #[tokio::test]
    async fn a_claimed_payment_waits_for_a_socket_and_new_ones_are_refused() {
        for host in ["127.0.0.1", "localhost"] {
            let mut world = World::with(SHORT_WAIT).await;
            let port = world.sandbox.address.port();
            world.reconfigure(&format!("providers.main.url = 'http://{host}:{port}'"));
            world.gateway.restart().await;
            let World { gateway, sandbox, .. } = &world;
            take_all_descriptors(gateway).await;

            let mut claimed = 0;
            eventually("a new order is refused", async || {
                let id = format!("o{claimed}");
                let answer = past_the_database(gateway.checkout(&id, order(&id))).await;
                if answer.status == 429 {
                    return Some(answer.expect_problem(429, "overloaded"));
                }
                answer.expect(202);
                claimed += 1;
                None
            })
            .await;

            gateway.process.limit_open_files(1024);
            gateway.get(&format!("/orders/o{claimed}")).await.expect(404);
            for id in (0..=claimed).map(|number| format!("o{number}")) {
                pay(gateway, &id).await;
                sandbox.assert_charged_once(&id).await;
            }
        }
    }

    #[tokio::test]
    async fn a_step_with_one_attempt_keeps_it() {
        let service = crate::sagas::service::Service::start();
        let step = service.step("stock", "before_authorize");
        let World { gateway, sandbox, .. } =
            &World::with(&format!("{SHORT_WAIT}{step}attempts = 1")).await;
        take_all_descriptors(gateway).await;
        for _ in 0..3 {
            past_the_database(gateway.checkout("o", order("o"))).await.expect(202);
        }
        gateway.process.limit_open_files(1024);
        pay(gateway, "o").await;
        sandbox.assert_charged_once("o").await;
    }

    #[tokio::test]
    async fn calls_that_never_get_a_socket_do_not_mark_the_provider_down() {
        // A look-up of a hold would leave a connection open for the captures to use.
        let config = "providers.main.timeout = '10s'\nretry.max_delay = '10m'";
        let mut world = World::with(&format!("{SHORT_WAIT}{config}")).await;
        let mut holds = Vec::new();
        for number in 0..6 {
            holds.push(hold(&world.gateway, &format!("o{number}")).await);
        }
        world.gateway.restart().await;
        let World { gateway, sandbox, .. } = &world;
        take_all_descriptors(gateway).await;
        for payment in &holds {
            past_the_database(capture(gateway, payment, payment, json!({}))).await.expect(202);
            gateway.admin("GET", "/healthz").await.expect(200);
        }
        until("every capture has given up on a socket", async || {
            let metrics = gateway.admin("GET", "/metrics").await.text();
            let not_sent = r#"operation="capture",outcome="not_sent""#;
            let line = metrics.lines().find(|line| line.contains(not_sent));
            line.is_some_and(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap() >= 6)
        })
        .await;

        gateway.process.limit_open_files(1024);
        for payment in &holds {
            gateway.reaches(payment, "status", "CAPTURED").await;
        }
        assert_eq!(sandbox.summary().await.captured, 6 * AMOUNT);
        assert_never_marked_down(gateway);
    }
}
