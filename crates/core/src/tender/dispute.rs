//! Chargebacks. The buyer's bank takes the money when one opens, and returns it if it is won.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use utoipa::ToSchema;

use crate::{
    Amount, Attempt, Currency, Disagreement, DisputeId, DisputeSeen, Note, Saga, Time, major_units,
};

/// Bounds what one payment costs to load.
const MOST_DISPUTES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dispute {
    pub id: DisputeId,
    pub pg_dispute_id: Note,
    pub created_at: Time,
    pub amount: Amount,
    /// Present if it is not the payment's. We cannot convert it, so it then leaves the balance alone.
    pub other_currency: Option<Currency>,
    pub status: DisputeStatus,
    pub reason: Option<Note>,
    pub respond_by: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum DisputeStatus {
    Open,
    Won,
    Lost,
}

impl Dispute {
    pub fn currency<'a>(&'a self, attempt: &'a Attempt) -> &'a Currency {
        self.other_currency.as_ref().unwrap_or(&attempt.terms.currency)
    }

    /// What it took from the payment's balance when it opened.
    pub(crate) fn claimed(&self) -> i64 {
        if self.other_currency.is_some() { 0 } else { self.amount.get() }
    }

    /// What it holds of that balance now.
    pub(crate) fn withdrawn(&self) -> i64 {
        if self.status == DisputeStatus::Won { 0 } else { self.claimed() }
    }
}

impl Saga<'_> {
    /// Adds to `found` what it cannot book. `is_whole` if the answer lists every dispute.
    pub(crate) fn observe_disputes(
        &mut self,
        disputes: &[DisputeSeen],
        is_whole: bool,
        found: &mut Vec<Disagreement>,
    ) {
        found.extend(disputes.iter().filter_map(|seen| self.observe_dispute(seen).err()));
        let missing = self.attempt.tender.disputes.iter().filter(|ours| {
            is_whole
                && ours.status != DisputeStatus::Won
                && disputes.iter().all(|seen| seen.reference != ours.pg_dispute_id)
        });
        found.extend(missing.map(|ours| Disagreement::Dispute { id: ours.id, seen: None }));
    }

    fn observe_dispute(&mut self, seen: &DisputeSeen) -> Result<(), Disagreement> {
        let ours = self.attempt.terms.currency.clone();
        let code = seen.currency.as_deref().unwrap_or(ours.as_str()).to_ascii_uppercase();
        let unbookable = |why: &str| {
            let (reference, amount) = (&seen.reference, major_units(seen.amount.into(), &code));
            let what = format!("dispute {reference} of {amount} {code}, {why}");
            Disagreement::LeftOut(Note::new(what))
        };
        let (Ok(amount), Ok(currency)) = (Amount::new(seen.amount), Currency::parse(&code)) else {
            return Err(unbookable("which is no amount of money"));
        };
        let other_currency = Some(currency).filter(|currency| *currency != ours);

        let disputes = &self.attempt.tender.disputes;
        let place = disputes.iter().position(|it| it.pg_dispute_id == seen.reference);
        let (id, created_at) = match place.map(|place| &disputes[place]) {
            None if disputes.len() >= MOST_DISPUTES => return Err(unbookable("one too many")),
            None => (DisputeId(self.env.new_id()), self.env.now),
            Some(known) if known.other_currency != other_currency => {
                return Err(unbookable("which had another currency before"));
            }
            // Its amount never changes, and its status only once.
            Some(known)
                if known.amount != amount
                    || ![DisputeStatus::Open, seen.status].contains(&known.status) =>
            {
                return Err(Disagreement::Dispute {
                    id: known.id,
                    seen: Some((amount, seen.status)),
                });
            }
            Some(known) => (known.id, known.created_at),
        };
        let is_foreign = other_currency.is_some();
        self.book_dispute(Dispute {
            id,
            pg_dispute_id: seen.reference.clone(),
            created_at,
            amount,
            other_currency,
            status: seen.status,
            reason: seen.reason.clone(),
            respond_by: seen.respond_by,
        });
        if is_foreign { Err(unbookable("in another currency")) } else { Ok(()) }
    }

    pub(crate) fn book_dispute(&mut self, dispute: Dispute) {
        let disputes = &mut self.attempt.tender.disputes;
        match disputes.iter_mut().find(|known| known.id == dispute.id) {
            Some(known) if *known == dispute => return,
            Some(known) => *known = dispute,
            None => disputes.push(dispute),
        }
        // A dispute that is won can give a failed saga new work.
        self.attempt.busy_since = Some(self.env.now);
        self.note_booking();
    }
}
