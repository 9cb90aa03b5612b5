//! The gateway's own records: those in its tables, and those that prunes have exported.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use payonce_core::stored::{EventColumns, RefundColumns};
use payonce_core::{Amount, Details, OrderId, RefundId};
use serde_json::Value;
use tokio_postgres::Row;
use uuid::Uuid;

use super::evidence::{Attempt, Event, Refund};
use super::personal::NAME;
use crate::harness::Database;

/// An order from its start or its last prune, to its next prune or the end of the run.
#[derive(Default)]
pub struct History {
    pub attempts: Vec<Attempt>,
    pub refunds: Vec<Refund>,
    pub events: Vec<Event>,
    pub booked: i64,
    pub names_the_buyer: bool,
}

const ATTEMPTS: &str = "SELECT order_key, payment_id, status::text, saga_state::text,
    captured_amount, reserved_amount, due_at IS NULL, review_id IS NOT NULL
    FROM payment_attempts AS attempt ORDER BY (
        SELECT min(version) FROM order_journal
        WHERE (order_key, merchant) = (attempt.order_key, attempt.merchant)
            AND payment_id = attempt.payment_id
    )";
const REFUNDS: &str =
    "SELECT order_key, refund_id, payment_id, status, amount, record FROM refunds";
const EVENTS: &str = "SELECT order_key, at, sequence, event_types, events FROM order_journal
    WHERE event_types IS NOT NULL ORDER BY version";
const BOOKS: &str = "SELECT order_key,
    sum(CASE WHEN kind IN ('REFUND', 'DISPUTE') THEN -amount ELSE amount END)::bigint
    FROM money_movements GROUP BY order_key";
const FIRST_VERSIONS: &str = "SELECT order_key, min(version) FROM order_journal GROUP BY order_key";

/// By order and first version.
pub async fn read(database: &Database, export: &Path) -> BTreeMap<(String, i32), History> {
    // A prune that was killed or overtaken has exported orders that it left in place. So a later
    // line replaces an earlier one, and the tables replace both.
    let lines = std::fs::read_to_string(export).unwrap_or_default();
    let mut histories: BTreeMap<_, _> = lines.lines().map(from_export).collect();
    let mut stored = from_tables(database).await;
    for row in database.rows(FIRST_VERSIONS).await {
        let history = stored.remove(row.get::<_, &str>(0)).unwrap_or_default();
        histories.insert((row.get(0), row.get(1)), history);
    }
    assert!(stored.is_empty(), "these orders have rows but no journal: {:?}", stored.keys());
    histories
}

async fn from_tables(database: &Database) -> BTreeMap<String, History> {
    let mut orders = BTreeMap::<String, History>::new();
    let number = |row: &Row, column| row.get::<usize, i64>(column) as u64;
    for row in database.rows(ATTEMPTS).await {
        orders.entry(row.get(0)).or_default().attempts.push(Attempt {
            id: row.get(1),
            status: row.get(2),
            saga_state: row.get(3),
            captured: number(&row, 4),
            reserved: number(&row, 5),
            is_at_rest: row.get(6),
            has_case: row.get(7),
            is_pruned: false,
        });
    }
    for row in database.rows(REFUNDS).await {
        let (id, amount) = (RefundId(row.get(1)), Amount::from_stored(row.get(4)));
        let columns = RefundColumns { id, amount, details_version: None };
        let stored = payonce_core::Refund::load(columns, row.get(5), Details::default()).unwrap();
        orders.entry(row.get(0)).or_default().refunds.push(Refund {
            id: row.get(1),
            payment: row.get(2),
            status: row.get(3),
            amount: number(&row, 4),
            origin: <&str>::from(stored.origin).into(),
        });
    }
    for row in database.rows(EVENTS).await {
        let (order_id, at) = (&OrderId::from_stored(row.get(0)), row.get::<_, Timestamp>(1).into());
        let columns = EventColumns { order_id, at, last_sequence: row.get(2), types: row.get(3) };
        let events = payonce_core::Event::load_all(columns, row.get(4)).unwrap();
        let events = events.iter().map(|it| event(&serde_json::to_value(it).unwrap()));
        orders.entry(row.get(0)).or_default().events.extend(events);
    }
    for row in database.rows(BOOKS).await {
        orders.entry(row.get(0)).or_default().booked = row.get(1);
    }
    let session = database.connect().await;
    session.batch_execute("SET bytea_output = escape").await.unwrap();
    for table in ["order_journal", "payment_attempts", "refunds", "orders"] {
        let naming = format!("SELECT order_key FROM {table} AS it WHERE it::text LIKE '%{NAME}%'");
        for row in session.query(&naming, &[]).await.unwrap() {
            orders.entry(row.get(0)).or_default().names_the_buyer = true;
        }
    }
    orders
}

fn from_export(line: &str) -> ((String, i32), History) {
    let order: Value = serde_json::from_str(line).unwrap();
    let attempt = |it: &Value| Attempt {
        id: id(&it["paymentId"]).unwrap(),
        status: text(&it["status"]),
        saga_state: text(&it["sagaState"]),
        captured: number(&it["capturedAmount"]),
        reserved: number(&it["refundedAmount"]),
        is_at_rest: true,
        has_case: false,
        is_pruned: true,
    };
    let refund = |it: &Value| Refund {
        id: id(&it["refundId"]).unwrap(),
        payment: id(&it["paymentId"]).unwrap(),
        status: text(&it["status"]),
        amount: number(&it["amount"]),
        origin: text(&it["origin"]),
    };
    let is_outgoing = |it: &Value| it["type"] == "REFUND" || it["type"] == "DISPUTE";
    let moved = |it: &Value| number(&it["amount"]) as i64 * if is_outgoing(it) { -1 } else { 1 };
    let history = History {
        attempts: items(&order["payments"]).map(attempt).collect(),
        refunds: items(&order["refunds"]).map(refund).collect(),
        events: items(&order["timeline"]).flat_map(|it| items(&it["events"])).map(event).collect(),
        booked: items(&order["movements"]).map(moved).sum(),
        names_the_buyer: line.contains(NAME),
    };
    ((text(&order["orderId"]), number(&order["timeline"][0]["version"]) as i32), history)
}

fn event(event: &Value) -> Event {
    Event {
        id: id(&event["id"]).unwrap(),
        kind: text(&event["type"]),
        sequence: number(&event["sequence"]) as usize,
        about: ["refundId", "disputeId", "paymentId"].iter().find_map(|it| id(&event["data"][it])),
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn id(value: &Value) -> Option<Uuid> {
    value.as_str()?.parse().ok()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}
