use payonce_core::StepPhase::*;
use payonce_core::RefundStatus::*;
use payonce_core::ReviewOutcome::*;
use payonce_core::{Observation, Outcome, ProviderStatus as Status, StepOutcome};
use payonce_simulator::scenario::Kind::*;

use crate::story::{Move::*, *};

/// An operator has freed the order, while its authorization was still on its way.
fn given_up() -> Story {
    let mut story = Story::new(Bare, &[]);
    story.check([
        (Pay("k"),            "authorizing order_created",             "charge"),
        (Wait(60),            "authorizing order_created payment_unknown", "look_up"),
        (NOT_FOUND,           "unknown order_created payment_unknown", ""),
        (OpenCase,            "unknown order_created payment_unknown", ""),
        (Resolve(NotCharged), "failed failed",                         "payment.failed"),
    ]);
    story
}

#[test]
fn an_order_is_charged_once_whatever_the_keys() {
    let mut story = Story::new(Http, &[]);
    story.check([
        (Pay("k1"),  "authorizing order_created", "charge"),
        (Pay("k1"),  "authorizing order_created", "replay"),
        (Hold("k1"), "authorizing order_created", "idempotency_key_reused"),
        (Pay("k2"),  "authorizing order_created", "order_in_progress"),
        (Sees(PAID), "captured completed",        "payment.completed"),
        (Pay("k2"),  "captured completed",        "order_already_paid"),
        (Void,       "captured completed",        "invalid_state"),
    ]);
    assert!(story.is_at_rest());
}

#[test]
fn a_decline_frees_the_order_and_a_cancel_closes_it() {
    Story::new(Http, &[]).check([
        (Pay("k1"),                      "authorizing order_created", "charge"),
        (Sees(Status::Declined(no())),   "failed failed",             "payment.failed"),
        (Pay("k1"),                      "failed failed",             "replay"),
        (Pay("k2"),                      "authorizing order_created", "charge"),
        (Cancel,                         "authorizing compensating",  "order.cancelled"),
        (Sees(PAID),                     "captured compensating",     "refund 100"),
        (SeesRefunds(&[Succeeded]),      "refunded compensated",      "payment.compensated"),
        (Pay("k3"),                      "refunded compensated",      "order_cancelled"),
    ]);
}

#[test]
fn a_lost_request_is_shut_out_before_the_order_is_freed() {
    Story::new(Http, &[]).check([
        (Pay("k1"),              "authorizing order_created", "charge"),
        (lost(),                 "unknown order_created",     "look_up"),
        (NOT_FOUND,              "unknown order_created",     ""),
        (Wait(10),               "unknown order_created",     "look_up"),
        (NOT_FOUND,              "unknown order_created",     "void"),
        (Pay("k2"),              "unknown order_created",     "order_in_progress"),
        (Sees(Status::Voided),   "failed failed",             "payment.failed"),
    ]);
}

#[test]
fn an_answer_about_another_amount_proves_nothing() {
    let about = |amount, currency: &str| {
        let total = Some((amount, currency.into()));
        Hears(Outcome::Seen(Observation { id: None, status: PAID, total, ..Observation::default() }))
    };
    Story::new(Http, &[]).check([
        (Pay("k"),                                "authorizing order_created", "charge"),
        (about(101, "EUR"),                       "unknown order_created",     "look_up"),
        (about(100, "USD"),                       "unknown order_created",     ""),
        (Sees(Status::Captured { amount: 99 }), "unknown order_created",     ""),
        (about(100, "eur"),                       "captured completed",        "payment.completed"),
    ]);
}

#[test]
fn a_provider_that_cannot_be_reached_is_tried_three_times() {
    Story::new(Http, &[]).check([
        (Pay("k"), "authorizing order_created", "charge"),
        (down(),   "authorizing order_created", ""),
        (Wait(1),  "authorizing order_created", "charge"),
        (down(),   "authorizing order_created", ""),
        (Wait(2),  "authorizing order_created", "charge"),
        (down(),   "failed failed",             "payment.failed"),
    ]);
}

#[test]
fn a_deduplicated_authorization_is_resent_and_then_waited_out() {
    Story::new(Toss, &[BeforeCapture]).check([
        (Pay("k"),  "authorizing order_created", "do a"),
        (DONE,      "authorizing order_created", "charge"),
        (lost(),    "unknown order_created",     "look_up"),
        (NOT_FOUND, "unknown order_created",     "charge"),
        (Wait(29),  "unknown order_created",     "look_up"),
        (NOT_FOUND, "unknown order_created",     ""),
        (Wait(2),   "unknown order_created",     "look_up"),
        (NOT_FOUND, "failed compensating",       "undo a"),
        (DONE,      "failed compensated",        "payment.compensated"),
    ]);
}

