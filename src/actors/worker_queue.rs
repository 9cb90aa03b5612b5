//! How long requests wait for this HTTP worker. When the cores are the limit, they queue here, before
//! any shard sees them. The worker serves its ready connections in turn, so the length of one pass
//! over them is each request's wait.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A checkout waits twice, to be read and to be answered.
const LONGEST_PASS: Duration = Duration::from_millis(30);
/// Even a slow pass begins this many orders, so that a flood of other requests cannot stop them all.
const ORDERS_IN_ANY_PASS: usize = 512;

thread_local! {
    static PASS: Cell<Option<Pass>> = const { Cell::new(None) };
    static LAST_SLOW_PASS_ENDED: Cell<Option<Instant>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
struct Pass {
    /// From then on it counts as slow. One that follows a slow pass does from its start.
    slow_at: Instant,
    orders: usize,
}

/// Counts one new order, and says whether this worker has too much waiting to begin it.
pub fn is_behind() -> bool {
    let mut pass = PASS.get().unwrap_or_else(begin_pass);
    pass.orders += 1;
    PASS.set(Some(pass));
    pass.orders > ORDERS_IN_ANY_PASS && Instant::now() >= pass.slow_at
}

fn begin_pass() -> Pass {
    let began = Instant::now();
    // It runs after every task that is ready now.
    actix::spawn(async move {
        let now = Instant::now();
        PASS.set(None);
        LAST_SLOW_PASS_ENDED.set((now - began > LONGEST_PASS).then_some(now));
    });
    let follows_a_slow_one = LAST_SLOW_PASS_ENDED.get().is_some_and(|at| began - at < LONGEST_PASS);
    Pass { slow_at: if follows_a_slow_one { began } else { began + LONGEST_PASS }, orders: 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_pass_begins_its_share_of_orders_and_the_next_starts_afresh() {
        actix::System::new().block_on(async {
            for _ in 0..2 {
                assert!(!is_behind());
                std::thread::sleep(LONGEST_PASS);
                let begun = (0..1000).filter(|_| !is_behind()).count();
                assert_eq!(begun, ORDERS_IN_ANY_PASS - 1);
                actix::spawn(async {}).await.unwrap();
            }
        });
    }
}
