//! Shows that the audit can fail: each of its rules must catch a forged copy of a real order.

use uuid::Uuid;

use super::audit::{RULES, judge};
use super::client::{Exchange, Seen};
use super::evidence::{Charge, Records};

const OTHER: blake3::Hash = blake3::Hash::from_bytes([0; 32]);

type Forgery = fn(&mut Records);

/// In the order of [`RULES`].
const FORGERIES: [&[Forgery]; RULES.len()] = [
    &[|order| order.double_charged = true, |order| charge(order).authorizations += 1],
    &[|order| order.attempts[0].is_at_rest = false, |order| charge(order).is_open = true],
    &[|order| order.attempts[0].saga_state = "COMPENSATED".into()],
    &[|order| charge(order).captured += 1, |order| order.attempts[0].status = "FAILED".into()],
    &[
        |order| _ = charge(order).refunds.insert(Uuid::nil(), 1),
        |order| charge(order).outside_refunds.push(1),
    ],
    &[
        |order| order.booked += 1,
        |order| charge(order).disputed += 1,
        |order| charge(order).is_reversed = true,
    ],
    &[|order| order.attempts[0].has_case = true, |order| charge(order).disputed = u32::MAX.into()],
    &[|order| _ = order.taken.insert(Uuid::nil(), (false, [1, 0, 0]))],
    &[
        |order| order.events.clear(),
        |order| order.events[0].sequence += 1,
        |order| charge(order).disputes += 1,
    ],
    &[|order| _ = order.webhooks.pop(), |order| order.feed.push(order.feed[0])],
    &[
        |order| (success(order).digest, success(order).erased_digest) = (OTHER, OTHER),
        |order| {
            *replay(order) = Seen { digest: OTHER, erased_digest: OTHER, ..success(order).clone() }
        },
    ],
    &[
        |order| success(order).status = 402,
        |order| success(order).status = 500,
        |order| {
            order.attempts[0].is_pruned = false;
            (replay(order).status, replay(order).code) = (422, "idempotency_key_reused".into());
        },
    ],
    &[|order| order.story.iter_mut().for_each(|story| story.exchanges.clear())],
    &[
        |order| order.names_the_buyer ^= true,
        |order| {
            order.story.iter_mut().for_each(|story| story.is_erased = true);
            (order.names_the_buyer, replay(order).names_the_buyer) = (false, true);
        },
    ],
];

/// Panics unless the audit catches every forgery of three sales: one that was left alone, one that
/// was erased and one that was pruned. Returns their number.
pub fn try_all<'a>(orders: impl Iterator<Item = &'a Records>) -> usize {
    let is_a_sale = |order: &&Records| {
        matches!(&order.attempts[..], [only] if only.is_completed())
            && order.refunds.is_empty()
            && !order.has_case()
    };
    let sales: Vec<_> = orders.filter(is_a_sale).collect();
    type IsOne = fn(&Records) -> bool;
    let kinds: [(&str, IsOne); 3] = [
        ("left alone", |order| !order.is_erased() && !order.attempts[0].is_pruned),
        ("erased", Records::is_erased),
        ("pruned", |order| order.attempts[0].is_pruned),
    ];
    let mut caught = 0;
    for (kind, is_one) in kinds {
        // A forged answer shows only beside a true one.
        let was_repeated = |order: &Records| sale(&mut order.clone()).stored().count() > 1;
        let sale = sales.iter().find(|order| is_one(order) && was_repeated(order));
        let sale =
            sale.unwrap_or_else(|| panic!("no paid order was {kind}, so the run proves less"));
        for ((rule, _), forgeries) in RULES.iter().zip(FORGERIES) {
            for forge in forgeries {
                let mut forged = Records::clone(sale);
                forge(&mut forged);
                assert!(judge(&forged).contains(rule), "the audit missed {rule:?} in {forged:#?}");
                caught += 1;
            }
        }
    }
    caught
}

fn charge(order: &mut Records) -> &mut Charge {
    order.charges.values_mut().next().unwrap()
}

/// The checkout that paid.
fn sale(order: &mut Records) -> &mut Exchange {
    let mut exchanges = order.story.iter_mut().flat_map(|story| &mut story.exchanges);
    exchanges.find(|exchange| exchange.success().is_some()).unwrap()
}

fn success(order: &mut Records) -> &mut Seen {
    sale(order).answers.iter_mut().find(|seen| seen.status == 200).unwrap()
}

fn replay(order: &mut Records) -> &mut Seen {
    sale(order).answers.last_mut().unwrap()
}
