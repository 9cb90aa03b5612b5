//! A gateway process: a cache, and the shipped driver for each active order, as in `src/actors`.

use std::sync::Arc;
use std::time::Instant;

use payonce_core::driver::{self, Commit, Recalled, Refusal, Snapshot};
use payonce_core::{Change, Effect, Env, Input, Order, ProcessId, Time};
use uuid::Uuid;

use crate::history::History;
use crate::scenario::{
    Configuration, NEW_KEY, OLD_KEY, SECOND, STRANGERS_KEY, Settings, WAIT, span,
};

type Driver = driver::Driver<Asked, Unavailable>;
type Event = driver::Event<Asked, Unavailable>;
type Action = driver::Action<Asked, Unavailable>;

#[derive(Default)]
pub struct Process {
    pub settings: Settings,
    pub skew: i64,
    /// Counts its restarts, so that it gets no message that was sent before the latest one.
    life: u32,
    paused_until: i64,
    /// When it last heard of one. It answers nothing from an older copy.
    last_erasure: Option<Instant>,
    orders: [Memory; 2],
}

/// What one process has of one order.
#[derive(Default)]
struct Memory {
    driver: Option<Driver>,
    cached: Option<Snapshot>,
    alarm: Option<i64>,
    unanswered: usize,
    calls: usize,
    /// The settings under which its latest commit was decided.
    settings: Settings,
}

/// One order in one life of one process.
#[derive(Clone, Copy)]
pub struct Address {
    pub process: usize,
    pub order: usize,
    life: u32,
}

/// Travels with an input through the driver. The driver's own inputs have the default.
#[derive(Clone, Default)]
pub struct Asked {
    pub input: Option<Arc<Input>>,
    /// Its place among the clients' keyed requests.
    pub request: Option<usize>,
    pub arrived: i64,
}

#[derive(Debug)]
pub struct Unavailable;

impl Process {
    pub fn new(skew: i64) -> Self {
        Self { skew, ..Self::default() }
    }

    pub fn is_idle(&self) -> bool {
        self.orders.iter().all(|memory| memory.driver.is_none())
    }

    pub fn hear_of_an_erasure(&mut self, now: Instant) {
        self.last_erasure = Some(now);
        self.orders.iter_mut().for_each(|memory| memory.cached = None);
    }

    fn restart(&mut self) -> &mut Settings {
        (self.life, self.orders) = (self.life + 1, Default::default());
        &mut self.settings
    }
}

impl<'a> History<'a> {
    /// Hands an input to any of the processes.
    pub fn submit(&mut self, order: usize, input: Input, request: Option<usize>) {
        let process = self.rng.usize(..self.processes.len());
        let to = Address { process, order, life: self.processes[process].life };
        self.at_actor(to, 0, move |history| history.receive(to, input, request));
    }

    /// Brings a call's result back to the driver that made the call.
    pub fn report(&mut self, to: Address, delay: i64, result: Input) {
        if self.fault("result repeated", self.scenario.faults.network / 6) {
            let (again, result) = (delay + self.rng.i64(0..30 * SECOND), result.clone());
            self.at_actor(to, again, move |history| history.receive(to, result, None));
        }
        self.at_actor(to, delay, move |history| {
            history.memory(to).calls -= 1;
            let context = Asked { input: Some(Arc::new(result.clone())), ..Asked::default() };
            history.drive(to, Event::Result { input: result, context });
        });
    }

    pub fn disrupt_a_process(&mut self) {
        let process = self.rng.usize(..self.processes.len());
        if self.fault("configuration missing", 15) {
            self.processes[process].restart().has_providers = false;
        } else if self.scenario.retired_step.is_some() && self.fault("step retired", 50) {
            self.processes[process].restart().has_retired_step = false;
        } else if self.fault("key changed", 30) {
            let lists: [&[_]; _] =
                [&[NEW_KEY], &[NEW_KEY, OLD_KEY], &[STRANGERS_KEY], &[STRANGERS_KEY, OLD_KEY]];
            self.processes[process].restart().keys = lists[self.rng.usize(..lists.len())];
        } else if self.fault("crash", 40) {
            self.processes[process].restart();
        } else {
            self.pause(process, 100);
        }
    }

    fn pause(&mut self, process: usize, percent: u8) {
        if self.fault("long pause", percent) {
            self.processes[process].paused_until = self.now + self.rng.i64(0..45 * SECOND);
        }
    }

