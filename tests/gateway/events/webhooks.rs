use serde_json::{Value, json};

use super::receiver::Receiver;
use super::{all_delivered, committed, deliveries, pay_and_refund_twice, plant};
use crate::harness::{
    Gateway, OTHER_KEY, SIGNING_SECRET, World, eventually, order, order_with, until,
};

#[tokio::test]
async fn events_arrive_once_signed_with_every_secret_and_nothing_is_parked() {
    const NEW_SECRET: &str = "whsec_YSBuZXcgc2VjcmV0IHRoYXQgaXMgcm90YXRlZCBpbiE=";
    let receiver = Receiver::start();
    let both = format!("['{NEW_SECRET}', '{SIGNING_SECRET}']");
    let world =
        World::with(&receiver.config().replace(&format!("'{SIGNING_SECRET}'"), &both)).await;
    let gateway = &world.gateway;

    gateway.checkout("k", order("theirs")).bearer(OTHER_KEY).await.expect(200);
    pay_and_refund_twice(gateway, "주문 \"1\"").await;
    let declined = order_with("declined", json!({"paymentMethodToken": "tok_declined"}));
    gateway.checkout("k", declined).await.expect(402);
    gateway.post("/orders/declined/cancel").await.expect(200);
    all_delivered(gateway).await;

    assert_eq!(receiver.taken(), committed(&world).await);
    assert_eq!(receiver.tries().len(), 5);
    assert!(receiver.tries().iter().all(|it| it.is_signed_with(NEW_SECRET)));
    assert_eq!(world.database.count("parked_orders").await, 0);
}

#[tokio::test]
async fn an_order_that_fails_or_hangs_holds_back_itself_alone_even_across_a_crash() {
    let receiver = Receiver::start();
    receiver.answer(|event| match (event["orderId"].as_str(), event["sequence"].as_u64()) {
        (Some("fails"), Some(2)) => Some(500),
        (Some("moved"), Some(1)) => Some(307),
        (Some("hangs"), Some(1)) => None,
        _ => Some(200),
    });
    let mut world = World::with(&receiver.config()).await;
    for id in ["fails", "moved", "hangs", "fine"] {
        pay_and_refund_twice(&world.gateway, id).await;
    }
    receiver.takes("fails", 1).await;
    receiver.takes("fine", 3).await;
    world.gateway.restart().await;
    pay_and_refund_twice(&world.gateway, "later").await;
    receiver.takes("later", 3).await;
    let taken = receiver.taken();
    let counts: Vec<_> = taken.iter().map(|(id, events)| (id.as_str(), events.len())).collect();
    assert_eq!(counts, [("fails", 1), ("fine", 3), ("later", 3)]);

    receiver.answer(|_| Some(200));
    let expected = committed(&world).await;
    until("every event has arrived in order", async || receiver.taken() == expected).await;
    until("none is parked", async || world.database.count("parked_orders").await == 0).await;
}

#[tokio::test]
async fn a_dead_endpoint_holds_back_itself_alone_and_its_backlog_stays_in_the_journal() {
    const ORDERS: usize = 4000;
    let (dead, alive) = (Receiver::start(), Receiver::start());
    dead.answer(|_| Some(503));
    let world = World::with(&(dead.config() + &alive.config())).await;
    plant(&world.database.connect().await, "order-", ORDERS as i32).await;
    until("the living one has all", async || {
        deliveries(&world.gateway).await[1]["oldestPendingSeconds"] == 0.0
    })
    .await;
    assert_eq!(alive.taken().len(), ORDERS);

    let stuck = eventually("the dead one has an error", async || {
        Some(deliveries(&world.gateway).await.remove(0)).filter(|it| it["lastError"] == "HTTP 503")
    })
    .await;
    assert_eq!(stuck["endpoint"], format!("http://{}/hook", dead.address));
    assert_eq!((&stuck["merchant"], &stuck["kind"]), (&json!("shop"), &json!("webhook")));
    assert!(stuck["oldestPendingSeconds"].as_f64().unwrap() > 0.0);
    assert!((1..3000).contains(&stuck["parkedOrders"].as_u64().unwrap()), "{stuck}");
    world.gateway.admin("GET", "/admin/deliveries").without("authorization").await.expect(401);

    dead.answer(|_| Some(200));
    all_delivered(&world.gateway).await;
    assert_eq!(dead.taken().len(), ORDERS);
    assert!(!world.gateway.log().contains("hush"));
}

