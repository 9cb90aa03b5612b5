//! The one balance, and its limits.

use payonce_core::RefundStatus::*;
use payonce_core::ReviewOutcome::*;
use payonce_core::RefundStatus;
use payonce_simulator::scenario::Kind::*;

use crate::questions::Question::*;
use crate::story::{Move::*, *};

#[test]
fn a_refund_may_take_exactly_what_is_left() {
    paid(Http).after([Refund("r1", 60), SeesRefunds(&[Succeeded])]).check([
        (Ask(Answer),      "captured completed", "200"),
        (Refund("r1", 0),  "captured completed", "idempotency_key_reused"),
        (Refund("r2", 0),  "captured completed", "refund 40"),
        (Refund("r2", 40), "captured completed", "idempotency_key_reused"),
        (Refund("r3", 0),  "captured completed", "refund_exceeds_balance"),
    ]);
}

#[test]
fn only_the_providers_word_lowers_its_balance() {
    let mut story = paid(Http);
    for (moves, balance) in [
        (vec![Refund("r1", 30)],                                100),
        (vec![SeesRefunds(&[Succeeded])],                       70),
        (vec![Refund("r2", 20), Wait(60), OpenCase, Resolve(RefundedExternally)], 70),
    ] {
        story = story.after(moves);
        assert_eq!(story.payment().tender.balance_at_provider(), balance);
    }
    assert_eq!(story.payment().tender.refunded(), 50);
}

#[test]
fn a_refund_of_another_amount_is_neither_booked_nor_resent() {
    paid(Http).after([Refund("r", 60), lost()]).check([
        (Shows("r61#0"), "captured completed provider_disagrees", ""),
        (Ask(Answer),    "captured completed provider_disagrees", "waits"),
        (OpenCase,       "captured completed provider_disagrees", ""),
        (Resolve(AcceptProvider), "captured completed", "look_up, refund.failed, refund.succeeded"),
        (Shows("r61#0"), "captured completed", ""),
        (Refund("r2", 0), "captured completed", "refund 39"),
    ]);
}

#[test]
fn five_failed_compensations_need_an_operator_and_each_retry_allows_one_more() {
    static FAILED: [RefundStatus; 7] = [Failed; 7];
    let mut story = paid(Http).after([Cancel]);
    let mut sent = 1;
    for retry in [None, Some(Retry), Some(Retry)] {
        story = story.after(retry);
        let allowed = story.payment().tender.refunds.len().max(4) + 1;
        for _ in 0..20 {
            sent += usize::from(story.play(SeesRefunds(&FAILED)) == "refund 100");
            story.play(Wait(60));
        }
        assert_eq!((sent, &*story.state()), (allowed, "captured compensating compensation_failed"));
        story.play(OpenCase);
    }
}

#[test]
fn a_refund_that_the_provider_has_is_watched_and_not_resent() {
    paid(Http).after([Refund("r", 60), lost()]).check([
        (SeesRefunds(&[Pending]),   "captured completed", ""),
        (Wait(1),                   "captured completed", "look_up"),
        (SeesRefunds(&[Succeeded]), "captured completed", "refund.succeeded"),
    ]);
}

#[test]
fn old_news_does_not_revive_a_refund_that_came_back() {
    paid(Http).after([Refund("r", 60), SeesRefunds(&[Succeeded]), Webhook, Overtake]).check([
        (SeesRefunds(&[Failed]),          "captured completed", "refund.failed"),
        (late(SeesRefunds(&[Succeeded])), "captured completed", ""),
        (Ask(Answer),                     "captured completed", "200"),
    ]);
}

#[test]
fn a_refused_compensation_is_sent_again() {
    paid(Http).after([Cancel, refused()]).check([
        (Sees(PAID),       "captured compensating", "refund 100"),
        (Ask(RefundCause), "captured compensating", ""),
    ]);
}

#[test]
fn a_refund_that_an_operator_failed_is_watched_for_as_long_as_it_could_be_booked() {
    let given_up = || paid(Http).after([Refund("r1", 60), Wait(60), OpenCase, Resolve(NotRefunded), Wait(2 * DAY)]);
    given_up().check([
        (SeesRefunds(&[Pending]),   "captured completed", ""),
        (Wait(60),                  "captured completed", "look_up"),
        (SeesRefunds(&[Succeeded]), "captured completed", "refund.succeeded"),
    ]);
    given_up().after([Refund("r2", 60), refused(), Wait(5)]).check([
        (SeesRefunds(&[Succeeded]), "captured completed", "refund.succeeded, refund.failed"),
    ]);
}
