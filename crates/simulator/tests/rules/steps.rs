//! The merchant's services: their tries, their deadlines and their late answers.

use payonce_core::StepPhase::*;
use payonce_core::RefundStatus::*;
use payonce_core::{Note, PaymentId, StepId, StepOutcome};
use payonce_simulator::scenario::Kind::*;

use crate::story::{Move::*, *};

fn started() -> Story {
    Story::new(Http, &[BeforeAuthorize]).after([Pay("k")])
}

fn timed_out() -> Move {
    Service(StepOutcome::Unknown(Note::new("timed out")))
}

#[test]
fn a_refused_step_is_undone_only_if_an_earlier_try_was_uncertain() {
    let not_sent = Service(StepOutcome::NotSent(Note::new("down")));
    for (first_try, state, follows) in [
        (not_sent,    "failed failed",       "payment.failed"),
        (timed_out(), "failed compensating", "undo a"),
    ] {
        started().check([
            (first_try,                           "authorizing started", ""),
            (Wait(1),                             "authorizing started", "do a"),
            (Service(StepOutcome::Refused(no())), state,                 follows),
        ]);
    }
}

#[test]
fn a_do_fails_with_its_last_try_and_an_undo_has_no_last_try() {
    started().after([timed_out(), Wait(1)]).check([
        (timed_out(), "failed compensating", "undo a"),
        (timed_out(), "failed compensating", ""),
        (Wait(1),     "failed compensating", "undo a"),
        (timed_out(), "failed compensating", ""),
        (Wait(1),     "failed compensating", ""),
        (Wait(1),     "failed compensating", "undo a"),
    ]);
}

#[test]
fn a_late_error_cuts_short_neither_a_newer_try_nor_an_accepted_one() {
    started().after([Overtake, Wait(5)]).check([
        (late(timed_out()),              "authorizing started",       ""),
        (Service(StepOutcome::Accepted), "authorizing started",       ""),
        (timed_out(),                    "authorizing started",       ""),
        (Wait(14),                       "authorizing started",       ""),
        (Wait(1),                        "failed compensating",       "undo a"),
    ]);
}

#[test]
fn a_capture_that_beats_the_shut_out_goes_on_with_its_steps() {
    Story::new(Http, &[BeforeCapture]).after([Pay("k"), Wait(10)]).check([
        (NOT_FOUND,  "unknown order_created",       "void"),
        (Sees(PAID), "captured payment_authorized", "do a"),
        (DONE,       "captured completed",          "payment.completed"),
    ]);
}

#[test]
fn a_completed_payment_is_refunded_without_its_steps() {
    Story::new(Http, &[AfterCapture]).after([Pay("k"), Sees(PAID), DONE, Retire("a")]).check([
        (Refund("r", 60),           "captured completed", "refund 60"),
        (SeesRefunds(&[Succeeded]), "captured completed", "refund.succeeded"),
    ]);
}

#[test]
fn a_step_id_reads_back() {
    let id = StepId { payment: PaymentId(uuid::Uuid::max()), index: 2 };
    assert_eq!(id.to_string().parse(), Ok(id));
    assert!(id.payment.to_string().parse::<StepId>().is_err());
}

#[test]
fn our_own_shortage_uses_up_no_attempt_and_only_the_deadline_ends_it() {
    let held_back = || Service(StepOutcome::HeldBack(Note::new("no socket")));
    Story::new(Http, &[BeforeAuthorize]).after([Pay("k"), held_back(), Wait(1), held_back()]).check([
        (Wait(2),     "authorizing started", "do a"),
        (held_back(), "authorizing started", ""),
        (Wait(4),     "authorizing started", "do a"),
        (Wait(13),    "failed compensating", "undo a"),
    ]);
}
