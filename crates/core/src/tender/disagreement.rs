//! What a provider shows that our books cannot follow by themselves. Each is a case at once.

use crate::{
    Amount, Attempt, Dispute, DisputeId, DisputeStatus, Failure, Money, Note, ProviderStatus,
    Refund, RefundId, RefundSeen, RefundStatus, Saga, SagaPhase, Tender, Ticket, major_units,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Disagreement {
    /// It shows this much as captured.
    Captured(i64),
    /// It shows no capture. If that `is_final`, the payment can never take money.
    Unpaid {
        shown: Note,
        is_final: bool,
    },
    /// It shows this refund of ours otherwise, or not at all.
    Refund {
        id: RefundId,
        seen: Option<RefundSeen>,
    },
    Dispute {
        id: DisputeId,
        seen: Option<(Amount, DisputeStatus)>,
    },
    /// Refunds and disputes exceed the capture by this much.
    Overdrawn(i64),
    Unbookable(Note),
    /// It shows a refund or dispute that our balance does not count.
    LeftOut(Note),
}

impl Disagreement {
    pub fn about(status: &ProviderStatus) -> Self {
        let unpaid = |shown, is_final| Self::Unpaid { shown: Note::new(shown), is_final };
        match status {
            ProviderStatus::Captured { amount } => Self::Captured(*amount),
            ProviderStatus::Voided => unpaid("a voided payment", true),
            ProviderStatus::Declined(_) => unpaid("a declined payment", true),
            ProviderStatus::Failing(_) | ProviderStatus::RequiresAction { .. } => {
                unpaid("a payment that waits for the buyer", false)
            }
            ProviderStatus::Held { .. } => unpaid("only a hold", false),
            ProviderStatus::Pending | ProviderStatus::Unstated => {
                unpaid("a pending payment", false)
            }
            ProviderStatus::Other(name) => {
                Self::Unbookable(Note::new(format!("the unknown status {name}")))
            }
        }
    }

    pub fn not_found(is_key_trusted: bool) -> Self {
        if is_key_trusted {
            return Self::Unpaid { shown: Note::new("no such payment"), is_final: true };
        }
        Self::Unbookable(Note::new("no such payment, to a key that may be another account's"))
    }

    /// What we have, and what the provider shows.
    pub fn sides(&self, attempt: &Attempt) -> (Note, Note) {
        let tender = &attempt.tender;
        let item = |kind: &str, amount: i64, status: &str| {
            format!("a {kind} of {} ({})", attempt.in_words(amount), status.to_lowercase())
        };
        let theirs = match self {
            Self::Captured(amount) => format!("{} captured", attempt.in_words(*amount)),
            Self::Unpaid { shown, .. } | Self::Unbookable(shown) | Self::LeftOut(shown) => {
                shown.to_string()
            }
            Self::Refund { seen: Some(seen), .. } => {
                item("refund", seen.amount, seen.status.into())
            }
            Self::Refund { seen: None, .. } => "no such refund".into(),
            Self::Dispute { seen: Some((amount, status)), .. } => {
                item("dispute", amount.get(), status.into())
            }
            Self::Dispute { seen: None, .. } => "no such dispute".into(),
            Self::Overdrawn(excess) => format!(
                "disputes of {}, which is {} more than is left",
                attempt.in_words(tender.disputed()),
                attempt.in_words(*excess)
            ),
        };
        let ours = match (self, &tender.money) {
            (Self::Refund { id, .. }, _) if let Some(refund) = tender.refund(*id) => {
                item("refund", refund.amount.get(), refund.status.into())
            }
            (Self::Dispute { id, .. }, _) if let Some(dispute) = tender.dispute(*id) => {
                item("dispute", dispute.amount.get(), dispute.status.into())
            }
            (_, Money::Captured { amount }) => format!(
                "{} captured and refunds of {}",
                attempt.in_words(amount.get()),
                attempt.in_words(tender.reserved())
            ),
            (_, money) => {
                let state = if money.is_approved() { "held" } else { "unpaid" };
                format!("{} {state}", attempt.in_words(attempt.terms.amount.get()))
            }
        };
        (Note::new(ours), Note::new(theirs))
    }

    pub fn describe(&self, attempt: &Attempt) -> Note {
        let (ours, theirs) = self.sides(attempt);
        Note::new(format!("the provider shows {theirs}; we have {ours}"))
    }

    /// Whether our books can follow it, and still keep the promises.
    pub fn can_be_accepted(&self, attempt: &Attempt) -> bool {
        let tender = &attempt.tender;
        match self {
            Self::Captured(amount) => {
                (tender.reserved().max(1)..=attempt.terms.amount.get()).contains(amount)
            }
            // Any other order would be freed while its payment could still take money.
            Self::Unpaid { is_final, .. } => *is_final || attempt.has_completed(),
            Self::Refund { id, seen } => tender.refund(*id).is_some_and(|ours| {
                let freed = if ours.status == RefundStatus::Failed { 0 } else { ours.amount.get() };
                let fitting = 1..=tender.captured() - tender.reserved() + freed;
                let rest = seen.as_ref().map(|seen| tender.rest_of(seen, *id).amount);
                ours.external.is_none() && rest.is_none_or(|rest| fitting.contains(&rest))
            }),
            Self::Dispute { .. } | Self::Overdrawn(_) => true,
            Self::Unbookable(_) | Self::LeftOut(_) => false,
        }
    }

    /// A dispute that locks its order would stay open for good.
    pub fn can_be_acknowledged(&self, attempt: &Attempt) -> bool {
        !matches!(self, Self::Dispute { id, .. } if attempt.awaited_disputes().any(|it| it.id == *id))
    }
}

impl Attempt {
    pub(crate) fn in_words(&self, amount: i64) -> String {
        let currency = self.terms.currency.as_str();
        format!("{} {currency}", major_units(amount.into(), currency))
    }
}

impl Tender {
    /// Those that wait for an operator.
    pub(crate) fn open_disagreements(&self) -> impl Iterator<Item = Disagreement> {
        let all = self.disagreements.iter().cloned().chain(self.overdraft());
        all.filter(|it| !self.acknowledged.contains(it))
    }

    /// A refund now might pay the buyer what they already have.
    pub(crate) fn may_be_overdrawn(&self) -> bool {
        let lowers_the_balance =
            |it| matches!(it, Disagreement::Dispute { .. } | Disagreement::LeftOut(_));
        self.refundable() < 0 || self.open_disagreements().any(lowers_the_balance)
    }

    /// Those that the provider will yet close.
    pub(crate) fn polled_disputes(&self) -> impl Iterator<Item = &Dispute> {
        let is_about = |it: &Disagreement, dispute: &Dispute| matches!(it, Disagreement::Dispute { id, .. } if *id == dispute.id);
        self.open_disputes()
            .filter(move |open| !self.acknowledged.iter().any(|it| is_about(it, open)))
    }

    /// An acknowledgement lasts only as long as its disagreement.
    pub(crate) fn drop_past_acknowledgements(&mut self) {
        let overdraft = self.overdraft();
        let lasts =
            |it: &Disagreement| overdraft.as_ref() == Some(it) || self.disagreements.contains(it);
        self.acknowledged.retain(lasts);
    }

    fn overdraft(&self) -> Option<Disagreement> {
        (!self.disputes.is_empty() && self.refundable() < 0)
            .then(|| Disagreement::Overdrawn(-self.refundable()))
    }

    /// The part of a provider's refund that no refund of ours but `id` stands for.
    fn rest_of(&self, seen: &RefundSeen, id: RefundId) -> RefundSeen {
        let others =
            self.refunds.iter().filter(|it| it.id != id && it.status != RefundStatus::Failed);
        let shared: i64 = others.filter_map(|refund| refund.share_of(seen)).sum();
        RefundSeen { amount: seen.amount.saturating_sub(shared), ..seen.clone() }
    }

    fn refund(&self, id: RefundId) -> Option<&Refund> {
        Some(&self.refunds[self.refund_number(id)?])
    }

    fn dispute(&self, id: DisputeId) -> Option<&Dispute> {
        self.disputes.iter().find(|dispute| dispute.id == id)
    }
}

impl Saga<'_> {
    /// `look_up` is present if these were found by one that left after our record last changed.
    /// Any other answer may be old news or a replay, so it only calls for such a look-up.
    pub(crate) fn note_disagreements(&mut self, found: Vec<Disagreement>, look_up: Option<Ticket>) {
        let tender = &mut self.attempt.tender;
        let Some(ticket) = look_up else {
            if found.iter().any(|it| !tender.disagreements.contains(it)) {
                let rounds = tender.polling.as_ref().map_or(0, |polling| polling.rounds);
                self.demand_look_up(self.env.now + self.env.back_off(rounds));
            }
            return;
        };
        tender.settle_owed_look_up(ticket);
        if found != tender.disagreements {
            tender.disagreements = found;
            self.note_booking();
        }
    }

    pub(crate) fn acknowledge_disagreements(&mut self) {
        let open = self.attempt.tender.open_disagreements();
        let noted: Vec<_> = open.filter(|it| it.can_be_acknowledged(self.attempt)).collect();
        self.attempt.tender.acknowledged.extend(noted);
    }

    /// Changes our books to the provider's, wherever they can follow.
    pub(crate) fn accept_disagreements(&mut self) {
        let mut open: Vec<_> = self.attempt.tender.open_disagreements().collect();
        // A capture can shrink only once its refunds have.
        open.sort_by_key(|it| matches!(it, Disagreement::Captured(_)));
        for disagreement in open {
            if disagreement.can_be_accepted(self.attempt) {
                self.attempt.tender.disagreements.retain(|it| *it != disagreement);
                self.accept(disagreement);
            }
        }
        self.attempt.busy_since = Some(self.env.now);
        self.demand_look_up(self.env.now);
    }

    fn accept(&mut self, disagreement: Disagreement) {
        let tender = &mut self.attempt.tender;
        match disagreement {
            Disagreement::Captured(amount) => {
                self.set_money(Money::Captured { amount: Amount(amount) })
            }
            Disagreement::Unpaid { .. } => self.reverse_payment(),
            Disagreement::Refund { id, seen } => {
                let rest = seen.map(|seen| tender.rest_of(&seen, id));
                if let Some(number) = tender.refund_number(id) {
                    tender.refund_mut(number).shares.clear();
                    self.drop_refund(number);
                }
                rest.iter().for_each(|rest| self.add_outside_refund(rest));
            }
            Disagreement::Dispute { id, seen } => {
                let Some(ours) = tender.dispute(id).cloned() else { return };
                let (amount, status) = seen.unwrap_or((ours.amount, DisputeStatus::Won));
                self.book_dispute(Dispute { amount, status, ..ours });
            }
            Disagreement::Overdrawn(_) | Disagreement::Unbookable(_) | Disagreement::LeftOut(_) => {
                tender.acknowledged.push(disagreement)
            }
        }
    }

    /// A completed saga stays so: its goods may have left, and its order is never charged again.
    fn reverse_payment(&mut self) {
        (0..self.attempt.tender.refunds.len()).for_each(|number| self.drop_refund(number));
        self.set_money(Money::Voided);
        self.keep_polling();
        if self.attempt.phase != SagaPhase::Completed {
            self.fail(Failure::provider("reversed", "the provider no longer has the money", None));
        }
    }

    fn drop_refund(&mut self, number: usize) {
        if self.attempt.tender.refunds[number].status != RefundStatus::Failed {
            self.attempt.tender.refund_mut(number).external = None;
            self.fail_refund_for_provider(number);
        }
    }

    pub(crate) fn note_booking(&mut self) {
        self.attempt.tender.booked_in_version = self.ticket.version;
    }
}
