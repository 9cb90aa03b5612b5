use crate::{Decline, KeyDigest, Note, ProcessId, Time};

/// Beyond this many sends in doubt, `overtaken` is cleared and the request stays in doubt.
const MAX_OVERTAKEN: usize = 8;

/// Says when a call was released, so that its result is judged by what was known then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticket {
    /// The order's version that the releasing commit wrote.
    pub version: i32,
    pub at: Time,
}

/// The sends of one request, and whether any of them may have taken effect.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tries {
    pub count: u32,
    /// The earliest send that may have run. Its idempotency key serves every resend.
    pub first: Ticket,
    /// The version that released the latest send.
    pub latest: i32,
    pub latest_did_nothing: bool,
    pub earlier_in_doubt: bool,
    /// The earlier sends that are in doubt, since their own results may yet clear them. If this is
    /// empty while `earlier_in_doubt`, none can.
    pub overtaken: Vec<i32>,
    /// The process that is waiting for the latest send's answer, and when it will give up.
    pub awaited_by: Option<(ProcessId, Time)>,
    /// The API key under which the provider knows our idempotency key, if it keeps them apart.
    pub key_scope: KeyDigest,
    /// Why the provider refused the latest send.
    pub refusal: Option<Decline>,
    /// What last went wrong, for an operator.
    pub error: Option<Note>,
}

impl Tries {
    pub fn record_send(&mut self, ticket: Ticket) {
        if !self.may_have_run() {
            self.first = ticket;
        } else if !self.latest_did_nothing {
            let is_listed = !self.earlier_in_doubt || !self.overtaken.is_empty();
            if is_listed && self.overtaken.len() < MAX_OVERTAKEN {
                self.overtaken.push(self.latest);
            } else {
                self.overtaken.clear();
            }
            self.earlier_in_doubt = true;
        }
        self.count = self.count.saturating_add(1);
        self.latest = ticket.version;
        self.latest_did_nothing = false;
        self.refusal = None;
    }

    /// Clears only that send: a refused resend says nothing about the first try.
    pub fn record_no_effect(&mut self, ticket: Ticket, refusal: Option<&Decline>) {
        if self.is_latest(ticket) {
            self.latest_did_nothing = true;
            self.refusal = refusal.cloned();
        } else if let Some(place) = self.overtaken.iter().position(|it| *it == ticket.version) {
            self.overtaken.remove(place);
            self.earlier_in_doubt = !self.overtaken.is_empty();
        }
    }

    pub fn is_latest(&self, ticket: Ticket) -> bool {
        self.count > 0 && self.latest == ticket.version
    }

    pub fn may_have_run(&self) -> bool {
        self.count > 0 && (self.earlier_in_doubt || !self.latest_did_nothing)
    }

    /// The refusal, if no send can have taken effect.
    pub fn certain_refusal(&self) -> Option<&Decline> {
        self.refusal.as_ref().filter(|_| !self.may_have_run())
    }
}
