//! Books the refunds that a provider shows: ours, those that an operator declared, and its own.

use crate::{
    Amount, Disagreement, ExternalRefund, Failure, Note, Refund, RefundOrigin, RefundSeen,
    RefundStatus, Saga, Share, Tender, Ticket,
};
use RefundStatus::{Failed, Pending, Succeeded};

/// Bounds what one payment costs to load. Twice what a merchant may ask for.
const MOST_REFUNDS: usize = 1000;

/// One answer's refunds, while they are being booked.
struct Listing<'a> {
    refunds: Vec<&'a RefundSeen>,
    /// Present if the answer is a look-up that lists every refund.
    look_up: Option<Ticket>,
    /// The numbers of our refunds that it has shown so far.
    shown: Vec<usize>,
    found: &'a mut Vec<Disagreement>,
}

impl Saga<'_> {
    /// Adds to `found` what it cannot book.
    pub(crate) fn observe_refunds(
        &mut self,
        refunds: &[RefundSeen],
        look_up: Option<Ticket>,
        found: &mut Vec<Disagreement>,
    ) {
        let mut listing = Listing { refunds: Vec::new(), look_up, shown: Vec::new(), found };
        refunds.iter().for_each(|seen| listing.add(seen));
        let recorded = self.attempt.tender.refunds.len();

        // Known refunds come first, since their failures make room for the rest.
        let mut rest = listing.refunds.clone();
        rest.retain(|seen| !self.observe_known_refund(seen, &mut listing));
        // A failure comes last, since another refund may have replaced it.
        rest.sort_by_key(|seen| (seen.status == Failed, self.attempt.tender.sent(seen).is_none()));
        rest.into_iter().for_each(|seen| self.observe_other_refund(seen, &mut listing));

        let is_missing = |refund: &Refund| {
            refund.status == Succeeded
                && refund.external.is_none()
                && !listing.shown.contains(&refund.number)
        };
        let ours = self.attempt.tender.refunds[..recorded].iter();
        let missing = ours.filter(|refund| look_up.is_some() && is_missing(refund));
        listing.found.extend(missing.map(|it| Disagreement::Refund { id: it.id, seen: None }));
    }

    /// Returns false unless it was booked before, or is exactly one that we are following.
    fn observe_known_refund(&mut self, seen: &RefundSeen, listing: &mut Listing) -> bool {
        let tender = &self.attempt.tender;
        let sharing = tender.refunds.iter().filter(|it| it.share_of(seen).is_some());
        let sharing: Vec<usize> = sharing.map(|refund| refund.number).collect();
        if !sharing.is_empty() {
            listing.shown.extend(&sharing);
            self.observe_shared_refund(seen, &sharing, listing);
            return true;
        }
        let Some(refund) = tender.sent(seen).filter(|it| {
            it.amount.get() == seen.amount
                && it.external.is_none()
                && !listing.shown.contains(&it.number)
                && !(it.was_given_up() && seen.status == Succeeded)
        }) else {
            return false;
        };
        let (number, id) = (refund.number, refund.id);
        listing.shown.push(number);
        match (refund.status, seen.status) {
            (Pending, Pending) => self.attempt.tender.refund_mut(number).accepted = true,
            (Pending, Succeeded) => self.settle_refund(number, None),
            (Failed, Pending) if refund.was_given_up() => self.keep_polling(),
            (ours, Failed) if ours != Failed || refund.was_given_up() => {
                self.fail_refund_for_provider(number)
            }
            (ours, theirs) if ours == theirs => {}
            _ => listing.found.push(Disagreement::Refund { id, seen: Some(seen.clone()) }),
        }
        true
    }

    fn observe_shared_refund(
        &mut self,
        seen: &RefundSeen,
        sharing: &[usize],
        listing: &mut Listing,
    ) {
        let refunds = || sharing.iter().map(|number| &self.attempt.tender.refunds[*number]);
        let standing = refunds().filter(|refund| refund.status != Failed);
        let booked: i64 = standing.filter_map(|refund| refund.share_of(seen)).sum();
        let went_back = seen.status == Pending
            && refunds().any(|it| it.status == Succeeded && it.external.is_none());
        if let Some(id) = refunds().next_back().map(|refund| refund.id)
            && seen.status != Failed
            && (booked != seen.amount || went_back)
        {
            return listing.found.push(Disagreement::Refund { id, seen: Some(seen.clone()) });
        }
        for &number in sharing {
            let refund = &self.attempt.tender.refunds[number];
            match (refund.status, seen.status) {
                (Failed, _) => {}
                (_, Failed) if refund.external.is_none() => self.fail_refund_for_provider(number),
                (_, Failed) if refund.share_of(seen) != Some(0) => {
                    let declared = self.attempt.tender.refund_mut(number);
                    let shares = declared.shares.iter_mut();
                    shares.filter(|it| it.reference == seen.reference).for_each(|it| it.amount = 0);
                    declared.external = Some(ExternalRefund::Contradicted);
                    self.note_booking();
                }
                (Pending, Succeeded) => self.settle_refund(number, None),
                _ => {}
            }
        }
    }

    fn observe_other_refund(&mut self, seen: &RefundSeen, listing: &mut Listing) {
        let sent = self.attempt.tender.sent(seen).filter(|it| !listing.shown.contains(&it.number));
        let Some(refund) = sent.cloned() else { return self.book_outside_refund(seen, listing) };
        let Refund { id, number, .. } = refund;
        listing.shown.push(number);
        if seen.status == Failed && refund.status != Pending && refund.external.is_some() {
            let declared = self.attempt.tender.refund_mut(number);
            declared.shares.push(Share { reference: seen.reference.clone(), amount: 0 });
            if refund.external == Some(ExternalRefund::Declared) && refund.unshown() > 0 {
                declared.external = Some(ExternalRefund::Contradicted);
            }
            self.note_booking();
        } else if seen.amount != refund.amount.get() {
            // Resending cannot help, and the other refunds need not wait for it.
            self.attempt.tender.refund_mut(number).accepted |= refund.is_pending();
            listing.found.push(Disagreement::Refund { id, seen: Some(seen.clone()) });
        } else if refund.was_given_up() && self.make_room(seen.amount, listing) {
            self.settle_refund(number, None);
        } else {
            self.book_outside_refund(seen, listing);
        }
    }

    /// It is first taken for what operators have declared. Only the rest is a new refund.
    fn book_outside_refund(&mut self, seen: &RefundSeen, listing: &mut Listing) {
        let tender = &self.attempt.tender;
        let declared = tender.refunds.iter().filter(|it| it.unshown() > 0);
        let mut declared: Vec<_> = declared.cloned().collect();
        declared.sort_by_key(|it| (Some(it.id) != seen.id, it.unshown() != seen.amount));
        let new = seen.amount.saturating_sub(declared.iter().map(|it| it.unshown()).sum());
        let is_bookable = Amount::new(seen.amount).is_ok()
            && tender.refunds.len() < MOST_REFUNDS
            && (seen.status == Failed || self.make_room(new, listing));
        if !is_bookable {
            let (reference, money) = (&seen.reference, self.attempt.in_words(seen.amount));
            let what = format!("refund {reference} of {money}, which does not fit the balance");
            return listing.found.push(Disagreement::Unbookable(Note::new(what)));
        }

        let mut left = seen.amount;
        for Refund { number, .. } in declared.iter().map(AsRef::as_ref) {
            let declared = self.attempt.tender.refund_mut(*number);
            // It may have been how the operator repaid the buyer.
            if seen.status == Failed {
                declared.external = Some(ExternalRefund::Contradicted);
                continue;
            }
            let amount = left.min(declared.unshown());
            if amount > 0 {
                declared.shares.push(Share { reference: seen.reference.clone(), amount });
                left -= amount;
            }
            if declared.unshown() == 0 {
                declared.external = Some(ExternalRefund::Declared);
            }
        }
        self.note_booking();
        self.add_outside_refund(&RefundSeen { amount: left, ..seen.clone() });
    }

    /// The caller has checked that it fits.
    pub(crate) fn add_outside_refund(&mut self, seen: &RefundSeen) {
        let Ok(amount) = Amount::new(seen.amount) else { return };
        let number = self.add_refund(amount, RefundOrigin::Provider);
        let share = Share { reference: seen.reference.clone(), amount: seen.amount };
        self.attempt.tender.refund_mut(number).shares.push(share);
        match seen.status {
            Pending => {}
            Succeeded => self.settle_refund(number, None),
            Failed => self.fail_refund_for_provider(number),
        }
    }

    /// Withdraws refunds of ours that the provider cannot make, if that lets `amount` fit.
    fn make_room(&mut self, amount: i64, listing: &Listing) -> bool {
        let tender = &self.attempt.tender;
        let mut lacking = amount - (tender.captured() - tender.reserved());
        let spare = tender.refunds.iter().rev();
        let spare = spare.filter(|it| it.is_unsent() || listing.rules_out(it, tender.captured()));
        let spare: Vec<_> = spare.map(|refund| (refund.number, refund.amount.get())).collect();
        if spare.iter().map(|(_, amount)| amount).sum::<i64>() < lacking {
            return false;
        }
        for (number, amount) in spare {
            if lacking > 0 {
                self.withdraw_refund(number);
                lacking -= amount;
            }
        }
        true
    }

    /// An operator repaid this refund at the provider, and a look-up booked that before they said
    /// so. The two are one refund, so the provider's gives way.
    pub(crate) fn merge_outside_twin(&mut self, number: usize) {
        let refunds = &self.attempt.tender.refunds;
        let twin = refunds[number..].iter().find(|it| {
            it.origin == RefundOrigin::Provider
                && it.status != Failed
                && it.external.is_none()
                && it.amount.get() == refunds[number].unshown()
        });
        let Some(twin) = twin.map(|twin| twin.number) else { return };
        let why = format!("an operator found that this is refund {}", refunds[number].id);
        let shares = std::mem::take(&mut self.attempt.tender.refund_mut(twin).shares);
        self.attempt.tender.refund_mut(number).shares.extend(shares);
        self.settle_refund(twin, Some(Failure::gateway("duplicate", &why)));
    }
}

