//! What must be true of every order once all is at rest. It shares no code with the gateway.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::client::{Exchange, Kind, Seen};
use super::evidence::{Attempt, Charge, Records};

type Rule = fn(&Records) -> bool;

/// Each rule, with the text that reports a violation of it.
pub const RULES: [(&str, Rule); 14] = [
    ("charged twice", is_charged_once),
    ("stuck", is_at_rest),
    ("money kept without a sale", keeps_money_only_for_a_sale),
    ("our payments differ from the ledger", payments_match_the_ledger),
    ("our refunds differ from the ledger", refunds_match_the_ledger),
    ("our books differ from the ledger, and no case says so", books_match_the_ledger),
    ("a case without a cause, or a cause without a case", cases_have_causes),
    ("the shop differs from our payments", the_shop_matches),
    ("the events differ from what happened", events_tell_what_happened),
    ("an event was lost or out of order", events_arrived),
    ("an answer changed", answers_stay_the_same),
    ("an answer was false", answers_are_true),
    ("something happened that no client was told of", all_was_asked_for),
    ("text outlived its erasure, or went without one", only_an_erasure_takes_text),
];

pub fn judge(order: &Records) -> Vec<&'static str> {
    RULES.iter().filter(|(_, holds)| !holds(order)).map(|(name, _)| *name).collect()
}

fn is_charged_once(order: &Records) -> bool {
    let mut earlier = order.attempts.iter().rev().skip(1);
    !order.double_charged
        && order.charges.values().all(|charge| charge.authorizations <= 1)
        && earlier.all(|it| !it.is_completed() && !order.announced("payment.completed", it.id))
}

fn is_at_rest(order: &Records) -> bool {
    let has_ended =
        |it: &Attempt| ["COMPLETED", "FAILED", "COMPENSATED"].contains(&&*it.saga_state);
    order
        .attempts
        .iter()
        .all(|attempt| (attempt.is_at_rest || attempt.has_case) && has_ended(attempt))
        && order.refunds.iter().all(|refund| refund.status != "PENDING")
        && order.charges.values().all(|charge| !charge.is_open)
}

fn keeps_money_only_for_a_sale(order: &Records) -> bool {
    order.charges.iter().all(|(id, charge)| match order.attempt(Some(*id)) {
        Some(attempt) if attempt.is_completed() => !order.is_cancelled(),
        _ => charge.kept() <= 0,
    })
}

fn payments_match_the_ledger(order: &Records) -> bool {
    let matches = |attempt: &Attempt| {
        let charge = order.charge(attempt.id);
        let statuses: &[&str] =
            match (charge.captured, charge.captured - charge.refunded().min(charge.captured)) {
                (0, _) if attempt.is_completed() => &[],
                (0, _) => &["FAILED", "VOIDED"],
                (_, 0) => &["REFUNDED"],
                _ => &["CAPTURED"],
            };
        (attempt.captured, attempt.reserved) == (charge.captured, charge.refunded())
            && statuses.contains(&&*attempt.status)
    };
    order.attempts.iter().all(matches)
        && order.charges.keys().all(|id| order.attempt(Some(*id)).is_some())
}

fn refunds_match_the_ledger(order: &Records) -> bool {
    order.attempts.iter().all(|attempt| {
        let made = (order.refunds.iter())
            .filter(|refund| refund.payment == attempt.id && refund.status == "SUCCEEDED");
        let (outside, sent): (Vec<_>, Vec<_>) = made.partition(|it| it.origin == "provider");
        let sent: BTreeMap<_, _> = sent.iter().map(|refund| (refund.id, refund.amount)).collect();
        let charge = order.charge(attempt.id);
        sent == charge.refunds && outside.iter().map(|it| it.amount).eq(charge.outside_refunds)
    })
}

fn books_match_the_ledger(order: &Records) -> bool {
    let shown = order.charges.values().filter(|charge| !charge.is_reversed);
    order.booked == shown.map(Charge::kept).sum::<i64>()
        || (order.has_case()
            && order.booked == order.charges.values().map(Charge::kept).sum::<i64>())
}

