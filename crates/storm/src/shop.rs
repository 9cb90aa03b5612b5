//! What a storm buys from the example shop, and what the shop must show for it afterwards.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::rngs::StdRng;
use serde::Deserialize;
use serde_json::{Value, json};

use super::plan::Plan;

/// Orders draw on this many supplies of each kind, so that they do not all wait for one row's lock.
const SHELVES: u32 = 32;
const KINDS: [&str; 3] = ["stock", "coupons", "points"];

#[derive(Clone, Copy)]
pub struct Basket {
    shelf: u32,
    /// How much of each of `KINDS`.
    pub takes: [i64; 3],
    /// The kind that the shop has none of, which makes the saga compensate.
    lacks: Option<usize>,
}

#[derive(Default, Deserialize)]
pub struct Audit {
    pub payments: Vec<Effects>,
    #[serde(flatten)]
    pub supplies: BTreeMap<String, BTreeMap<String, Supply>>,
}

/// What one payment has taken and not given back.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Effects {
    pub order_id: String,
    pub placed: bool,
    pub quantity: i64,
    pub coupons: i64,
    pub points: i64,
}

#[derive(Deserialize)]
pub struct Supply {
    pub supplied: i64,
    pub available: i64,
}

impl Basket {
    /// About one basket in seven asks for something that the shop lacks.
    pub fn draw(random: &mut StdRng) -> Self {
        Self {
            shelf: random.random_range(0..SHELVES),
            takes: [random.random_range(1..=3), 1, random.random_range(1..=100)],
            lacks: Some(random.random_range(0..20)).filter(|kind| *kind < KINDS.len()),
        }
    }

    pub fn metadata(&self, prefix: &str) -> Value {
        let [sku, coupon, customer] = [0, 1, 2].map(|kind| self.name(prefix, kind));
        let [quantity, _, points] = self.takes;
        json!({"sku": sku, "quantity": quantity, "coupon": coupon, "customer": customer, "points": points})
    }

    fn name(&self, prefix: &str, kind: usize) -> String {
        if self.lacks == Some(kind) {
            format!("{prefix}none")
        } else {
            format!("{prefix}{}", self.shelf)
        }
    }
}

impl Effects {
    pub fn taken(&self) -> [i64; 3] {
        [self.quantity, self.coupons, self.points]
    }
}

/// Twice what the run needs, so that a step that runs twice succeeds and shows in the audit.
pub fn supplies(plan: &Plan) -> Value {
    let mut amounts = total(plan, |_| true);
    for by_name in amounts.values_mut() {
        by_name.values_mut().for_each(|amount| *amount *= 2);
        by_name.insert(format!("{}none", plan.prefix), 0);
    }
    json!(amounts)
}

/// Describes each supply that has not shrunk by exactly what the `charged` orders took.
pub fn imbalances(plan: &Plan, audit: &Audit, charged: impl Fn(usize) -> bool) -> Vec<String> {
    let sold = total(plan, charged);
    let mut found = Vec::new();
    for (kind, by_name) in &audit.supplies {
        for (name, supply) in by_name {
            let sold = sold.get(kind.as_str()).and_then(|sold| sold.get(name)).map_or(0, |n| *n);
            let gone = supply.supplied - supply.available;
            if gone != sold {
                found.push(format!("{kind} {name}: {gone} gone, {sold} paid for"));
            }
        }
    }
    found
}

/// What the orders that `counts` selects take of each supply, by kind and name.
fn total(plan: &Plan, counts: impl Fn(usize) -> bool) -> BTreeMap<&str, BTreeMap<String, i64>> {
    let mut amounts: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    let orders = plan.orders.iter().enumerate().filter(|(index, _)| counts(*index));
    for basket in orders.filter_map(|(_, order)| order.basket) {
        for (kind, label) in KINDS.into_iter().enumerate() {
            let by_name = amounts.entry(label).or_default();
            *by_name.entry(basket.name(&plan.prefix, kind)).or_default() += basket.takes[kind];
        }
    }
    amounts
}
