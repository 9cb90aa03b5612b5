//! Everything that anyone recorded about each order, side by side.

use std::collections::BTreeMap;

use payonce_sandbox::statement::{PaymentLine, RefundStatus, Statement, Status};
use uuid::Uuid;

use super::buyer::Story;
use super::listeners::{Feed, Receiver};
use crate::harness::{Database, Sandbox};

#[derive(Clone, Debug, Default)]
pub struct Records {
    pub story: Option<Story>,
    /// The provider's ledger.
    pub charges: BTreeMap<Uuid, Charge>,
    pub double_charged: bool,
    /// Our tables, oldest first.
    pub attempts: Vec<Attempt>,
    pub refunds: Vec<Refund>,
    pub events: Vec<Event>,
    /// The balance of the journal's money movements.
    pub booked: i64,
    /// What the shop's tables say that each payment holds: an order, stock, coupons and points.
    pub taken: BTreeMap<Uuid, (bool, [i64; 3])>,
    pub webhooks: Vec<Uuid>,
    pub feed: Vec<Uuid>,
}

#[derive(Clone, Debug, Default)]
pub struct Charge {
    pub is_open: bool,
    pub authorizations: u64,
    pub captured: u64,
    pub refunds: BTreeMap<Uuid, u64>,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub id: Uuid,
    pub status: String,
    pub saga_state: String,
    pub captured: u64,
    pub reserved: u64,
    pub is_at_rest: bool,
}

#[derive(Clone, Debug)]
pub struct Refund {
    pub id: Uuid,
    pub payment: Uuid,
    pub status: String,
    pub amount: u64,
    pub is_compensation: bool,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub id: Uuid,
    pub kind: String,
    pub sequence: usize,
    /// The refund or payment.
    pub about: Option<Uuid>,
}

type Orders = BTreeMap<String, Records>;

const ATTEMPTS: &str = "SELECT order_key, payment_id, status, saga_state, captured_amount,
    reserved_amount, due_at IS NULL AND review_id IS NULL
    FROM payment_attempts ORDER BY (state::json ->> 'number')::int NULLS FIRST";
const REFUNDS: &str = "SELECT order_key, refund_id, payment_id, status, amount,
    state::json -> 'request' IS NULL FROM refunds";
const EVENTS: &str = r#"SELECT order_key, event.id, event.type, event.sequence,
    coalesce(data ->> 'refundId', data ->> 'paymentId')::uuid
    FROM order_journal, unnest(events) WITH ORDINALITY AS written (text, place),
        json_to_record(text::json) AS event (id uuid, type text, sequence bigint, data json)
    ORDER BY version, place"#;
const BOOKS: &str = "SELECT order_key,
    sum(CASE kind WHEN 'REFUND' THEN -amount ELSE amount END)::bigint
    FROM order_journal, unnest(movements) AS movement (kind, payment, refund, provider, amount)
    GROUP BY order_key";

/// Also returns what is wrong beyond any one order.
pub async fn gather(
    stories: Vec<Story>,
    database: &Database,
    sandbox: &Sandbox,
    receiver: &Receiver,
    feed: &Feed,
) -> (Orders, Vec<String>) {
    let mut orders = Orders::new();
    for story in stories {
        let order = orders.entry(story.order_id.clone()).or_default();
        order.story = Some(story);
    }
    for (order_id, ids) in receiver.heard.take() {
        orders.entry(order_id).or_default().webhooks = ids;
    }
    for (order_id, ids) in feed.heard.take() {
        orders.entry(order_id).or_default().feed = ids;
    }
    read_ledger(&mut orders, sandbox).await;
    read_tables(&mut orders, database).await;
    let imbalances = read_shop(&mut orders, sandbox).await;
    (orders, imbalances)
}

pub fn totals<'a>(orders: impl Iterator<Item = &'a Records>) -> BTreeMap<String, usize> {
    let mut totals = BTreeMap::new();
    for order in orders {
        let payments = order.attempts.iter().map(|it| format!("payments {}", it.saga_state));
        let refunds = order.refunds.iter().map(|it| format!("refunds {}", it.status));
        let events = order.events.iter().map(|it| format!("events {}", it.kind));
        for name in payments.chain(refunds).chain(events).chain(["orders".into()]) {
            *totals.entry(name).or_default() += 1;
        }
    }
    totals
}