    fn receive(&mut self, at: Address, input: Input, request: Option<usize>) {
        let (input, now) = (Arc::new(input), self.instant());
        let asked = Asked { input: Some(input.clone()), request, arrived: self.now };
        let last_erasure = self.processes[at.process].last_erasure;
        let memory = self.memory(at);
        let live = memory.driver.as_ref().and_then(Driver::snapshot);
        let has_driver = live.is_some();
        let snapshot = live.or(memory.cached.clone());
        let snapshot = snapshot.filter(|snapshot| Some(snapshot.confirmed_at) >= last_erasure);
        if let (Input::Checkout(click), Some(snapshot)) = (&*input, snapshot) {
            let copy = snapshot.order.clone();
            match snapshot.recall(click, has_driver, now) {
                Recalled::Answer(answer) => {
                    self.reach.count("reply", "from memory");
                    return self.judge(at.order, &asked, answer.map_err(Refusal::Rejected), &copy);
                }
                Recalled::WasPaid(_) => self.reach.count("reply", "paid, and read again"),
                Recalled::Nothing => {}
            }
        }
        let id = self.checker.orders[at.order].id.clone();
        let Memory { driver, cached, unanswered, .. } = self.memory(at);
        let guess = cached.as_ref().map_or_else(|| Arc::new(Order::new(id)), |it| it.order.clone());
        driver.get_or_insert_with(|| Driver::new(guess, span(WAIT), now));
        *unanswered += 1;
        self.drive(at, Event::Request { input, context: asked, arrived: now });
    }

    fn drive(&mut self, at: Address, event: Event) {
        let (now, time) = (self.instant(), self.clock(at));
        let mut driver = self.memory(at).driver.take().expect("a driver outlives its work");
        driver.handle(event, now);
        let knows_peers = !self.chance(self.scenario.faults.database);
        let others = (0..self.processes.len()).filter(|other| knows_peers && *other != at.process);
        let peers: Vec<_> = others.map(|other| self.process_id(other)).collect();
        loop {
            let process = payonce_core::Process { id: self.process_id(at.process), peers: &peers };
            let settings = self.processes[at.process].settings;
            let setup = Configuration { scenario: &self.scenario, settings };
            let seed = Uuid::from_u128(self.rng.u128(..));
            let env = Env::new(time, seed, &self.scenario.policy, &setup, process);
            let Some(action) = driver.next_action(now, &env) else { break };
            self.carry_out(at, action, &driver);
        }

        let alarm = driver.alarm(now, time).map(|at| self.now + (at - now).as_millis() as i64);
        let memory = self.memory(at);
        if driver.is_idle() {
            assert_eq!(memory.unanswered, 0, "everything ends: a request got no answer");
            memory.cached =
                driver.snapshot().filter(|it| it.order.exists()).or(memory.cached.take());
            memory.alarm = None;
            return;
        }
        memory.driver = Some(driver);
        if let Some(alarm) = alarm.filter(|alarm| memory.alarm.is_none_or(|set| *alarm < set)) {
            memory.alarm = Some(alarm);
            self.at_actor(at, alarm - self.now, move |history| {
                if history.memory(at).alarm.take_if(|set| *set == alarm).is_some() {
                    history.drive(at, Event::Alarm(history.clock(at)));
                }
            });
        }
    }

    fn carry_out(&mut self, at: Address, action: Action, driver: &Driver) {
        match action {
            Action::Load { .. } => {
                self.ask_store(at, Event::Loaded(Err(Unavailable)), move |history| {
                    let loaded = history.store.load(&history.checker.orders[at.order].id);
                    let delay = history.rng.i64(0..20);
                    history.answer(at, delay, Event::Loaded(Ok(loaded)));
                })
            }
            Action::Commit { order, change, token } => {
                let spins = change.cause == "due"
                    && self.memory(at).calls == 0
                    && order.due_at().is_some_and(|due_at| due_at <= change.at);
                assert!(!spins, "everything ends: due work was left due");
                self.memory(at).settings = self.processes[at.process].settings;
                if self.memory(at).settings.keys[0] == STRANGERS_KEY {
                    self.checker.misdirected.extend(change.refunds.iter().map(|(it, _)| it.id));
                }
                let asked = driver.commit_context().expect("a commit has its input").clone();
                if change.cause == "checkout"
                    && self.fault("not admitted", self.scenario.faults.refusals / 6)
                {
                    return self.answer(at, 0, Event::NotAdmitted(Unavailable));
                }
                self.ask_store(at, Event::Committed(Err(Unavailable)), move |history| {
                    history.commit(at, &asked, order, change, token)
                });
            }
            // `receive` reads it from the driver.
            Action::Publish(_) => {}
            Action::Call(effect) => {
                self.memory(at).calls += 1;
                let settings = self.memory(at).settings;
                let setup = Configuration { scenario: &self.scenario, settings };
                self.checker.check_call(at.order, &effect, &setup);
                match effect {
                    Effect::Provider(call) => self.call_provider(at, call),
                    Effect::Step(call) => self.call_service(at, call),
                }
            }
            Action::Answer(asked, answer) => {
                self.memory(at).unanswered -= 1;
                self.judge(at.order, &asked, answer, driver.order());
            }
        }
    }

