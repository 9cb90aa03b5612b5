//! What differs between one payment's movements and the provider's transactions.

use jiff::Timestamp;
use payonce_core::MovementKind::Capture;
use payonce_core::major_units;
use uuid::Uuid;

use super::matching::{Match, Ours, Verdict};
use crate::providers::{Listed, Transaction as Theirs};

pub enum Mismatch {
    MissingHere(Theirs),
    MissingThere(Ours),
    AmountDiffers(Ours, Theirs),
    ChargedTwice(Theirs),
}

impl Mismatch {
    /// `is_order_paid` is whether our records show any of the order's payments as captured.
    pub fn all_in(matches: &[Match], is_order_paid: bool) -> Vec<Self> {
        let mut ours = matches.iter().flat_map(|it| &it.ours);
        let mut is_charged = is_order_paid || ours.any(|ours| ours.kind == Capture);
        let differing = matches.iter().filter(|it| it.verdict == Verdict::Differs);
        let mismatch = |it: &Match| {
            let ours = it.ours.first().copied().cloned();
            Some(match (ours, it.theirs.first().copied().cloned()) {
                (Some(ours), Some(theirs)) => Self::AmountDiffers(ours, theirs),
                (ours, None) => Self::MissingThere(ours?),
                (None, Some(theirs)) => {
                    let is_charge = theirs.kind == Listed::Moved(Capture);
                    let is_second = is_charge && std::mem::replace(&mut is_charged, true);
                    if is_second { Self::ChargedTwice(theirs) } else { Self::MissingHere(theirs) }
                }
            })
        };
        differing.filter_map(mismatch).collect()
    }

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
    pub fn movement(&self) -> (Listed, Option<Uuid>, Timestamp) {
        match self {
            Self::MissingHere(theirs) | Self::ChargedTwice(theirs) => {
                (theirs.kind, theirs.refund_id, theirs.at)
            }
            Self::MissingThere(ours) => {
                (Listed::Moved(ours.kind), ours.refund_id, ours.at.unwrap_or_default())
            }
            Self::AmountDiffers(ours, theirs) => (theirs.kind, ours.refund_id, theirs.at),
        }
    }

    /// Identifies it from one run to the next. Acknowledged differences depend on this text.
    pub fn fingerprint(&self) -> String {
        let ((kind, refund_id, at), (ours, theirs)) = (self.movement(), self.sides());
        let ours = ours.map_or(0, |ours| ours.amount);
        let (theirs, currency) = theirs.map_or((0, ""), |theirs| (theirs.amount, &theirs.currency));
        format!("{} {} {at} {ours} {theirs} {currency}", kind.name(), refund_id.unwrap_or_default())
    }

    pub fn describe(&self, provider: &str) -> String {
        let (kind, _, at) = self.movement();
        let article = if kind == Listed::Adjustment { "an" } else { "a" };
        let what = format!("{article} {}", kind.name().to_lowercase().replace('_', " "));
        let of = |amount: i64, currency: &str| {
            format!("{what} of {} {currency}", major_units(amount.into(), currency))
        };
        let booked = |ours: &Ours| {
            of(ours.amount, &ours.currency) + if ours.at.is_some() { "" } else { " in flight" }
        };
        let listed = |theirs: &Theirs| {
            let (what, reference) = (of(theirs.amount, &theirs.currency), &theirs.reference);
            format!("{provider} lists {what} at {at:.0} with reference {reference}")
        };
        match self {
            Self::MissingHere(Theirs { reference, .. }) if kind == Listed::Unreadable => format!(
                "{provider} lists a transaction at {at:.0} with reference {reference}, which we cannot read"
            ),
            Self::MissingHere(theirs) => format!("{}, which we do not have", listed(theirs)),
            Self::ChargedTwice(theirs) => {
                format!("{}, and the order has another charge", listed(theirs))
            }
            Self::AmountDiffers(ours, theirs) => {
                format!("{}, but we have {}", listed(theirs), booked(ours))
            }
            Self::MissingThere(ours) => {
                format!("we have {} at {at:.0}, which {provider} does not list", booked(ours))
            }
        }
    }
}