impl<'a> Listing<'a> {
    fn add(&mut self, seen: &'a RefundSeen) {
        match self.refunds.iter().find(|earlier| earlier.reference == seen.reference) {
            None => self.refunds.push(seen),
            Some(earlier) if *earlier == seen => {}
            Some(_) => {
                let what = format!("refund {} twice, in different ways", seen.reference);
                self.found.push(Disagreement::Unbookable(Note::new(what)));
            }
        }
    }

    /// Whether a refund in doubt was not made, and is more than the provider has left.
    fn rules_out(&self, refund: &Refund, captured: i64) -> bool {
        let made = self.refunds.iter().filter(|seen| seen.status == Succeeded);
        let left = made.fold(captured, |left, seen| left.saturating_sub(seen.amount.max(0)));
        refund.is_pending()
            && !refund.accepted
            && refund.amount.get() > left
            && self.look_up.is_some_and(|ticket| ticket.version > refund.tries.latest)
    }
}

impl Tender {
    /// The refund of ours whose id it carries.
    fn sent(&self, seen: &RefundSeen) -> Option<&Refund> {
        Some(&self.refunds[self.refund_number(seen.id?)?])
    }
}

impl Refund {
    pub(crate) fn share_of(&self, seen: &RefundSeen) -> Option<i64> {
        Some(self.shares.iter().find(|share| share.reference == seen.reference)?.amount)
    }

    /// How much of it rests on an operator's word alone.
    fn unshown(&self) -> i64 {
        let shown: i64 = self.shares.iter().map(|share| share.amount).sum();
        self.external.map_or(0, |_| self.amount.get() - shown)
    }
}
