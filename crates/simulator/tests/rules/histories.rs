//! The quick set of simulated histories.

use payonce_simulator::{Reach, run};

const MUST_REACH: [(&str, &str); 16] = [
    ("status", "AUTHORIZING UNKNOWN REQUIRES_ACTION AUTHORIZED CAPTURED VOIDED REFUNDED FAILED"),
    ("saga", "STARTED ORDER_CREATED PAYMENT_AUTHORIZED INVENTORY_RESERVED COMPLETED FAILED"),
    ("saga", "COMPENSATING COMPENSATED"),
    (
        "review",
        "payment_unknown compensation_failed refund_unresolved saga_stalled late_charge configuration_missing",
    ),
    ("resolution", "charged captured not_charged refunded_externally not_refunded undone"),
    (
        "event",
        "action_required authorized completed failed compensated refund_succeeded refund_failed order_cancelled",
    ),
    ("event", "reversed dispute_opened dispute_closed"),
    ("outside", "capture refund dispute reversal"),
    ("review", "provider_disagrees"),
    ("resolution", "accept_provider acknowledged"),
    ("movement", "CAPTURE CAPTURE_REVERSAL REFUND REFUND_REVERSAL DISPUTE DISPUTE_REVERSAL"),
    ("call", "prepare authorize look_up capture void refund"),
    (
        "commit",
        "checkout set_terms capture void refund cancel due prompt provider_result step_result step_event retry resolve erase",
    ),
    ("prune", "open paid cancelled lost skipped"),
    ("replay", "erased"),
    ("refusal", "erased pruned"),
];

#[test]
fn the_quick_set_keeps_every_promise_and_reaches_everything() {
    let mut reach = Reach::default();
    for seed in 0..4000 {
        run(seed, &mut reach, None).unwrap_or_else(|broken| panic!("{broken}"));
    }
    let faults =
        ["slow refusal", "step retired", "key changed", "not admitted"].map(|it| ("fault", it));
    let replies =
        ["from memory", "paid, and read again", "202", "unavailable"].map(|it| ("reply", it));
    let guards = ["version taken", "key taken", "version pruned", "key pruned"]
        .map(|it| ("commit lost", it));
    for (group, name) in faults.into_iter().chain(replies).chain(guards) {
        assert!(reach.of(group, name) > 0, "no history reached {group}: {name}\n{reach}");
    }
    for (group, names) in MUST_REACH {
        for name in names.split(' ') {
            assert!(reach.of(group, name) > 0, "no history reached {group}: {name}\n{reach}");
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    let trace = |seed| {
        let mut trace = String::new();
        run(seed, &mut Reach::default(), Some(&mut trace)).unwrap();
        trace
    };
    for seed in 0..20 {
        assert_eq!(trace(seed), trace(seed));
        assert_ne!(trace(seed), trace(seed + 1));
    }
}
