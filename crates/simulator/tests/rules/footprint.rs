//! The cache is bounded by this estimate, so it may miss nothing that a caller can make large.

use payonce_core::*;
use payonce_simulator::scenario::Kind::Http;

use crate::story::{Move::*, *};

#[test]
fn every_copy_of_a_long_text_is_counted() {
    const LONG: usize = 16_000;
    let text = "x".repeat(LONG);
    let metadata = format!(r#"{{"a":"{text}"}}"#);
    let metadata = Metadata::parse(serde_json::from_str(&metadata).unwrap()).unwrap();
    let terms = StatedTerms {
        metadata: Some(metadata.clone()),
        description: Some(text.as_str().into()),
        ..stated(100)
    };
    let put = Input::SetTerms(terms.resolve(None).unwrap());
    let checkout = Input::Checkout(Checkout { return_url: Some(text.into()), ..click("k") });
    let story = Story::new(Http, &[]).after([Sends(put), Sends(checkout), Sees(PAID)]);
    // The terms' two texts are in the order and in the attempt; the URL is there once.
    assert_eq!(story.order.footprint() / LONG, 5);

    let payment = story.payment().id;
    let refund = RefundRequest { payment, key: key("r"), amount: None, reason: None, metadata };
    let story =
        story.after([Sends(Input::Refund(refund)), SeesRefunds(&[RefundStatus::Succeeded])]);
    assert_eq!(story.order.footprint() / LONG, 6);
}
