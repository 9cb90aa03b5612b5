//! What the provider says against our record.

use payonce_core::ProviderStatus;
use payonce_core::ReviewOutcome::*;
use payonce_core::StepPhase::*;
use payonce_simulator::scenario::Kind::*;

use crate::story::{Move::*, *};

const PAID_OFF: &str = "captured completed";
const IN_REVIEW: &str = "captured completed provider_disagrees";

#[test]
fn anything_else_is_a_case_at_once_which_leaves_when_the_provider_agrees() {
    let other = ProviderStatus::Other(payonce_core::Note::new("FROZEN"));
    for answer in [Sees(VOIDED), Sees(HELD), Sees(other), NOT_FOUND, Shows("c60"), Shows("r101"), Shows("r0"), Shows("d0")] {
        let mut story = paid(Http).after([Webhook]);
        story.check([
            (answer,     IN_REVIEW, ""),
            (Wait(5),    IN_REVIEW, "look_up"),
            (Sees(PAID), PAID_OFF,  ""),
        ]);
        assert!(story.is_at_rest());
    }
}

#[test]
fn accepting_that_it_is_unpaid_reverses_it_and_leaves_the_order_closed() {
    paid(Http).after([Refund("r", 30), Shows("r30#0"), Webhook, Sees(HELD), OpenCase]).check([
        (Resolve(AcceptProvider), "voided completed", "look_up, refund.failed, payment.reversed"),
        (Sees(HELD),              "voided completed", ""),
        (Pay("again"),            "voided completed", "order_already_paid"),
        (Wait(60),                "voided completed", "look_up"),
        (Sees(PAID),              "voided completed provider_disagrees", ""),
    ]);
}

#[test]
fn an_order_is_not_freed_on_a_payment_that_could_still_take_money() {
    Story::new(Http, &[AfterCapture]).after([Pay("k"), Sees(PAID), Webhook, Sees(HELD), OpenCase]).check([
        (Resolve(AcceptProvider), "captured inventory_reserved provider_disagrees", "invalid_state"),
    ]);
}

#[test]
fn accepting_a_smaller_capture_lowers_the_balance() {
    paid(Http).after([Webhook, Shows("c60"), OpenCase]).check([
        (Resolve(AcceptProvider), PAID_OFF, "look_up, payment.reversed"),
        (Shows("c60"),            PAID_OFF, ""),
        (Refund("r", 0),          PAID_OFF, "refund 60"),
    ]);
}

#[test]
fn what_was_acknowledged_stays_quiet_until_it_changes() {
    paid(Http).after([Webhook, Sees(VOIDED), OpenCase]).check([
        (Resolve(Acknowledged), PAID_OFF,  ""),
        (Webhook,               PAID_OFF,  "look_up"),
        (Sees(VOIDED),          PAID_OFF,  ""),
        (Webhook,               PAID_OFF,  "look_up"),
        (Shows("c60"),          IN_REVIEW, ""),
    ]);
}

#[test]
fn old_news_neither_opens_a_case_nor_closes_one() {
    paid(Http).after([Webhook, Overtake, Refund("r", 30), Shows("r30#0")]).check([
        (late(Sees(PAID)), PAID_OFF,  ""),
        (Wait(5),          PAID_OFF,  "look_up"),
        (Sees(PAID),       IN_REVIEW, ""),
        (late(Shows("r30#0")), IN_REVIEW, ""),
    ]);
}

#[test]
fn a_saga_neither_completes_nor_frees_its_order_while_the_provider_disagrees() {
    let running = || Story::new(Http, &[AfterCapture]).after([Pay("k"), Sees(PAID), Webhook]);
    running().after([Sees(VOIDED)]).check([
        (DONE,       "captured inventory_reserved provider_disagrees", ""),
        (Wait(5),    "captured inventory_reserved provider_disagrees", "look_up"),
        (Sees(PAID), PAID_OFF,                                         "payment.completed"),
    ]);
}

#[test]
fn no_refund_is_sent_while_a_dispute_may_have_taken_the_money() {
    paid(Http).after([Webhook, Shows("d40+"), Webhook, Shows("d40!")]).check([
        (Cancel,                  "captured compensating provider_disagrees", "order.cancelled"),
        (OpenCase,                "captured compensating provider_disagrees", ""),
        (Resolve(AcceptProvider), "captured compensating compensation_failed", "refund 60, dispute.closed"),
    ]);
}

#[test]
fn an_acknowledged_overdraft_does_not_hide_a_later_one() {
    paid(Http).after([Refund("r", 30), Shows("d100 r30#0"), OpenCase, Resolve(Acknowledged), Webhook]).check([
        (Shows("d100+ r30#0"),         PAID_OFF,  "dispute.closed"),
        (Webhook,                      PAID_OFF,  "look_up"),
        (Shows("d100+ d60 d40 r30#0"), IN_REVIEW, "dispute.opened, dispute.opened"),
    ]);
}

#[test]
fn a_dispute_that_vanished_is_no_longer_polled_once_acknowledged_and_cannot_lock_an_order_for_good() {
    let mut story = paid(Http).after([Webhook, Shows("d40"), Webhook, Sees(PAID), OpenCase]);
    story.check([(Resolve(Acknowledged), PAID_OFF, "")]);
    assert!(story.is_at_rest());
    Story::new(Http, &[]).after([Pay("k"), lost(), Shows("d100"), Webhook, Sees(PAID), OpenCase]).check([
        (Resolve(Acknowledged),   "captured compensating provider_disagrees", "invalid_state"),
        (Resolve(AcceptProvider), "captured compensating compensation_failed", "refund 100, dispute.closed"),
    ]);
}

#[test]
fn accepting_a_refund_that_two_of_ours_share_books_only_the_missing_part() {
    let declared = [Refund("r", 30), lost(), Wait(DAY), OpenCase, Resolve(RefundedExternally), Webhook];
    let given_up = [Shows("r50?"), Wait(DAY), OpenCase, Resolve(NotRefunded), Wait(60)];
    paid(Http).after(declared).after(given_up).check([
        (Shows("r50"),            IN_REVIEW, ""),
        (OpenCase,                IN_REVIEW, ""),
        (Resolve(AcceptProvider), PAID_OFF,  "look_up, refund.succeeded"),
        (Shows("r50"),            PAID_OFF,  ""),
        (Refund("rest", 0),       PAID_OFF,  "refund 50"),
    ]);
}
