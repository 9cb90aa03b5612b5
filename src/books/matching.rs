//! Matches one payment's movements with the provider's transactions, with no I/O. A movement that
//! the two sides date differently still matches.

use jiff::{SignedDuration, Timestamp};
use payonce_core::MovementKind::{
    self, Capture, CaptureReversal, Dispute, DisputeReversal, Refund, RefundReversal,
};
use uuid::Uuid;

use crate::providers::{Fee, Listed, Transaction as Theirs};

/// A movement in our books.
#[derive(Clone, Debug, PartialEq)]
pub struct Ours {
    pub kind: MovementKind,
    pub refund_id: Option<Uuid>,
    pub dispute_id: Option<Uuid>,
    pub amount: i64,
    pub currency: String,
    /// When we learned of it; `None` while it is in flight.
    pub at: Option<Timestamp>,
}

/// Movements and transactions that are the same money. Most have one of each.
pub struct Match<'a> {
    pub ours: Vec<&'a Ours>,
    pub theirs: Vec<&'a Theirs>,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Agrees,
    /// Ours is in flight, or newer than the list.
    TooEarly,
    /// Half of a refund that failed. Either side may have both halves, one or none.
    FailedRefund,
    /// It has at most one of each.
    Differs,
}

/// Those that are not matched yet.
struct Matcher<'a> {
    theirs: Vec<&'a Theirs>,
    matches: Vec<Match<'a>>,
}

/// Puts each movement and each transaction into exactly one match. `listed_at` is when we began to
/// fetch the list.
pub fn match_up<'a>(
    ours: &'a [Ours],
    theirs: &'a [Theirs],
    listed_at: Timestamp,
) -> Vec<Match<'a>> {
    let (mut reversals, moved): (Vec<_>, Vec<_>) =
        ours.iter().partition(|ours| ours.kind == RefundReversal);
    let reversed_at = |ours: &Ours| reversals.iter().find(|it| it.refund_id == ours.refund_id)?.at;
    let (mut reversed, standing): (Vec<_>, Vec<_>) =
        moved.into_iter().partition(|ours| reversed_at(ours).is_some());
    let (mut in_flight, booked): (Vec<_>, Vec<_>) =
        standing.into_iter().partition(|ours| ours.at.is_none());
    let (mut required, mut newer): (Vec<_>, Vec<_>) =
        booked.into_iter().partition(|ours| ours.at < Some(listed_at));
    let mut matcher = Matcher { theirs: theirs.iter().collect(), matches: Vec::new() };

    for ours in [&mut required, &mut newer, &mut in_flight] {
        matcher.pair(ours, |ours, theirs| ours.has_id_of(theirs) && ours.has_kind_of(theirs));
    }
    matcher.pair(&mut reversed, |ours, theirs| {
        ours.has_id_of(theirs) && ours.is_refund_of_amount(theirs)
    });
    matcher.pair(&mut required, Ours::has_amount_of);
    matcher.pair(&mut newer, Ours::has_amount_of);
    matcher.pair(&mut in_flight, |ours, it| it.refund_id.is_none() && ours.has_amount_of(it));
    matcher.pair(&mut reversed, |ours, theirs| {
        // A refund that is listed after the reversal is a different refund.
        theirs.refund_id.is_none()
            && ours.is_refund_of_amount(theirs)
            && Some(theirs.at) < reversed_at(ours)
    });
    // An operator may have declared one refund for several, or corrected a capture or dispute.
    let has_corrected_capture = ours.iter().filter(|ours| is_capture(ours.kind)).count() > 1;
    matcher.group_by_sum(&mut required, &mut newer, |kind| kind == Refund);
    matcher.group_by_sum(&mut required, &mut newer, |it| matches!(it, Dispute | DisputeReversal));
    matcher.group_by_sum(&mut required, &mut newer, |it| has_corrected_capture && is_capture(it));
    matcher.pair(&mut required, |ours, it| it.refund_id.is_none() && ours.has_kind_of(it));
    for ours in [&mut newer, &mut in_flight] {
        matcher.pair(ours, |ours, theirs| ours.kind == Capture && ours.has_kind_of(theirs));
    }

    reversals.append(&mut reversed);
    let Matcher { theirs, mut matches } = matcher;
    for (ours, verdict) in [
        (required, Verdict::Differs),
        (newer, Verdict::TooEarly),
        (in_flight, Verdict::TooEarly),
        (reversals, Verdict::FailedRefund),
    ] {
        matches.extend(ours.into_iter().map(|it| Match {
            ours: vec![it],
            theirs: vec![],
            verdict,
        }));
    }
    matches.extend(theirs.into_iter().map(|theirs| {
        let has_failed =
            matches!(theirs.kind, Listed::FailedRefund | Listed::Moved(RefundReversal));
        let verdict = if has_failed { Verdict::FailedRefund } else { Verdict::Differs };
        Match { ours: vec![], theirs: vec![theirs], verdict }
    }));
    matches
}

