//! A gateway process, driving the rules as `src/actors/order.rs` does: decide on a copy that may be
//! stale, commit, and only then act.

use std::collections::VecDeque;

use payonce_core::{
    Awaited, Change, Decision, Effect, Env, Input, Known, Order, PaymentId, ProcessId, Rejection,
    Time,
};
use uuid::Uuid;

use crate::history::History;
use crate::scenario::{Configuration, NEW_KEY, OLD_KEY, SECOND, STRANGERS_KEY, Settings};
use crate::store::Written;

pub struct Process {
    pub settings: Settings,
    pub skew: i64,
    /// Counts its crashes, so that nothing meant for an earlier life reaches it.
    life: u32,
    paused_until: i64,
    actors: Vec<Actor>,
}

/// One order's actor in one life of one process.
#[derive(Clone, Copy)]
pub struct Address {
    pub process: usize,
    pub order: usize,
    life: u32,
}

struct Actor {
    copy: Order,
    queue: VecDeque<Command>,
    is_awaiting_store: bool,
    asking: Vec<PaymentId>,
}

struct Command {
    input: Input,
    /// Its place among the clients' keyed requests.
    request: Option<usize>,
    lost_on: Option<i32>,
}

impl Process {
    pub fn new(orders: &[Order], skew: i64) -> Self {
        let actors = orders.iter().map(Actor::new).collect();
        Self { settings: Settings::default(), skew, life: 0, paused_until: 0, actors }
    }

    fn restart(&mut self) -> &mut Settings {
        self.crash();
        &mut self.settings
    }

    fn crash(&mut self) {
        self.life += 1;
        self.actors.iter_mut().for_each(|actor| *actor = Actor::new(&actor.copy));
    }
}

impl Actor {
    fn new(order: &Order) -> Self {
        let copy = Order::new(order.id.clone());
        Self { copy, queue: VecDeque::new(), is_awaiting_store: false, asking: Vec::new() }
    }
}

impl<'a> History<'a> {
    /// Hands an input to any of the processes.
    pub fn submit(&mut self, order: usize, input: Input, request: Option<usize>) {
        let process = self.rng.usize(..self.processes.len());
        let to = Address { process, order, life: self.processes[process].life };
        self.at_actor(to, 0, move |history| history.receive(to, input, request));
    }

    /// Brings a call's result back to the actor that made the call.
    pub fn report(&mut self, to: Address, delay: i64, result: Input) {
        if self.fault("result repeated", self.scenario.faults.network / 6) {
            let (again, result) = (delay + self.rng.i64(0..30 * SECOND), result.clone());
            self.at_actor(to, again, move |history| history.receive(to, result, None));
        }
        self.at_actor(to, delay, move |history| {
            if let Input::ProviderResult { payment, .. } = &result {
                let asking = &mut history.actor(to).asking;
                let place = asking.iter().position(|asked| asked == payment);
                asking.swap_remove(place.expect("each call has one result"));
            }
            history.receive(to, result, None);
        });
    }

    pub fn upset_a_process(&mut self) {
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
            self.processes[process].crash();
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
        self.actor(at).queue.push_back(Command { input, request, lost_on: None });
        self.work(at);
    }

    fn work(&mut self, at: Address) {
        while !self.actor(at).is_awaiting_store
            && let Some(command) = self.actor(at).queue.pop_front()
        {
            self.decide(at, command);
        }
    }

    fn process_id(&self, process: usize) -> ProcessId {
        self.processes[process].life * 10 + process as u32
    }

    fn decide(&mut self, at: Address, command: Command) {
        let knows_peers = !self.chance(self.scenario.faults.database);
        let others = (0..self.processes.len()).filter(|other| knows_peers && *other != at.process);
        let peers: Vec<_> = others.map(|other| self.process_id(other)).collect();
        let process = &self.processes[at.process];
        let Actor { copy, asking, .. } = &process.actors[at.order];
        if let (Input::Checkout(click), Some(request)) = (&command.input, command.request)
            && let Known::Repeat(attempt) = copy.recognize(click, false)
            && attempt.answer.is_some()
        {
            let verdict = Ok(Awaited::Checkout(attempt.id));
            self.reach.count("reply", "from memory");
            return self.checker.check_verdict(&self.requests[request], verdict, copy);
        }
        let (now, token) = (Time(self.now + process.skew), Uuid::from_u128(self.rng.u128(..)));
        let setup = Configuration { scenario: &self.scenario, settings: process.settings };
        let process =
            payonce_core::Process { id: self.process_id(at.process), asking, peers: &peers };
        let env = Env::new(now, token, &self.scenario.policy, &setup, process);

        let verdict = match copy.decide(&command.input, &env) {
            Ok(mut decision) => {
                crate::checker::check_decision(&command.input, &decision, &env);
                match decision.change.take() {
                    // It lost although the order has not moved, so another order has its key.
                    Some(Change { key: Some(_), .. }) if command.lost_on == Some(copy.version) => {
                        Err(Rejection::KeyReused)
                    }
                    Some(change) => return self.commit(at, command, decision, change, token),
                    None => Ok(decision.awaited),
                }
            }
            Err(rejection) => Err(rejection),
        };
        // As in the gateway, a call's result that changes a stale copy in no way is dropped.
        let is_result =
            matches!(command.input, Input::ProviderResult { .. } | Input::StepResult { .. });
        if !is_result && copy.version != self.checker.orders[at.order].version {
            return self.reload(at, command);
        }
        if let Err(rejection) = &verdict {
            self.reach.count("rejection", rejection.code());
        }
        if let Some(request) = command.request {
            self.checker.check_verdict(&self.requests[request], verdict, copy);
        }
    }

