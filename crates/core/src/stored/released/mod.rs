//! What 0.1.0 stored, for the upgrade alone. [`ReleasedOrder::upgrade`] turns the rows of one order
//! into today's types.

mod answers;
mod events;
mod holders;
mod states;

use std::sync::Arc;

use uuid::Uuid;

use crate::{
    Attempt, Details, Event, Note, Order, OrderId, OrderTerms, PaymentId, Refund, RefundId, Time,
};
use holders::Holders;
use states::{AttemptState, OrderState, RefundState};

/// All the rows of one order.
#[derive(Default)]
pub struct ReleasedOrder<'a> {
    /// Oldest first.
    pub changes: Vec<ReleasedChange<'a>>,
    pub attempts: Vec<ReleasedAttempt<'a>>,
    pub refunds: Vec<ReleasedRefund<'a>>,
    /// The `state` of its row in `orders`.
    pub terms: Option<&'a str>,
}

pub struct ReleasedChange<'a> {
    pub version: i32,
    pub sequence: i32,
    pub at: Time,
    pub cause: &'a str,
    pub note: Option<&'a str>,
    pub payment_id: Option<Uuid>,
    pub key: Option<&'a str>,
    pub events: Vec<&'a str>,
}

pub struct ReleasedAttempt<'a> {
    pub id: PaymentId,
    pub live: bool,
    pub provider: &'a str,
    pub currency: &'a str,
    pub amount: i64,
    pub captured_amount: i64,
    pub state: &'a str,
}

pub struct ReleasedRefund<'a> {
    pub id: RefundId,
    pub payment_id: PaymentId,
    pub amount: i64,
    pub state: &'a str,
}

pub struct UpgradedOrder<'a> {
    /// Lacks each attempt, refund or terms whose state cannot be read, or contradicts its row.
    pub order: Order,
    /// One for each released change.
    pub changes: Vec<UpgradedChange<'a>>,
}

pub struct UpgradedChange<'a> {
    pub note: Option<&'a str>,
    /// Its key is a checkout's, and that attempt has it.
    pub begins_attempt: bool,
    pub details: Option<Details>,
    /// Empty also if one of them is not an event at all.
    pub events: Vec<Event>,
    /// `events` do not give the bytes that were stored, so those must be kept too.
    pub needs_verbatim: bool,
}

impl<'a> ReleasedOrder<'a> {
    pub fn upgrade(&self, key: &str) -> UpgradedOrder<'a> {
        let terms: Option<OrderState> = self.terms.and_then(states::parse);
        let attempts =
            self.attempts.iter().filter_map(|row| Some((row, states::parse(row.state)?)));
        let mut attempts: Vec<(_, AttemptState)> = attempts.collect();
        attempts.sort_by_key(|(_, state)| state.number);

        let spellings = attempts.iter().map(|(_, state)| &state.order_id);
        let mut spellings = spellings.chain(terms.as_ref().map(|state| &state.order_id));
        let id = spellings.find(|id| id.key().as_str() == key).cloned();
        let mut order = Order::new(id.unwrap_or_else(|| OrderId::from_stored(key)));

        let mut holders = Holders::among(&self.changes);
        order.order_terms = terms.and_then(|it| self.terms(it, &mut holders)).map(Arc::new);
        for (row, state) in attempts {
            let attempt = self.attempt(row, state, &order.id, &mut holders);
            order.attempts.extend(attempt.map(Arc::new));
        }
        let events: Vec<_> =
            self.changes.iter().map(|it| events::upgrade(it, &order, &mut holders)).collect();

        let changes = self.changes.iter().zip(events).zip(holders.into_details());
        let changes = changes.map(|((change, (events, needs_verbatim)), details)| UpgradedChange {
            note: change.note.filter(|note| !is_cancel_reason(change, note, details.as_ref())),
            begins_attempt: order.attempts.iter().any(|attempt| change.begins(attempt)),
            details,
            events,
            needs_verbatim,
        });
        UpgradedOrder { changes: changes.collect(), order }
    }

    fn terms(&self, state: OrderState, holders: &mut Holders) -> Option<OrderTerms> {
        let mut upgraded = OrderTerms::from(state);
        // Before all others, since the timeline looks for a cancel's reason in the cancel's own row.
        let cancel = Details { reason: upgraded.cancel_reason.clone(), ..Details::default() };
        upgraded.cancel_details_version = holders.hold(cancel, |it| it.cause == "cancel")?;
        if let Some(terms) = &upgraded.terms {
            upgraded.details_version =
                holders.hold(terms.details(), |it| it.cause == "set_terms")?;
        }
        Some(upgraded)
    }

    fn attempt(
        &self,
        row: &ReleasedAttempt,
        state: AttemptState,
        order_id: &OrderId,
        holders: &mut Holders,
    ) -> Option<Attempt> {
        let (mut attempt, answers) = state.split(row.id, order_id.clone());
        if !row.agrees_with(&attempt) {
            return None;
        }
        attempt.details_version =
            holders.hold(attempt.terms.details(), |it| it.begins(&attempt))?;
        answers.add_to(&mut attempt);

        let refunds = self.refunds.iter().filter(|refund| refund.payment_id == row.id);
        let refunds = refunds.filter_map(|it| it.upgrade(&attempt, holders).map(Arc::new));
        attempt.tender.refunds = refunds.collect();
        attempt.tender.refunds.sort_by_key(|refund| refund.number);
        Some(attempt)
    }
}

impl ReleasedChange<'_> {
    fn begins(&self, attempt: &Attempt) -> bool {
        self.cause == "checkout"
            && self.payment_id == Some(attempt.id.0)
            && self.key == Some(attempt.checkout.key.as_str())
    }
}

impl ReleasedAttempt<'_> {
    /// The database's guards rest on these columns, so an edited state must not replace them.
    fn agrees_with(&self, attempt: &Attempt) -> bool {
        let Attempt { terms, tender, checkout, .. } = attempt;
        self.live == attempt.is_live()
            && (self.amount, self.captured_amount) == (terms.amount.get(), tender.captured())
            && (self.provider, self.currency) == (&*tender.route.provider, terms.currency.as_str())
            // The key moves to a column, and PostgreSQL's text cannot hold a NUL.
            && !checkout.key.as_str().contains('\0')
    }
}

impl ReleasedRefund<'_> {
    fn upgrade(&self, attempt: &Attempt, holders: &mut Holders) -> Option<Refund> {
        let (mut refund, answer) = states::parse::<RefundState>(self.state)?.split(self.id);
        if refund.amount.get() != self.amount {
            return None;
        }
        if let Some(asked) = &refund.request {
            let asks =
                |it: &ReleasedChange| it.cause == "refund" && it.key == Some(asked.key.as_str());
            refund.details_version = holders.hold(asked.details(), asks)?;
        }
        answer.into_iter().for_each(|answer| answer.add_to_refund(&mut refund, attempt));
        Some(refund)
    }
}

fn is_cancel_reason(change: &ReleasedChange, note: &str, details: Option<&Details>) -> bool {
    let reason = details.and_then(|details| details.reason.as_ref());
    change.cause == "cancel" && reason.is_some_and(|reason| Note::new(reason).as_str() == note)
}
