//! Erasing and pruning.

use payonce_core::RefundStatus::Succeeded;
use payonce_core::{Checkout, Input, Json, ReviewOutcome, Token};
use payonce_simulator::scenario::Kind::*;

use crate::details::{copies, events, pay_for, put_for, refund_for};
use crate::questions::Question::*;
use crate::story::{Move::*, *};

fn paid_by_ada() -> Story {
    Story::new(Http, &[]).after([pay_for("k", "Ada"), Sees(PAID)])
}

fn pay(key: &str, amount: i64) -> Move {
    Sends(Input::Checkout(Checkout { terms: stated(amount), ..click(key) }))
}

fn last_answer(story: &Story) -> Json {
    story.order.settled_reply(story.awaited).unwrap().answer.body
}

#[test]
fn only_an_order_at_rest_is_erased_or_pruned() {
    Story::new(Http, &[]).check([(Erase, "", "not_found"), (Prune, "", "kept")]);
    for mut story in [
        Story::new(Http, &[]).after([Pay("k")]),
        held(),
        paid(Http).after([Refund("r", 60)]),
        paid(Http).after([Cancel]),
        Story::new(Bare, &[]).after([Pay("k"), lost(), Wait(61), NOT_FOUND]),
        // It has ended, but the provider is still watched for a late charge.
        Story::new(Bare, &[]).after([Pay("k"), lost(), Wait(61), NOT_FOUND, OpenCase, Resolve(ReviewOutcome::NotCharged)]),
    ] {
        assert_eq!([story.play(Erase), story.play(Prune)], ["invalid_state", "kept"], "{}", story.state());
    }
}

#[test]
fn an_erased_order_stays_paid_and_replays_whatever_details_a_repeat_has() {
    let other_card = Checkout { token: Token::parse("other").unwrap(), ..click("k") };
    paid_by_ada().check([
        (pay_for("k", "Bob"),                "captured completed", "idempotency_key_reused"),
        (Erase,                              "captured completed", ""),
        (Ask(Timeline),                      "captured completed", "erase | -"),
        (pay_for("k", "Ada"),                "captured completed", "replay"),
        (pay_for("k", "Bob"),                "captured completed", "replay"),
        (Pay("k"),                           "captured completed", "replay"),
        (Ask(Answer),                        "captured completed", "200"),
        (pay("k", 120),                      "captured completed", "idempotency_key_reused"),
        (Sends(Input::Checkout(other_card)), "captured completed", "idempotency_key_reused"),
        (Pay("new"),                         "captured completed", "order_already_paid"),
        (Refund("r", 60),                    "captured completed", "refund 60"),
    ]);
}

#[test]
fn an_erased_refund_replays_unless_its_amount_differs() {
    let story = paid(Http);
    let refund = refund_for(&story, "Ada");
    story.after([refund.clone(), SeesRefunds(&[Succeeded])]).check([
        (Refund("r", 0),  "refunded completed", "idempotency_key_reused"),
        (Erase,           "refunded completed", ""),
        (refund,          "refunded completed", "replay"),
        (Refund("r", 0),  "refunded completed", "replay"),
        (Refund("r", 60), "refunded completed", "idempotency_key_reused"),
    ]);
}

#[test]
fn an_erasure_leaves_no_text_in_rows_answers_or_events() {
    let checkout = Checkout { return_url: Some("https://shop/Ada".into()), ..click("k") };
    let story = Story::new(Http, &[]).after([put_for("Ada"), Sends(Input::Checkout(checkout)), Sees(PAID)]);
    let (refund, cancel) = (refund_for(&story, "Ada"), Input::Cancel { reason: Some("Ada left".into()) });
    let story = story.after([refund.clone(), SeesRefunds(&[Succeeded]), Sends(cancel)]);
    assert_eq!(copies(&story, "Ada"), 7);

    let mut story = story.after([Erase]);
    assert_eq!((copies(&story, "Ada"), events(&story).len()), (0, 4));
    assert!(!format!("{:?} {:?}", story.order, events(&story)).contains("Ada"));
    for request in [pay_for("k", "Ada"), refund, Cancel] {
        story.play(request);
        assert!(!last_answer(&story).as_str().contains("Ada"));
    }
}

#[test]
fn details_that_come_after_an_erasure_do_not_bring_the_erased_ones_back() {
    let story = Story::new(Http, &[]).after([pay_for("k", "Ada"), refused(), Erase, pay_for("l", "Ada"), Sees(PAID)]);
    let shown = Vec::from_iter(events(&story).iter().map(|event| event["data"]["description"].is_string()));
    assert_eq!(shown, [false, true]);
    assert_eq!(copies(&story.after([Erase]), "Ada"), 0);
}

#[test]
fn a_pruned_paid_order_is_refused_for_ever() {
    let mut story = Story::new(Http, &[]).after([Put(100), NewSecret, BrowserPays("b"), refused(), Pay("k"), Sees(PAID)]);
    story.check([
        (Prune,              "", "pruned"),
        (Pay("k"),           "", "order_already_paid"),
        (Pay("new"),         "", "order_already_paid"),
        (BrowserPays("b"),   "", "order_already_paid"),
        (BrowserPays("new"), "", "order_already_paid"),
        (pay("new", 120),    "", "order_mismatch"),
        (Put(100),           "", "order_already_paid"),
        (Cancel,             "", "pruned"),
        (Erase,              "", "pruned"),
        (Prune,              "", "kept"),
    ]);
}

#[test]
fn a_pruned_cancelled_order_is_refused_for_ever() {
    for story in [Story::new(Http, &[]).after([Cancel]), paid(Http).after([Cancel, SeesRefunds(&[Succeeded])])] {
        story.after([Prune]).check([
            (Pay("k"),        "", "order_cancelled"),
            (pay("new", 120), "", "order_cancelled"),
            (Put(100),        "", "order_cancelled"),
            (Cancel,          "", "pruned"),
        ]);
    }
}

#[test]
fn a_pruned_unpaid_order_is_paid_only_under_a_new_key_and_goes_on_counting() {
    let mut story = Story::new(Http, &[]).after([Put(100), NewSecret, Pay("k"), refused()]);
    story.check([
        (Prune,              "",                          "pruned"),
        (Erase,              "",                          "pruned"),
        (Pay("k"),           "",                          "key pruned"),
        (BrowserPays("new"), "",                          "forbidden"),
        (Pay("new"),         "authorizing order_created", "charge"),
        (Sees(PAID),         "captured completed",        "payment.completed"),
    ]);
    assert_eq!((story.order.version, &events(&story)[0]["sequence"]), (6, &2.into()));
    story.check([(Prune, "", "pruned"), (Pay("k"), "", "order_already_paid")]);
}

#[test]
fn a_pruned_unpaid_order_can_be_cancelled() {
    Story::new(Http, &[]).after([Pay("k"), refused(), Prune]).check([
        (Cancel,     "", "order.cancelled"),
        (Pay("new"), "", "order_cancelled"),
    ]);
}

#[test]
fn a_copy_from_before_a_prune_can_commit_nothing() {
    let mut story = Story::new(Http, &[]);
    let blank = story.order.clone();
    story = story.after([Pay("k"), refused()]);
    let declined = story.order.clone();
    story = story.after([Pay("l"), Sees(PAID), Prune]);
    for copy in [blank, declined] {
        story.order = copy;
        assert_eq!(story.play(Pay("new")), "version pruned");
    }
}
