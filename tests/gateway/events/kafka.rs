//! Against librdkafka's mock cluster, which speaks Kafka's protocol on loopback.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Headers, OwnedMessage};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{DefaultProducerContext, FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::{Value, json};

use super::receiver::Receiver;
use super::{ByOrder, all_delivered, by_order, committed, deliveries, pay_and_refund_twice};
use crate::harness::{
    AMOUNT, Call, KEY, OTHER_KEY, PATIENCE, Process, Proxy, SIGNING_SECRET, Sandbox, Setup, World,
    eventually, order, order_with, until,
};

const EVENTS: &str = "shop.payments";
const POINTS: &str = "shop.points";
const REPLIES: &str = "payonce.step-results";
const DEAD: &str = "payonce.dead-letters";
const PARTITIONS: i32 = 3;

const EVENTS_TOPIC: &str = "merchants.shop.events_topic = 'shop.payments'";
const POINTS_STEP: &str = "
    [[merchants.shop.steps]]
    name = 'points'
    phase = 'after_capture'
    topic = 'shop.points'";

struct Kafka(MockCluster<'static, DefaultProducerContext>);

impl Kafka {
    fn start() -> Self {
        let cluster = MockCluster::new(1).unwrap();
        for topic in [EVENTS, POINTS, REPLIES, DEAD] {
            cluster.create_topic(topic, PARTITIONS, 1).unwrap();
        }
        Self(cluster)
    }

    fn setup(&self) -> Setup {
        World::setup().config(&format!("kafka.brokers = ['{}']", self.0.bootstrap_servers()))
    }

    async fn shop(&self, world: &World) -> Sandbox {
        let (url, brokers) = (&world.database.url, &self.0.bootstrap_servers());
        let shop = ["--database-url", url, "--step-secret", SIGNING_SECRET];
        Sandbox::start_with(&[&shop[..], &["--kafka-brokers", brokers]].concat()).await
    }

    fn client(&self, group: &str) -> ClientConfig {
        let mut client = ClientConfig::new();
        client.set("bootstrap.servers", self.0.bootstrap_servers()).set("group.id", group);
        client
    }

    async fn send(&self, topic: &str, payload: &[u8]) {
        let producer: FutureProducer = self.client("tests").create().unwrap();
        producer.send(FutureRecord::to(topic).key("k").payload(payload), PATIENCE).await.unwrap();
    }

    fn partitions(topic: &str) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(topic, 0, PARTITIONS - 1);
        list.set_all_offsets(Offset::Beginning).unwrap();
        list
    }

    fn length(reader: &BaseConsumer, topic: &str) -> i64 {
        (0..PARTITIONS).map(|it| reader.fetch_watermarks(topic, it, PATIENCE).unwrap().1).sum()
    }

    fn records(&self, topic: &str) -> Vec<OwnedMessage> {
        let reader: BaseConsumer = self.client("tests").create().unwrap();
        let length = Self::length(&reader, topic);
        reader.assign(&Self::partitions(topic)).unwrap();
        (0..length).map(|_| reader.poll(PATIENCE).unwrap().unwrap().detach()).collect()
    }

    async fn holds(&self, topic: &str, count: usize) -> Vec<OwnedMessage> {
        let records = async || Some(self.records(topic)).filter(|all| all.len() >= count);
        eventually(&format!("{topic} holds {count} records"), records).await
    }

    fn events(&self) -> ByOrder {
        by_order(self.records(EVENTS).iter().map(json))
    }

    /// How many of a topic's records lie past a group's committed offsets.
    fn lag(&self, group: &str, topic: &str) -> i64 {
        let reader: BaseConsumer = self.client(group).create().unwrap();
        let offsets = reader.committed_offsets(Self::partitions(topic), PATIENCE).unwrap();
        let done = offsets.elements().into_iter().filter_map(|it| it.offset().to_raw());
        Self::length(&reader, topic) - done.map(|offset| offset.max(0)).sum::<i64>()
    }
}

fn json(record: &OwnedMessage) -> Value {
    serde_json::from_slice(record.payload().unwrap()).unwrap()
}

fn spending(id: &str, customer: &str, points: u32) -> Value {
    order_with(id, json!({"metadata": {"customer": customer, "points": points}}))
}

async fn points_spent(shop: &Sandbox, customer: &str) -> u64 {
    let audit = shop.call("GET", "/sandbox/shop/audit").await.expect(200);
    let points = &audit["points"][customer];
    points["supplied"].as_u64().unwrap() - points["available"].as_u64().unwrap()
}

fn result(call: &Value, verdict: &str, token: &Value) -> Vec<u8> {
    let step = &call["stepId"];
    json!({"eventId": verdict, "stepId": step, "action": "do", "result": verdict, "replyToken": token})
        .to_string()
        .into()
}

