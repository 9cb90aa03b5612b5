//! What a story can ask about its order, each answered in a few words.

use payonce_core::{Json, Note, Reply};
use payonce_simulator::scenario::OLD_KEY;
use serde_json::Value;

use crate::story::Story;

#[derive(Clone, Copy, Debug)]
pub enum Question {
    /// The status and error code for the latest accepted request, or that it still waits.
    Answer,
    /// The latest payment's `failure`, without its message.
    Cause,
    /// The same for its latest refund.
    RefundCause,
    LastError,
    /// The latest commit, as the timeline has it.
    Timeline,
    /// Seconds until the order is due.
    NextDue,
    /// What the latest payment's case lists, and the outcomes that it offers.
    Case,
    /// Which API key the latest provider call has.
    Key,
}

impl Story {
    pub fn answer(&self, question: Question) -> String {
        match question {
            Question::Answer => match self.order.settled_reply(self.awaited) {
                Some(Reply { answer, .. }) => {
                    let code = words(&value(&answer.body), &["code"]);
                    format!("{} {code}", answer.status).trim_end().into()
                }
                None => "waits".into(),
            },
            Question::Cause => cause(&Json::of(&self.payment().view())),
            Question::RefundCause => {
                let refund = self.payment().tender.refunds.last().expect("a refund");
                cause(&Json::of(&refund.view(self.payment())))
            }
            Question::LastError => {
                self.payment().last_error.as_ref().map(ToString::to_string).unwrap_or_default()
            }
            Question::Timeline => {
                let change = self.change.as_ref().expect("a commit");
                let reason = change.details.as_ref().and_then(|it| it.reason.as_ref());
                let reason = reason.filter(|_| change.cause == "cancel").map(Note::new);
                let note = reason.as_ref().map(Note::as_str).or(change.note.as_deref());
                format!("{} | {}", change.cause, note.unwrap_or("-"))
            }
            Question::Case => {
                let stuck = self.payment().stuck();
                let stuck = stuck.iter().map(|it| words(&value(&Json::of(it)), &["kind", "step"]));
                let outcomes = self.payment().outcomes(&self.setup()).into_iter().map(<&str>::from);
                let outcomes = Vec::from_iter(outcomes).join(" ");
                format!("{} | {outcomes}", Vec::from_iter(stuck).join(", "))
            }
            Question::Key => match self.provider_call.as_ref().expect("a call").key {
                OLD_KEY => "old".into(),
                _ => "new".into(),
            },
            Question::NextDue => {
                self.order.due_at().map_or("never".into(), |at| format!("{:?}", at - self.now))
            }
        }
    }
}

pub fn value(json: &Json) -> Value {
    serde_json::from_str(json.as_str()).unwrap()
}

fn cause(view: &Json) -> String {
    words(&value(view)["failure"], &["source", "code", "providerCode", "step"])
}

fn words(object: &Value, fields: &[&str]) -> String {
    Vec::from_iter(fields.iter().filter_map(|field| object[field].as_str())).join(" ")
}
