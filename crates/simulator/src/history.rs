//! One history: a storm of requests and faults, a calm in which the gateway must manage unaided,
//! and an aftermath in which an operator empties the review queue.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::time::Instant;

use fastrand::Rng;
use payonce_core::{Input, Operation, Order, OrderId, PaymentId, Time};

use crate::checker::Checker;
use crate::clients::Request;
use crate::process::Process;
use crate::provider::Ledger;
use crate::reach::Reach;
use crate::scenario::{
    Faults, MAX_SKEW, NEW_KEY, OLD_KEY, SECOND, STRANGERS_KEY, Scenario, Settings, span,
};
use crate::services::Services;
use crate::store::ModelStore;

const START: i64 = 1_800_000_000 * SECOND;
/// Room for a dozen rounds at the longest back-off.
const CALM: i64 = 1500 * SECOND;
/// Far more than any history that ends takes.
const MAX_STEPS: u64 = 50_000;

type Task<'a> = Box<dyn FnOnce(&mut History<'a>) + 'a>;

pub struct History<'a> {
    pub rng: Rng,
    pub scenario: Scenario,
    /// The true time, which no process knows exactly.
    pub now: i64,
    pub store: ModelStore,
    pub processes: Vec<Process>,
    pub ledger: Ledger,
    pub services: Services,
    pub checker: Checker,
    pub requests: Vec<Request>,
    /// Each request that is being refused slowly, and until when.
    pub slow_refusals: Vec<((PaymentId, Operation), i64)>,
    pub reach: &'a mut Reach,
    /// When a supervisor next looks at each order.
    alarms: Vec<Option<i64>>,
    agenda: BTreeMap<(i64, u64), Task<'a>>,
    planned: u64,
    /// Stands for the history's start, since an `Instant` cannot be made from a number.
    epoch: Instant,
    pub trace: Option<&'a mut String>,
}

impl<'a> History<'a> {
    pub fn new(seed: u64, reach: &'a mut Reach, trace: Option<&'a mut String>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let scenario = Scenario::draw(&mut rng);
        let ids = &["first", "second"][..if rng.u8(..6) == 0 { 2 } else { 1 }];
        let orders: Vec<_> = ids.iter().map(|id| Order::new(OrderId::from_stored(id))).collect();
        let max_skew = if rng.bool() { MAX_SKEW } else { 0 };
        Self {
            processes: (0..rng.u8(2..4))
                .map(|_| Process::new(rng.i64(-max_skew..=max_skew)))
                .collect(),
            alarms: vec![None; orders.len()],
            checker: Checker::new(orders),
            rng,
            scenario,
            now: START,
            store: ModelStore::default(),
            ledger: Ledger::default(),
            services: Services::default(),
            requests: Vec::new(),
            slow_refusals: Vec::new(),
            reach,
            agenda: BTreeMap::new(),
            planned: 0,
            epoch: Instant::now(),
            trace,
        }
    }

    pub fn run(mut self) {
        if let Some(trace) = &mut self.trace {
            writeln!(trace, "{:?}", self.scenario).expect("a string takes any text");
        }
        self.plan_storm();
        let mut steps = 0;
        while let Some(((at, _), task)) = self.agenda.pop_first() {
            self.now = at;
            task(&mut self);
            self.checker.check_world(&self.ledger, &self.services);
            steps += 1;
            assert!(steps < MAX_STEPS, "everything ends: the history never came to rest");
        }
        assert!(self.processes.iter().all(Process::is_idle), "everything ends: a driver never did");
        self.checker.check_end(&self.ledger, &self.services);
        self.reach.count("total", "histories");
    }

    fn plan_storm(&mut self) {
        let storm = self.scenario.storm;
        self.after(0, Self::send_request);
        for _ in 0..self.rng.u8(1..9) {
            let at = self.rng.i64(0..storm);
            // Requests come in bursts, as double clicks do.
            for _ in 0..self.rng.u8(1..3) {
                let lag = self.rng.i64(0..50);
                self.after((at - lag).max(0), Self::send_request);
            }
        }
        for _ in 0..self.rng.u8(..8).saturating_sub(2) {
            self.within(storm, Self::visit_reviews);
        }
        for _ in 0..if self.scenario.refuses_slowly { 0 } else { self.rng.u8(..3) } {
            self.within(storm, Self::disrupt_a_process);
        }
        for _ in 0..self.scenario.outside_acts {
            self.within(storm, Self::act_at_the_provider);
        }
        self.within(storm, |history| history.perhaps_forget(0));
        self.after(storm, Self::calm_down);
        self.after(storm + CALM, |history| {
            history.log(format_args!("the calm ends"));
            history.checker.check_unaided(&history.scenario, &history.ledger);
            history.checker.check_books(&history.ledger);
            history.empty_review_queue();
            history.after(SECOND, |history| history.configure_all(true));
        });
    }

    fn calm_down(&mut self) {
        self.log(format_args!("the faults stop"));
        self.scenario.faults = Faults::default();
        self.configure_all(false);
        self.reconcile();
        // By then every pending refund and open dispute has been decided.
        self.after(CALM / 2, Self::reconcile);
    }

    fn configure_all(&mut self, has_retired_step: bool) {
        let keys = &[NEW_KEY, OLD_KEY, STRANGERS_KEY];
        let settings = Settings { has_providers: true, has_retired_step, keys };
        self.processes.iter_mut().for_each(|process| process.settings = settings);
    }

    pub fn instant(&self) -> Instant {
        self.epoch + span(self.now - START)
    }

    pub fn is_stormy(&self) -> bool {
        self.now < START + self.scenario.storm
    }

    /// Plays the supervisor: wakes the order when it is due, and again for as long as it stays due.
    pub fn supervise(&mut self, order: usize, not_before: i64) {
        let Some(Time(due_at)) = self.store.due_at(&self.checker.orders[order].id) else { return };
        // After the calm, each wake-up comes later, so that a day of waiting takes few steps.
        let lateness = (self.now - (START + self.scenario.storm + CALM)).max(0);
        let at = due_at.max(not_before) + lateness + self.rng.i64(0..200);
        if self.alarms[order].is_some_and(|alarm| alarm <= at) {
            return;
        }
        self.alarms[order] = Some(at);
        self.after(at - self.now, move |history| {
            if history.alarms[order].take_if(|alarm| *alarm == at).is_none() {
                return;
            }
            let due_at = history.store.due_at(&history.checker.orders[order].id);
            if due_at.is_some_and(|due_at| due_at.0 <= at) {
                history.submit(order, Input::Due, None);
            }
            history.supervise(order, at + 2 * SECOND);
        });
    }

    pub fn send_webhook(&mut self, order: usize, payment: PaymentId) {
        self.submit(order, Input::Prompt { payment }, None);
    }

    pub fn after(&mut self, delay: i64, task: impl FnOnce(&mut Self) + 'a) {
        self.planned += 1;
        self.agenda.insert((self.now + delay.max(0), self.planned), Box::new(task));
    }

    pub fn within(&mut self, longest: i64, task: impl FnOnce(&mut Self) + 'a) {
        let delay = self.rng.i64(0..longest);
        self.after(delay, task);
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    /// Whether this fault strikes now.
    pub fn fault(&mut self, name: &'static str, percent: u8) -> bool {
        let strikes = self.chance(percent);
        if strikes {
            self.reach.count("fault", name);
            self.log(format_args!("fault: {name}"));
        }
        strikes
    }

    pub fn log(&mut self, what: fmt::Arguments) {
        if let Some(trace) = &mut self.trace {
            writeln!(trace, "{:>9} {what}", self.now - START).expect("a string takes any text");
        }
    }
}