#[tokio::test]
#[ignore = "needs kcat"]
async fn kcat_reads_events_keyed_by_merchant_and_order() {
    let kafka = Kafka::start();
    let world = kafka.setup().config(EVENTS_TOPIC).start().await;
    pay_and_refund_twice(&world.gateway, "주문-1").await;
    all_delivered(&world.gateway).await;

    let mut kcat = Command::new("kcat");
    kcat.args(["-C", "-e", "-b", &kafka.0.bootstrap_servers(), "-t", EVENTS]);
    let read = Process::run(kcat.args(["-f", r"%k\t%h\t%s\n"])).await;
    let events = read.stdout.lines().map(|line| {
        let (head, event) = line.rsplit_once('\t').unwrap();
        let event: Value = serde_json::from_str(event).unwrap();
        let [id, kind] = ["id", "type"].map(|field| event[field].as_str().unwrap());
        assert_eq!(head, format!("shop:주문-1\tid={id},type={kind}"));
        event
    });
    assert_eq!(by_order(events), committed(&world).await, "{}", read.stderr);
}

#[tokio::test]
async fn a_corrected_topic_gets_the_backlog() {
    let kafka = Kafka::start();
    kafka.0.broker_down(1).unwrap();
    let mut world = kafka.setup().config("merchants.shop.events_topic = 'mistyped'").start().await;
    pay_and_refund_twice(&world.gateway, "order-1").await;
    world.gateway.kill();
    kafka.0.broker_up(1).unwrap();
    world.reconfigure(EVENTS_TOPIC);
    world.gateway.restart().await;
    all_delivered(&world.gateway).await;
    assert_eq!(kafka.events(), committed(&world).await);
}

#[tokio::test]
async fn a_broker_that_is_down_delays_events_and_loses_none() {
    let kafka = Kafka::start();
    kafka.0.broker_down(1).unwrap();
    let world = kafka.setup().config(EVENTS_TOPIC).start().await;
    pay_and_refund_twice(&world.gateway, "order-1").await;
    let is_parked = async || deliveries(&world.gateway).await[0]["parkedOrders"] == 1;
    until("the delivery has timed out", is_parked).await;

    kafka.0.broker_up(1).unwrap();
    let expected = committed(&world).await;
    until("the topic has every event in order", async || kafka.events() == expected).await;
}

#[tokio::test]
async fn points_are_deducted_once_and_too_few_cancel_the_payment() {
    let kafka = Kafka::start();
    let world = kafka.setup().config(POINTS_STEP).start().await;
    let shop = kafka.shop(&world).await;

    world.gateway.checkout("a", spending("paid", "rich", 500)).settled().await.expect(200);
    let [call, reply] = [POINTS, REPLIES].map(|topic| kafka.records(topic).remove(0));
    for _ in 0..3 {
        kafka.send(POINTS, call.payload().unwrap()).await;
        kafka.send(REPLIES, reply.payload().unwrap()).await;
    }
    kafka.holds(REPLIES, 7).await;
    until("the gateway has read them", async || kafka.lag("payonce", REPLIES) == 0).await;
    assert_eq!(points_spent(&shop, "rich").await, 500);
    world.sandbox.assert_charged_once("paid").await;

    let refused = world.gateway.checkout("b", spending("short", "poor", 500)).settled().await;
    assert_eq!(refused.expect(402)["payment"]["failure"]["code"], "insufficient_points");
    assert_eq!(points_spent(&shop, "poor").await, 0);
    world.sandbox.assert_money("short", AMOUNT, AMOUNT).await;
    assert!(kafka.records(DEAD).is_empty());
}