#[test]
fn a_failed_payment_that_could_still_charge_is_voided_first() {
    Story::new(Stripe, &[]).check([
        (Pay("k"),                      "authorizing order_created", "prepare"),
        (Sees(Status::Unstated),        "authorizing order_created", "charge"),
        (Sees(Status::Failing(no())), "unknown order_created",     "void"),
        (Sees(Status::Voided),          "failed failed",             "payment.failed"),
    ]);
}

#[test]
fn a_buyer_who_walks_away_is_voided() {
    Story::new(Http, &[]).check([
        (Pay("k"),               "authorizing order_created",     "charge"),
        (challenge(),            "requires_action order_created", "payment.action_required"),
        (Wait(40),               "requires_action order_created", "void"),
        (Sees(Status::Voided),   "voided compensated",            "payment.compensated"),
    ]);
}

#[test]
fn no_action_is_asked_for_a_payment_that_is_being_shut_out() {
    Story::new(Http, &[]).check([
        (Pay("k"),    "authorizing order_created",     "charge"),
        (Wait(10),    "authorizing order_created",     "look_up"),
        (NOT_FOUND,   "unknown order_created",         "void"),
        (challenge(), "requires_action order_created", "void"),
    ]);
}

#[test]
fn a_refusal_after_the_capture_undoes_everything_in_reverse() {
    Story::new(Http, &[BeforeAuthorize, BeforeCapture, AfterCapture]).check([
        (Pay("k"),                            "authorizing started",           "do a"),
        (DONE,                                "authorizing order_created",     "authorize"),
        (Sees(HELD),                          "authorized payment_authorized", "do b"),
        (DONE,                                "authorized inventory_reserved", "capture 100"),
        (Sees(PAID),                          "captured inventory_reserved",   "do c"),
        (Service(StepOutcome::Refused(no())), "captured compensating",         "undo b, refund 100"),
        (SeesRefunds(&[Succeeded]),           "refunded compensating",         ""),
        (DONE,                                "refunded compensating",         "undo a"),
        (Pay("k2"),                           "refunded compensating",         "order_in_progress"),
        (DONE,                                "refunded compensated",          "payment.compensated"),
    ]);
}

#[test]
fn a_step_that_may_have_happened_gets_its_undo() {
    Story::new(Http, &[BeforeAuthorize]).check([
        (Pay("k1"),                      "authorizing started", "do a"),
        (Wait(5),                        "authorizing started", "do a"),
        (Wait(5),                        "failed compensating", "undo a"),
        (DONE,                           "failed compensated",  "payment.compensated"),
        (Pay("k2"),                      "authorizing started", "do a"),
        (Service(StepOutcome::Accepted), "authorizing started", ""),
        (Wait(19),                       "authorizing started", ""),
        (Wait(1),                        "failed compensating", "undo a"),
    ]);
}

#[test]
fn a_void_that_comes_too_late_becomes_a_refund() {
    Story::new(Http, &[]).check([
        (Hold("k"),                     "authorizing order_created",     "authorize"),
        (Sees(HELD),                    "authorized inventory_reserved", "payment.authorized"),
        (Capture("c", 101),             "authorized inventory_reserved", "capture_exceeds_authorization"),
        (Capture("c", 60),              "authorized inventory_reserved", "capture 60"),
        (Capture("c", 70),              "authorized inventory_reserved", "idempotency_key_reused"),
        (Void,                          "authorized compensating",       ""),
        (Wait(3),                       "authorized compensating",       "look_up"),
        (Sees(HELD),                    "authorized compensating",       "void"),
        (Hears(Outcome::Refused(no())), "authorized compensating",       ""),
        (Wait(1),                       "authorized compensating",       "look_up"),
        (Sees(Status::Captured { amount: 60 }), "captured compensating", "refund 60"),
    ]);
}

#[test]
fn refunds_and_a_cancel_draw_on_one_balance() {
    paid(Http).check([
        (Refund("r1", 60),                  "captured completed",    "refund 60"),
        (Refund("r1", 60),                  "captured completed",    "replay"),
        (Refund("r2", 41),                  "captured completed",    "refund_exceeds_balance"),
        (SeesRefunds(&[Pending]),           "captured completed",    "look_up"),
        (Cancel,                            "captured compensating", "refund 40, order.cancelled"),
        (SeesRefunds(&[Failed, Succeeded]), "captured compensating", "refund 60, refund.failed"),
        (SeesRefunds(&[Failed, Succeeded, Succeeded]), "refunded compensated", "payment.compensated"),
    ]);
}

#[test]
fn a_refund_is_resent_only_while_the_provider_deduplicates_it() {
    paid(Toss).check([
        (Refund("r", 60), "captured completed",                   "refund 60"),
        (lost(),          "captured completed",                   "look_up"),
        (Sees(PAID),      "captured completed",                   "refund 60"),
        (Wait(60),        "captured completed refund_unresolved", "look_up"),
        (Sees(PAID),      "captured completed refund_unresolved", ""),
    ]);
}

