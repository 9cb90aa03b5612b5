//! Why something failed, as merchants and operators are told.

use payonce_core::StepPhase::{self, *};
use payonce_core::RefundStatus::*;
use payonce_core::ReviewOutcome::*;
use payonce_core::{Decline, Input, Outcome, ProviderStatus as Status, StepOutcome};
use payonce_simulator::scenario::Kind::{self, *};

use crate::questions::Question::*;
use crate::story::{Move::*, *};

/// The provider, the steps, what happens after the checkout, the state, and the failure.
type Ending = (Kind, &'static [StepPhase], Vec<Move>, &'static str, &'static str);

#[test]
fn every_failure_names_its_cause() {
    let declined = |code| Sees(Status::Declined(Decline::new(code, None)));
    let failing = || Sees(Status::Failing(no()));
    let (wrong_key, prepared) = (Hears(Outcome::Misconfigured(no())), || Sees(Status::Unstated));
    let (sold_out, accepted) = (Service(StepOutcome::Refused(no())), Service(StepOutcome::Accepted));
    let endings: [Ending; 21] = [
        (Http,   &[], vec![declined("no")],                              "failed failed",      "provider declined no"),
        (Http,   &[], vec![declined("not_supported")],                   "failed failed",      "provider not_supported not_supported"),
        (Http,   &[], vec![declined("no"), Cancel],                      "failed failed",      "provider declined no"),
        (Http,   &[], vec![challenge(), Wait(1), declined("no")],        "failed failed",      "provider declined no"),
        (Stripe, &[], vec![prepared(), failing(), Sees(VOIDED)],         "failed failed",      "provider declined no"),
        (Stripe, &[], vec![prepared(), challenge(), Wait(1), failing(), Sees(VOIDED)], "failed failed", "provider declined no"),
        (Http,   &[], vec![refused()],                                   "failed failed",      "provider rejected no"),
        (Stripe, &[], vec![refused()],                                   "failed failed",      "provider rejected no"),
        (Http,   &[], vec![wrong_key],                                   "failed failed",      "gateway provider_misconfigured no"),
        (Http,   &[], vec![Wait(10), NOT_FOUND, Sees(VOIDED)],           "failed failed",      "gateway provider_timeout"),
        (Toss,   &[], vec![Wait(30), NOT_FOUND],                         "failed failed",      "gateway provider_timeout"),
        (Stripe, &[], vec![lost(), Wait(1), lost(), Wait(2), lost()],    "failed failed",      "gateway provider_unavailable"),
        (Bare,   &[], vec![Wait(60), OpenCase, Resolve(NotCharged)],     "failed failed",      "gateway not_charged"),
        (Http,   &[], vec![challenge(), Wait(40), Sees(VOIDED)],         "voided compensated", "gateway action_timeout"),
        (Http,   &[], vec![challenge(), Void, Sees(VOIDED)],             "voided compensated", "gateway voided"),
        (Http,   &[], vec![challenge(), Cancel, Sees(VOIDED)],           "voided compensated", "gateway order_cancelled"),
        (Http,   &[], vec![Sees(HELD), lost(), Sees(VOIDED)],            "voided compensated", "provider hold_expired"),
        (Http,   &[], vec![Sees(HELD), refused(), Sees(HELD), Sees(VOIDED)], "voided compensated", "provider capture_refused no"),
        (Http,   &[BeforeAuthorize], vec![sold_out],                     "failed failed",      "step no a"),
        (Http,   &[BeforeAuthorize], vec![Wait(5), Wait(5), DONE],       "failed compensated", "step step_unavailable a"),
        (Http,   &[BeforeAuthorize], vec![accepted, Wait(20), DONE],     "failed compensated", "step step_timed_out a"),
    ];
    for (kind, steps, moves, state, cause) in endings {
        let story = Story::new(kind, steps).after([Pay("k")]).after(moves.clone());
        assert_eq!((&*story.state(), &*story.answer(Cause)), (state, cause), "after {moves:?}");
    }
}

#[test]
fn every_failed_refund_names_its_cause() {
    for (moves, cause) in [
        (vec![refused(), Sees(PAID)],                    "provider refund_refused no"),
        (vec![refused(), Sees(PAID), SeesRefunds(&[Failed])], "provider refund_refused no"),
        (vec![SeesRefunds(&[Failed])],                   "provider refund_failed"),
        (vec![Wait(60), OpenCase, Resolve(NotRefunded)], "gateway not_refunded"),
        (vec![Wait(60), OpenCase, Resolve(NotRefunded), SeesRefunds(&[Failed])], "provider refund_failed"),
    ] {
        let story = paid(Http).after([Refund("r", 60)]).after(moves);
        assert_eq!(story.answer(RefundCause), cause);
        assert_eq!(story.answer(Answer), "402 refund_failed");
    }
}

#[test]
fn the_timeline_says_what_caused_each_commit() {
    let cancel = Sends(Input::Cancel { reason: Some("sold\nout".into()) });
    let mut story = Story::new(Bare, &[BeforeAuthorize]);
    for (moves, entry) in [
        (vec![Pay("k")],                                "checkout | -"),
        (vec![DONE],                                    "step_result | a do: done"),
        (vec![lost()],                                  "provider_result | authorize: timed out"),
        (vec![cancel],                                  "cancel | sold out"),
        (vec![Wait(60), OpenCase, Resolve(NotCharged)], "resolve | not_charged, by op: seen"),
    ] {
        story = story.after(moves);
        assert_eq!(story.answer(Timeline), entry);
    }
}
