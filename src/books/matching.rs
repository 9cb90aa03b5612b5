//! Matches one payment's movements with the provider's transactions, with no I/O. A movement that
//! the two sides date differently still matches.

use jiff::{SignedDuration, Timestamp};
use payonce_core::MovementKind::{self, Capture, Refund, RefundReversal};
use uuid::Uuid;

use crate::providers::Transaction;

/// A kind as it is stored and reported.
pub fn kind_name(kind: Option<MovementKind>) -> &'static str {
    kind.map_or("UNREADABLE", Into::into)
}

/// A movement in our books.
#[derive(Clone)]
pub struct Ours {
    pub kind: MovementKind,
    pub refund_id: Option<Uuid>,
    pub amount: i64,
    pub currency: String,
    /// When we learned of it; `None` while it is in flight.
    pub at: Option<Timestamp>,
}

/// A transaction in the provider's list. Its kind is `None` if we cannot interpret the row.
pub type Theirs = Transaction<Option<MovementKind>>;

pub enum Mismatch {
    MissingHere(Theirs),
    MissingThere(Ours),
    AmountDiffers(Ours, Theirs),
    ChargedTwice(Theirs),
}

impl Ours {
    fn has_amount_of(&self, theirs: &Theirs) -> bool {
        (Some(self.kind), self.amount, &self.currency)
            == (theirs.kind, theirs.amount, &theirs.currency)
    }

    fn has_id_of(&self, theirs: &Theirs) -> bool {
        self.refund_id.is_some()
            && (Some(self.kind), self.refund_id) == (theirs.kind, theirs.refund_id)
    }

    /// Finds its transaction, if that is possible without the payment's other movements.
    pub fn find_in<'a>(&self, listed: &'a [Theirs]) -> Option<&'a Theirs> {
        let mut alike = listed.iter().filter(|theirs| self.has_amount_of(theirs));
        alike.find(|theirs| self.kind == Capture || self.has_id_of(theirs))
    }

    /// Among equal refunds we match the nearest in time, and among equal charges the first.
    fn distance_to(&self, theirs: &Theirs) -> Option<SignedDuration> {
        self.at.filter(|_| self.kind == Refund).map(|at| at.duration_since(theirs.at).abs())
    }
}

/// A one-to-one matching of our movements and the provider's transactions.
pub struct Pairing<'a> {
    pairs: Vec<(&'a Ours, &'a Theirs)>,
    /// Our movements that the list should have shown, and does not.
    unlisted: Vec<&'a Ours>,
    unpaired: Vec<&'a Theirs>,
}

impl<'a> Pairing<'a> {
    /// `listed_at` is when we began to fetch the list.
    pub fn new(ours: &'a [Ours], theirs: &'a [Theirs], listed_at: Timestamp) -> Self {
        let (reversals, moved): (Vec<_>, Vec<_>) =
            ours.iter().partition(|ours| ours.kind == RefundReversal);
        let reversed_at =
            |ours: &Ours| reversals.iter().find(|it| it.refund_id == ours.refund_id)?.at;
        // The list need not show a movement that is in flight, newer than the list, or reversed.
        let (mut required, mut optional): (Vec<_>, Vec<_>) = moved.into_iter().partition(|ours| {
            ours.at.is_some_and(|at| at < listed_at) && reversed_at(ours).is_none()
        });
        // A provider that lists a reversal no longer lists its refund, so there is none to cancel.
        let mut unpaired: Vec<_> =
            theirs.iter().filter(|theirs| theirs.kind != Some(RefundReversal)).collect();

        let mut pairs = Vec::new();
        let mut pair = |ours: &mut Vec<&'a Ours>, fits: &dyn Fn(&Ours, &Theirs) -> bool| {
            ours.retain(|&ours| {
                let fitting = (0..unpaired.len()).filter(|&index| fits(ours, unpaired[index]));
                let index = fitting.min_by_key(|&index| ours.distance_to(unpaired[index]));
                pairs.extend(index.map(|index| (ours, unpaired.remove(index))));
                index.is_none()
            });
        };
        pair(&mut required, &Ours::has_id_of);
        pair(&mut optional, &Ours::has_id_of);
        pair(&mut required, &Ours::has_amount_of);
        pair(&mut optional, &|ours, theirs| {
            // A refund that is listed after the reversal is a different refund.
            theirs.refund_id.is_none()
                && ours.has_amount_of(theirs)
                && reversed_at(ours).is_none_or(|at| theirs.at < at)
        });
        pair(&mut required, &|ours, theirs| {
            theirs.refund_id.is_none() && Some(ours.kind) == theirs.kind
        });
        pair(&mut optional, &|ours, theirs| ours.kind == Capture && theirs.kind == Some(Capture));
        Self { pairs, unlisted: required, unpaired }
    }

    /// The fee of each refund that is listed with its amount, where the list states one.
    pub fn refund_fees(self) -> impl Iterator<Item = (Uuid, Option<i64>)> {
        let equal = self.pairs.into_iter().filter(|(ours, theirs)| ours.has_amount_of(theirs));
        equal.filter_map(|(ours, theirs)| Some((ours.refund_id?, theirs.fee)))
    }
}

