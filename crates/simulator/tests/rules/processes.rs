//! One process's slow call, as another process sees it.

use payonce_core::Outcome;
use payonce_simulator::scenario::Kind::*;

use crate::questions::Question::*;
use crate::story::{Move::*, *};

#[test]
fn a_running_process_gets_its_whole_timeout_to_hear_a_refusal() {
    paid(Http).after([Refund("r", 60), Overtake, AtProcess(1, true)]).check([
        (Wait(3),         "captured completed", "look_up"),
        (Sees(PAID),      "captured completed", ""),
        (late(refused()), "captured completed", ""),
        (Wait(1),         "captured completed", "look_up"),
        (Sees(PAID),      "captured completed", "refund.failed"),
        (Ask(Answer),     "captured completed", "402 refund_failed"),
    ]);
    paid(Http).after([Refund("r", 60), AtProcess(1, true)]).check([
        (Wait(9),    "captured completed", "look_up"),
        (Sees(PAID), "captured completed", ""),
        (Wait(1),    "captured completed", "look_up"),
        (Sees(PAID), "captured completed", "refund 60"),
    ]);
}

#[test]
fn a_refusal_that_comes_after_a_resend_still_counts_for_its_own_send() {
    held().after([Capture("c", 60), Overtake, AtProcess(1, false)]).check([
        (Wait(3),         "authorized inventory_reserved", "look_up"),
        (Sees(HELD),      "authorized inventory_reserved", "capture 60"),
        (late(refused()), "authorized inventory_reserved", ""),
        (refused(),       "authorized inventory_reserved", ""),
        (Wait(1),         "authorized inventory_reserved", "look_up"),
        (Sees(HELD),      "authorized inventory_reserved", ""),
        (Ask(Answer),     "authorized inventory_reserved", "402 capture_failed"),
    ]);
}

#[test]
fn our_own_bad_credentials_are_no_refusal() {
    let unauthorized = || Hears(Outcome::Misconfigured(no()));
    paid(Http).after([Refund("r", 60), unauthorized()]).check([
        (Sees(PAID), "captured completed", "refund 60"),
    ]);
    Story::new(Http, &[]).after([Pay("k"), Sees(HELD), unauthorized()]).check([
        (Sees(HELD), "authorized inventory_reserved", "capture 100"),
    ]);
}
