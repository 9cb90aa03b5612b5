//! Refunds and captures that were made at the provider.

use payonce_core::ReviewOutcome::*;
use payonce_simulator::scenario::Kind::*;

use crate::questions::Question::*;
use crate::story::{Move::*, *};

const PAID_OFF: &str = "captured completed";
const OWING: &str = "captured compensating";
const RETURNED: &str = "refunded compensated";

#[test]
fn a_refund_at_the_provider_is_booked_once_and_lowers_the_balance() {
    paid(Http).after([Webhook]).check([
        (Shows("r30 r30"), PAID_OFF, "refund.succeeded"),
        (Webhook,          PAID_OFF, "look_up"),
        (Shows("r30"),     PAID_OFF, ""),
        (Refund("a", 71),  PAID_OFF, "refund_exceeds_balance"),
        (Refund("b", 0),   PAID_OFF, "refund 70"),
    ]);
}

#[test]
fn a_pending_one_is_reserved_and_followed_and_old_news_does_not_revive_it() {
    paid(Http).after([Webhook]).check([
        (Shows("r30?"),      PAID_OFF, ""),
        (Refund("a", 71),    PAID_OFF, "refund_exceeds_balance"),
        (Wait(5),            PAID_OFF, "look_up"),
        (Overtake,           PAID_OFF, ""),
        (Shows("r30!"),      PAID_OFF, "refund.failed"),
        (late(Shows("r30")), PAID_OFF, ""),
        (Refund("b", 0),     PAID_OFF, "refund 100"),
    ]);
}

#[test]
fn a_compensation_asks_for_what_is_left() {
    for answer in [refused(), lost()] {
        paid(Http).after([Cancel, answer]).check([
            (Shows("r30"),       OWING,    "refund 70, refund.succeeded"),
            (Shows("r30 r70#2"), RETURNED, "payment.compensated"),
        ]);
    }
    paid(Http).after([Cancel, refused()]).check([(Shows("r100"), RETURNED, "refund.succeeded, payment.compensated")]);
}

#[test]
fn a_compensation_that_has_not_run_grows_instead_of_getting_a_second() {
    paid(Http).after([Refund("r", 30), Shows("r30#0?"), Cancel, refused()]).check([
        (Shows("r30#0!"),        OWING,    "refund 100, refund.failed"),
        (Shows("r30#0! r100#2"), RETURNED, "payment.compensated"),
    ]);
}

#[test]
fn a_merchants_refund_that_no_longer_fits_fails() {
    for answer in [refused(), lost()] {
        paid(Http).after([Refund("r", 100), answer]).check([
            (Shows("r30"), PAID_OFF, "refund.failed, refund.succeeded"),
            (Ask(Answer),  PAID_OFF, "402 refund_failed"),
        ]);
    }
}

#[test]
fn a_declared_refund_that_the_provider_then_shows_is_one_refund() {
    for shown in ["r100", "r30 r70"] {
        let mut story = paid(Http).after([Cancel, Wait(60), OpenCase, Resolve(RefundedExternally), Webhook, Wait(60)]);
        story.check([(Shows(shown), RETURNED, "")]);
        assert!(story.is_at_rest() && story.payment().tender.refunds.len() == 1);
    }
}

#[test]
fn so_is_one_that_was_booked_just_before_it_was_declared() {
    let mut story = paid(Http).after([Refund("r", 30), Wait(60), Shows("r30"), lost(), OpenCase]);
    story.check([
        (Resolve(RefundedExternally), PAID_OFF, "refund.succeeded, refund.failed"),
        (Webhook,                     PAID_OFF, "look_up"),
        (Shows("r30"),                PAID_OFF, ""),
    ]);
    assert_eq!(story.payment().tender.refunded(), 30);
}

#[test]
fn a_hold_that_was_captured_at_the_provider_counts_for_that_amount() {
    let mut story = held();
    story.check([(Webhook, "authorized inventory_reserved", "look_up"), (Shows("c60"), PAID_OFF, "payment.completed")]);
    assert_eq!(story.payment().tender.captured(), 60);
    held().after([Capture("c", 100), refused()]).check([
        (Shows("c60"), PAID_OFF, "payment.completed"),
        (Ask(Answer),  PAID_OFF, "402 capture_failed"),
    ]);
}

#[test]
fn a_payment_that_has_all_gone_back_does_not_complete() {
    Story::new(Http, &[]).after([Pay("k"), lost()]).check([
        (Shows("r100"), RETURNED, "refund.succeeded, payment.compensated"),
    ]);
    Story::new(Http, &[]).after([Pay("k"), lost()]).check([
        (Shows("r30"), PAID_OFF, "payment.completed, refund.succeeded"),
    ]);
}

#[test]
fn old_news_of_a_declared_refund_does_not_close_the_case_that_its_failure_opened() {
    let declared = [Refund("r", 30), Shows("r30#0?"), Wait(DAY), Overtake, OpenCase, Resolve(RefundedExternally)];
    paid(Http).after(declared).after([Webhook]).check([
        (Shows("r30#0!"),       "captured completed refund_unresolved", ""),
        (late(Shows("r30#0?")), "captured completed refund_unresolved", ""),
    ]);
}

#[test]
fn a_declared_refund_is_in_doubt_if_the_providers_has_already_bounced_when_we_first_see_it() {
    let declared = [Refund("r", 30), lost(), Wait(DAY), OpenCase, Resolve(RefundedExternally), Webhook];
    paid(Http).after(declared).check([(Shows("r30!"), "captured completed refund_unresolved", "refund.failed")]);
}

#[test]
fn one_bounced_refund_puts_every_declared_one_in_doubt() {
    let declared = [Refund("r", 30), lost(), Cancel, Wait(DAY), OpenCase, Resolve(RefundedExternally), Webhook];
    let story = paid(Http).after(declared).after([Shows("r100!")]);
    assert_eq!(story.payment().tender.refunds.iter().filter(|it| it.is_contradicted()).count(), 2);
}
