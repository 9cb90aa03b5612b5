//! A provider's webhook prompts a look-up. Anyone who knows a payment's reference may be able to
//! send one, so repeats are merged, and the look-ups that they cause are spaced out.

use std::time::Duration;

use crate::{Money, Saga, Time};

/// Providers send a few events about one change, and these are all followed up at once.
const PROMPTS_WITHOUT_PAUSE: u32 = 3;
/// After those, the pause doubles from one second up to this.
const LONGEST_PAUSE: Duration = Duration::from_mins(4);

/// The prompts since the payment last moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Prompts {
    pub count: u32,
    /// The next prompt's look-up comes no sooner.
    pub quiet_until: Time,
    /// The latest prompt's look-up has not left yet, so it will serve further prompts too.
    pub is_waiting: bool,
}

impl Saga<'_> {
    /// Only we can start a reconciliation, so its look-up needs no pause.
    pub(crate) fn on_reconciliation(&mut self) {
        if self.attempt.tender.money != Money::Unsent {
            self.demand_look_up(self.env.now);
        }
    }

    pub(crate) fn on_prompt(&mut self) {
        let now = self.env.now;
        let earlier = self.attempt.tender.prompts.unwrap_or_default();
        let is_owed = self.attempt.tender.is_owed_a_look_up();
        if (is_owed && earlier.is_waiting) || self.attempt.tender.money == Money::Unsent {
            return;
        }
        let is_repeat = now < earlier.quiet_until + LONGEST_PAUSE;
        let count = if is_repeat { earlier.count.saturating_add(1) } else { 1 };
        let look_at = now.max(earlier.quiet_until);
        let quiet_until = match count.checked_sub(PROMPTS_WITHOUT_PAUSE) {
            Some(repeats) => {
                look_at + Duration::from_secs(2u64.saturating_pow(repeats)).min(LONGEST_PAUSE)
            }
            None => look_at,
        };
        self.attempt.tender.prompts = Some(Prompts { count, quiet_until, is_waiting: true });
        self.demand_look_up(look_at);
    }
}