#[tokio::test]
async fn an_operator_skips_or_redelivers_from_the_review_queue() {
    let receiver = Receiver::start();
    receiver.answer(|_| Some(500));
    // So slow that only the operator causes a retry.
    let retry = "retry = { first_delay = '1h', max_delay = '1h', review_after = '1ms' }\n";
    let world = World::with(&(retry.to_owned() + &receiver.config())).await;
    let gateway = &world.gateway;
    pay_and_refund_twice(gateway, "order-1").await;
    let events = committed(&world).await.remove("order-1").unwrap();

    let first = case_about(gateway, "payment.completed").await;
    assert_eq!(
        (&first["orderId"], &first["reason"]),
        (&json!("order-1"), &json!("delivery_failed"))
    );
    assert_eq!(first["paymentId"], events[0]["data"]["paymentId"]);
    let act = |case: &Value, verb| {
        gateway
            .admin("POST", &format!("/admin/reviews/{}/{verb}", case["reviewId"].as_str().unwrap()))
    };
    let resolve = |outcome| {
        act(&first, "resolve")
            .json(json!({"outcome": outcome, "operator": "kim", "note": "sent by hand"}))
    };
    resolve("charged").await.expect_problem(409, "invalid_state");
    resolve("skip_delivery").await.expect(200);
    resolve("skip_delivery").await.expect_problem(409, "invalid_state");

    let second = case_about(gateway, "refund.succeeded").await;
    receiver.answer(|_| Some(200));
    act(&second, "retry").await.expect(200);
    receiver.takes("order-1", 2).await;
    assert_eq!(receiver.taken()["order-1"], events[1..]);
    assert_eq!(gateway.admin("GET", "/admin/reviews").await["items"], json!([]));

    let story = gateway.admin("GET", "/admin/orders/shop/order-1").await.expect(200);
    let last = story["timeline"].as_array().unwrap().last().unwrap();
    let note = format!("event 1 to http://{}/hook, by kim: sent by hand", receiver.address);
    assert_eq!((&last["cause"], &last["note"]), (&json!("skip_delivery"), &json!(note)));
}

#[tokio::test]
async fn a_retry_waits_as_long_as_the_endpoint_asks_up_to_an_hour() {
    let receiver = Receiver::start();
    receiver.answer(|_| Some(429));
    // A wait that was not asked for is one minute at most.
    let retry = "retry = { first_delay = '1m', max_delay = '1m' }\n";
    let world = World::with(&(retry.to_owned() + &receiver.config())).await;
    let its_own_clock = ("date", "Sun, 06 Nov 1994 08:00:00 GMT");
    for (id, retry_after, minutes) in [
        ("seconds", "1200", 20),
        ("date", "Sun, 06 Nov 1994 08:40:00 GMT", 40),
        ("too-long", "31536000", 60),
        ("unreadable", "soon", 0),
    ] {
        receiver.answer_with_headers(&[("retry-after", retry_after), its_own_clock]);
        world.gateway.checkout(id, order(id)).await.expect(200);
        let wait = format!(
            "select extract(epoch from due_at - since)::int / 600 * 10 from parked_orders
            where order_key = '{id}'"
        );
        let parked = eventually("it is parked", async || world.database.rows(&wait).await.pop());
        assert_eq!(parked.await.get::<_, i32>(0), minutes, "{id}");
    }
}

