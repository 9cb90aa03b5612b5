use std::time::Duration;

use payonce_core::*;

fn metadata(json: &str) -> Result<String, Invalid> {
    Metadata::parse(serde_json::from_str(json).unwrap()).map(|it| it.as_str().into())
}

#[test]
fn an_amount_is_a_positive_integer_that_javascript_reads_exactly() {
    assert_eq!(Amount::parse("1").map(Amount::get), Ok(1));
    assert_eq!(Amount::parse("9007199254740991").map(Amount::get), Ok((1 << 53) - 1));
    for (literal, why) in [
        ("0", "greater than zero"),
        ("-5", "greater than zero"),
        ("-99999999999999999999", "greater than zero"),
        ("9007199254740992", "at most"),
        ("99999999999999999999", "at most"),
        ("19.99", "JSON integer"),
        ("19900.0", "JSON integer"),
        ("1e3", "JSON integer"),
        ("\"19,900\"", "JSON integer"),
        ("-", "JSON integer"),
    ] {
        assert!(Amount::parse(literal).unwrap_err().0.contains(why), "{literal}");
    }
}

#[test]
fn a_currency_is_money_in_either_case() {
    assert_eq!(Currency::parse("krw").unwrap().as_str(), "KRW");
    for code in ["", "EU", "EUR ", "ZZZ", "XAU", "XXX"] {
        assert!(Currency::parse(code).is_err(), "{code}");
    }
}

#[test]
fn case_matters_in_an_order_id_unless_it_is_a_uuid() {
    let key = |id| OrderId::parse(id).unwrap().key();
    let uuid = "6f9619ff-8b86-4011-b42d-00c04fc964ff";
    let upper_case = uuid.to_uppercase();
    assert_eq!(key(uuid), key(&upper_case));
    assert_ne!(key("주문-A"), key("주문-a"));
    assert_ne!(key("6F9619FF8B864011B42D00C04FC964FF"), key("6f9619ff8b864011b42d00c04fc964ff"));
}

#[test]
fn an_order_id_has_nothing_invisible_around_it() {
    assert!(OrderId::parse(&"한".repeat(85)).is_ok());
    for id in ["", " a", "a\n", "a\u{a0}", "\u{feff}a", "a\0b", &"한".repeat(86)] {
        assert!(OrderId::parse(id).is_err(), "{id:?}");
    }
}

#[test]
fn metadata_with_one_meaning_has_one_spelling() {
    let spelled =
        metadata(r#"{ "b": [1.50, {"z": null, "y": "\u00e9"}], "a": 12345678901234567890 }"#);
    assert_eq!(spelled.unwrap(), r#"{"a":12345678901234567890,"b":[1.50,{"y":"é","z":null}]}"#);
}

#[test]
fn metadata_is_an_object_within_limits() {
    let nested = |depth| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    let sized = |bytes: usize| format!(r#"{{"a":"{}"}}"#, "x".repeat(bytes - 8));
    assert!(metadata(&nested(32)).is_ok() && metadata(&sized(16 * 1024)).is_ok());
    for json in ["[]", "1", r#"{"a":"\ud800"}"#, &nested(33), &sized(16 * 1024 + 1)] {
        assert!(metadata(json).is_err(), "{json}");
    }
}

#[test]
fn foreign_text_and_tokens_are_safe_to_log() {
    assert_eq!(Note::new("a\0b\nc").as_str(), "a b c");
    assert_eq!(Note::new("한".repeat(1100)).as_str(), "한".repeat(1000));
    assert_eq!(format!("{:?}", Token::parse("tok_secret").unwrap()), "Token(..)");
}

#[test]
fn back_off_doubles_to_its_limit_and_jitter_takes_off_at_most_half() {
    let seconds = Duration::from_secs;
    let policy = RetryPolicy {
        first_delay: seconds(1),
        max_delay: seconds(300),
        review_after: seconds(900),
    };
    for (failures, longest) in [(0, 1), (1, 1), (2, 2), (9, 256), (10, 300), (u32::MAX, 300)] {
        assert_eq!(policy.back_off(failures, 0), seconds(longest));
        assert!((seconds(longest) / 2..seconds(longest)).contains(&policy.back_off(failures, 255)));
    }
}

#[test]
fn json_is_compared_and_sent_byte_for_byte() {
    assert_ne!(Json::of(&1), Json::of(&1.0));
    assert_eq!(Json::of(&["é"]).as_ref(), r#"["é"]"#.as_bytes());
}

#[test]
fn a_time_keeps_its_milliseconds() {
    let text = "2027-01-02T03:04:05.670Z";
    assert_eq!(Time::from(text.parse::<jiff::Timestamp>().unwrap()).to_string(), text);
}
