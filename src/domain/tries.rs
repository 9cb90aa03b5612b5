use serde::{Deserialize, Serialize};

use super::{Decline, Time, is_default};

/// Says when a call was released, so that its result is judged by what was known then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    /// The order's version that the releasing commit wrote.
    pub version: i32,
    pub at: Time,
}

/// The sends of one request, and whether any of them may have taken effect.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Tries {
    pub count: u32,
    /// The earliest send that may have run. Its idempotency key serves every resend.
    pub first: Ticket,
    /// The version that released the latest send.
    pub latest: i32,
    #[serde(skip_serializing_if = "is_default")]
    latest_did_nothing: bool,
    #[serde(skip_serializing_if = "is_default")]
    earlier_in_doubt: bool,
    /// See [`super::Setup::key_scope`].
    #[serde(skip_serializing_if = "is_default")]
    pub key_scope: u32,
    /// Why the latest send was refused.
    #[serde(skip_serializing_if = "is_default")]
    pub refusal: Option<Decline>,
}

impl Tries {
    pub fn record_send(&mut self, ticket: Ticket) {
        let in_doubt = self.may_have_run();
        *self = Self {
            count: self.count.saturating_add(1),
            first: if in_doubt { self.first } else { ticket },
            latest: ticket.version,
            latest_did_nothing: false,
            earlier_in_doubt: in_doubt,
            key_scope: self.key_scope,
            refusal: None,
        };
    }

    /// Clears only that send: a refused resend says nothing about the first try.
    pub fn record_no_effect(&mut self, ticket: Ticket, refusal: Option<&Decline>) {
        if self.is_latest(ticket) {
            self.latest_did_nothing = true;
            self.refusal = refusal.cloned();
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
