//! When a case opens, and what an operator may declare about it.

use payonce_core::StepPhase::{self, *};
use payonce_core::RefundStatus::*;
use payonce_core::ReviewOutcome::*;
use payonce_core::ProviderStatus as Status;
use payonce_simulator::scenario::Kind::*;

use crate::questions::Question;
use crate::story::{Move::*, *};

const REFUSED: &str = "invalid_state";

/// The steps, how the case came about, and what follows each outcome.
type Case = (&'static [StepPhase], Vec<Move>, [&'static str; 6]);

#[test]
fn each_outcome_fits_only_its_cases() {
    let outcomes = [Charged, Captured, NotCharged, RefundedExternally, NotRefunded, Undone];
    let pay = || Pay("k");
    let late_charge = || vec![pay(), Wait(60), OpenCase, Resolve(NotCharged), Sees(PAID)];
    let cases: [Case; 10] = [
        (&[],              vec![pay()],                                   ["captured completed", REFUSED, "failed failed", REFUSED, REFUSED, REFUSED]),
        (&[],              vec![Hold("k")],                               ["authorized inventory_reserved", REFUSED, "failed failed", REFUSED, REFUSED, REFUSED]),
        (&[],              vec![pay(), challenge(), Wait(40)],            ["captured completed", REFUSED, "failed failed", REFUSED, REFUSED, REFUSED]),
        (&[],              vec![pay(), Sees(HELD)],                       ["authorized inventory_reserved saga_stalled", "captured completed", "voided compensated", REFUSED, REFUSED, REFUSED]),
        (&[],              vec![Hold("k"), Sees(HELD), Void],             [REFUSED, REFUSED, "voided compensated", "voided compensated", REFUSED, REFUSED]),
        (&[],              vec![pay(), Sees(PAID), Refund("r", 60)],      [REFUSED, REFUSED, REFUSED, "captured completed", "captured completed", REFUSED]),
        (&[],              vec![pay(), Sees(PAID), Refund("r", 60), Cancel], [REFUSED, REFUSED, REFUSED, "refunded compensated", "captured compensating compensation_failed", REFUSED]),
        (&[AfterCapture],  vec![pay(), Sees(PAID), Void, SeesRefunds(&[Succeeded])], [REFUSED, REFUSED, REFUSED, REFUSED, REFUSED, "refunded compensated"]),
        (&[],              late_charge(),                                 [REFUSED, REFUSED, REFUSED, "refunded failed", "captured failed late_charge", REFUSED]),
        (&[],              [late_charge(), vec![SeesRefunds(&[Succeeded])]].concat(), [REFUSED, REFUSED, REFUSED, "refunded failed", REFUSED, "refunded failed"]),
    ];
    for (steps, moves, expected) in cases {
        let followed = outcomes.map(|outcome| {
            let mut story = Story::new(Bare, steps).after(moves.clone()).after([Wait(60), OpenCase]);
            if story.play(Resolve(outcome)) == REFUSED { REFUSED.into() } else { story.state() }
        });
        assert_eq!(followed, expected, "after {moves:?}");
    }
}

#[test]
fn a_case_lasts_while_the_money_is_in_doubt_and_moves_on_when_it_moves() {
    Story::new(Bare, &[]).after([Pay("k"), Wait(60), OpenCase]).check([
        (NOT_FOUND,        "unknown order_created payment_unknown", ""),
        (Resolve(Charged), "captured completed",                    "payment.completed"),
    ]);
    held().after([Capture("c", 100), Void, Wait(60), OpenCase]).check([
        (Sees(PAID),                  "captured compensating compensation_failed", "refund 100"),
        (Resolve(RefundedExternally), "captured compensating compensation_failed", REFUSED),
    ]);
}

#[test]
fn a_case_names_the_refund_that_its_outcome_settles() {
    let named = |story: &Story| story.payment().refund_in_review().map(|refund| refund.number);
    let story = paid(Http).after([Refund("r0", 30), Refund("r1", 20), Wait(60), OpenCase]);
    assert_eq!(named(&story), Some(0));
    let story = story.after([Resolve(RefundedExternally)]);
    assert_eq!(named(&story), Some(1));

    let story = story.after([Wait(60), SeesRefunds(&[Failed]), lost(), OpenCase]);
    assert_eq!(named(&story), Some(0));
    let trouble = story.payment().trouble().unwrap();
    assert!(trouble.as_str().contains(&story.payment().tender.refunds[0].id.to_string()), "{trouble}");

    let story = story.after([Resolve(NotRefunded)]);
    assert_eq!((named(&story), story.payment().tender.refunds[0].status), (Some(1), Failed));
    assert_eq!(story.payment().trouble(), story.payment().last_error);
}

#[test]
fn a_case_opens_a_minute_after_the_work_began_however_long_the_buyer_took() {
    for (moves, reason) in [
        (vec![Hold("k"), Sees(HELD), Wait(DAY), Void],                   "compensation_failed"),
        (vec![Hold("k"), Sees(HELD), Wait(DAY), Capture("c", 1)],        "saga_stalled"),
        (vec![Pay("k"), challenge(), Wait(39), Sees(HELD)],              "saga_stalled"),
        (vec![Pay("k"), challenge(), Wait(40)],                          "saga_stalled"),
        (vec![Pay("k"), Sees(PAID), Wait(DAY), Refund("r", 1)],          "refund_unresolved"),
    ] {
        let story = Story::new(Http, &[]).after(moves.clone()).after([Wait(59)]);
        assert_eq!(story.payment().review, None, "after {moves:?}");
        assert!(story.after([Wait(1)]).state().ends_with(reason), "after {moves:?}");
    }
}

