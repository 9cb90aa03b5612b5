//! A new API key may be a rotation, or another account's.

use payonce_core::RefundStatus::*;
use payonce_core::{ReviewOutcome, ProviderStatus as Status};
use payonce_simulator::scenario::Kind::*;
use payonce_simulator::scenario::{NEW_KEY, OLD_KEY};

use crate::questions::Question::*;
use crate::story::{Move::*, *};

#[test]
fn another_keys_not_found_never_frees_the_order() {
    for kind in [Toss, Http] {
        Story::new(kind, &[]).after([Pay("k"), Keys(&[NEW_KEY])]).check([
            (lost(),     "unknown order_created", "look_up"),
            (NOT_FOUND,  "unknown order_created", ""),
            (Wait(50),   "unknown order_created", "look_up"),
            (NOT_FOUND,  "unknown order_created", ""),
            (Wait(5),    "unknown order_created", "look_up"),
            (Sees(PAID), "captured completed",    "payment.completed"),
        ]);
    }
}

#[test]
fn while_the_old_key_is_listed_it_shuts_out_what_it_sent() {
    Story::new(Http, &[]).after([Pay("k"), Keys(&[NEW_KEY, OLD_KEY]), Wait(10)]).check([
        (Ask(Key),     "authorizing order_created", "new"),
        (NOT_FOUND,    "unknown order_created",     ""),
        (Wait(1),      "unknown order_created",     "look_up"),
        (Ask(Key),     "unknown order_created",     "old"),
        (NOT_FOUND,    "unknown order_created",     "void"),
        (Ask(Key),     "unknown order_created",     "old"),
        (Sees(VOIDED), "failed failed",             "payment.failed"),
    ]);
}

#[test]
fn a_new_key_voids_only_what_it_has_been_shown() {
    held().after([Keys(&[NEW_KEY])]).check([
        (Void,       "authorized compensating",                    "look_up"),
        (NOT_FOUND,  "authorized compensating provider_disagrees", ""),
        (OpenCase,   "authorized compensating provider_disagrees", ""),
        (Resolve(payonce_core::ReviewOutcome::AcceptProvider), "authorized compensating provider_disagrees", "invalid_state"),
        (Wait(1),    "authorized compensating provider_disagrees", "look_up"),
        (Sees(HELD), "authorized compensating",                    "void"),
    ]);
    Story::new(Http, &[]).after([Pay("k"), challenge(), Keys(&[NEW_KEY])]).check([
        (Wait(40),                "requires_action order_created", "look_up"),
        (Sees(Status::Pending),   "requires_action order_created", "void"),
    ]);
}

#[test]
fn a_refund_is_resent_under_a_key_that_the_provider_deduplicates() {
    for (kind, keys, resend, key) in [
        (Http, &[NEW_KEY][..],      "refund 60", "new"),
        (Toss, &[NEW_KEY, OLD_KEY], "refund 60", "old"),
        (Toss, &[NEW_KEY],          "",          "new"),
    ] {
        paid(kind).after([Refund("r", 60), Keys(keys), lost()]).check([
            (Sees(PAID),                "captured completed", resend),
            (Ask(Key),                  "captured completed", key),
            (SeesRefunds(&[Succeeded]), "captured completed", "refund.succeeded"),
        ]);
    }
}

#[test]
fn a_refund_goes_under_the_trusted_key_until_the_new_one_is_shown_the_payment() {
    paid(Http).after([Keys(&[NEW_KEY, OLD_KEY]), Refund("r", 60)]).check([
        (Ask(Key),   "captured completed", "old"),
        (down(),     "captured completed", "look_up"),
        (Sees(PAID), "captured completed", "refund 60"),
        (Ask(Key),   "captured completed", "new"),
    ]);
}

#[test]
fn a_webhook_about_a_payment_that_was_given_up_is_checked_with_the_trusted_key() {
    let given_up = [Pay("k"), Wait(60), OpenCase, Resolve(ReviewOutcome::NotCharged), Wait(2 * DAY), NOT_FOUND];
    Story::new(Bare, &[]).after(given_up).after([Keys(&[NEW_KEY, OLD_KEY]), Webhook, NOT_FOUND]).check([
        (Wait(1),    "failed failed",               "look_up"),
        (Ask(Key),   "failed failed",               "old"),
        (Sees(PAID), "captured failed late_charge", "refund 100"),
    ]);
}
