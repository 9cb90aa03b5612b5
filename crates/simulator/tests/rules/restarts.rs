use payonce_core::StepPhase::{self, *};
use payonce_core::RefundStatus::*;
use payonce_core::{ProviderStatus as Status, StepOutcome};
use payonce_simulator::scenario::Kind::{self, *};

use crate::story::{Move::*, *};

/// The provider, the steps, what happened before the crash, the stored state, and the next call.
type Restart = (Kind, &'static [StepPhase], Vec<Move>, &'static str, &'static str);

#[test]
fn every_unfinished_state_resumes_and_none_starts_over() {
    let pay = || Pay("k");
    let accepted = Service(StepOutcome::Accepted);
    let restarts: [Restart; 19] = [
        (Http,   &[BeforeAuthorize], vec![pay()],                    "authorizing started",           "do a"),
        (Http,   &[BeforeAuthorize], vec![pay(), accepted],          "authorizing started",           "undo a"),
        (Stripe, &[],                vec![pay()],                    "authorizing order_created",     "prepare"),
        (Http,   &[],                vec![pay(), down()],            "authorizing order_created",     "charge"),
        (Http,   &[],                vec![pay()],                    "authorizing order_created",     "look_up"),
        (Toss,   &[],                vec![pay(), lost()],            "unknown order_created",         "look_up"),
        (Http,   &[],                vec![pay(), Wait(10), NOT_FOUND], "unknown order_created",       "look_up"),
        (Http,   &[],                vec![pay(), challenge()],       "requires_action order_created", "look_up"),
        (Http,   &[BeforeCapture],   vec![pay(), Sees(HELD)],        "authorized payment_authorized", "do a"),
        (Http,   &[BeforeCapture],   vec![pay(), Sees(HELD), DONE],  "authorized inventory_reserved", "look_up"),
        (Http,   &[],                vec![Hold("k"), Sees(HELD)],    "authorized inventory_reserved", "look_up"),
        (Http,   &[AfterCapture],    vec![pay(), Sees(PAID)],        "captured inventory_reserved",   "do a"),
        (Http,   &[],                vec![pay(), Sees(PAID), Refund("r", 1)], "captured completed",   "look_up"),
        (Http,   &[],                vec![pay(), Cancel],            "authorizing compensating",      "look_up"),
        (Http,   &[],                vec![pay(), challenge(), Void], "requires_action compensating",  "look_up"),
        (Http,   &[],                vec![Hold("k"), Sees(HELD), Void], "authorized compensating",    "look_up"),
        (Http,   &[],                vec![pay(), Sees(PAID), Cancel], "captured compensating",        "look_up"),
        (Http,   &[BeforeCapture],   vec![pay(), Sees(HELD), Void, Sees(Status::Voided)], "voided compensating", "undo a"),
        (Http,   &[AfterCapture],    vec![pay(), Sees(PAID), Void, SeesRefunds(&[Succeeded])], "refunded compensating", "undo a"),
    ];
    for (kind, steps, before, state, next_call) in restarts {
        let mut story = Story::new(kind, steps).after(before.clone());
        assert_eq!((&*story.state(), &*story.restart()), (state, next_call), "after {before:?}");
    }
}