#[test]
fn a_refund_that_lands_after_an_operator_failed_it_is_booked() {
    paid(Http).check([
        (Refund("r1", 60),          "captured completed",                   "refund 60"),
        (Wait(60),                  "captured completed refund_unresolved", "look_up"),
        (OpenCase,                  "captured completed refund_unresolved", ""),
        (Resolve(NotRefunded),      "captured completed",                   "refund.failed"),
        (Wait(60),                  "captured completed",                   "look_up"),
        (SeesRefunds(&[Succeeded]), "captured completed",                   "refund.succeeded"),
        (Refund("r2", 60),          "captured completed",                   "refund_exceeds_balance"),
    ]);
}

#[test]
fn an_operators_word_on_one_step_is_not_taken_for_the_next() {
    Story::new(Http, &[BeforeAuthorize, BeforeAuthorize]).check([
        (Pay("k"),        "authorizing started",                     "do a"),
        (DONE,            "authorizing started",                     "do b"),
        (Void,            "failed compensating",                     "undo b"),
        (Wait(60),        "failed compensating compensation_failed", "undo b"),
        (OpenCase,        "failed compensating compensation_failed", ""),
        (DONE,            "failed compensating compensation_failed", "undo a"),
        (Resolve(Undone), "failed compensating compensation_failed", "invalid_state"),
        (OpenCase,        "failed compensating compensation_failed", ""),
        (Resolve(Undone), "failed compensated",                      "payment.compensated"),
    ]);
}

#[test]
fn a_late_charge_is_returned_and_reported() {
    given_up().check([
        (Wait(60),                  "failed failed",               "look_up"),
        (Sees(PAID),                "captured failed late_charge", "refund 100"),
        (SeesRefunds(&[Succeeded]), "refunded failed late_charge", ""),
        (OpenCase,                  "refunded failed late_charge", ""),
        (Resolve(Undone),           "refunded failed",             ""),
    ]);
}

#[test]
fn a_given_up_payment_that_the_buyer_could_still_pay_is_voided() {
    given_up().check([
        (Wait(60),               "failed failed", "look_up"),
        (challenge(),            "failed failed", "void"),
        (Sees(Status::Voided),   "failed failed", ""),
        (Wait(60),               "failed failed", "look_up"),
        (Sees(Status::Voided),   "failed failed", ""),
    ]);
}

#[test]
fn a_given_up_payment_is_watched_until_the_provider_has_had_the_last_word() {
    let mut story = given_up();
    story.check([
        (Wait(2 * DAY),           "failed failed", "look_up"),
        (Sees(Status::Pending),   "failed failed", ""),
        (Wait(2 * DAY),           "failed failed", "look_up"),
        (lost(),                  "failed failed", ""),
        (Wait(60),                "failed failed", "look_up"),
        (Sees(Status::Declined(no())), "failed failed", ""),
    ]);
    assert!(story.is_at_rest());
}

#[test]
fn a_process_without_the_provider_only_reports_it() {
    Story::new(Http, &[]).check([
        (Pay("k"),          "authorizing order_created",                       "charge"),
        (Configured(false), "authorizing order_created",                       ""),
        (Wait(3),           "authorizing order_created configuration_missing", ""),
        (Configured(true),  "authorizing order_created configuration_missing", ""),
        (Wait(6),           "authorizing order_created",                       "look_up"),
    ]);
}

#[test]
fn a_payment_that_never_left_is_not_sent_after_a_long_outage() {
    Story::new(Http, &[]).check([
        (Pay("k"),   "authorizing order_created", "charge"),
        (down(),     "authorizing order_created", ""),
        (Wait(3600), "failed failed",             "payment.failed"),
    ]);
}

#[test]
fn a_decline_that_was_read_before_a_resend_frees_nothing() {
    Story::new(Toss, &[]).check([
        (Pay("k"),                               "authorizing order_created", "charge"),
        (lost(),                                 "unknown order_created",     "look_up"),
        (Overtake,                               "unknown order_created",     ""),
        (Wait(1),                                "unknown order_created",     "look_up"),
        (NOT_FOUND,                              "unknown order_created",     "charge"),
        (late(Sees(Status::Declined(no()))),   "unknown order_created",     ""),
    ]);
}

#[test]
fn money_returned_by_hand_is_not_sent_again_when_the_providers_refund_fails() {
    let mut story = paid(Http).after([Cancel, SeesRefunds(&[Pending]), Wait(61), OpenCase]);
    story.check([
        (Resolve(RefundedExternally), "refunded compensated", "payment.compensated"),
        (Webhook,                     "refunded compensated", "look_up"),
        (SeesRefunds(&[Failed]),      "refunded compensated refund_unresolved", ""),
        (OpenCase,                    "refunded compensated refund_unresolved", ""),
        (Resolve(RefundedExternally), "refunded compensated", ""),
        (Webhook,                     "refunded compensated", "look_up"),
        (SeesRefunds(&[Failed]),      "refunded compensated", ""),
    ]);
    assert!(story.is_at_rest());
}
