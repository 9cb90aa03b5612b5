//! Shows that the audit can fail: each of its rules must catch a forged copy of a real order.

use uuid::Uuid;

use super::audit::{RULES, judge};
use super::client::Seen;
use super::evidence::{Charge, Records};

type Forgery = fn(&mut Records);

/// In the order of [`RULES`].
const FORGERIES: [&[Forgery]; RULES.len()] = [
    &[|order| order.double_charged = true, |order| charge(order).authorizations += 1],
    &[|order| order.attempts[0].is_at_rest = false, |order| charge(order).is_open = true],
    &[|order| order.attempts[0].saga_state = "COMPENSATED".into()],
    &[|order| charge(order).captured += 1, |order| order.attempts[0].status = "FAILED".into()],
    &[|order| _ = charge(order).refunds.insert(Uuid::nil(), 1)],
    &[|order| order.booked += 1],
    &[|order| _ = order.taken.insert(Uuid::nil(), (false, [1, 0, 0]))],
    &[|order| order.events.clear(), |order| order.events[0].sequence += 1],
    &[|order| _ = order.webhooks.pop(), |order| order.feed.push(order.feed[0])],
    &[|order| success(order).digest = blake3::hash(b"")],
    &[|order| success(order).status = 402, |order| success(order).status = 500],
    &[|order| order.story.iter_mut().for_each(|story| story.exchanges.clear())],
];

/// Panics unless the audit catches every forgery. Returns their number.
pub fn try_all<'a>(mut orders: impl Iterator<Item = &'a Records>) -> usize {
    let is_a_sale = |order: &&Records| {
        matches!(&order.attempts[..], [only] if only.is_completed()) && order.refunds.is_empty()
    };
    let sale = orders.find(is_a_sale).expect("no order was paid, so the run proves nothing");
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

fn charge(order: &mut Records) -> &mut Charge {
    order.charges.values_mut().next().unwrap()
}

fn success(order: &mut Records) -> &mut Seen {
    let exchanges = order.story.iter_mut().flat_map(|story| &mut story.exchanges);
    exchanges.flat_map(|it| &mut it.answers).find(|seen| seen.status == 200).unwrap()
}
