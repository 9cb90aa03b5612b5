//! When a request is answered, and with what.

use payonce_core::StepPhase::*;
use payonce_core::RefundStatus::*;
use payonce_core::{
    Awaited, CaptureMode, Checkout, Input, Json, Metadata, ProviderStatus as Status, StatedTerms,
};
use payonce_simulator::scenario::Kind::*;
use serde_json::json;

use crate::questions::{Question::*, value};
use crate::story::{Move::*, *};

#[test]
fn a_void_and_a_cancel_are_answered_once_all_is_undone() {
    for (request, follows) in [(Void, "void"), (Cancel, "void, order.cancelled")] {
        held().check([
            (request.clone(), "authorized compensating", follows),
            (Ask(Answer),     "authorized compensating", "waits"),
            (Sees(VOIDED),    "voided compensated",      "payment.compensated"),
            (request,         "voided compensated",      ""),
            (Ask(Answer),     "voided compensated",      "200"),
        ]);
    }
}

#[test]
fn a_checkout_is_answered_when_the_buyer_must_act_and_when_it_is_over() {
    Story::new(Http, &[]).after([Pay("k")]).check([
        (Ask(Answer),  "authorizing order_created",     "waits"),
        (challenge(),  "requires_action order_created", "payment.action_required"),
        (Ask(Answer),  "requires_action order_created", "202"),
        (Wait(40),     "requires_action order_created", "void"),
        (Ask(Answer),  "requires_action order_created", "waits"),
        (Sees(VOIDED), "voided compensated",            "payment.compensated"),
        (Ask(Answer),  "voided compensated",            "402 payment_failed"),
    ]);
}

#[test]
fn a_refused_manual_capture_keeps_the_hold_and_may_be_tried_twenty_times() {
    let mut story = held();
    for number in 0..20 {
        story.check([
            (Capture(number.to_string().leak(), 60), "authorized inventory_reserved", "capture 60"),
            (refused(),                              "authorized inventory_reserved", "look_up"),
            (Sees(HELD),                             "authorized inventory_reserved", ""),
            (Ask(Answer),                            "authorized inventory_reserved", "402 capture_failed"),
        ]);
    }
    story.check([(Capture("more", 60), "authorized inventory_reserved", "invalid_state")]);
}

#[test]
fn a_capture_may_name_the_whole_hold() {
    held().check([
        (Capture("c", 100), "authorized inventory_reserved", "capture 100"),
        (Capture("d", 100), "authorized inventory_reserved", "invalid_state"),
        (Sees(PAID),        "captured completed",            "payment.completed"),
        (Ask(Answer),       "captured completed",            "200"),
    ]);
}

#[test]
fn an_interim_answer_says_what_to_poll() {
    let story = paid(Http).after([Refund("r", 60)]);
    let (payment, refund) = (story.payment().id, story.payment().tender.refunds[0].id);
    for (awaited, path, status) in [
        (Awaited::Checkout(payment),  format!("/payments/{payment}"), "CAPTURED"),
        (Awaited::Refund(payment, 0), format!("/refunds/{refund}"),   "PENDING"),
        (Awaited::Cancellation,       "/orders/order".into(),         "PAID"),
    ] {
        let reply = story.order.interim_reply(awaited);
        assert_eq!((reply.answer.status, reply.location), (202, Some(path)));
        assert_eq!(value(&reply.answer.body)["status"], status);
    }
}

#[test]
fn a_payment_shows_its_money_and_the_terms_that_were_given() {
    let metadata = Metadata::parse(serde_json::from_str(r#"{"a":1}"#).unwrap()).ok();
    let terms = StatedTerms { capture: Some(CaptureMode::Manual), metadata, ..stated(100) };
    let story = Story::new(Http, &[AfterCapture]).after([
        Wait(1), Sends(Input::Checkout(Checkout { terms, ..click("k") })), Sees(HELD), Capture("c", 60),
        Sees(Status::Captured { amount: 60 }), DONE,
    ]);
    assert_eq!(value(&Json::of(&story.payment().view())), json!({
        "paymentId": story.payment().id, "orderId": "order", "status": "CAPTURED", "sagaState": "COMPLETED",
        "amount": 100, "currency": "EUR", "capturedAmount": 60, "refundedAmount": 0, "disputedAmount": 0,
        "provider": "main", "pgPaymentId": "pg", "failure": null, "nextAction": null,
        "capture": "manual", "metadata": {"a": 1}, "createdAt": "1970-01-01T00:00:01.000Z",
    }));
    let story = paid(Http).after([Refund("r", 60), SeesRefunds(&[Succeeded])]);
    assert_eq!(value(&Json::of(&story.order.view()))["payments"][0]["refundedAmount"], 60);
}
