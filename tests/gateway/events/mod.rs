mod feed;
mod idle;
mod inbox;
#[cfg(feature = "kafka")]
mod kafka;
pub mod receiver;
mod restores;
mod succession;
mod unreadable;
mod webhooks;

use std::collections::BTreeMap;

use payonce_core::stored::EventColumns;
use payonce_core::{Details, Event, Json, OrderId};
use serde_json::{Value, json};
use tokio_postgres::{Client, Row};

use crate::harness::{Gateway, order, until};

/// Each order's events as they first arrived, with repeats left out.
type ByOrder = BTreeMap<String, Vec<Value>>;

fn by_order(events: impl IntoIterator<Item = Value>) -> ByOrder {
    let mut orders = ByOrder::new();
    for event in events {
        let earlier = orders.entry(event["orderId"].as_str().unwrap().into()).or_default();
        if !earlier.contains(&event) {
            earlier.push(event);
        }
    }
    orders
}

/// Straight from the journal, to judge the relay and the feed by.
async fn committed(world: &crate::harness::World) -> ByOrder {
    let sql = "select *, coalesce(order_id, order_key) as spelled from order_journal
        where merchant = 'shop' order by version";
    let journal = world.database.rows(sql).await;
    by_order(journal.iter().flat_map(|change| events_of(change, &journal)))
}

fn events_of(change: &Row, journal: &[Row]) -> Vec<Value> {
    if let Some(texts) = change.get::<_, Option<Vec<&str>>>("verbatim_events") {
        return texts.into_iter().map(|text| serde_json::from_str(text).unwrap()).collect();
    }
    let Some(types) = change.get("event_types") else { return Vec::new() };
    let order_id = &OrderId::from_stored(change.get("spelled"));
    let details_at = |version: i32| {
        let mut rows =
            journal.iter().filter(|row| order_id.as_str() == row.get::<_, &str>("spelled"));
        let row = rows.find(|row| version == row.get::<_, i32>("version")).unwrap();
        Details::load(row.get("details")).unwrap()
    };
    let at = change.get::<_, jiff::Timestamp>("at").into();
    let columns = EventColumns { order_id, at, last_sequence: change.get("sequence"), types };
    let mut events = Event::load_all(columns, change.get("events")).unwrap();
    events.iter_mut().for_each(|event| event.data.fill_in(details_at));
    events.iter().map(|event| serde_json::from_str(Json::of(event).as_str()).unwrap()).collect()
}

/// Three events: `payment.completed`, then `refund.succeeded` twice.
async fn pay_and_refund_twice(gateway: &Gateway, id: &str) {
    let paid = gateway.checkout(id, order(id)).await.expect(200);
    for key in ["a", "b"] {
        let refund = gateway.post(&format!("/payments/{}/refunds", paid.string("paymentId")));
        refund.key(&format!("{id}-{key}")).json(json!({"amount": 100})).await.expect(200);
    }
}

/// One commit with an event for each of `orders` orders.
async fn plant(session: &Client, prefix: &str, orders: i32) {
    let sql = include_str!("../../../loadtest/sql/synthetic_events.sql");
    session.execute(sql, &[&"shop", &prefix, &orders]).await.unwrap();
}

async fn deliveries(gateway: &Gateway) -> Vec<Value> {
    gateway.admin("GET", "/admin/deliveries").await.expect(200)["items"].as_array().unwrap().clone()
}

async fn all_delivered(gateway: &Gateway) {
    let is_idle = |it: &Value| it["oldestPendingSeconds"] == 0.0 && it["parkedOrders"] == 0;
    until("nothing is pending", async || deliveries(gateway).await.iter().all(is_idle)).await;
}

#[cfg(not(feature = "kafka"))]
#[tokio::test]
async fn a_build_without_kafka_refuses_its_configuration() {
    let world = crate::harness::World::start().await;
    world.reconfigure("kafka.brokers = ['127.0.0.1:1']");
    for command in ["check", "serve"] {
        let ended = crate::harness::Process::run(&world.gateway.command(&[command])).await;
        assert!(!ended.status.success() && ended.stderr.contains("--features kafka"));
    }
}
