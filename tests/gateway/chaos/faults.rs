//! Each part of the system has a seeded schedule of faults, spread evenly over the orders. The
//! schedules run side by side, so faults overlap. A fault counts only after we see its effect.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::client::Client;
use super::listeners::Receiver;
use super::node::Node;
use super::{Size, sandbox_faults};
use crate::harness::{Database, Sandbox, Toward, eventually, until};

/// A gateway sends these words to PostgreSQL only when it commits a claim, a result or a refund.
const COMMITS: [&str; 3] = ["AUTHORIZING", "COMPLETED", "PENDING"];
const OUTAGES: [&str; 5] = ["unavailable", "hang", "act_then_drop", "drop", "act_then_hang"];
const STEPS: [&str; 4] = ["order", "inventory", "coupon", "points"];
pub const KILLS: &str = "gateway kills";
const SCHEDULES: usize = 6;

pub struct Havoc<'a> {
    /// How many have started.
    pub orders: Cell<usize>,
    pub struck: RefCell<BTreeMap<&'static str, u64>>,
    size: Size,
    client: &'a Client,
    /// For each schedule, the order at which its next fault is due; `None` after its last fault.
    next_due: [Cell<Option<usize>>; SCHEDULES],
}

#[derive(Clone, Copy)]
enum GatewayFault {
    Kill,
    Freeze,
    Cut(&'static str),
}

#[derive(Clone, Copy)]
enum DatabaseFault {
    Crash,
    ReadOnly,
}

impl<'a> Havoc<'a> {
    pub fn new(size: Size, client: &'a Client) -> Self {
        let next_due = [const { Cell::new(Some(0)) }; SCHEDULES];
        Self { orders: Cell::new(0), struck: RefCell::default(), size, client, next_due }
    }

    pub fn is_over(&self) -> bool {
        self.next_due.iter().all(|due| due.get().is_none())
    }

    pub fn is_behind(&self) -> bool {
        let orders = self.orders.get();
        let lead = self.size.orders / 20;
        orders >= self.size.orders
            || self.next_due.iter().filter_map(Cell::get).any(|due| orders > due + lead)
    }

