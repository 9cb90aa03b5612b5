//! What requests say about a person, and how an answer must look once that is erased.

use std::sync::LazyLock;

use payonce_core::{Details, Metadata};

/// Every text that an erasure must remove has this in it.
pub const MARK: &str = "Lovelace";

/// What a request may say. The first is nothing, and none is a part of another.
pub static DETAILS: LazyLock<[Details; 4]> = LazyLock::new(|| {
    let metadata =
        |json| Metadata::parse(serde_json::from_str(json).expect("JSON")).expect("an object");
    [
        Details::default(),
        Details {
            metadata: metadata(r#"{"name":"Lovelace"}"#),
            description: Some("Books for Lovelace".into()),
            customer_id: Some("Lovelace-1".into()),
            reason: Some("Lovelace asked".into()),
        },
        Details { metadata: metadata(r#"{"to":"Lovelace"}"#), ..Details::default() },
        Details {
            customer_id: Some("Lovelace-2".into()),
            reason: Some("Lovelace moved".into()),
            ..Details::default()
        },
    ]
});

pub const RETURN_URL: &str = "https://shop/Lovelace";

/// Cuts the fields out of the text, so that every other byte has to stay as it is.
pub fn erased(json: &str) -> String {
    let mut json = json.to_owned();
    for Details { metadata, description, customer_id, reason } in &DETAILS[1..] {
        json = json.replace(&format!(r#","metadata":{}"#, metadata.as_str()), "");
        for (field, text, left) in [
            ("description", description, ""),
            ("customerId", customer_id, ""),
            ("cancelReason", reason, ""),
            ("reason", reason, r#","reason":null"#),
        ] {
            if let Some(text) = text {
                json = json.replace(&format!(r#","{field}":"{text}""#), left);
            }
        }
    }
    json
}
