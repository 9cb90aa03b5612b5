//! `stored.txt` is frozen. Between them its rows hold the names that databases in use contain.

use payonce_core::stored::{Stored, from_json, to_json};
use payonce_core::{Attempt, OrderTerms, Refund};

fn rewritten<T: Stored>(json: &str) -> String {
    to_json(&from_json::<T>(json).unwrap())
}

#[test]
fn what_was_stored_is_written_back_byte_for_byte() {
    for row in include_str!("stored.txt").lines() {
        let (kind, json) = row.split_once(' ').unwrap();
        let rewritten = match kind {
            "attempt" => rewritten::<Attempt>(json),
            "refund" => rewritten::<Refund>(json),
            _ => rewritten::<OrderTerms>(json),
        };
        assert_eq!(rewritten, json);
    }
}