#[tokio::test]
async fn unreadable_and_foreign_results_are_dead_letters_and_the_rest_go_on() {
    let kafka = Kafka::start();
    let steps =
        format!("{POINTS_STEP}{}", POINTS_STEP.replace("merchants.shop", "merchants.other"));
    let world = kafka.setup().config(&steps).start().await;
    let checkout = |key| world.gateway.checkout("k", order("order-1")).bearer(key);
    let _waiting = [KEY, OTHER_KEY].map(|key| checkout(key).spawn());
    let mut calls = kafka.holds(POINTS, 2).await;
    calls.sort_by(|a, b| a.key().cmp(&b.key()));
    let (theirs, ours) = (json(&calls[0]), json(calls.last().unwrap()));
    assert_eq!(ours["replyTo"], REPLIES);

    let bad = [
        (b"\xff not json".to_vec(), "UTF-8"),
        (result(&ours, "refused", &Value::Null), "replyToken is required"),
        (result(&ours, "refused", &theirs["replyToken"]), "replyToken is not the one"),
    ];
    for (record, _) in &bad {
        kafka.send(REPLIES, record).await;
    }
    kafka.send(REPLIES, &result(&ours, "done", &ours["replyToken"])).await;
    checkout(KEY).settled().await.expect(200);

    let letters = kafka.holds(DEAD, bad.len()).await;
    for (record, cause) in bad {
        let letter = letters.iter().find(|it| it.payload() == Some(&record)).unwrap();
        let error = letter.headers().unwrap().get_as::<str>(0).unwrap().value.unwrap();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn an_offset_waits_for_the_database() {
    let kafka = Kafka::start();
    let mut world = kafka.setup().config(POINTS_STEP).proxy_database().start().await;
    let _waiting = world.gateway.checkout("k", order("order-1")).spawn();
    let call = json(&kafka.holds(POINTS, 1).await[0]);

    world.database_proxy().down();
    kafka.send(REPLIES, &result(&call, "done", &call["replyToken"])).await;
    world.gateway.logged("a record has to wait").await;
    let waits = |log: String| log.matches("a record has to wait").count();
    until("it has waited past a commit", async || waits(world.gateway.log()) > 2).await;
    assert_eq!(kafka.lag("payonce", REPLIES), 1);

    world.database_proxy().up();
    world.gateway.restart().await;
    world.gateway.checkout("k", order("order-1")).settled().await.expect(200);
}

#[tokio::test]
async fn nothing_is_lost_with_the_gateway_killed_the_receiver_flapping_and_the_broker_stopped() {
    const ORDERS: u32 = 150;
    const POINTS_EACH: u64 = 150;
    let (kafka, receiver, tries) = (Kafka::start(), Receiver::start(), AtomicU32::new(0));
    receiver
        .answer(move |_| Some([200, 503][tries.fetch_add(1, Ordering::Relaxed) as usize / 7 % 2]));
    let setup = kafka.setup().config(EVENTS_TOPIC).config(POINTS_STEP).config(&receiver.config());
    let mut world = setup.config("server.wait = '1s'").start().await;
    let (shop, front) = (kafka.shop(&world).await, Proxy::to(world.gateway.address).await);

    let (address, settled) = (front.address, AtomicU32::new(0));
    let buy = async |number: u32| {
        let id = format!("order-{number}");
        let customer = if number.is_multiple_of(5) { "poor" } else { "rich" };
        let checkout = Call::new("POST", address, "/payments/checkout").bearer(KEY).key(&id);
        let checkout = checkout.json(spending(&id, customer, POINTS_EACH as u32));
        futures_util::future::join_all((0..3).map(|_| insist(checkout.clone()))).await;
        if number.is_multiple_of(3) {
            insist(Call::new("POST", address, &format!("/orders/{id}/cancel")).bearer(KEY)).await;
        }
        settled.fetch_add(1, Ordering::Relaxed);
    };
    let faults = async {
        let reached = |count| settled.load(Ordering::Relaxed) >= count;
        until("the storm is under way", async || reached(ORDERS / 5)).await;
        kafka.0.broker_down(1).unwrap();
        world.gateway.restart().await;
        front.retarget(world.gateway.address);
        world.gateway.logged("cannot read from Kafka").await;
        kafka.0.broker_up(1).unwrap();
        until("the storm has gone on", async || reached(ORDERS * 3 / 5)).await;
        world.gateway.restart().await;
        front.retarget(world.gateway.address);
    };
    tokio::join!(stream::iter(0..ORDERS).for_each_concurrent(24, buy), faults);

    let open = "payment_attempts where due_at is not null";
    until("every saga rests", async || world.database.count(open).await == 0).await;
    let expected = committed(&world).await;
    assert_eq!(expected.len(), ORDERS as usize);
    until("the receiver has every event in order", async || receiver.taken() == expected).await;
    until("the topic has every event in order", async || kafka.events() == expected).await;
    assert!(receiver.tries().iter().any(|it| it.status == 503));

    let audit = shop.call("GET", "/sandbox/shop/audit").await.expect(200);
    let mut paid = 0;
    for id in expected.keys() {
        let line = world.sandbox.ledger(id).await;
        let payments = audit["payments"].as_array().unwrap().iter();
        let points = payments.filter(|it| it["orderId"] == **id).map(|it| &it["points"]);
        let kept = (line.captured - line.refunded) / AMOUNT;
        assert_eq!(points.filter_map(Value::as_u64).sum::<u64>(), kept * POINTS_EACH, "{line:#?}");
        assert!(!line.double_charged && line.held == 0, "{line:#?}");
        paid += kept;
    }
    assert!(paid > 0);
    assert_eq!(points_spent(&shop, "rich").await, paid * POINTS_EACH);
}

/// Sends it until it has a final answer, through a gateway that comes and goes.
async fn insist(call: Call) {
    until("a request has its final answer", async || {
        let is_final =
            call.clone().try_send().await.is_ok_and(|it| [200, 402].contains(&it.status));
        if !is_final {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        is_final
    })
    .await;
}
