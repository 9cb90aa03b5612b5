//! An upgrade that is killed, or that shares its database with other processes.

use serde_json::json;
use tokio_postgres::Client;

use super::Site;
use super::shopper::{Request, Shopper, read_everything};
use super::stories::Stories;
use crate::harness::payments::path_of;
use crate::harness::{AMOUNT, Answer, Gateway, OTHER_KEY, Process, order, until};

/// Enough for six pages.
const CLONES: i64 = 3000;
const CLONE: &str = include_str!("../../../loadtest/sql/clone_released_order.sql");

#[tokio::test]
#[ignore = "needs 0.1.0"]
async fn a_killed_upgrade_resumes_and_old_processes_decide_nothing() {
    let site = Site::start().await;
    let Site { sandbox, receiver, database, .. } = &site;
    let left_running = site.old_gateway().await;
    let shopper = Shopper::at(&left_running);
    let stories = Stories { shopper: &shopper, sandbox };
    // These two sort before and after all the clones.
    let mut known = Vec::new();
    for id in ["!first", "~last"] {
        let paid = stories.pay(OTHER_KEY, order(id)).await.expect(200);
        let refund = stories.refund(&paid, "part", json!({"amount": 100})).await.expect(200);
        known.push((paid, refund));
    }
    let bulk = format!("{OTHER_KEY}-bulk");
    shopper.settle(Request::checkout(&bulk, "its-key", order("the-original"))).await.expect(200);
    let keeper = database.connect().await;
    keeper.execute(CLONE, &[&"the-original", &1_i64, &CLONES]).await.unwrap();
    until("the old process has the webhook", async || receiver.accepted().len() == 4).await;
    let reads = read_everything(&left_running, database).await;
    let gates = close_gates(&site, &keeper).await;

    let (mut old, mut copied) = (vec![left_running], 0);
    for gate in gates {
        let mut upgrading = Process::spawn(&site.current(&["serve"]));
        let waiters = "pg_locks where locktype = 'advisory' and objsubid = 2 and not granted
            and database = (select oid from pg_database where datname = current_database())";
        until("the copy is at the gate", async || database.count(waiters).await > 0).await;
        let so_far = database.count("incomplete_attempts").await;
        assert!(copied < so_far && so_far < CLONES, "{copied}, then {so_far}");
        copied = so_far;
        let progress = format!("{copied} of {} payments", CLONES + 3);
        until("it logs its progress", async || upgrading.stderr().contains(&progress)).await;

        // The page that it has sent commits after its death.
        upgrading.kill();
        keeper.execute("select pg_advisory_unlock(0, hashtext($1))", &[&gate]).await.unwrap();
        old.push(start_with_daily_books(&site).await);
        assert_decide_nothing(&site, &old, &known).await;
    }

    let new: [Gateway; 2] = tokio::join!(site.new_gateway(), site.new_gateway()).into();
    old.push(start_with_daily_books(&site).await);
    assert_decide_nothing(&site, &old, &known).await;

    site.assert_wholly_converted().await;
    assert_eq!(database.count("payment_attempts").await, CLONES + 3);
    let replays = shopper.final_answers.take();
    for gateway in &new {
        for exchange in reads.iter().chain(&replays) {
            exchange.assert_same_at(gateway).await;
        }
    }
    let clone: String = database.value("select md5('order1')::uuid::text").await;
    let again = Request::checkout(&bulk, "another-key", order(&clone));
    again.to(&new[0]).settled().await.expect_problem(409, "order_already_paid");

    // The old processes still run, and keep no webhook from the new ones.
    Request::checkout(OTHER_KEY, "after", order("after")).to(&new[1]).settled().await.expect(200);
    until("its event arrives", async || receiver.accepted().len() == 5).await;
    assert_eq!(sandbox.summary().await.captured, 4 * AMOUNT);
}