fn cases_have_causes(order: &Records) -> bool {
    order.attempts.iter().all(|attempt| {
        let charge = order.charge(attempt.id);
        attempt.has_case == (charge.is_reversed || charge.kept() < 0)
    })
}

fn the_shop_matches(order: &Records) -> bool {
    let basket = order.story.as_ref().and_then(|story| story.basket);
    let sales = order.attempts.iter().filter(|attempt| attempt.is_completed());
    let sold = sales.filter_map(|attempt| Some((attempt.id, (true, basket?))));
    order.taken.clone().into_iter().filter(|(_, taken)| *taken != (false, [0; 3])).eq(sold)
}

fn events_tell_what_happened(order: &Records) -> bool {
    let about = |id| order.events.iter().filter(move |event| event.about == Some(id));
    let ends_as_announced = |attempt: &Attempt| {
        let ending = format!("payment.{}", attempt.saga_state.to_lowercase());
        about(attempt.id).next_back().is_some_and(|event| event.kind == ending)
    };
    let disputes: usize = order.charges.values().map(|charge| charge.disputes).sum();
    let count = |kind| order.events.iter().filter(|event| event.kind == kind).count();
    let is_repeated = |place: usize| {
        let event = &order.events[place];
        order.events[..place].iter().any(|it| (&it.kind, it.about) == (&event.kind, event.about))
    };
    let mut asked_refunds = order.refunds.iter().filter(|refund| refund.origin != "gateway");
    [count("dispute.opened"), count("dispute.closed")] == [disputes; 2]
        && order.events.iter().zip(1..).all(|(event, place)| event.sequence == place)
        && !(0..order.events.len()).any(is_repeated)
        && order.attempts.iter().all(ends_as_announced)
        && asked_refunds
            .all(|it| order.announced(&format!("refund.{}", it.status.to_lowercase()), it.id))
}

fn events_arrived(order: &Records) -> bool {
    let committed: Vec<Uuid> = order.events.iter().map(|event| event.id).collect();
    order.webhooks == committed && order.feed == committed
}

fn answers_stay_the_same(order: &Records) -> bool {
    order.exchanges().all(|exchange| {
        let Some(first) = exchange.stored().next() else {
            // A request that has begun to run must end in an answer of its own.
            return exchange.request.key.is_none()
                || exchange.answers.iter().all(|seen| seen.status != 202);
        };
        let is_the_same = |seen: &Seen| {
            let is_erased = seen.is_late && order.is_erased();
            seen.digest == first.digest || (is_erased && seen.erased_digest == first.erased_digest)
        };
        let is_refused = |seen: &Seen| {
            order.is_pruned_for(exchange, seen) && [409, 410, 422].contains(&seen.status)
        };
        // The last is the replay after the run.
        let is_replay = |seen: &&Seen| seen.is_late && !first.is_late;
        let replays = exchange.answers.iter().filter(is_replay);
        let mut finals = exchange.stored().chain(replays).chain(exchange.answers.last());
        finals.all(|seen| is_the_same(seen) || is_refused(seen))
    })
}

fn answers_are_true(order: &Records) -> bool {
    order.exchanges().all(|it| it.answers.iter().all(|seen| is_true(order, it, seen)))
}

