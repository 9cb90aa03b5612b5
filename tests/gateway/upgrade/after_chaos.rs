//! A database that 0.1.0 left after a storm of faults, with work still open.

use std::process::Command;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::Site;
use super::shopper::{Exchange, Request, Shopper, read_everything, read_feed};
use super::stories::Stories;
use crate::harness::payments::{at_provider, card, case, end_faults, path_of};
use crate::harness::shop::{assert_wholly_done, assert_wholly_undone};
use crate::harness::{AMOUNT, Gateway, KEY, OTHER_KEY, Process, order, until};

const BUYERS: usize = 80;
const KILLS: usize = 3;

/// While it fires, orders stand still, so two versions can be asked about the same open sagas.
const FREEZE: &str = "create trigger frozen before insert on order_journal for each row
    when (new.write_token::text <> '0') execute function refuse()";
const REFUSE: &str =
    "create function refuse() returns trigger language plpgsql as $$ begin raise 'frozen'; end $$";

#[tokio::test]
#[ignore = "needs 0.1.0 and faketime"]
async fn all_that_the_release_stored_goes_on_as_it_was() {
    let site = Site::start().await;
    let Site { sandbox, receiver, database, .. } = &site;
    let mut old = site.serve(site.released(&["serve"]).envs(clock_moved_by("-2d"))).await;
    let shopper = Shopper::at(&old);
    let stories = Stories { shopper: &shopper, sandbox };
    let paid = stories.pay(OTHER_KEY, order("two-days-ago")).await.expect(200);
    stories.refund(&paid, "part", json!({"amount": 300})).await.expect(200);
    restart(&site, &mut old, &shopper).await;
    settle(&site, site.released(&["settle"])).await;

    stories.finished().await;
    storm(&site, &mut old, &stories).await;
    let secrets =
        [stories.put_terms("clicked", "han").await, stories.put_terms("unpaid", "han").await];
    let clicked = shopper.settle(click(&secrets[0], "clicked")).await.expect(200);
    assert_eq!(clicked["customerId"], "han", "a replay must go on showing this");

    receiver.set_refusing(true);
    let mut open = stories.left_open().await;
    open.push(Request::checkout(OTHER_KEY, "open-3ds", card("open-3ds", "tok_3ds")));
    let challenged = stories.challenge(open.last().unwrap().clone()).await;
    for reason in ["payment_unknown", "refund_unresolved", "compensation_failed", "delivery_failed"]
    {
        case(&old, reason).await;
    }

    database.execute(&format!("{REFUSE}; {FREEZE}")).await;
    site.before_the_copy(FREEZE).await;
    let books = settle(&site, site.released(&["settle"])).await;
    let (reads, cases) = (read_everything(&old, database).await, cases_of(&old).await);
    old.kill();
    assert!(database.count("settlements").await > 0, "no day is closed");
    assert!(database.count("parked_orders").await > 0, "no event is parked");

    let new = site.new_gateway().await;
    new.logged("the database is upgraded").await;
    site.assert_wholly_converted().await;
    for read in &reads {
        read.assert_same_at(&new).await;
    }
    assert_eq!(cases_of(&new).await, cases);
    assert_eq!(settle(&site, site.current(&["settle"])).await, books);

    database.execute("drop trigger frozen on order_journal").await;
    end_faults(sandbox).await;
    receiver.set_refusing(false);
    at_provider(sandbox, &path_of(&challenged), "approve").await;
    // Nothing asks about the open sagas, so only their stored due times can bring them to an end.
    let unfinished =
        "payment_attempts where saga_state not in ('COMPLETED', 'FAILED', 'COMPENSATED')
        or reserved_amount <> refunded_amount or review_id is not null";
    until("every saga has ended", async || database.count(unfinished).await == 0).await;
    for request in &open {
        request.to(&new).settled().await.expect(200);
    }
    for exchange in shopper.final_answers.take() {
        exchange.assert_same_at(&new).await;
        assert_key_is_taken(&new, exchange, &clicked["paymentId"]).await;
    }
    click(&secrets[1], "unpaid").to(&new).settled().await.expect(200);

    assert_feeds_go_on(&site, &new, &reads).await;
    for id in ["open-unknown", "open-capture", "open-3ds", "clicked", "unpaid"] {
        sandbox.assert_charged_once(id).await;
    }
    sandbox.assert_money("open-refund", AMOUNT, 700).await;
    assert_wholly_done(sandbox, "open-step").await;
    assert_wholly_undone(sandbox, "open-cancel").await;
    assert_books_match_the_ledger(&site).await;
}

/// Buyers click twice each while the gateway is killed again and again.
async fn storm(site: &Site, gateway: &mut Gateway, stories: &Stories<'_>) {
    let buyers = stream::iter(0..BUYERS).for_each_concurrent(16, |number| stories.buyer(number));
    let kills = async {
        for kill in 1..=KILLS {
            let (begun, due) = (
                "order_journal where order_key ~ '^storm' and version = 1",
                kill * BUYERS / (KILLS + 1),
            );
            until("a kill is due", async || site.database.count(begun).await >= due as i64).await;
            restart(site, gateway, stories.shopper).await;
        }
    };
    tokio::join!(buyers, kills);
}

