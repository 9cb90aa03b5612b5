//! What a request says about a person is stored once, however many rows show it.

use payonce_core::RefundStatus::Succeeded;
use payonce_core::{Checkout, Input, Json, Metadata, RefundRequest, StatedTerms};
use payonce_simulator::scenario::Kind::*;

use crate::questions::value;
use crate::story::{Move::*, *};

pub fn terms_for(name: &str) -> StatedTerms {
    StatedTerms {
        metadata: Some(metadata(name)),
        description: Some(format!("for {name}").into()),
        customer_id: Some(format!("id of {name}").into()),
        ..stated(100)
    }
}

pub fn put_for(name: &str) -> Move {
    Sends(Input::SetTerms(terms_for(name).resolve(None).unwrap()))
}

pub fn pay_for(key: &str, name: &str) -> Move {
    Sends(Input::Checkout(Checkout { terms: terms_for(name), ..click(key) }))
}

pub fn refund_for(story: &Story, name: &str) -> Move {
    let (payment, reason) = (story.payment().id, Some(format!("{name} asked").into()));
    Sends(Input::Refund(RefundRequest { payment, key: key("r"), amount: None, reason, metadata: metadata(name) }))
}

pub fn events(story: &Story) -> Vec<serde_json::Value> {
    story.store.events(&story.order.id).iter().map(value).collect()
}

pub fn copies(story: &Story, text: &str) -> usize {
    story.store.copies_of(text, &story.order.id)
}

fn metadata(name: &str) -> Metadata {
    Metadata::parse(serde_json::from_str(&format!(r#"{{"name":"{name}"}}"#)).unwrap()).unwrap()
}

#[test]
fn terms_attempts_answers_and_events_share_one_copy() {
    for moves in [
        [put_for("Ada"),      Pay("k"),  refused(),           Pay("l")],
        [pay_for("k", "Ada"), refused(), put_for("Ada"),      Pay("l")],
        [pay_for("k", "Ada"), refused(), pay_for("l", "Ada"), put_for("Ada")],
    ] {
        let story = Story::new(Http, &[]).after(moves).after([Sees(PAID), Cancel]);
        assert_eq!(copies(&story, "for Ada"), 1);
        let shown = Vec::from_iter(events(&story).iter().map(|event| event["data"]["description"].clone()));
        assert_eq!(shown, ["for Ada"; 3]);
    }
}

#[test]
fn each_attempt_and_event_keeps_the_details_that_it_had() {
    let story = Story::new(Http, &[]).after([put_for("Ada"), Pay("k"), refused(), put_for("Bob"), Pay("l"), Sees(PAID)]);
    assert_eq!((copies(&story, "for Ada"), copies(&story, "for Bob")), (1, 1));
    let order = value(&Json::of(&story.order.view()));
    let events = events(&story);
    for (place, id) in ["id of Ada", "id of Bob"].into_iter().enumerate() {
        assert_eq!(order["payments"][place]["customerId"], id);
        assert_eq!(events[place]["data"]["customerId"], id);
    }
}

#[test]
fn a_refund_and_a_cancel_have_details_of_their_own() {
    let story = Story::new(Http, &[]).after([pay_for("k", "Ada"), Sees(PAID)]);
    let (refund, cancel) = (refund_for(&story, "Bob"), Input::Cancel { reason: Some("Cy left".into()) });
    let story = story.after([refund, SeesRefunds(&[Succeeded]), Sends(cancel)]);
    assert_eq!((copies(&story, "Bob asked"), copies(&story, "Cy left")), (1, 1));
    let [_, refund, order, ..] = &events(&story)[..] else { panic!("an event is missing") };
    assert_eq!([&refund["data"]["reason"], &refund["data"]["metadata"]["name"]], ["Bob asked", "Bob"]);
    assert_eq!([&order["data"]["cancelReason"], &order["data"]["metadata"]["name"]], ["Cy left", "Ada"]);
}

#[test]
fn a_request_without_details_stores_none() {
    let story = Story::new(Http, &[]).after([Pay("k")]);
    assert_eq!((&story.change.as_ref().unwrap().details, story.payment().details_version), (&None, None));
}
