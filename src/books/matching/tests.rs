use super::*;
use crate::books::mismatch::Mismatch;

const LISTED_AT: i64 = 1000;

/// `c100` is a capture, `x40` its reversal, `r30#1` refund 1, `v30#1` its reversal, `d50` a dispute
/// and `w50` its reversal. Ours may end in `?` for in flight or `!` for newer than the list, and
/// either in `@5` for its time.
fn movement(word: &str) -> Ours {
    let (word, second) = word.split_once('@').unwrap_or((word, "1"));
    let at = match word.chars().last() {
        Some('?') => None,
        Some('!') => Some(LISTED_AT + 1),
        _ => second.parse().ok(),
    };
    let (kind, rest) = word.trim_end_matches(['?', '!']).split_at(1);
    let (amount, id) = rest.split_once('#').unwrap_or((rest, ""));
    Ours {
        kind: [Capture, CaptureReversal, Refund, RefundReversal, Dispute, DisputeReversal]
            ["cxrvdw".find(kind).unwrap()],
        dispute_id: None,
        refund_id: id.parse().ok().map(Uuid::from_u128),
        amount: amount.parse().unwrap(),
        currency: "KRW".into(),
        at: at.map(|second| Timestamp::from_second(second).unwrap()),
    }
}

/// `f30#1` is a refund that the provider knows to have failed.
fn listed(word: &str) -> Theirs {
    let Ours { kind, refund_id, amount, currency, at, .. } = movement(&word.replace('f', "r"));
    let kind = if word.starts_with('f') { Listed::FailedRefund } else { Listed::Moved(kind) };
    Theirs { kind, refund_id, amount, currency, ..Theirs::unreadable(String::new(), at.unwrap()) }
}

#[test]
fn histories_differ_only_where_the_money_does() {
    for (ours, theirs, expected) in [
        ("c100 r30#1 r20#2", "c100 r20#2 r30#1", ""),
        ("c100 r30#1 r30#2 r20#3", "c100 r20 r30 r30", ""),
        ("c100 r30#1 r30#2", "c100 r30", "missing_there"),
        ("c100 r30#1", "c100 r30 r30", "missing_here"),
        ("c100 r30#1", "c100 r30#1 r30#1", "missing_here"),
        ("c100 r30#1", "c100 r31", "amount_differs"),
        ("c100 r30#1 r20#2", "c100 r20#1 r30#2", "amount_differs amount_differs"),
        ("c100 r30#1", "c100 r31#9", "missing_there missing_here"),
        ("c100 r30#1", "c100 r30#9", ""), // refunded by hand, and declared so
        ("c100", "c99", "amount_differs"),
        ("c100", "c99 c100", "charged_twice"),
        ("", "c100 c100", "missing_here charged_twice"),
        ("c100?", "", ""),
        ("c100?", "c60", "amount_differs"),
        ("c100 r30#1?", "c100 r31#1", "amount_differs"),
        ("c100?", "c100 c100", "charged_twice"),
        ("c100!", "", ""),
        ("c100 r30#1?", "c100 r30", ""),
        ("c100 r30#1?", "c100 r31", "missing_here"),
        ("c100 r30#1 r30#2?", "c100 r30#2", "missing_there"),
        ("c100 r30#1 v30#1", "c100", ""),
        ("c100 r30#1 v30#1", "c100 r30#1", ""),
        ("c100 r30#1 v30#1", "c100 r30#9", "missing_here"),
        ("c100 r30#1 v30#1@5", "c100 r30", ""),
        ("c100 r30#1 v30#1@5", "c100 r30@6", "missing_here"), // refunded again by hand
        ("c100 r30#1 v30#1@5", "c100 r30 r30@6", "missing_here"),
        ("c100 r30#1 v30#1@5 r30#2@7", "c100 r30 r30@6", ""),
        ("c100 r30#1 v30#1@5", "c100 v30#1@4", ""),
        ("c100 r30#1", "c100 v30#1@4", "missing_there"),
        ("c100 r30#1", "c100 f30#1", "missing_there"),
        ("c100", "c100 f30#1", ""),
        ("c100 r30#1!", "c100 r30#9", ""),   // booked by this run
        ("c100 r100#1", "c100 r30 r70", ""), // one declared for two
        ("c100 r30#1 r20#2", "c100 r50", ""),
        ("c100 r30#1 r20#2!", "c100 r50", ""),
        ("c100 r100#1", "c100 r30 r60", "amount_differs missing_here"),
        ("c100", "c50 c50", "amount_differs charged_twice"),
        ("c100 x100", "", ""),
        ("c100 x40", "c60", ""),
        ("c100 x100", "c100", "missing_there"),
        ("c100", "c100 d100", "missing_here"),
        ("c100 d100", "c100 d100 w100", "missing_here"),
        ("c100 d100 w100", "c100 d100 w100", ""),
        ("c100 d100 w100 d60", "c100 d60", ""),
        ("c100 d100", "c100 d99", "amount_differs"),
    ] {
        let moved: Vec<_> = ours.split_whitespace().map(movement).collect();
        let list: Vec<_> = theirs.split_whitespace().map(listed).collect();
        let matches = match_up(&moved, &list, Timestamp::from_second(LISTED_AT).unwrap());
        let found = Mismatch::all_in(&matches, false);
        let found: Vec<_> = found.iter().map(Mismatch::name).collect();
        assert_eq!(found.join(" "), expected, "{ours} against {theirs}");
    }
}

#[test]
fn a_transaction_gives_its_fee_to_one_refund() {
    // Each transaction's fee is its place in the list.
    for (ours, theirs, expected) in [
        ("r30#1 r30#2", "r30#1", "1:0"),
        ("r30#1 r30#2", "r30#2", "2:0"),
        ("r30#1 r30#2", "r30", "1:0"),
        ("r30#1 r30#2", "r30 r30", "1:0 2:1"),
        ("r30#1 r30#2", "r30#1 r30#9", "1:0 2:1"),
        ("r30#1@9", "r30 r30@8", "1:1"),
        ("r30#1", "r31", ""),
        ("r100#1", "r30 r30 r40", "1:3"),
        ("r30#1 r20#2", "d5 r50", "1:1 2:0"),
    ] {
        let fee = |amount| Some(Fee { amount, other_currency: None });
        let with_fee = |(word, place)| Theirs { fee: fee(place), ..listed(word) };
        let moved: Vec<_> = ours.split(' ').map(movement).collect();
        let list: Vec<_> = theirs.split(' ').zip(0..).map(with_fee).collect();
        let matches = match_up(&moved, &list, Timestamp::MAX);
        let fee_of = |ours: &Ours| {
            let fee = matches.iter().find_map(|it| it.fee_of(ours))?;
            Some(format!("{}:{}", ours.refund_id?.as_u128(), fee.amount))
        };
        let found: Vec<_> = moved.iter().filter_map(fee_of).collect();
        assert_eq!(found.join(" "), expected, "{ours} against {theirs}");
    }
}
