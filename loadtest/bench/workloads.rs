//! What is measured. A workload is a row here and, if no pattern fits, a function in
//! `wrk/requests.lua`.

use std::time::Duration;

use crate::turn::Contender::{self, Baseline, Constant, Dbos, Restate};

/// As in `wrk/requests.lua`.
pub const AMOUNT: u64 = 19_900;
const REFUND: u64 = 100;

pub struct Workload {
    pub name: &'static str,
    /// The function in `wrk/requests.lua` that makes its requests.
    pub pattern: &'static str,
    /// A merchant in `payonce.toml`.
    pub merchant: &'static str,
    /// Orders that the merchant `plain` pays beforehand, for each second of the run.
    pub paid_per_second: u64,
    /// Any other status fails the run.
    pub statuses: &'static [u16],
    /// The money that the ledger must show for each order or refund that the pattern begins.
    pub captures: u64,
    pub refunds: u64,
    /// What payonce is compared with.
    pub rivals: &'static [Contender],
    /// If only payonce can run this workload, the other servers run the substitute.
    pub substitute: Option<&'static Workload>,
    /// These two override the command line's.
    pub connections: Option<u64>,
    pub seconds: Option<u64>,
    pub provider_latency: &'static str,
    pub database_round_trip: Option<Duration>,
    /// The server is restarted after the orders that are paid beforehand.
    pub after_restart: bool,
}

pub const NEW_ORDERS: Workload = Workload {
    name: "new",
    pattern: "new_orders",
    merchant: "plain",
    paid_per_second: 0,
    statuses: &[200],
    captures: AMOUNT,
    refunds: 0,
    rivals: &[Baseline],
    substitute: None,
    connections: None,
    seconds: None,
    provider_latency: "0s",
    database_round_trip: None,
    after_restart: false,
};

const ALONE: Workload = Workload { rivals: &[], ..NEW_ORDERS };
const BESIDE_PEERS: Workload = Workload { rivals: &[Baseline, Restate, Dbos], ..NEW_ORDERS };

const REPLAYS: Workload = Workload {
    name: "replay",
    pattern: "replays",
    paid_per_second: 100,
    captures: 0,
    rivals: &[Baseline, Restate, Dbos, Constant],
    ..NEW_ORDERS
};

const READS: Workload = Workload { paid_per_second: 1000, captures: 0, ..ALONE };
/// The baseline reads its database for a replay, and has no other read.
const BESIDE_REPLAYS: Workload =
    Workload { rivals: &[Baseline], substitute: Some(&REPLAYS), ..READS };

pub const ALL: &[Workload] = &[
    BESIDE_PEERS,
    Workload { name: "stripe", merchant: "stripe", pattern: "saved_cards", ..ALONE },
    Workload { name: "toss", merchant: "toss", pattern: "saved_cards", ..ALONE },
    Workload { name: "storm", pattern: "storm", statuses: &[200, 409], ..BESIDE_PEERS },
    REPLAYS,
    Workload {
        name: "cold",
        pattern: "each_once",
        paid_per_second: 100_000,
        statuses: &[200, 409],
        seconds: Some(2),
        after_restart: true,
        ..BESIDE_REPLAYS
    },
    Workload { name: "status", pattern: "statuses", ..BESIDE_REPLAYS },
    Workload { name: "order", pattern: "orders", ..READS },
    Workload { name: "list", pattern: "lists", ..READS },
    Workload { name: "feed", pattern: "feed", ..READS },
    Workload { name: "browser", pattern: "browser", ..ALONE },
    Workload { name: "decline", pattern: "declines", statuses: &[402], captures: 0, ..ALONE },
    Workload { name: "capture", pattern: "captures", ..ALONE },
    Workload { name: "cancel", pattern: "cancels", refunds: AMOUNT, ..ALONE },
    Workload { name: "large", pattern: "large_orders", ..ALONE },
    Workload { name: "one", connections: Some(1), ..NEW_ORDERS },
    Workload { name: "crowd", connections: Some(2560), statuses: &[200, 429], ..ALONE },
    Workload { name: "remote", database_round_trip: Some(Duration::from_millis(1)), ..NEW_ORDERS },
    Workload {
        name: "slow",
        pattern: "staggered_orders",
        statuses: &[200, 429],
        connections: Some(5000),
        seconds: Some(10),
        provider_latency: "1s",
        ..ALONE
    },
    Workload { name: "steps", merchant: "steps", ..NEW_ORDERS },
    Workload {
        name: "compensated",
        merchant: "refused",
        statuses: &[402],
        refunds: AMOUNT,
        ..NEW_ORDERS
    },
    Workload {
        name: "refund",
        pattern: "refunds",
        paid_per_second: 2000,
        captures: 0,
        refunds: REFUND,
        ..NEW_ORDERS
    },
];
