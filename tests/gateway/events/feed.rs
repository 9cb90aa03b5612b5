use serde_json::Value;

use super::receiver::Receiver;
use super::{by_order, committed, pay_and_refund_twice, plant};
use crate::harness::{Gateway, OTHER_KEY, World, order, order_with, until};

#[derive(Default)]
pub struct Reader {
    cursor: String,
    pub events: Vec<Value>,
}

impl Reader {
    pub async fn read(&mut self, gateway: &Gateway, limit: usize) {
        let page = gateway.get(&format!("/events?limit={limit}&after={}", self.cursor)).await;
        self.cursor = page.string("nextCursor").into();
        let items = page["items"].as_array().unwrap();
        assert!(items.len() <= limit);
        self.events.extend(items.iter().cloned());
    }

    pub async fn read_up_to(&mut self, gateway: &Gateway, limit: usize, total: usize) {
        until(&format!("the feed has given {total} events"), async || {
            self.read(gateway, limit).await;
            self.events.len() >= total
        })
        .await;
    }
}

#[tokio::test]
async fn pages_of_any_size_give_each_event_once() {
    let world = World::start().await;
    let gateway = &world.gateway;
    gateway.checkout("k", order("theirs")).bearer(OTHER_KEY).await.expect(200);
    pay_and_refund_twice(gateway, "주문/1").await;
    plant(&world.database.connect().await, "one-commit-", 7).await;
    let held = order_with("held", serde_json::json!({"capture": "manual"}));
    gateway.checkout("held", held).await.expect(200);
    gateway.post("/orders/held/cancel").await.expect(200);
    // A change with several events, so that a page can end inside one.
    let doubled = r"update order_journal set sequence = 2, event_types = '\x0204',
        verbatim_events = verbatim_events || replace(verbatim_events[1], 'completed', 'compensated')
        where order_key = 'one-commit-3'";
    world.database.execute(doubled).await;

    let expected = committed(&world).await;
    let total = expected.values().map(Vec::len).sum();
    for limit in [1, 2, 3, 1000] {
        let mut reader = Reader::default();
        reader.read_up_to(gateway, limit, total).await;
        let end = reader.cursor.clone();
        reader.read(gateway, limit).await;
        assert_eq!((reader.events.len(), reader.cursor), (total, end));
        assert_eq!(by_order(reader.events), expected);
    }
}

#[tokio::test]
async fn a_page_of_large_events_is_short_and_the_rest_follow() {
    let receiver = Receiver::start();
    let world = World::with(&receiver.config()).await;
    let session = world.database.connect().await;
    session.batch_execute("begin").await.unwrap();
    plant(&session, "large-", 200).await;
    let enlarge = "update order_journal
        set verbatim_events[1] = replace(verbatim_events[1], 'xxxx', repeat('x', 240))";
    session.batch_execute(&format!("{enlarge}; commit")).await.unwrap();

    let page = world.gateway.get("/events?limit=1000").await.expect(200);
    let size = page.bytes.len();
    assert!((1 << 20..(1 << 20) + 17_000).contains(&size), "{size} bytes");
    let mut reader = Reader::default();
    reader.read_up_to(&world.gateway, 1000, 200).await;
    assert_eq!(reader.events.len(), 200);
    assert_eq!(by_order(reader.events), committed(&world).await);
    super::all_delivered(&world.gateway).await;
    assert_eq!(receiver.taken().len(), 200);
}

#[tokio::test]
async fn metadata_counts_towards_the_size_of_a_page() {
    let receiver = Receiver::start();
    let world = World::with(&receiver.config()).await;
    for id in (0..80).map(|number| format!("order-{number}")) {
        let metadata = serde_json::json!({"metadata": {"of": id, "cart": "x".repeat(16_000)}});
        world.gateway.checkout(&id, order_with(&id, metadata)).await.expect(200);
    }
    let mut reader = Reader::default();
    reader.read_up_to(&world.gateway, 1000, 80).await;
    assert!(reader.events.iter().all(|it| it["data"]["metadata"]["of"] == it["orderId"]));
    let size = world.gateway.get("/events?limit=1000").await.expect(200).bytes.len();
    assert!((1_000_000..(1 << 20) + 17_000).contains(&size), "{size} bytes");

    let expected = committed(&world).await;
    assert_eq!((reader.events.len(), &by_order(reader.events)), (80, &expected));
    until("every event has arrived", async || receiver.taken() == expected).await;
}

#[tokio::test]
async fn a_commit_that_comes_late_is_not_skipped() {
    let receiver = Receiver::start();
    let world = World::with(&receiver.config()).await;
    let slow = world.database.connect().await;
    slow.batch_execute("begin").await.unwrap();
    plant(&slow, "slow-", 1).await;
    pay_and_refund_twice(&world.gateway, "quick").await;

    let mut reader = Reader::default();
    reader.read(&world.gateway, 10).await;
    assert!(reader.events.is_empty());
    slow.batch_execute("commit").await.unwrap();

    reader.read_up_to(&world.gateway, 10, 4).await;
    assert_eq!(by_order(reader.events), committed(&world).await);
    receiver.takes("slow-1", 1).await;
    receiver.takes("quick", 3).await;
}

#[tokio::test]
async fn an_unrelated_long_transaction_delays_nothing() {
    let receiver = Receiver::start();
    let world = World::with(&receiver.config()).await;
    let report = world.database.connect().await;
    let sql = "begin; create table report as select count(*) from order_journal";
    report.batch_execute(sql).await.unwrap();

    world.gateway.checkout("k", order("order-1")).await.expect(200);
    receiver.takes("order-1", 1).await;
    Reader::default().read_up_to(&world.gateway, 10, 1).await;
    report.batch_execute("commit").await.unwrap();
}

#[tokio::test]
async fn bad_requests_are_refused_by_name() {
    let world = World::start().await;
    let theirs = world.gateway.get("/events").bearer(OTHER_KEY).await.expect(200);
    let foreign = format!("after={}", theirs.string("nextCursor"));
    for (query, named) in [
        ("limit=0", "limit"),
        ("limit=1001", "limit"),
        ("limit=ten", "limit"),
        ("after=42", "after"),
        (&foreign, "after"),
        ("cursor=x", "cursor"),
    ] {
        let answer = world.gateway.get(&format!("/events?{query}")).await.expect(400);
        assert!(answer.string("detail").contains(named), "{answer:?}");
    }
    world.gateway.get("/events").without("authorization").await.expect(401);
}