#[test]
fn giving_up_an_unknown_payment_does_not_put_off_its_case() {
    for giving_up in [Cancel, Sees(Status::Failing(no()))] {
        let story = Story::new(Bare, &[]).after([Pay("k"), Wait(59), giving_up, Wait(1)]);
        assert!(story.state().ends_with("payment_unknown"), "{}", story.state());
    }
}

#[test]
fn a_retry_asks_the_provider_and_the_service_at_once() {
    Story::new(Http, &[AfterCapture]).after([Pay("k"), Sees(PAID), Void, Wait(60), OpenCase]).check([
        (Wait(0), "captured compensating compensation_failed", ""),
        (Retry,   "captured compensating compensation_failed", "undo a, look_up"),
    ]);
}

#[test]
fn a_missing_configuration_stays_one_case_and_takes_no_outcome() {
    Story::new(Http, &[]).after([Pay("k"), Configured(false), Wait(3), OpenCase]).check([
        (Wait(60),            "authorizing order_created configuration_missing", ""),
        (Retry,               "authorizing order_created configuration_missing", ""),
        (Resolve(NotCharged), "authorizing order_created configuration_missing", REFUSED),
    ]);
}

#[test]
fn charged_leaves_a_hold_to_be_captured_and_only_captured_declares_that() {
    let stalled = "authorized inventory_reserved saga_stalled";
    Story::new(Http, &[]).after([Pay("k"), Sees(HELD), lost(), Wait(60), lost(), OpenCase]).check([
        (Ask(Question::Case), stalled,              "capture | charged captured not_charged"),
        (Resolve(Charged),    stalled,              "look_up"),
        (Sees(HELD),          stalled,              "capture 100"),
        (Resolve(Captured),   stalled,              REFUSED),
        (OpenCase,            stalled,              ""),
        (Resolve(Captured),   "captured completed", "payment.completed"),
    ]);
}

#[test]
fn a_case_lists_all_that_is_stuck_and_stays_until_nothing_is() {
    let stuck = "captured compensating compensation_failed";
    Story::new(Http, &[AfterCapture]).after([Pay("k"), Sees(PAID), Void, Wait(60), OpenCase]).check([
        (Ask(Question::Case),         stuck,                  "refund, undo a | refunded_externally not_refunded undone"),
        (Resolve(Undone),             stuck,                  "invalid_request"),
        (UndoneByHand("b"),           stuck,                  REFUSED),
        (UndoneByHand("a"),           stuck,                  ""),
        (Ask(Question::Timeline),     stuck,                  "resolve | undone (a), by op: seen"),
        (Ask(Question::Case),         stuck,                  "refund | refunded_externally not_refunded"),
        (OpenCase,                    stuck,                  ""),
        (Resolve(RefundedExternally), "refunded compensated", "payment.compensated"),
    ]);
}

#[test]
fn a_retired_step_blocks_only_its_own_undo() {
    let completed = [Pay("k"), DONE, DONE, Sees(PAID), DONE, Retire("b")];
    Story::new(Http, &[BeforeAuthorize, BeforeAuthorize, AfterCapture]).after(completed).check([
        (Cancel,                    "captured compensating",                       "undo c, refund 100, order.cancelled"),
        (SeesRefunds(&[Succeeded]), "refunded compensating",                       ""),
        (DONE,                      "refunded compensating configuration_missing", "undo a"),
        (DONE,                      "refunded compensating configuration_missing", ""),
        (Ask(Question::Case),       "refunded compensating configuration_missing", "undo b | undone"),
        (OpenCase,                  "refunded compensating configuration_missing", ""),
        (Resolve(Undone),           "refunded compensated",                        "payment.compensated"),
    ]);
}

#[test]
fn a_saga_that_needs_a_retired_step_takes_no_money_but_can_be_voided() {
    let waiting = "authorized inventory_reserved configuration_missing";
    Story::new(Http, &[AfterCapture]).after([Hold("k"), Sees(HELD), Retire("a")]).check([
        (Capture("c", 60), waiting,                   ""),
        (Void,             "authorized compensating", "void"),
    ]);
    Story::new(Http, &[AfterCapture]).after([Pay("k"), challenge(), Retire("a")]).check([
        (Wait(1),  "requires_action order_created configuration_missing", "look_up"),
        (Wait(39), "requires_action order_created",                       "void"),
    ]);
    Story::new(Http, &[BeforeCapture]).after([Hold("k"), Sees(HELD), DONE, Retire("a")]).check([
        (Capture("c", 60), "authorized inventory_reserved", "capture 60"),
    ]);
}

#[test]
fn a_missing_provider_holds_up_no_undo() {
    Story::new(Http, &[AfterCapture]).after([Pay("k"), Sees(PAID), DONE, Configured(false)]).check([
        (Cancel,              "captured compensating configuration_missing", "undo a, order.cancelled"),
        (Ask(Question::Case), "captured compensating configuration_missing", "refund, undo a | undone"),
    ]);
}
