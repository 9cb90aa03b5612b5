//! The waits that someone would notice.

use payonce_core::{ProviderStatus as Status, Time};
use payonce_simulator::scenario::Kind::*;

use crate::questions::Question::*;
use crate::story::{Move::*, *};

#[test]
fn the_next_look_up_comes_no_later_than_the_next_moment_that_matters() {
    let lapses = Sees(Status::Held { expires_at: Some(Time(25_000)) });
    for (moves, next) in [
        // The call's timeout, the buyer's time, and the hold's end.
        (vec![Pay("k"), lost(), Wait(1), Wait(2), Wait(4)],                       "3s"),
        (vec![Pay("k"), challenge(), Wait(1), Wait(1), Wait(2), Wait(35)],        "1s"),
        (vec![Hold("k"), lapses],                                                 "25s"),
        // A hold rests, unless something is to be done about it.
        (vec![Hold("k"), Sees(HELD)],                                             "60s"),
        (vec![Hold("k"), Sees(HELD), Void, lost()],                               "1s"),
        (vec![Hold("k"), Sees(HELD), Capture("c", 1), lost()],                    "1s"),
        (vec![Hold("k"), Sees(HELD), Webhook],                                    "1s"),
    ] {
        assert_eq!(Story::new(Http, &[]).after(moves.clone()).answer(NextDue), next, "after {moves:?}");
    }
}

#[test]
fn a_webhook_prompts_a_look_up_at_once_unless_an_answer_is_on_its_way() {
    Story::new(Http, &[]).check([
        (Pay("k"),    "authorizing order_created",     "charge"),
        (Webhook,     "authorizing order_created",     ""),
        (challenge(), "requires_action order_created", "payment.action_required"),
        (Webhook,     "requires_action order_created", "look_up"),
    ]);
}

#[test]
fn repeated_webhooks_share_one_look_up_and_space_out_the_next() {
    let mut story = paid(Http);
    for _ in 0..3 {
        story.check([(Webhook, "captured completed", "look_up"), (Sees(PAID), "captured completed", "")]);
    }
    for pause in [1, 2, 4, 8, 16, 32, 64, 128, 240, 240] {
        story.check([(Webhook, "captured completed", "")]);
        assert_eq!(story.answer(NextDue), format!("{pause}s"));
        story.play(Webhook);
        assert!(story.change.is_none());
        story.check([(Wait(pause), "captured completed", "look_up"), (Sees(PAID), "captured completed", "")]);
    }
    story.after([Wait(DAY)]).check([(Webhook, "captured completed", "look_up")]);
}