fn is_capture(kind: MovementKind) -> bool {
    matches!(kind, Capture | CaptureReversal)
}

impl<'a> Matcher<'a> {
    fn pair(&mut self, ours: &mut Vec<&'a Ours>, fits: impl Fn(&Ours, &Theirs) -> bool) {
        ours.retain(|&ours| {
            let fitting = (0..self.theirs.len()).filter(|&index| fits(ours, self.theirs[index]));
            let Some(index) = fitting.min_by_key(|&index| ours.distance_to(self.theirs[index]))
            else {
                return true;
            };
            let theirs = self.theirs.remove(index);
            let verdict = match (ours.amount, &ours.currency) == (theirs.amount, &theirs.currency) {
                true if ours.at.is_some() => Verdict::Agrees,
                true => Verdict::TooEarly,
                false => Verdict::Differs,
            };
            self.matches.push(Match { ours: vec![ours], theirs: vec![theirs], verdict });
            false
        });
    }

    /// Matches all that is left of some kinds, if it sums to the same on both sides. The list may
    /// or may not show the `newer` ones.
    fn group_by_sum(
        &mut self,
        required: &mut Vec<&'a Ours>,
        newer: &mut Vec<&'a Ours>,
        counts: impl Fn(MovementKind) -> bool,
    ) {
        let Some(first) = required.iter().copied().find(|ours| counts(ours.kind)) else { return };
        let is_ours = |ours: &&Ours| counts(ours.kind);
        let is_theirs = |theirs: &&Theirs| {
            matches!(theirs.kind, Listed::Moved(kind) if counts(kind))
                && theirs.currency == first.currency
        };
        let sum =
            |all: &[&Ours]| all.iter().copied().filter(is_ours).map(Ours::gross).sum::<i128>();
        let listed = self.theirs.iter().copied().filter(is_theirs);
        let lacking =
            listed.map(|it| it.kind.signed(it.amount.into())).sum::<i128>() - sum(required);
        if lacking != 0 && lacking != sum(newer) {
            return;
        }
        let mut ours: Vec<_> = required.extract_if(.., |it| is_ours(it)).collect();
        ours.extend(newer.extract_if(.., |it| lacking != 0 && is_ours(it)));
        let theirs = self.theirs.extract_if(.., |it| is_theirs(it)).collect();
        self.matches.push(Match { ours, theirs, verdict: Verdict::Agrees });
    }
}

impl Match<'_> {
    /// What the list says of this movement's fee. In a group, the first bears them all.
    pub fn fee_of(&self, ours: &Ours) -> Option<Fee> {
        let place = self.ours.iter().position(|it| *it == ours)?;
        let mut fees = self.theirs.iter().filter(|_| place == 0).map(|it| it.fee.as_ref());
        let first = fees.next().map_or(Some(Fee::default()), Option::<&Fee>::cloned)?;
        let add = |sum: Fee, fee: Option<&Fee>| {
            let fee = fee.filter(|fee| fee.other_currency == sum.other_currency)?;
            Some(Fee { amount: sum.amount.checked_add(fee.amount)?, ..sum })
        };
        fees.try_fold(first, add).filter(|_| self.verdict == Verdict::Agrees)
    }
}

impl Ours {
    pub fn gross(&self) -> i128 {
        self.kind.signed(self.amount.into())
    }

    /// Finds its transaction, if that is possible without the payment's other movements.
    pub fn find_in<'a>(&self, listed: &'a [Theirs]) -> Option<&'a Theirs> {
        let mut alike = listed.iter().filter(|theirs| self.has_amount_of(theirs));
        alike.find(|theirs| self.kind == Capture || self.has_id_of(theirs))
    }

    fn has_kind_of(&self, theirs: &Theirs) -> bool {
        theirs.kind == Listed::Moved(self.kind)
    }

    fn has_amount_of(&self, theirs: &Theirs) -> bool {
        self.has_kind_of(theirs)
            && (self.amount, &self.currency) == (theirs.amount, &theirs.currency)
    }

    /// The provider may know that it has failed, or not.
    fn is_refund_of_amount(&self, theirs: &Theirs) -> bool {
        matches!(theirs.kind, Listed::FailedRefund | Listed::Moved(Refund))
            && (self.amount, &self.currency) == (theirs.amount, &theirs.currency)
    }

    fn has_id_of(&self, theirs: &Theirs) -> bool {
        self.refund_id.is_some() && self.refund_id == theirs.refund_id
    }

    /// Among equal charges we match the first, and among other equals the nearest in time.
    fn distance_to(&self, theirs: &Theirs) -> Option<SignedDuration> {
        self.at.filter(|_| self.kind != Capture).map(|at| at.duration_since(theirs.at).abs())
    }
}

#[cfg(test)]
mod tests;
