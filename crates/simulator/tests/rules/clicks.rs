//! Who may pay an order, on which terms, and which clicks are the same.

use payonce_core::*;
use payonce_simulator::scenario::Kind::*;

use crate::story::{Move::*, *};

fn declined() -> Move {
    Sees(ProviderStatus::Declined(no()))
}

#[test]
fn a_key_is_bound_to_its_card_provider_and_return_url() {
    let with = |edit: fn(&mut Checkout)| {
        let mut click = click("k");
        edit(&mut click);
        Sends(Input::Checkout(click))
    };
    paid(Http).check([
        (with(|it| it.token = Token::parse("other").unwrap()),       "captured completed", "idempotency_key_reused"),
        (with(|it| it.provider = Some("other".into())),              "captured completed", "idempotency_key_reused"),
        (with(|it| it.return_url = Some("https://shop".into())),     "captured completed", "idempotency_key_reused"),
        (with(|it| it.terms.amount = None),                          "captured completed", "idempotency_key_reused"),
        (with(|it| it.provider = Some("main".into())),               "captured completed", "replay"),
        (with(|it| it.terms.capture = Some(CaptureMode::Automatic)), "captured completed", "replay"),
    ]);
}

#[test]
fn terms_bind_every_checkout_and_change_only_while_the_order_is_open() {
    Story::new(Http, &[]).check([
        (Put(120),  "",                          ""),
        (Pay("k"),  "",                          "order_mismatch"),
        (Put(100),  "",                          ""),
        (Pay("k"),  "authorizing order_created", "charge"),
        (Put(100),  "authorizing order_created", ""),
        (Put(120),  "authorizing order_created", "order_mismatch"),
    ]);
}