    pub async fn wreak(
        &self,
        [first, second]: &mut [Node<'_>; 2],
        database: &mut Database,
        sandbox: &Sandbox,
        receiver: &Receiver,
    ) {
        let Size { kills, crashes, .. } = self.size;
        let outages = crashes.div_ceil(2).max(1);
        let database_faults = repeat_n(DatabaseFault::Crash, crashes)
            .chain(repeat_n(DatabaseFault::ReadOnly, outages));
        let kinds =
            || OUTAGES.into_iter().cycle().skip(self.size.seed % OUTAGES.len()).take(outages);
        let steps = STEPS.map(|step| [format!("{step}.do"), format!("{step}.undo")]);
        let provider = ["provider".to_owned()];
        // The outages take turns, because the sandbox's faults can only be replaced all at once.
        let turn = tokio::sync::Mutex::new(());
        sandbox.set_faults(sandbox_faults(&[])).await;

        tokio::join!(
            self.strike_gateway(0, first, kills.div_ceil(2)),
            self.strike_gateway(1, second, kills / 2),
            self.run_schedule(2, database_faults, async |fault, time| match fault {
                DatabaseFault::Crash => self.crash(database).await,
                DatabaseFault::ReadOnly => self.make_read_only(database, time / 2).await,
            }),
            self.run_schedule(3, kinds(), async |fault, time| {
                let _turn = turn.lock().await;
                let hits = outage(sandbox, &provider, fault, time).await;
                self.count("provider outages", 1);
                self.count("provider calls that an outage struck", hits);
            }),
            self.run_schedule(4, kinds(), async |fault, time| {
                let _turn = turn.lock().await;
                let hits = outage(sandbox, steps.as_flattened(), fault, time).await;
                self.count("step outages", 1);
                self.count("step calls that an outage struck", hits);
            }),
            self.run_schedule(5, repeat_n((), outages), async |(), time| {
                self.count("webhooks refused", receiver.refuse_for(time).await);
            }),
        );
    }

    async fn strike_gateway(&self, index: usize, node: &mut Node<'_>, kills: usize) {
        let others = (kills / 10).max(1);
        let cuts = COMMITS.into_iter().cycle().skip(index).take(2 * others).map(GatewayFault::Cut);
        let faults =
            repeat_n(GatewayFault::Kill, kills).chain(repeat_n(GatewayFault::Freeze, others));
        self.run_schedule(index, faults.chain(cuts), async |fault, time| match fault {
            GatewayFault::Kill => {
                node.kill_and_restart().await;
                self.count(KILLS, 1);
            }
            GatewayFault::Freeze => {
                node.freeze(time + Duration::from_secs(1)).await;
                self.count("gateway freezes", 1);
            }
            GatewayFault::Cut(commit) => {
                node.proxy.hold_from(Toward::Client, commit);
                node.proxy.caught().await;
                node.proxy.cut();
                self.count("cuts between a commit and its reply", 1);
            }
        })
        .await;
    }

    /// `strike` also gets the fault's duration, which may or may not exceed a gateway's timeouts.
    async fn run_schedule<F>(
        &self,
        index: usize,
        faults: impl Iterator<Item = F>,
        mut strike: impl AsyncFnMut(F, Duration),
    ) {
        let mut random = StdRng::seed_from_u64(!(self.size.seed as u64) ^ index as u64);
        let mut faults: Vec<F> = faults.collect();
        faults.shuffle(&mut random);
        let gap = self.size.orders as f64 / faults.len() as f64;
        for (place, fault) in faults.into_iter().enumerate() {
            let due = (gap * (place as f64 + random.random_range(0.1..0.9))) as usize;
            self.next_due[index].set(Some(due));
            while self.orders.get() < due {
                sleep(Duration::from_millis(20)).await;
            }
            // The storm is not held back while this strikes.
            self.next_due[index].set(Some(due + gap as usize));
            strike(fault, Duration::from_millis(random.random_range(500..2500))).await;
        }
        self.next_due[index].set(None);
    }

    async fn crash(&self, database: &mut Database) {
        database.postgres().crash().await;
        database.postgres().restart().await.unwrap();
        self.count("database crashes", 1);
    }

    /// Read-only sessions are left open afterwards: getting rid of them is the gateways' job.
    async fn make_read_only(&self, database: &Database, time: Duration) {
        let alter = format!("ALTER DATABASE {} SET default_transaction_read_only", database.name);
        let writable = database.connect().await;
        writable.batch_execute(&format!("{alter} = on")).await.unwrap();
        let end_sessions = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid()";
        writable.batch_execute(end_sessions).await.unwrap();
        let before = self.client.saw("503 database_unavailable");
        let refuses = async || self.client.saw("503 database_unavailable") > before;
        // If both gateways are killed meanwhile, neither can restart, and no write is refused.
        let _ = tokio::time::timeout(4 * time, until("a write is refused", refuses)).await;
        sleep(time).await;
        writable.batch_execute(&format!("{alter} = off")).await.unwrap();
        self.count("read-only spells", 1);
        let refused = self.client.saw("503 database_unavailable") - before;
        self.count("requests that a read-only spell refused", refused);
    }

    pub fn count(&self, what: &'static str, times: u64) {
        *self.struck.borrow_mut().entry(what).or_default() += times;
    }
}

/// Returns how many calls it struck. Hung calls go on at the end, long after they were sent.
async fn outage(sandbox: &Sandbox, targets: &[String], fault: &str, time: Duration) -> u64 {
    let rules: Vec<Value> = targets.iter().map(|on| json!({"on": on, "fault": fault})).collect();
    sandbox.set_faults(sandbox_faults(&rules)).await;
    sleep(time).await;
    let hits = eventually("an outage strikes a call", async || {
        let settings = sandbox.call("GET", "/sandbox/faults").await;
        let rules = settings["rules"].as_array()?.iter();
        Some(rules.filter_map(|rule| rule["hits"].as_u64()).sum()).filter(|hits| *hits > 0)
    })
    .await;
    sandbox.set_faults(sandbox_faults(&[])).await;
    sandbox.release().await;
    hits
}
