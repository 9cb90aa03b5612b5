//! Refunds and disputes that make no sense. Each is recorded or a case, and spoils nothing else.

use super::*;
use crate::books::{Report, queue};
use crate::harness::payments::{assert_has, pay};
use crate::harness::scripted::Scripted;
use crate::harness::until;

fn dispute(amount: i64, status: &str) -> Value {
    json!({"id": "d", "amount": amount, "status": status})
}

fn refund(amount: i64, status: &str) -> Value {
    json!({"reference": "r", "amount": amount, "status": status})
}

fn with(mut item: Value, field: &str, value: &str) -> Value {
    item[field] = value.into();
    item
}

#[tokio::test]
async fn each_is_recorded_or_a_case_and_fails_no_page_list_or_other_payment() {
    let (open, made) = (dispute(100, "OPEN"), refund(100, "SUCCEEDED"));
    // What successive look-ups list; then what is refunded and disputed, and what the case says.
    let stories = [
        ("disputes", json!([[open, open]]), 0, 100, ""),
        ("disputes", json!([[dispute(100, "WON")], [open]]), 0, 0, "a dispute of 100 KRW (open)"),
        ("disputes", json!([[dispute(30_000, "LOST")]]), 0, 30_000, "10100 KRW more than"),
        ("disputes", json!([[with(open.clone(), "currency", "USD")]]), 0, 0, "another currency"),
        ("disputes", json!([[dispute(-1, "OPEN")]]), 0, 0, "no amount of money"),
        ("disputes", json!([[dispute(i64::MAX, "OPEN")]]), 0, 0, "no amount of money"),
        ("disputes", json!([[dispute(100, "APPEALED")]]), 0, 0, "cannot read"),
        ("disputes", json!([[with(open.clone(), "respondBy", "soon")]]), 0, 100, "respondBy"),
        ("disputes", json!([[with(open.clone(), "reason", "=1+1\0<b>")]]), 0, 100, ""),
        ("disputes", json!([[open], []]), 0, 100, "no such dispute"),
        ("disputes", json!([[open], [dispute(100, "APPEALED")]]), 0, 100, "cannot read"),
        ("refunds", json!([[made, made]]), 100, 0, ""),
        ("refunds", json!([[made, refund(200, "SUCCEEDED")]]), 100, 0, "twice"),
        ("refunds", json!([[made], [refund(100, "PENDING")]]), 100, 0, "100 KRW (pending)"),
        ("refunds", json!([[made], []]), 100, 0, "no such refund"),
        ("refunds", json!([[refund(30_000, "SUCCEEDED")]]), 0, 0, "does not fit"),
        ("refunds", json!([[refund(i64::MIN, "SUCCEEDED")]]), 0, 0, "does not fit"),
        ("refunds", json!([[with(made.clone(), "currency", "USD")]]), 0, 0, "another currency"),
        ("refunds", json!([["a refund", made]]), 100, 0, "cannot read"),
    ];
    let provider = Scripted::start();
    let rig = Rig::with(Kind::Http, &[NO_DAILY_RUN, &provider.config()].concat()).await;
    let (world, gateway) = (&rig.world, rig.gateway());

    let play = async |(number, story): (usize, &(&str, Value, u64, u64, &str))| {
        let (list, look_ups, refunded, disputed, case) = story;
        let order = format!("o{number}");
        let paid = gateway.get(&pay(gateway, &order).await).await;
        let results = format!(
            "order_journal WHERE order_key = '{order}' AND cause = 'provider_result' AND version > 2"
        );
        for (before, items) in (0..).zip(look_ups.as_array().unwrap()) {
            provider.show(paid.string("paymentId"), list, items.clone());
            rig.notify(&paid).await;
            until("a look-up is booked", async || world.database.count(&results).await > before)
                .await;
        }
        let what = format!("{order} has its case: {case}");
        let theirs = eventually(&what, async || {
            let queue = gateway.admin("GET", "/admin/reviews").await.expect(200);
            let found = queue["items"].as_array()?.iter().find(|it| it["orderId"] == order);
            assert!(found.is_none_or(|it| it["stuck"][1].is_null()), "{found:?}");
            let theirs = found.map(|it| it["stuck"][0]["theirs"].to_string()).unwrap_or_default();
            theirs.contains(case).then_some(theirs)
        });
        assert_eq!(theirs.await.is_empty(), case.is_empty(), "{story:?}");
        let expected = json!({"refundedAmount": refunded, "disputedAmount": disputed});
        assert_has(&gateway.get(&path(&paid)).await.json, expected);
        gateway.admin("GET", &format!("/admin/orders/shop/{order}")).await.expect(200);
    };
    futures_util::future::join_all(stories.iter().enumerate().map(play)).await;

    for list in ["/payments", "/disputes", "/events"] {
        gateway.get(list).await.expect(200);
    }
    for page in ["/admin/disputes", "/admin/payments", "/admin/backlog", "/metrics"] {
        gateway.admin("GET", page).await.expect(200);
    }
    let cases = stories.iter().filter(|story| !story.4.is_empty()).count();
    assert_eq!(queue(world).await.len(), cases);
    Report::of(world, "settle").await.exits(0);
    pay(gateway, "another").await;
}