#[tokio::test]
async fn a_heartbeat_does_not_write_the_list_of_endpoints_again() {
    let hook = |n| {
        let url = format!("http://127.0.0.1:1/{n}");
        format!("[[merchants.m{n}.webhooks]]\nurl = '{url}'\nsecret = '{SIGNING_SECRET}'\n")
            + &format!("[merchants.m{n}]\nsecret_keys = ['{{key}}-{n}']\nproviders = ['main']\n")
    };
    // Enough that PostgreSQL stores the list apart from its row, in chunks.
    let World { database, .. } = &World::with(&(0..200).map(hook).collect::<String>()).await;
    let chunks =
        "SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = 'relay_processes'";
    let chunks: String = database.value(chunks).await;
    let latest = format!(
        "SELECT alive_until::text, (SELECT max(chunk_id) FROM {chunks}) FROM relay_processes"
    );
    let beat = async || database.rows(&latest).await.pop().map(|row| (row.get(0), row.get(1)));
    let first: (String, u32) = eventually("the first heartbeat", &beat).await;
    let next = eventually("another", async || beat().await.filter(|it| it.0 != first.0)).await;
    assert_eq!(next.1, first.1);
}

async fn case_about(gateway: &Gateway, kind: &str) -> Value {
    eventually(&format!("{kind} is in review"), async || {
        let case = gateway.admin("GET", "/admin/reviews").await["items"].get(0)?.clone();
        case["lastError"].as_str()?.starts_with(kind).then_some(case)
    })
    .await
}

#[tokio::test]
async fn an_endpoint_starts_from_when_it_was_added_and_a_clean_stop_repeats_nothing() {
    let (receiver, mut world) = (Receiver::start(), World::start().await);
    pay_and_refund_twice(&world.gateway, "before").await;
    assert_eq!(world.database.count("relay_processes").await, 0);
    world.reconfigure(&receiver.config());
    for id in ["first", "second"] {
        assert!(world.gateway.terminate().await.status.success());
        world.gateway.restart().await;
        world.gateway.checkout(id, order(id)).await.expect(200);
        receiver.takes(id, 1).await;
    }
    let orders: Vec<_> = receiver.tries().iter().map(|it| it.event["orderId"].clone()).collect();
    assert_eq!(orders, ["first", "second"]);
}

#[tokio::test]
async fn two_processes_share_the_endpoints_and_one_takes_over_from_the_other() {
    // Enough that all of them never prefer one process.
    const ENDPOINTS: usize = 40;
    let receiver = Receiver::start();
    let hook = |number| receiver.config().replace("/hook", &format!("/hook{number}"));
    let mut world = World::with(&(0..ENDPOINTS).map(hook).collect::<String>()).await;
    let second = world.another_gateway().await;
    let holders = "(select distinct holder from event_endpoints where holder is not null) as it";
    until("both hold endpoints", async || world.database.count(holders).await == 2).await;

    world.gateway.checkout("shared", order("shared")).await.expect(200);
    all_delivered(&second).await;
    assert_eq!(receiver.tries().len(), ENDPOINTS);

    world.gateway.kill();
    second.checkout("alone", order("alone")).await.expect(200);
    all_delivered(&second).await;
    assert_eq!(receiver.tries().len(), 2 * ENDPOINTS);
}

#[tokio::test]
async fn delivery_goes_on_after_a_database_outage() {
    let receiver = Receiver::start();
    receiver.answer(|_| Some(500));
    let world = World::setup().config(&receiver.config()).proxy_database().start().await;
    pay_and_refund_twice(&world.gateway, "before").await;
    world.database_proxy().down();
    world.gateway.logged("a database statement failed").await;
    plant(&world.database.connect().await, "during-", 10).await;
    receiver.answer(|_| Some(200));
    world.database_proxy().up();

    let expected = committed(&world).await;
    until("every event has arrived in order", async || receiver.taken() == expected).await;
}
