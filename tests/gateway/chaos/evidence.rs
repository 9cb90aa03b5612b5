//! Everything that anyone recorded about each order, side by side.

use std::collections::BTreeMap;
use std::path::Path;

use payonce_sandbox::statement::{DisputeStatus, PaymentLine, RefundStatus, Statement, Status};
use uuid::Uuid;

use super::buyer::Story;
use super::histories;
use super::listeners::{Feed, Receiver};
use crate::harness::{Database, Sandbox};

#[derive(Clone, Debug, Default)]
pub struct Records {
    pub story: Option<Story>,
    /// The provider's ledger.
    pub charges: BTreeMap<Uuid, Charge>,
    pub double_charged: bool,
    /// Our export and our tables, oldest first.
    pub attempts: Vec<Attempt>,
    pub refunds: Vec<Refund>,
    pub events: Vec<Event>,
    /// The balance of the journal's money movements.
    pub booked: i64,
    pub names_the_buyer: bool,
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
    /// Those that a gateway asked for.
    pub refunds: BTreeMap<Uuid, u64>,
    pub outside_refunds: Vec<u64>,
    pub disputes: usize,
    pub disputed: u64,
    /// The provider now shows none of what it captured.
    pub is_reversed: bool,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub id: Uuid,
    pub status: String,
    pub saga_state: String,
    pub captured: u64,
    pub reserved: u64,
    pub is_at_rest: bool,
    pub has_case: bool,
    pub is_pruned: bool,
}

#[derive(Clone, Debug)]
pub struct Refund {
    pub id: Uuid,
    pub payment: Uuid,
    pub status: String,
    pub amount: u64,
    pub origin: String,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub id: Uuid,
    pub kind: String,
    pub sequence: usize,
    /// The refund, dispute or payment.
    pub about: Option<Uuid>,
}

type Orders = BTreeMap<String, Records>;

/// Also returns what is wrong beyond any one order.
pub async fn gather(
    stories: Vec<Story>,
    database: &Database,
    export: &Path,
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
    for ((order_id, _), history) in histories::read(database, export).await {
        let order = orders.entry(order_id).or_default();
        order.attempts.extend(history.attempts);
        order.refunds.extend(history.refunds);
        order.events.extend(history.events);
        order.booked += history.booked;
        order.names_the_buyer |= history.names_the_buyer;
    }
    let mut wrong = read_shop(&mut orders, sandbox).await;
    let unreadable = database.rows("SELECT order_key || ' is unreadable' FROM unreadable_orders");
    wrong.extend(unreadable.await.iter().map(|row| row.get(0)));
    (orders, wrong)
}

pub fn totals<'a>(orders: impl Iterator<Item = &'a Records>) -> BTreeMap<String, usize> {
    let mut totals = BTreeMap::new();
    for order in orders {
        let payments = order.attempts.iter().map(|it| format!("payments {}", it.saga_state));
        let refunds = order.refunds.iter().map(|it| format!("refunds {} {}", it.origin, it.status));
        let events = order.events.iter().map(|it| format!("events {}", it.kind));
        let is_pruned = order.attempts.iter().any(|it| it.is_pruned);
        let is_paid_anew = order.attempts.iter().any(|it| it.is_completed() && !it.is_pruned);
        let kinds = [
            ("orders", true),
            ("orders with a case", order.has_case()),
            ("orders erased", order.is_erased()),
            ("orders pruned", is_pruned),
            ("orders pruned unpaid, and then paid", is_pruned && is_paid_anew),
        ];
        let kinds = kinds.into_iter().filter(|(_, is)| *is).map(|(name, _)| name.into());
        for name in payments.chain(refunds).chain(events).chain(kinds) {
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
            if let Some(Story { reversed: Some(id), amount, .. }) = &order.story {
                let charge = order.charges.get_mut(id).unwrap();
                (charge.is_reversed, charge.captured) = (charge.captured == 0, *amount);
            }
            order.double_charged = line.double_charged;
        }
        cursor = page.next_cursor;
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
        let (ours, outside): (Vec<_>, Vec<_>) =
            refunds.partition(|it| it.reference.parse::<Uuid>().is_ok());
        let standing = line.disputes.iter().filter(|it| it.status != DisputeStatus::Won);
        Self {
            is_open: matches!(
                line.status,
                Status::Pending | Status::RequiresAction | Status::Authorized
            ),
            authorizations: line.calls.authorize.into(),
            captured: line.captured_amount,
            refunds: ours.iter().map(|it| (it.reference.parse().unwrap(), it.amount)).collect(),
            outside_refunds: outside.iter().map(|it| it.amount).collect(),
            disputes: line.disputes.len(),
            disputed: standing.map(|it| it.amount).sum(),
            is_reversed: false,
        }
    }

    pub fn refunded(&self) -> u64 {
        self.refunds.values().chain(&self.outside_refunds).sum()
    }

    pub fn kept(&self) -> i64 {
        self.captured as i64 - self.refunded() as i64 - self.disputed as i64
    }
}
