//! Requests that were accepted, and wait for their outcome.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Action, Command, Driver};
use crate::{Awaited, Input, Order, Reply};

/// A supervisor paces itself by waiting for the calls that it set off, but no longer than this.
const SUPERVISOR_WAIT: Duration = Duration::from_secs(1);

pub struct Answered {
    pub reply: Reply,
    pub awaited: Awaited,
    /// The request repeats an earlier one.
    pub replayed: bool,
    /// What the reply was made from.
    pub order: Arc<Order>,
}

#[derive(PartialEq)]
pub(super) enum Handled {
    AsReplay,
    WithoutCalls,
    WithCalls,
}

pub(super) struct Waiter<C> {
    context: C,
    awaited: Awaited,
    replayed: bool,
    waits_for_calls: bool,
    pub deadline: Instant,
}

impl<C: Default, E> Driver<C, E> {
    pub(super) fn add_waiter(&mut self, command: Command<C>, awaited: Awaited, handled: Handled) {
        let Command { input, context, is_request: true, arrived, .. } = command else { return };
        let replayed = handled == Handled::AsReplay;
        let waits_for_calls = handled == Handled::WithCalls && matches!(*input, Input::Due);
        let deadline = arrived + if waits_for_calls { SUPERVISOR_WAIT } else { self.wait };
        self.waiters.push(Waiter { context, awaited, replayed, waits_for_calls, deadline });
    }

    /// Answers one waiter whose outcome is known, or whose deadline has passed (with a 202).
    pub(super) fn answer_a_waiter(&mut self, now: Instant) -> Option<Action<C, E>> {
        let (order, is_busy) =
            (&self.order, self.expects_results() || self.store_request.is_some());
        let (place, reply) = self.waiters.iter().enumerate().find_map(|(place, waiter)| {
            let settled = match waiter.waits_for_calls && is_busy {
                true => None,
                false => order.settled_reply(waiter.awaited),
            };
            let interim = || (now >= waiter.deadline).then(|| order.interim_reply(waiter.awaited));
            Some((place, settled.or_else(interim)?))
        })?;
        let Waiter { context, awaited, replayed, .. } = self.waiters.swap_remove(place);
        let answered = Answered { reply, awaited, replayed, order: order.clone() };
        Some(Action::Answer(context, Ok(answered)))
    }
}