/// `is_order_paid` is whether our records show any of the order's payments as captured.
pub fn compare(
    ours: &[Ours],
    theirs: &[Theirs],
    listed_at: Timestamp,
    is_order_paid: bool,
) -> Vec<Mismatch> {
    let Pairing { pairs, unlisted, unpaired } = Pairing::new(ours, theirs, listed_at);
    let mut mismatches: Vec<_> = pairs
        .into_iter()
        .filter(|(ours, theirs)| ours.at.is_some() && !ours.has_amount_of(theirs))
        .map(|(ours, theirs)| Mismatch::AmountDiffers(ours.clone(), theirs.clone()))
        .collect();
    mismatches.extend(unlisted.into_iter().cloned().map(Mismatch::MissingThere));
    let mut is_charged = is_order_paid || ours.iter().any(|ours| ours.kind == Capture);
    for theirs in unpaired {
        let is_second = theirs.kind == Some(Capture) && std::mem::replace(&mut is_charged, true);
        let mismatch = if is_second { Mismatch::ChargedTwice } else { Mismatch::MissingHere };
        mismatches.push(mismatch(theirs.clone()));
    }
    mismatches
}

impl Mismatch {
    pub fn name(&self) -> &'static str {
        match self {
            Self::MissingHere(_) => "missing_here",
            Self::MissingThere(_) => "missing_there",
            Self::AmountDiffers(..) => "amount_differs",
            Self::ChargedTwice(_) => "charged_twice",
        }
    }

    pub fn sides(&self) -> (Option<&Ours>, Option<&Theirs>) {
        match self {
            Self::MissingHere(theirs) | Self::ChargedTwice(theirs) => (None, Some(theirs)),
            Self::MissingThere(ours) => (Some(ours), None),
            Self::AmountDiffers(ours, theirs) => (Some(ours), Some(theirs)),
        }
    }

    /// The kind, refund id and time. The time is the provider's, if it lists the movement.
    pub fn movement(&self) -> (Option<MovementKind>, Option<Uuid>, Timestamp) {
        match self {
            Self::MissingHere(theirs) | Self::ChargedTwice(theirs) => {
                (theirs.kind, theirs.refund_id, theirs.at)
            }
            Self::MissingThere(ours) => {
                (Some(ours.kind), ours.refund_id, ours.at.unwrap_or_default())
            }
            Self::AmountDiffers(ours, theirs) => (Some(ours.kind), ours.refund_id, theirs.at),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTED_AT: i64 = 1000;

    /// `c100` is a capture, `r30#1` refund 1 and `v30#1` its reversal. Ours may end in `?` for in
    /// flight or `!` for newer than the list, and either in `@5` for its time.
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
            kind: [Capture, Refund, RefundReversal]["crv".find(kind).unwrap()],
            refund_id: id.parse().ok().map(Uuid::from_u128),
            amount: amount.parse().unwrap(),
            currency: "KRW".into(),
            at: at.map(|second| Timestamp::from_second(second).unwrap()),
        }
    }

    fn listed(word: &str) -> Theirs {
        let Ours { kind, refund_id, amount, currency, at } = movement(word);
        let (reference, at) = (String::new(), at.unwrap());
        Theirs {
            reference,
            kind: Some(kind),
            refund_id,
            order_id: None,
            amount,
            fee: None,
            currency,
            at,
        }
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
            ("c100?", "c60", ""),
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
        ] {
            let found = compare(
                &ours.split_whitespace().map(movement).collect::<Vec<_>>(),
                &theirs.split_whitespace().map(listed).collect::<Vec<_>>(),
                Timestamp::from_second(LISTED_AT).unwrap(),
                false,
            );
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
        ] {
            let with_fee = |(word, fee)| Theirs { fee: Some(fee), ..listed(word) };
            let moved: Vec<_> = ours.split(' ').map(movement).collect();
            let list: Vec<_> = theirs.split(' ').zip(0..).map(with_fee).collect();
            let found: Vec<_> = Pairing::new(&moved, &list, Timestamp::MAX)
                .refund_fees()
                .map(|(id, fee)| format!("{}:{}", id.as_u128(), fee.unwrap()))
                .collect();
            assert_eq!(found.join(" "), expected, "{ours} against {theirs}");
        }
    }
}
