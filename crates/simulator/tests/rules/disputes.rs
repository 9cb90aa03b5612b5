//! Chargebacks, and what they do to the one balance.

use payonce_core::ReviewOutcome::*;
use payonce_simulator::scenario::Kind::*;

use crate::story::{Move::*, *};

const PAID_OFF: &str = "captured completed";
const IN_REVIEW: &str = "captured completed provider_disagrees";

#[test]
fn a_dispute_holds_its_amount_until_it_is_won() {
    let mut story = paid(Http).after([Webhook]);
    story.check([
        (Shows("d40"),       PAID_OFF, "dispute.opened"),
        (Refund("a", 61),    PAID_OFF, "refund_exceeds_balance"),
        (Erase,              PAID_OFF, "invalid_state"),
        (Wait(60),           PAID_OFF, "look_up"),
        (Overtake,           PAID_OFF, ""),
        (Shows("d40+"),      PAID_OFF, "dispute.closed"),
        (late(Shows("d40")), PAID_OFF, ""),
        (Refund("b", 0),     PAID_OFF, "refund 100"),
    ]);
    paid(Http).after([Webhook]).check([
        (Shows("d40!"), PAID_OFF, "dispute.opened, dispute.closed"),
        (Pay("again"),  PAID_OFF, "order_already_paid"),
        (Refund("a", 0), PAID_OFF, "refund 60"),
    ]);
}

#[test]
fn a_month_of_an_open_dispute_takes_few_look_ups() {
    let (mut story, mut look_ups) = (paid(Http).after([Webhook, Shows("d40")]), 0);
    while story.now.0 < 30 * DAY * 1000 {
        assert_eq!(story.restart(), "look_up");
        story.play(Shows("d40"));
        look_ups += 1;
    }
    assert!(look_ups < 700, "{look_ups}");
}

#[test]
fn a_cancelled_order_gets_the_rest_now_and_the_disputed_part_if_it_is_won() {
    paid(Http).after([Webhook, Shows("d40")]).check([
        (Cancel,                     "captured compensating", "refund 60, order.cancelled"),
        (Shows("d40 r60#0"),         "captured compensated",  "payment.compensated"),
        (Wait(DAY),                  "captured compensated",  "look_up"),
        (Shows("d40+ r60#0"),        "captured compensated",  "refund 40, dispute.closed"),
        (Shows("d40+ r60#0 r40#1"),  "refunded compensated",  ""),
    ]);
}

#[test]
fn an_open_dispute_keeps_an_unpaid_order_from_being_freed() {
    Story::new(Http, &[]).after([Pay("k"), lost()]).check([
        (Shows("d100"),  "captured compensating", "dispute.opened"),
        (Pay("again"),   "captured compensating", "order_in_progress"),
        (Wait(DAY),      "captured compensating compensation_failed", "look_up"),
        (Shows("d100!"), "captured compensated",  "dispute.closed, payment.compensated"),
    ]);
}

#[test]
fn a_refund_that_races_a_dispute_is_a_case_and_is_not_resent() {
    paid(Http).after([Refund("r", 30)]).check([
        (Shows("d100 r30#0"),   IN_REVIEW, "refund.succeeded, dispute.opened"),
        (OpenCase,              IN_REVIEW, ""),
        (Resolve(Acknowledged), PAID_OFF,  ""),
    ]);
    paid(Http).after([Refund("r", 30), lost()]).check([
        (Shows("d100"),  IN_REVIEW, "dispute.opened"),
        (Wait(5),        IN_REVIEW, "look_up"),
        (Shows("d100+"), PAID_OFF,  "refund 30, dispute.closed"),
    ]);
    paid(Http).after([Refund("r", 30), down()]).check([(Shows("d100"), PAID_OFF, "refund.failed, dispute.opened")]);
}

#[test]
fn a_dispute_that_changes_after_it_closed_needs_a_person() {
    paid(Http).after([Webhook, Shows("d40!"), Webhook]).check([
        (Shows("d40+"),           IN_REVIEW, ""),
        (OpenCase,                IN_REVIEW, ""),
        (Resolve(AcceptProvider), PAID_OFF,  "look_up, dispute.closed"),
        (Shows("d40+"),           PAID_OFF,  ""),
        (Refund("a", 0),          PAID_OFF,  "refund 100"),
    ]);
}
