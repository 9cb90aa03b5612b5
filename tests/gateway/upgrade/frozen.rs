//! `frozen.sql` is a dump of what 0.1.0 stored for `Stories::finished`, and `frozen.jsonl` has what
//! it then answered. Neither may ever change.

use serde_json::json;

use super::Site;
use super::shopper::{Exchange, Request};
use crate::harness::payments::each;
use crate::harness::{Gateway, OTHER_KEY, order};

const SCHEMA: [&str; 4] = [
    include_str!("../../../sql/migrations/V1__orders.sql"),
    include_str!("../../../sql/migrations/V2__events.sql"),
    include_str!("../../../sql/migrations/V3__books.sql"),
    include_str!("../../../sql/migrations/V4__providers.sql"),
];

#[tokio::test]
async fn a_database_of_the_release_gives_the_answers_that_it_gave() {
    let site = restored().await;
    let gateway = site.new_gateway().await;
    site.assert_wholly_converted().await;
    for exchange in exchanges() {
        exchange.assert_same_at(&gateway).await;
    }
    assert_eq!(site.sandbox.summary().await.captured, 0);

    let repeated = "(select from order_journal where details is not null
        group by merchant, order_key, details having count(*) > 1) as repeats";
    assert_eq!(site.database.count(repeated).await, 0);
    let placed = "order_journal where (position is not null)
        <> (event_types is not null or captured is not null or movements is not null)";
    assert_eq!(site.database.count(placed).await, 0);
}

#[tokio::test]
async fn an_upgraded_order_can_be_erased() {
    let site = restored().await;
    site.database.execute(EDITS).await;
    let gateway = site.new_gateway().await;
    for id in ["retried", "refunded", "dropped"] {
        erase(&gateway, id).await;
    }
    for Exchange { request, .. } in exchanges() {
        let answer = request.to(&gateway).settled().await;
        assert!([200, 402].contains(&answer.status), "{request:?}: {answer:?}");
        for word in ["first", "second", "moved", "chipped", "mina", "park", "edited"] {
            assert!(!answer.text().contains(&format!("\"{word}\"")), "{request:?}: {answer:?}");
        }
    }
}

/// Adds a field to every answer and event of two orders.
const EDITS: &str = r#"
    update payment_attempts set state = replace(state, '{"paymentId"', '{"edited":1,"paymentId"')
    where order_key in ('retried', 'refunded');
    update refunds set state = replace(state, '{"refundId"', '{"edited":1,"refundId"')
    where order_key in ('retried', 'refunded');
    update order_journal
    set events = array(select replace(event, '{"id"', '{"edited":1,"id"') from unnest(events) as event)
    where order_key in ('retried', 'refunded') and events is not null"#;