fn is_true(order: &Records, exchange: &Exchange, seen: &Seen) -> bool {
    let attempt = order.attempt(seen.payment);
    let charge = seen.payment.map(|id| order.charge(id)).unwrap_or_default();
    let announced = |event| seen.payment.is_some_and(|id| order.announced(event, id));
    let refunded = seen.refund.and_then(|id| charge.refunds.get(&id));
    let was_paid = announced("payment.completed") && seen.captured == charge.captured;
    let is_undone = attempt.is_some_and(|it| !it.is_completed()) && charge.kept() <= 0;
    match (exchange.request.kind, seen.status, &*seen.code) {
        (Kind::Checkout, 200, _) => {
            order.story.as_ref().is_some_and(|story| story.amount == seen.amount)
                && if seen.captured > 0 { was_paid } else { announced("payment.authorized") }
        }
        (Kind::Checkout, 402, _) => is_undone && !announced("payment.completed"),
        (Kind::Checkout, 409, "order_in_progress") => attempt.is_some(),
        (Kind::Checkout, 409, "order_already_paid") => announced("payment.completed"),
        (Kind::Capture, 200, _) => was_paid,
        (Kind::Capture, 402, _) => attempt.is_some(),
        (Kind::Refund, 200, _) => refunded == Some(&seen.amount),
        (Kind::Refund, 402, _) => seen.refund.is_some() && refunded.is_none(),
        (Kind::Refund, 422, "refund_exceeds_balance") => {
            !order.refunds.is_empty() || order.charges.values().any(|it| it.disputes > 0)
        }
        (Kind::Void, 200, _) => is_undone,
        (Kind::Cancel, 200, _) | (_, 409, "order_cancelled") => order.is_cancelled(),
        (Kind::Capture | Kind::Refund | Kind::Void, 409, "invalid_state") => true,
        (Kind::Checkout, 422, "idempotency_key_reused")
        | (Kind::Capture | Kind::Refund, 410, "pruned") => order.is_pruned_for(exchange, seen),
        (Kind::Erase, 200, _) => !seen.names_the_buyer,
        (Kind::Erase, 409, "invalid_state") => true,
        (Kind::Cancel, 202, _) => order.is_cancelled(),
        (_, 202, _) => {
            attempt.is_some()
                && seen.captured <= charge.captured
                && seen.refunded <= charge.refunded()
        }
        _ => false,
    }
}

fn all_was_asked_for(order: &Records) -> bool {
    let of_kind = |kind| order.exchanges().filter(move |it| it.request.kind == kind);
    let told = |kind, is_it: &dyn Fn(&Seen) -> bool| {
        of_kind(kind).filter(|exchange| exchange.stored().any(is_it)).count() == 1
    };
    let mut asked_refunds = order.refunds.iter().filter(|refund| refund.origin == "merchant");
    order.story.is_some()
        && order.attempts.iter().all(|it| told(Kind::Checkout, &|seen| seen.payment == Some(it.id)))
        && asked_refunds.all(|it| told(Kind::Refund, &|seen| seen.refund == Some(it.id)))
        && order.is_cancelled() == of_kind(Kind::Cancel).next().is_some()
}

fn only_an_erasure_takes_text(order: &Records) -> bool {
    let replayed = order.exchanges().filter(|exchange| exchange.stored().next().is_some());
    let mut replays = replayed.filter_map(|exchange| exchange.answers.last());
    order.names_the_buyer != order.is_erased()
        && !(order.is_erased() && replays.any(|seen| seen.names_the_buyer))
}

impl Records {
    pub fn is_erased(&self) -> bool {
        self.story.as_ref().is_some_and(|story| story.is_erased)
    }

    pub fn has_case(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.has_case)
    }

    /// A prune has taken the payment that this request began or changed, and may have come first.
    fn is_pruned_for(&self, exchange: &Exchange, seen: &Seen) -> bool {
        let attempt = exchange.stored().next().and_then(|first| self.attempt(first.payment));
        seen.is_late && attempt.is_some_and(|attempt| attempt.is_pruned)
    }

    fn exchanges(&self) -> impl Iterator<Item = &Exchange> {
        self.story.iter().flat_map(|story| &story.exchanges)
    }

    fn attempt(&self, id: Option<Uuid>) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| Some(attempt.id) == id)
    }

    /// All zeros if the provider never heard of it.
    fn charge(&self, id: Uuid) -> Charge {
        self.charges.get(&id).cloned().unwrap_or_default()
    }

    fn announced(&self, kind: &str, about: Uuid) -> bool {
        self.events.iter().any(|event| event.kind == kind && event.about == Some(about))
    }

    fn is_cancelled(&self) -> bool {
        self.events.iter().any(|event| event.kind == "order.cancelled")
    }
}

impl Attempt {
    pub fn is_completed(&self) -> bool {
        self.saga_state == "COMPLETED"
    }
}
