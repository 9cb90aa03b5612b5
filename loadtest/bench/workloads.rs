//! What is measured. A workload is a row here and, if no pattern fits, a function in
//! `wrk/requests.lua`.

use crate::turn::Contender;

/// As in `wrk/requests.lua`.
pub const AMOUNT: u64 = 19_900;
const REFUND: u64 = 100;

pub struct Workload {
    pub name: &'static str,
    /// The function in `wrk/requests.lua` that makes its requests.
    pub pattern: &'static str,
    /// From `payonce.toml`.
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
}

const NEW_ORDERS: Workload = Workload {
    name: "new",
    pattern: "new_orders",
    merchant: "plain",
    paid_per_second: 0,
    statuses: &[200],
    captures: AMOUNT,
    refunds: 0,
    rivals: &[Contender::Baseline],
};

pub const MEMORY: Workload = Workload { name: "memory", rivals: &[], ..NEW_ORDERS };

pub const ALL: &[Workload] = &[
    NEW_ORDERS,
    Workload { name: "storm", pattern: "storm", statuses: &[200, 409], ..NEW_ORDERS },
    Workload {
        name: "replay",
        pattern: "replays",
        paid_per_second: 100,
        captures: 0,
        rivals: &[Contender::Baseline, Contender::Constant],
        ..NEW_ORDERS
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
