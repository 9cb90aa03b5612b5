//! The orders of one run.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::Serialize;

use super::Args;
use super::shop::Basket;

pub const CURRENCY: &str = "KRW";

pub struct Plan {
    /// Starts every order id, key and shop supply of this run, and of no other.
    pub prefix: String,
    pub orders: Vec<Order>,
}

pub struct Order {
    pub amount: u64,
    pub basket: Option<Basket>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Keys {
    /// One key for all: a client that retries
    Same,
    /// A key for each: many tabs
    Distinct,
    /// Every other click shares one key
    Mixed,
}

impl Plan {
    pub fn new(args: &Args) -> Self {
        let mut random = StdRng::seed_from_u64(args.seed);
        let order = |_| Order {
            amount: random.random_range(1_000..100_000),
            basket: args.shop.then(|| Basket::draw(&mut random)),
        };
        let orders = (0..args.orders).map(order).collect();
        Self { prefix: format!("storm-{:016x}-", rand::random::<u64>()), orders }
    }

    pub fn order_id(&self, order: usize) -> String {
        format!("{}{order}", self.prefix)
    }
}

impl Keys {
    pub fn is_shared(self, click: u32) -> bool {
        match self {
            Self::Same => true,
            Self::Distinct => false,
            Self::Mixed => click.is_multiple_of(2),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_repeats_the_amounts_but_never_the_order_ids() {
        let plan = |seed| Plan::new(&Args { orders: 5, seed, ..Args::default() });
        let amounts = |plan: Plan| plan.orders.iter().map(|it| it.amount).collect::<Vec<_>>();
        assert_eq!(amounts(plan(7)), amounts(plan(7)));
        assert_ne!(amounts(plan(7)), amounts(plan(8)));
        assert_ne!(plan(7).order_id(0), plan(7).order_id(0));
    }
}