#[tokio::test]
#[ignore = "needs 0.1.0"]
async fn a_migration_that_loses_a_deadlock_starts_again() {
    let site = Site::start().await;
    let mut old = site.old_gateway().await;
    old.checkout("key", order("o")).bearer(OTHER_KEY).settled().await.expect(200);
    old.kill();

    // Like a read of the old version, it takes two tables in another order than V5. The migration
    // first waits for `blocker`, so that it is the one to close the cycle, and the one to notice.
    let (blocker, reader) = (site.database.connect().await, site.database.connect().await);
    blocker.batch_execute("begin; select from payment_attempts").await.unwrap();
    reader.batch_execute("set deadlock_timeout = '1h'; begin; select from orders").await.unwrap();
    let waits = async |count| {
        let waiting =
            "pg_stat_activity where datname = current_database() and wait_event = 'relation'";
        until("a session waits", async || site.database.count(waiting).await == count).await;
    };
    let read = async {
        waits(1).await;
        reader.batch_execute("select from order_journal; commit").await.unwrap();
    };
    let unblock = async {
        waits(2).await;
        blocker.batch_execute("commit").await.unwrap();
    };
    let (new, (), ()) = tokio::join!(site.new_gateway(), read, unblock);
    new.logged("starts again").await;
    assert_eq!(new.get("/orders/o").bearer(OTHER_KEY).await["status"], "PAID");
}

/// Makes the copy stop at two orders, a third and two thirds of the way, and returns their keys.
async fn close_gates(site: &Site, keeper: &Client) -> [String; 2] {
    let mut gates = [String::new(), String::new()];
    for (gate, third) in gates.iter_mut().zip(1..) {
        let nth = format!(
            "select order_key from payment_attempts order by 1 offset {} limit 1",
            third * CLONES / 3 + 100
        );
        *gate = site.database.value(&nth).await;
        keeper.execute("select pg_advisory_lock(0, hashtext($1))", &[gate]).await.unwrap();
    }
    let wait = "create function wait() returns trigger language plpgsql as $$
        begin perform pg_advisory_xact_lock(0, hashtext(new.order_key)); return new; end $$";
    site.database.execute(wait).await;
    site.before_the_copy(&format!(
        "create trigger gate before insert on order_journal for each row
        when (new.order_key in ('{}')) execute function wait()",
        gates.join("', '")
    ))
    .await;
    gates
}

async fn start_with_daily_books(site: &Site) -> Gateway {
    let books = [("PAYONCE_BOOKS__DAILY", "true"), ("PAYONCE_BOOKS__CHECK_EVERY", "200ms")];
    let gateway = site.serve(site.released(&["serve"]).envs(books)).await;
    gateway.logged("settlement will be tried again").await;
    gateway
}

async fn assert_decide_nothing(site: &Site, gateways: &[Gateway], known: &[(Answer, Answer)]) {
    let post = |path: &str| Request::post(OTHER_KEY, path, json!({})).key("unused");
    let mut requests = vec![
        Request::checkout(OTHER_KEY, "unused", order("new")),
        Request::checkout(OTHER_KEY, "~last", order("new")),
        Request::put(OTHER_KEY, "new", json!({"amount": AMOUNT, "currency": "KRW"})),
        post("/orders/new/cancel"),
        Request::get(OTHER_KEY, "/payments"),
        Request::get(OTHER_KEY, "/events"),
    ];
    let mut clicks = Vec::new();
    for (paid, refund) in known {
        let (id, payment) = (paid.string("orderId"), path_of(paid));
        let reads = [
            format!("/orders/{id}"),
            format!("/refunds/{}", refund.string("refundId")),
            payment.clone(),
        ];
        requests.extend(reads.map(|path| Request::get(OTHER_KEY, &path)));
        requests.extend(["refunds", "capture", "void"].map(|it| post(&format!("{payment}/{it}"))));
        requests.push(post(&format!("/orders/{id}/cancel")));
        clicks.push(Request::checkout(OTHER_KEY, "unused", order(id)));
    }
    for (place, gateway) in gateways.iter().enumerate() {
        for request in &requests {
            let answer = request.to(gateway).await;
            assert_eq!(answer.status, 503, "{request:?}: {answer:?}");
        }
        for click in &clicks {
            // The process that took the payment may still remember it.
            let answer = click.to(gateway).await;
            let remembers = place == 0 && answer["code"] == "order_already_paid";
            assert!(answer.status == 503 || remembers, "{click:?}: {answer:?}");
        }
    }
    let settled = Process::run(&site.released(&["settle", "--without-fees"])).await;
    assert!(!settled.status.success(), "{settled:?}");
    assert_eq!(site.database.count("merchant_books where closed_through is not null").await, 0);
    let ledger = site.sandbox.summary().await;
    assert_eq!((ledger.captured, ledger.refunded), (3 * AMOUNT, 200));
}