async fn restart(site: &Site, gateway: &mut Gateway, shopper: &Shopper) {
    gateway.kill();
    *gateway = site.old_gateway().await;
    shopper.gateway.set(gateway.address);
}

fn click(secret: &str, id: &str) -> Request {
    Request::checkout(secret, "click", json!({"orderId": id, "paymentMethodToken": "tok_ok"}))
}

/// Uses the key for another order, where only the database can know it.
async fn assert_key_is_taken(
    gateway: &Gateway,
    Exchange { mut request, .. }: Exchange,
    payment: &Value,
) {
    if request.path == "/payments/checkout" && [KEY, OTHER_KEY].contains(&&*request.bearer) {
        request.body = Some(order("never-paid").to_string());
    } else if request.path.ends_with("/refunds") {
        request.path = format!("/payments/{}/refunds", payment.as_str().unwrap());
    } else {
        return;
    }
    request.to(gateway).settled().await.expect_problem(422, "idempotency_key_reused");
}

/// A reader at the old version's last cursor gets just the new events, and the webhook gets them all.
async fn assert_feeds_go_on(site: &Site, gateway: &Gateway, old_reads: &[Exchange]) {
    let mut events = Vec::new();
    for bearer in [KEY, OTHER_KEY] {
        let is_page =
            |it: &&Exchange| it.request.bearer == bearer && it.request.path.starts_with("/events");
        let old_pages: Vec<_> = old_reads.iter().filter(is_page).collect();
        let is_new = |event: &&String| !old_pages.iter().any(|page| page.answer.contains(*event));
        let all = read_feed(gateway, bearer).await.1;
        let new: Vec<Value> = all.iter().filter(is_new).map(|it| it.parse().unwrap()).collect();

        let mut last = old_pages.last().unwrap().request.clone();
        last.path = last.path.replace("limit=7", "limit=1000");
        assert!(!new.is_empty());
        assert_eq!(last.to(gateway).await.expect(200)["items"], json!(new));
        events.extend(all);
    }
    let stored = site.database.value::<i64>("select sum(length(event_types)) from order_journal");
    assert_eq!(events.len() as i64, stored.await);
    until("every event has arrived", async || {
        let accepted = site.receiver.accepted();
        events.iter().all(|event| accepted.contains(event))
    })
    .await;
}

async fn assert_books_match_the_ledger(site: &Site) {
    let ledger = site.sandbox.summary().await;
    let booked = async |kind: &str| {
        let sum = format!("select sum(amount)::bigint from money_movements where kind = '{kind}'");
        site.database.value::<i64>(&sum).await as u64
    };
    assert_eq!(
        (booked("CAPTURE").await, booked("REFUND").await),
        (ledger.captured, ledger.refunded)
    );
    assert_eq!(ledger.double_charged_orders, 0);
}

/// The lines and the totals of the last days, closed and open.
async fn settle(site: &Site, mut command: Command) -> [Vec<String>; 2] {
    let files = ["lines.csv", "totals.csv"].map(|name| site.database.scratch.path().join(name));
    let from = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(72);
    command.args(["--without-fees", "--from", &from.strftime("%F").to_string()]);
    let ran =
        Process::run(command.arg("--out").arg(&files[0]).arg("--totals").arg(&files[1])).await;
    assert!(ran.status.success(), "{ran:?}");
    files.map(|file| {
        let text = std::fs::read_to_string(file).unwrap();
        let is_new = |column: &&str| ["pg_payment_id", "disputes"].contains(column);
        let header = text.lines().next().unwrap().split(',');
        let old_columns = header.take_while(|column| !is_new(column)).count();
        let as_released = |line: &str| Vec::from_iter(line.split(',').take(old_columns)).join(",");
        let days = text.lines().filter(|line| !line.starts_with("total,"));
        let mut lines: Vec<_> = days.map(as_released).collect();
        // Movements of one millisecond come in any order.
        lines.sort();
        lines
    })
}

/// The cases about payments. A parked event becomes one whenever it has waited long enough.
async fn cases_of(gateway: &Gateway) -> Vec<String> {
    let queue = gateway.admin("GET", "/admin/reviews").settled().await.expect(200);
    let cases =
        queue["items"].as_array().unwrap().iter().filter(|it| it["reason"] != "delivery_failed");
    let mut cases: Vec<_> = cases
        .map(|it| format!("{} {} {}", it["reviewId"], it["reason"], it["paymentId"]))
        .collect();
    cases.sort();
    cases
}

fn clock_moved_by(offset: &str) -> [(&str, String); 3] {
    let mut asked = Command::new("faketime");
    let library = asked.args(["-m", "-f", offset, "printenv", "LD_PRELOAD"]).output().unwrap();
    let library = String::from_utf8(library.stdout).unwrap();
    [("LD_PRELOAD", library.trim()), ("FAKETIME", offset), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]
        .map(|(name, value)| (name, value.into()))
}