#[test]
fn a_mismatch_names_its_field() {
    let agreed = stated(100).resolve(None).unwrap();
    let none = StatedTerms::default;
    let metadata = Metadata::parse(serde_json::from_str(r#"{"a":1}"#).unwrap()).ok();
    for (terms, field) in [
        (stated(101),                                                    "amount"),
        (StatedTerms { currency: Currency::parse("USD").ok(), ..none() }, "currency"),
        (StatedTerms { capture: Some(CaptureMode::Manual), ..none() },   "capture"),
        (StatedTerms { metadata, ..none() },                             "metadata"),
        (StatedTerms { description: Some("tea".into()), ..none() },      "description"),
        (StatedTerms { customer_id: Some("c".into()), ..none() },        "customerId"),
        (StatedTerms { off_session: Some(true), ..none() },              "offSession"),
    ] {
        assert_eq!(terms.resolve(Some(&agreed)), Err(Rejection::OrderMismatch(field)));
    }
    assert_eq!(none().resolve(Some(&agreed)), Ok(agreed));
    assert_eq!(none().resolve(None).unwrap_err().to_string(), "amount is required");
}

#[test]
fn a_client_secret_acts_only_under_its_terms_and_voids_only_a_challenge() {
    Story::new(Http, &[]).after([Put(1), NewSecret, Put(100)]).check([
        (BrowserPays("k"), "",                              "forbidden"),
        (NewSecret,        "",                              ""),
        (Put(100),         "",                              ""),
        (BrowserPays("k"), "authorizing order_created",     "charge"),
        (BrowserPays("k"), "authorizing order_created",     "replay"),
        (Pay("k"),         "authorizing order_created",     "order_in_progress"),
        (BrowserVoids,     "authorizing order_created",     "forbidden"),
        (challenge(),      "requires_action order_created", "payment.action_required"),
        (BrowserVoids,     "requires_action compensating",  "void"),
        (Sees(VOIDED),     "voided compensated",            "payment.compensated"),
        (BrowserVoids,     "voided compensated",            ""),
        (Put(120),         "voided compensated",            ""),
        (BrowserVoids,     "voided compensated",            "forbidden"),
    ]);
}

#[test]
fn a_client_secret_has_ten_attempts_and_an_order_a_hundred() {
    let mut story = Story::new(Http, &[]).after([Put(100), NewSecret]);
    let mut keys = (0..).map(|number| &*number.to_string().leak());
    let mut tries_until_refused = |story: &mut Story, pay: fn(&'static str) -> Move| {
        (0..200).find_map(|tries| match &*story.play(pay(keys.next()?)) {
            "charge" => {
                story.play(declined());
                None
            }
            refusal => Some(format!("{tries}, then {refusal}")),
        })
    };
    assert_eq!(tries_until_refused(&mut story, BrowserPays).unwrap(), "10, then forbidden");
    story.play(NewSecret);
    assert_eq!(tries_until_refused(&mut story, BrowserPays).unwrap(), "10, then forbidden");
    assert_eq!(tries_until_refused(&mut story, Pay).unwrap(), "80, then invalid_state");
}

#[test]
fn an_old_copy_of_an_order_says_only_what_cannot_change() {
    let other_card = Checkout { token: Token::parse("other").unwrap(), ..click("k") };
    let caller = Caller::Browser { secret: uuid::Uuid::max(), revision: uuid::Uuid::max() };
    let newer_secret = Checkout { caller, ..click("k2") };
    for (then, click, if_recent, if_old) in [
        (vec![],           click("k"),   "repeat",                 "repeat"),
        (vec![],           other_card,   "idempotency_key_reused", "idempotency_key_reused"),
        (vec![],           click("k2"),  "order_in_progress",      ""),
        (vec![],           newer_secret, "",                       ""),
        (vec![declined()], click("k2"),  "",                       ""),
        (vec![Sees(PAID)], click("k2"),  "order_already_paid",     ""),
        (vec![Cancel],     click("k2"),  "order_cancelled",        "order_cancelled"),
    ] {
        let story = Story::new(Http, &[]).after([Pay("k")]).after(then);
        let known = [true, false].map(|is_recent| match story.order.recognize(&click, is_recent) {
            Recognition::Repeat(_) => "repeat",
            Recognition::Rejected(rejection) => rejection.code(),
            Recognition::Nothing => "",
        });
        assert_eq!(known, [if_recent, if_old], "{click:?}");
    }
}

#[test]
fn the_providers_order_id_is_renewed_after_a_failure_or_new_terms() {
    let mut story = Story::new(Toss, &[]);
    assert_eq!((story.order.exists(), story.order.provider_order_id()), (false, None));
    let mut ids = Vec::new();
    for (what, is_new) in [
        (Pay("k1"), true), (declined(), true), (Put(120), true), (Put(100), true), (Put(100), false),
        (Pay("k2"), false), (declined(), true), (Pay("k3"), false), (Sees(PAID), false),
    ] {
        story.play(what.clone());
        let id = story.order.provider_order_id().unwrap();
        assert!(story.order.exists());
        assert!(if is_new { !ids.contains(&id) } else { ids.last() == Some(&id) }, "{what:?}");
        ids.push(id);
    }
}

#[test]
fn another_price_is_never_told_to_follow_the_payment_that_holds_the_order() {
    let dearer = || Sends(Input::Checkout(Checkout { terms: stated(990), ..click("k2") }));
    let in_dollars = || {
        let terms = StatedTerms { currency: Currency::parse("USD").ok(), ..stated(100) };
        Sends(Input::Checkout(Checkout { terms, ..click("k2") }))
    };
    Story::new(Http, &[]).after([Pay("k")]).check([
        (dearer(),     "authorizing order_created", "order_mismatch"),
        (Put(990),     "authorizing order_created", "order_mismatch"),
        (Sees(PAID),   "captured completed",        "payment.completed"),
        (dearer(),     "captured completed",        "order_mismatch"),
        (in_dollars(), "captured completed",        "order_mismatch"),
        (Hold("k2"),   "captured completed",        "order_already_paid"),
        (Put(990),     "captured completed",        "order_mismatch"),
        (Put(100),     "captured completed",        ""),
        (Pay("k"),     "captured completed",        "replay"),
        (Cancel,       "captured compensating",     "refund 100, order.cancelled"),
        (dearer(),     "captured compensating",     "order_cancelled"),
    ]);
}