#[tokio::test]
async fn answers_and_events_that_were_edited_keep_their_bytes() {
    let site = restored().await;
    site.database.execute(EDITS).await;
    let gateway = site.new_gateway().await;
    let mut edits = 0;
    for Exchange { request, status, answer } in exchanges() {
        let again = request.as_released(&request.to(&gateway).settled().await.expect(status));
        assert_eq!(again.replace(r#""edited":1,"#, ""), answer, "{request:?}");
        let is_replay = request.key.is_some();
        if is_replay
            && [r#""orderId":"retried""#, r#""orderId":"refunded""#]
                .iter()
                .any(|it| answer.contains(it))
        {
            assert!(again.contains("edited"), "{request:?}");
        } else if request.path.starts_with("/events") {
            edits += again.matches("edited").count() as i64;
        }
    }
    let events = "select sum(length(event_types)) from order_journal
        where order_key in ('retried', 'refunded')";
    assert_eq!(edits, site.database.value::<i64>(events).await);
}

#[tokio::test]
async fn a_damaged_state_is_kept_as_a_case_and_still_guards_its_order() {
    let site = restored().await;
    let Site { database, sandbox, .. } = &site;
    database
        .execute(
            r#"update payment_attempts set state = left(state, 300) where order_key = 'plain';
            update payment_attempts set state = replace(state, '"completed":true', '"ended":"FAILED",
                "failure":{"source":"gateway","code":"edited","message":"edited"}')
            where order_key = 'captured';
            update refunds set state = 'lost' where order_key = 'refunded' and status = 'FAILED';
            update orders set state = '{}' where order_key = 'dropped'"#,
        )
        .await;
    let state: String =
        database.value("select state from payment_attempts where order_key = 'plain'").await;
    let gateway = site.new_gateway().await;

    let damaged = ["captured", "dropped", "plain", "refunded"];
    let queue = gateway.admin("GET", "/admin/reviews").await.expect(200);
    let mut cases = each(&queue["items"], "orderId");
    cases.sort_by_key(ToString::to_string);
    assert_eq!(cases, damaged);
    for id in damaged {
        Request::checkout(OTHER_KEY, "new", order(id)).to(&gateway).settled().await.expect(500);
    }
    let reused = Request::checkout(OTHER_KEY, "plain", order("new")).to(&gateway);
    reused.settled().await.expect_problem(422, "idempotency_key_reused");
    assert_eq!(sandbox.summary().await.captured, 0);

    let kept = "select record from payment_attempts where order_key = 'plain' and live";
    assert_eq!(database.value::<Vec<u8>>(kept).await, [&[0], state.as_bytes()].concat());
    let is_spared = |it: &Exchange| {
        it.request.path.starts_with("/events")
            || !damaged.iter().any(|id| it.answer.contains(&format!(r#""orderId":"{id}""#)))
    };
    for exchange in exchanges().filter(is_spared) {
        exchange.assert_same_at(&gateway).await;
    }
}

#[tokio::test]
async fn payments_whose_journal_was_deleted_are_copied_too() {
    let site = restored().await;
    site.database.execute("delete from order_journal where order_key >= 'r'").await;
    let counts = async || {
        (site.database.count("payment_attempts").await, site.database.count("refunds").await)
    };
    let before = counts().await;
    let _gateway = site.new_gateway().await;
    assert_eq!(counts().await, before);
}

#[tokio::test]
async fn the_payment_behind_an_open_case_of_a_dashboard_refund_is_compared_again() {
    let site = restored().await;
    let case = "insert into provider_transactions (provider, day, subject, reference, kind, amount, currency, at)
        select provider, '2026-03-01', md5('intent')::uuid, state::json ->> 'pgPaymentId', 'REFUND', 1, 'KRW', '2026-03-01'
        from payment_attempts where order_key = 'plain';
        insert into differences (id, provider, subject, kind, description, at)
        select subject, provider, subject, 'missing_here', '', at from provider_transactions where day = '2026-03-01'";
    site.database.execute(case).await;
    let _gateway = site.new_gateway().await;
    let queued =
        "undecided_payments join payment_attempts using (payment_id) where order_key = 'plain'";
    assert_eq!(site.database.count(queued).await, 1);
}

#[tokio::test]
async fn an_empty_database_is_not_reported_as_an_upgrade() {
    let site = Site::start().await;
    let mut gateway = site.new_gateway().await;
    let ended = gateway.terminate().await;
    assert!(ended.stderr.contains("draining") && !ended.stderr.contains("upgrad"), "{ended:?}");
}

async fn restored() -> Site {
    let site = Site::start().await;
    site.database.execute(&(SCHEMA.concat() + include_str!("frozen.sql"))).await;
    site
}

fn exchanges() -> impl Iterator<Item = Exchange> {
    include_str!("frozen.jsonl").lines().map(|line| serde_json::from_str(line).unwrap())
}

async fn erase(gateway: &Gateway, id: &str) {
    let erase = Request::post(OTHER_KEY, &format!("/orders/{id}/erase"), json!({}));
    erase.to(gateway).settled().await.expect(200);
}