    fn commit(
        &mut self,
        at: Address,
        mut command: Command,
        decision: Decision,
        change: Change,
        token: Uuid,
    ) {
        let (database, crashes) = (self.scenario.faults.database, self.scenario.faults.crashes);
        if self.fault("database unavailable", database / 2) {
            return;
        }
        self.actor(at).is_awaiting_store = true;
        let longest = if self.fault("slow commit", database / 2) { 8 * SECOND } else { 20 };
        // A commit that is on its way outlives its process.
        self.within(longest, move |history| {
            let mut won = history.write(at, &command, &decision, &change, token);
            let mut delay = 1;
            if history.fault("commit's reply lost", database) {
                assert!(!history.write(at, &command, &decision, &change, token));
                won = history.store.was_written_by(&decision.order, token);
                delay = history.rng.i64(0..5 * SECOND);
            }
            if history.is_stormy() && history.fault("crash after commit", crashes) {
                history.processes[at.process].crash();
            }
            history.pause(at.process, crashes / 3);
            history.at_actor(at, delay, move |history| {
                let actor = history.actor(at);
                actor.is_awaiting_store = false;
                if won {
                    actor.copy = decision.order;
                    decision.effects.into_iter().for_each(|effect| history.act(at, effect));
                } else {
                    command.lost_on = Some(actor.copy.version);
                    history.reach.count("commit", "lost");
                    history.reload(at, command);
                }
                history.work(at);
            });
        });
    }

    fn write(
        &mut self,
        at: Address,
        command: &Command,
        decision: &Decision,
        change: &Change,
        token: Uuid,
    ) -> bool {
        match self.store.commit(&decision.order, change, token) {
            Written::Won => {}
            Written::Lost => return false,
            Written::Refused(constraint) => panic!("the rules decided against {constraint}"),
        }
        if self.is_traced() {
            let Order { id, version, .. } = &decision.order;
            self.tell(format_args!("process {}: {id} v{version} {:?}", at.process, command.input));
            for attempt in &change.attempts {
                let state = serde_json::json!([attempt, attempt.refunds]);
                self.tell(format_args!("    {state}"));
            }
        }
        self.checker.check_commit(at.order, &command.input, decision, change, self.reach);
        if let Some(request) = command.request {
            let request = &self.requests[request];
            self.checker.check_verdict(request, Ok(decision.awaited), &decision.order);
        }
        self.supervise(at.order, self.now);
        // Merchants and buyers react to news.
        if !change.events.is_empty() && self.is_stormy() && self.chance(50) {
            self.within(3 * SECOND, Self::send_request);
        }
        true
    }

    fn reload(&mut self, at: Address, command: Command) {
        let committed = &self.checker.orders[at.order];
        let loaded = self.store.load(&committed.id);
        assert_eq!(loaded, *committed, "commit, then act: the store lacks part of a decision");
        let actor = self.actor(at);
        actor.copy = loaded;
        actor.queue.push_front(command);
    }

    fn act(&mut self, from: Address, effect: Effect) {
        match effect {
            Effect::Provider(call) => {
                self.actor(from).asking.push(call.attempt.id);
                self.call_provider(from, call);
            }
            Effect::Step(call) => self.call_service(from, call),
        }
    }

    /// Happens once the process is awake, unless it has crashed by then.
    fn at_actor(&mut self, at: Address, delay: i64, happen: impl FnOnce(&mut Self) + 'a) {
        self.after(delay, move |history| history.once_awake(at, Box::new(happen)));
    }

    fn once_awake(&mut self, at: Address, happen: Box<dyn FnOnce(&mut Self) + 'a>) {
        let Process { life, paused_until, .. } = self.processes[at.process];
        if life == at.life && self.now >= paused_until {
            happen(self);
        } else if life == at.life {
            self.after(paused_until - self.now, move |history| history.once_awake(at, happen));
        }
    }

    fn actor(&mut self, at: Address) -> &mut Actor {
        &mut self.processes[at.process].actors[at.order]
    }
}
