//! What the driver does first, where any order would keep the promises.

use std::sync::Arc;
use std::time::{Duration, Instant};

use payonce_core::driver::{Action, Commit, Driver, Event};
use payonce_core::{Effect, Env, Input, Outcome, Process, RetryPolicy, Time};
use payonce_simulator::scenario::Kind;
use uuid::Uuid;

use crate::story::{Story, click, no};

#[test]
fn a_result_that_could_not_be_committed_is_retried_before_any_read() {
    let (story, second, start) =
        (Story::new(Kind::Http, &[]), Duration::from_secs(1), Instant::now());
    let policy = RetryPolicy { first_delay: second, max_delay: second, review_after: 60 * second };
    let setup = story.setup();
    let mut driver = Driver::<(), ()>::new(Arc::new(story.order.clone()), 10 * second, start);
    let mut last_action_after = |event, now| {
        let env = Env::new(Time(0), Uuid::from_u128(1 << 64), &policy, &setup, Process::default());
        driver.handle(event, now);
        std::iter::from_fn(|| driver.next_action(now, &env)).last()
    };

    let input = Arc::new(Input::Checkout(click("k")));
    last_action_after(Event::Request { input, context: (), arrived: start }, start);
    let action = last_action_after(Event::Committed(Ok(Commit::Won)), start);
    let Some(Action::Call(Effect::Provider(call))) = action else { panic!("no call") };
    let input = call.result(Outcome::Refused(no()));
    last_action_after(Event::Result { input, context: () }, start);
    assert!(last_action_after(Event::Committed(Err(())), start).is_none());
    let action = last_action_after(Event::Alarm(Time(1000)), start + second);
    assert!(matches!(action, Some(Action::Commit { .. })));
}