    /// A request that is on its way outlives its process.
    fn ask_store(&mut self, at: Address, failure: Event, serve: impl FnOnce(&mut Self) + 'a) {
        let percent = self.scenario.faults.database / 2;
        let is_down = self.fault("database unavailable", percent);
        let longest = if self.fault("database slow", percent) { 8 * SECOND } else { 20 };
        self.within(longest, move |history| match is_down {
            true => history.answer(at, 0, failure),
            false => serve(history),
        });
    }

    fn answer(&mut self, at: Address, delay: i64, answer: Event) {
        self.at_actor(at, delay, move |history| history.drive(at, answer));
    }

    fn commit(
        &mut self,
        at: Address,
        asked: &Asked,
        order: Arc<Order>,
        change: Arc<Change>,
        token: Uuid,
    ) {
        if let Some(guard) = self.store.guard_against(&order, change.key.as_ref()) {
            self.reach.count("commit lost", guard);
        }
        let commit = self.store.commit(&order, &change, token).expect("no constraint is broken");
        if commit == Commit::Won {
            self.on_committed(at, asked, &order, &change);
        }
        if self.fault("commit's reply lost", self.scenario.faults.database) {
            // By the time that it is sent again, a prune may have removed its row.
            self.within(5 * SECOND, move |history| {
                assert_eq!(history.store.commit(&order, &change, token), Ok(Commit::Lost));
                let is_ours = history.store.was_written_by(&order, token);
                let commit = if is_ours { Commit::Won } else { Commit::Lost };
                history.answer(at, 1, Event::Committed(Ok(commit)));
            });
        } else {
            self.answer(at, 1, Event::Committed(Ok(commit)));
        }
        let crashes = self.scenario.faults.crashes;
        if self.is_stormy() && self.fault("crash after commit", crashes) {
            self.processes[at.process].restart();
        }
        self.pause(at.process, crashes / 3);
    }

    fn on_committed(&mut self, at: Address, asked: &Asked, order: &Arc<Order>, change: &Change) {
        let input = asked.input.as_deref();
        if self.trace.is_some() {
            let Order { id, version, .. } = &**order;
            self.log(format_args!("process {}: {id} v{version} {input:?}", at.process));
            for attempt in &change.attempts {
                self.log(format_args!("    {attempt:?}"));
            }
        }
        self.checker.check_commit(at.order, self.now, input, order, change, self.reach);
        change.attempts.iter().for_each(|attempt| self.notice_stalled_capture(attempt));
        self.checker.check_stored(at.order, change, &mut self.store);
        if let Some(request) = asked.request {
            self.checker.check_accepted(&self.requests[request]);
        }
        if change.erases {
            self.on_erased();
        }
        if order.due_at().is_none() {
            self.perhaps_forget(at.order);
        }
        self.supervise(at.order, self.now);
        // Merchants and buyers react to news.
        if !change.events.is_empty() && self.is_stormy() && self.chance(50) {
            self.within(3 * SECOND, Self::send_request);
        }
    }

    /// `copy` is what the process answered from.
    fn judge(
        &mut self,
        order: usize,
        asked: &Asked,
        answer: Result<driver::Answered, Refusal<Unavailable>>,
        copy: &Order,
    ) {
        let verdict = match answer {
            Ok(answered) => Ok(answered),
            Err(Refusal::Rejected(rejection)) => Err(rejection),
            Err(_) => return self.reach.count("reply", "unavailable"),
        };
        match &verdict {
            Ok(answered) if answered.reply.answer.status == 202 => self.reach.count("reply", "202"),
            Ok(_) => {}
            Err(rejection) => self.reach.count("rejection", rejection.code()),
        }
        let request = asked.request.map(|place| &self.requests[place]);
        if let Some(forgotten) = request.and_then(|it| self.checker.forgotten_as(it, copy)) {
            self.reach.count(if verdict.is_ok() { "replay" } else { "refusal" }, forgotten);
        }
        self.checker.check_answer(order, self.now, asked, request, &verdict, copy);
    }

    fn clock(&self, at: Address) -> Time {
        Time(self.now + self.processes[at.process].skew)
    }

    fn process_id(&self, process: usize) -> ProcessId {
        self.processes[process].life * 10 + process as u32
    }

    /// Happens once the process is awake, unless it has crashed by then.
    fn at_actor(&mut self, at: Address, delay: i64, task: impl FnOnce(&mut Self) + 'a) {
        self.after(delay, move |history| history.once_awake(at, Box::new(task)));
    }

    fn once_awake(&mut self, at: Address, task: Box<dyn FnOnce(&mut Self) + 'a>) {
        let Process { life, paused_until, .. } = self.processes[at.process];
        if life == at.life && self.now >= paused_until {
            task(self);
        } else if life == at.life {
            self.after(paused_until - self.now, move |history| history.once_awake(at, task));
        }
    }

    fn memory(&mut self, at: Address) -> &mut Memory {
        &mut self.processes[at.process].orders[at.order]
    }
}
