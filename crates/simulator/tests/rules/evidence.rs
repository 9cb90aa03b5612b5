//! What a provider's answer proves, and what it does not.

use payonce_core::{Observation, Outcome, ProviderStatus as Status};
use payonce_simulator::scenario::Kind::*;

use crate::questions::Question::*;
use crate::story::{Move::*, *};

#[test]
fn only_a_prepared_payment_with_an_id_and_our_amount_is_charged() {
    let prepared = |id: Option<&str>, amount| {
        let (id, total) = (id.map(Into::into), Some((amount, "EUR".into())));
        Hears(Outcome::Seen(Observation { id, status: Status::Unstated, total, ..Observation::default() }))
    };
    Story::new(Stripe, &[]).check([
        (Pay("k"),                  "authorizing order_created", "prepare"),
        (prepared(Some("pg"), 101), "authorizing order_created", ""),
        (Wait(1),                   "authorizing order_created", "prepare"),
        (prepared(None, 100),       "authorizing order_created", ""),
        (Overtake,                  "authorizing order_created", ""),
        (Wait(2),                   "authorizing order_created", "prepare"),
        (late(lost()),              "authorizing order_created", ""),
        (prepared(Some("pg"), 100), "authorizing order_created", "charge"),
    ]);
}

#[test]
fn only_a_look_up_can_find_nothing() {
    Story::new(Toss, &[]).check([
        (Pay("k"),       "authorizing order_created", "charge"),
        (NOT_FOUND,      "unknown order_created",     "look_up"),
        (Ask(LastError), "unknown order_created",     "authorize: the provider does not know the payment"),
    ]);
}

#[test]
fn an_authorization_that_the_provider_has_is_waited_for() {
    Story::new(Toss, &[]).check([
        (Pay("k"),                "authorizing order_created", "charge"),
        (lost(),                  "unknown order_created",     "look_up"),
        (Sees(Status::Pending),   "unknown order_created",     ""),
    ]);
}

#[test]
fn a_look_up_from_before_a_request_says_nothing_about_it() {
    held().after([Webhook, Overtake]).check([
        (Capture("c", 60), "authorized inventory_reserved", "capture 60"),
        (Wait(3),          "authorized inventory_reserved", "look_up"),
        (late(Sees(HELD)), "authorized inventory_reserved", ""),
        (Sees(HELD),       "authorized inventory_reserved", "capture 60"),
    ]);
}

#[test]
fn an_answer_that_contradicts_a_hold_or_a_capture_permits_nothing() {
    const HOLD_IN_REVIEW: &str = "authorized inventory_reserved provider_disagrees";
    for status in [Status::Declined(no()), Status::Failing(no())] {
        held().after([Capture("c", 60), lost()]).check([(Sees(status), HOLD_IN_REVIEW, "")]);
    }
    paid(Http).after([Refund("r", 60), lost()]).check([
        (Sees(Status::Captured { amount: 99 }), "captured completed provider_disagrees", ""),
    ]);
}

#[test]
fn a_failed_payment_that_the_provider_does_not_know_is_left_alone() {
    Story::new(Http, &[]).after([Pay("k"), refused()]).check([
        (Webhook,      "failed failed", "look_up"),
        (NOT_FOUND,    "failed failed", ""),
        (Ask(NextDue), "failed failed", "never"),
    ]);
}

#[test]
fn a_refused_resend_of_a_manual_capture_says_nothing_about_the_first_try() {
    held().after([Capture("c", 60), lost(), Sees(HELD), refused(), Wait(1)]).check([
        (Sees(HELD),  "authorized inventory_reserved", "capture 60"),
        (Ask(Answer), "authorized inventory_reserved", "waits"),
    ]);
}
