//! Stored events that this process cannot read.

use serde_json::{Value, json};

use super::feed::Reader;
use super::receiver::Receiver;
use super::{all_delivered, committed, plant};
use crate::harness::payments::*;
use crate::harness::*;

/// Pays three orders, and changes the event of the second before any reader has seen it.
async fn pay_three_and_set(world: &World, assignment: &str) {
    // An open commit keeps readers from all that follow it.
    let open = world.database.connect().await;
    open.batch_execute("begin").await.unwrap();
    plant(&open, "never-", 1).await;
    for id in ["a", "bad", "c"] {
        let said = json!({"metadata": {"of": id}});
        world.gateway.checkout(id, order_with(id, said)).await.expect(200);
    }
    set(world, assignment).await;
    open.batch_execute("rollback").await.unwrap();
}

async fn set(world: &World, assignment: &str) {
    let update = format!("update order_journal set {assignment} where order_key = 'bad'");
    world.database.execute(&update).await;
}

/// Whose metadata each event has.
fn owners<'a>(events: impl IntoIterator<Item = &'a Value>) -> Vec<&'a Value> {
    events.into_iter().map(|event| &event["data"]["metadata"]["of"]).collect()
}

#[tokio::test]
async fn a_damaged_event_is_a_case_and_holds_up_no_other_order() {
    for column in ["events", "details"] {
        let receiver = Receiver::start();
        let world = World::with(&receiver.config()).await;
        let gateway = &world.gateway;
        pay_three_and_set(&world, &format!("{column} = '!' || {column}")).await;

        for limit in [1, 10] {
            let mut reader = Reader::default();
            reader.read_up_to(gateway, limit, 2).await;
            assert_eq!(owners(&reader.events), ["a", "c"], "{column}");
        }
        receiver.takes("a", 1).await;
        receiver.takes("c", 1).await;
        assert_eq!(owners(receiver.taken().values().flatten()), ["a", "c"], "{column}");
        let case = case(gateway, "state_unreadable").await;
        assert_has(&case, json!({"merchant": "shop", "orderId": "bad"}));
        let retry = format!("/admin/reviews/{}/retry", case["reviewId"].as_str().unwrap());
        assert_eq!(gateway.admin("POST", &retry).await.expect(200)["remaining"], case, "{column}");

        set(&world, &format!("{column} = ltrim({column}, '!')")).await;
        all_delivered(gateway).await;
        assert_eq!(receiver.taken(), committed(&world).await);
        assert_eq!(gateway.admin("POST", &retry).await.expect(200)["remaining"], Value::Null);
    }
}

#[tokio::test]
async fn an_event_of_a_newer_format_is_waited_for_and_not_skipped() {
    let receiver = Receiver::start();
    let world = World::with(&receiver.config()).await;
    let gateway = &world.gateway;
    pay_three_and_set(&world, "events = set_byte(events, 0, 2)").await;

    let first = eventually("the feed begins", async || {
        Some(gateway.get("/events").await.expect(200)).filter(|page| page["items"] != json!([]))
    });
    let first = first.await;
    assert_eq!(each(&first["items"], "orderId"), ["a"]);
    let rest = gateway.get(&format!("/events?after={}", first.string("nextCursor")));
    rest.clone().await.expect_problem(503, "database_unavailable");
    receiver.takes("a", 1).await;
    assert_eq!(gateway.admin("GET", "/admin/reviews").await["items"], json!([]));

    set(&world, "events = set_byte(events, 0, 1)").await;
    assert_eq!(each(&rest.await["items"], "orderId"), ["bad", "c"]);
    let expected = committed(&world).await;
    until("every event has arrived", async || receiver.taken() == expected).await;
}