async fn read_ledger(orders: &mut Orders, sandbox: &Sandbox) {
    let mut cursor = Some("".into());
    while let Some(from) = cursor {
        let page = sandbox.call("GET", &format!("/sandbox/ledger?cursor={from}")).await.expect(200);
        let page: Statement = serde_json::from_slice(&page.bytes).unwrap();
        for line in page.orders {
            let order = orders.entry(line.order_id.to_string()).or_default();
            let charge = |it: &PaymentLine| (it.reference.parse().unwrap(), Charge::of(it));
            order.charges = line.payments.iter().map(charge).collect();
            order.double_charged = line.double_charged;
        }
        cursor = page.next_cursor;
    }
}

async fn read_tables(orders: &mut Orders, database: &Database) {
    let number = |row: &tokio_postgres::Row, column| row.get::<usize, i64>(column) as u64;
    for row in database.rows(ATTEMPTS).await {
        orders.entry(row.get(0)).or_default().attempts.push(Attempt {
            id: row.get(1),
            status: row.get(2),
            saga_state: row.get(3),
            captured: number(&row, 4),
            reserved: number(&row, 5),
            is_at_rest: row.get(6),
        });
    }
    for row in database.rows(REFUNDS).await {
        orders.entry(row.get(0)).or_default().refunds.push(Refund {
            id: row.get(1),
            payment: row.get(2),
            status: row.get(3),
            amount: number(&row, 4),
            is_compensation: row.get(5),
        });
    }
    for row in database.rows(EVENTS).await {
        orders.entry(row.get(0)).or_default().events.push(Event {
            id: row.get(1),
            kind: row.get(2),
            sequence: number(&row, 3) as usize,
            about: row.get(4),
        });
    }
    for row in database.rows(BOOKS).await {
        orders.entry(row.get(0)).or_default().booked = row.get(1);
    }
}

/// Returns the supplies that have not shrunk by what the payments hold.
async fn read_shop(orders: &mut Orders, sandbox: &Sandbox) -> Vec<String> {
    let shop = sandbox.call("GET", "/sandbox/shop/audit").await.expect(200);
    let number = |value: &serde_json::Value| value.as_i64().unwrap();
    let mut held = [0; 3];
    for payment in shop["payments"].as_array().unwrap() {
        let [order_id, id] = ["orderId", "paymentId"].map(|field| payment[field].as_str().unwrap());
        let taken = ["quantity", "coupons", "points"].map(|field| number(&payment[field]));
        held = [0, 1, 2].map(|kind| held[kind] + taken[kind]);
        let order = orders.entry(order_id.into()).or_default();
        order.taken.insert(id.parse().unwrap(), (payment["placed"] == true, taken));
    }
    let imbalance = |(kind, held): (&str, i64)| {
        let supplies = shop[kind].as_object().unwrap().values();
        let gone: i64 = supplies.map(|it| number(&it["supplied"]) - number(&it["available"])).sum();
        (gone != held).then(|| format!("the shop's {kind}: {gone} gone, {held} held by payments"))
    };
    ["stock", "coupons", "points"].into_iter().zip(held).filter_map(imbalance).collect()
}

impl Charge {
    fn of(line: &PaymentLine) -> Self {
        let refunds = line.refunds.iter().filter(|refund| refund.status != RefundStatus::Failed);
        Self {
            is_open: matches!(
                line.status,
                Status::Pending | Status::RequiresAction | Status::Authorized
            ),
            authorizations: line.calls.authorize.into(),
            captured: line.captured_amount,
            refunds: refunds.map(|it| (it.reference.parse().unwrap(), it.amount)).collect(),
        }
    }

    pub fn refunded(&self) -> u64 {
        self.refunds.values().sum()
    }

    pub fn kept(&self) -> i64 {
        self.captured as i64 - self.refunded() as i64
    }
}
