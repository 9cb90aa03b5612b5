//! Shows that the audit can fail: each of its rules must catch a forged copy of a real order.

use uuid::Uuid;

use super::audit::{RULES, judge};
use super::client::Seen;
use super::evidence::{Case, Charge};

type Forgery = fn(&mut Case);

/// In the order of [`RULES`].
const FORGERIES: [&[Forgery]; RULES.len()] = [
    &[|case| case.double_charged = true, |case| charge(case).authorizations += 1],
    &[|case| case.attempts[0].is_at_rest = false, |case| charge(case).is_open = true],
    &[|case| case.attempts[0].saga_state = "COMPENSATED".into()],
    &[|case| charge(case).captured += 1, |case| case.attempts[0].status = "FAILED".into()],
    &[|case| _ = charge(case).refunds.insert(Uuid::nil(), 1)],
    &[|case| case.booked += 1],
    &[|case| _ = case.taken.insert(Uuid::nil(), (false, [1, 0, 0]))],
    &[|case| case.events.clear(), |case| case.events[0].sequence += 1],
    &[|case| _ = case.webhooks.pop(), |case| case.feed.push(case.feed[0])],
    &[|case| success(case).digest = blake3::hash(b"")],
    &[|case| success(case).status = 402, |case| success(case).status = 500],
    &[|case| case.story.iter_mut().for_each(|story| story.exchanges.clear())],
];

/// Returns how many were caught, which is all.
pub fn try_all<'a>(mut cases: impl Iterator<Item = &'a Case>) -> usize {
    let is_a_sale = |case: &&Case| {
        matches!(&case.attempts[..], [only] if only.is_completed()) && case.refunds.is_empty()
    };
    let sale = cases.find(is_a_sale).expect("no order was paid, so the run proves nothing");
    let mut caught = 0;
    for ((rule, _), forgeries) in RULES.iter().zip(FORGERIES) {
        for forge in forgeries {
            let mut forged = sale.clone();
            forge(&mut forged);
            assert!(judge(&forged).contains(rule), "the audit missed {rule:?} in {forged:#?}");
            caught += 1;
        }
    }
    caught
}

fn charge(case: &mut Case) -> &mut Charge {
    case.charges.values_mut().next().unwrap()
}

fn success(case: &mut Case) -> &mut Seen {
    let exchanges = case.story.iter_mut().flat_map(|story| &mut story.exchanges);
    exchanges.flat_map(|it| &mut it.answers).find(|seen| seen.status == 200).unwrap()
}
