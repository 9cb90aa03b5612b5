//! Compares payments over their whole history, and records what differs.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use futures_util::{StreamExt, stream};
use payonce_core::MovementKind::{Refund, RefundReversal};
use payonce_core::{Input, OrderId, PaymentId};
use uuid::Uuid;

use super::histories::{History, Owner};
use super::listing::{Days, Freshness};
use super::matching::{Match, Ours, Verdict, match_up};
use super::mismatch::Mismatch;
use super::session::Session;
use super::statement::Statement;
use super::{column, digest};
use crate::providers::{Listed, Provider};

pub struct Difference {
    /// Also its id in the review queue.
    pub id: Uuid,
    pub provider: String,
    pub subject: Uuid,
    pub owner: Owner,
    pub mismatch: Mismatch,
    /// Who acknowledged it, and why.
    pub acknowledged: Option<(String, String)>,
}

/// Reconciles one merchant with one provider, within a session.
pub struct Reconciler<'a> {
    pub session: &'a Session<'a>,
    pub merchant: &'a str,
    pub provider: &'a Provider,
}

impl Reconciler<'_> {
    /// A subject is one of the merchant's payments, or a listed reference that matches no payment.
    pub async fn examine(
        &self,
        subjects: &[Uuid],
        statement: Option<&mut Statement>,
    ) -> anyhow::Result<Vec<Difference>> {
        let Self { session, provider, .. } = self;
        let mut histories = self.histories(subjects).await?;
        let mut near = Days::default();
        let movements = histories.values().flat_map(|history| &history.ours);
        movements.filter_map(|ours| ours.at).for_each(|at| near.add_around(at));
        if session.fetch_days(provider, near, Freshness::Complete).await? {
            histories = self.histories(subjects).await?;
        }
        if session.fetch_days(provider, outdated_days(&histories), Freshness::Current).await? {
            histories = self.histories(subjects).await?;
        }

        let mut found = self.compare_all(subjects, &histories);
        let mut far = Days::default();
        for difference in &found {
            if let (Some(Ours { at: Some(at), .. }), _) = difference.mismatch.sides() {
                far.add_lifetime(difference.subject, *at);
            }
        }
        if session.fetch_days(provider, far, Freshness::Complete).await? {
            histories = self.histories(subjects).await?;
            found = self.compare_all(subjects, &histories);
        }
        if self.look_up(&histories, &found).await? {
            histories = self.histories(subjects).await?;
            found = self.compare_all(subjects, &histories);
        }

        let is_recent = |ours: &Ours| ours.at.is_none_or(|at| at >= session.started);
        let undecided = histories.iter().filter(|(_, history)| history.ours.iter().any(is_recent));
        let undecided: Vec<Uuid> = undecided.map(|(payment, _)| *payment).collect();
        self.record(subjects, &undecided, &mut found).await?;
        if let Some(statement) = statement {
            histories.values().for_each(|history| self.account_for(history, statement));
        }
        Ok(found)
    }

    fn matches<'a>(&self, history: &'a History) -> Vec<Match<'a>> {
        match_up(&history.ours, &history.theirs, self.session.started)
    }

    fn account_for(&self, history: &History, statement: &mut Statement) {
        history.voids.iter().for_each(|void| statement.strike(void));
        if history.owner.merchant.as_ref().is_some_and(|owner| owner != self.merchant) {
            history.theirs.iter().for_each(|theirs| statement.add_another_merchants(theirs));
        } else {
            self.matches(history).iter().for_each(|found| statement.add_match(found));
        }
    }

    fn compare_all(
        &self,
        subjects: &[Uuid],
        histories: &HashMap<Uuid, History>,
    ) -> Vec<Difference> {
        let (provider, mut found) = (&self.provider.name, Vec::new());
        for &subject in subjects {
            let Some(history @ History { owner, .. }) = histories.get(&subject) else { continue };
            let mut repeats: HashMap<String, usize> = HashMap::new();
            for mismatch in Mismatch::all_in(&self.matches(history), owner.is_order_paid) {
                let key = format!("{provider} {subject} {}", mismatch.fingerprint());
                let repeat = repeats.entry(key.clone()).and_modify(|seen| *seen += 1).or_default();
                found.push(Difference {
                    id: digest(&format!("{key} {repeat}")),
                    provider: provider.to_string(),
                    subject,
                    owner: owner.clone(),
                    mismatch,
                    acknowledged: None,
                });
            }
        }
        found
    }

    async fn record(
        &self,
        subjects: &[Uuid],
        undecided: &[Uuid],
        found: &mut [Difference],
    ) -> anyhow::Result<()> {
        let rows = self
            .session
            .query(
                sql!("books/record_findings"),
                &[
                    &self.merchant,
                    &&*self.provider.name,
                    &subjects,
                    &undecided,
                    &column(found, |it| it.id),
                    &column(found, |it| it.subject),
                    &column(found, |it| &it.owner.merchant),
                    &column(found, |it| &it.owner.order_id),
                    &column(found, |it| it.owner.payment_id),
                    &column(found, |it| it.mismatch.name()),
                    &column(found, Difference::describe),
                    &column(found, |it| it.mismatch.movement().2),
                ],
            )
            .await?;
        let mut acknowledged: HashMap<Uuid, _> =
            rows.iter().map(|row| (row.get(0), (row.get(1), row.get(2)))).collect();
        found.iter_mut().for_each(|it| it.acknowledged = acknowledged.remove(&it.id));
        Ok(())
    }

    /// A list is never booked. Each payment that it contradicts, or is ahead of, is looked up
    /// instead, and its order books what that shows. Returns whether there was any.
    async fn look_up(
        &self,
        histories: &HashMap<Uuid, History>,
        found: &[Difference],
    ) -> anyhow::Result<bool> {
        let differing: HashSet<Uuid> = found.iter().map(|it| it.subject).collect();
        let is_ahead = |it: &Match| it.verdict == Verdict::TooEarly && !it.theirs.is_empty();
        let payments = histories.iter().filter_map(|(subject, history)| {
            let (order, payment) = (history.owner.order_id.as_ref()?, history.owner.payment_id?);
            (differing.contains(subject) || self.matches(history).iter().any(is_ahead))
                .then(|| (OrderId::from_stored(order), PaymentId(payment)))
        });
        let payments: Vec<_> = payments.collect();

        let books = self.session.books;
        let merchant = &books.merchants.owner(self.merchant);
        let (at_once, unanswered) = (self.provider.look_ups_at_once, Cell::new(0));
        let look_up = async |(order, payment): &(OrderId, PaymentId)| {
            // The provider is failing them all, and each would hold the books for a whole wait.
            if unanswered.get() >= 2 * at_once {
                return;
            }
            let input = Input::Reconcile { payment: *payment };
            let answered = books.orders.submit(merchant, order, input).await;
            if answered.is_ok_and(|it| it.reply.answer.status == 200) {
                return unanswered.set(0);
            }
            tracing::warn!(%payment, "a look-up is left to the gateways and the next run");
            unanswered.set(unanswered.get() + 1);
        };
        stream::iter(&payments).for_each_concurrent(at_once, look_up).await;
        Ok(!payments.is_empty())
    }
}

/// The days on which our copy still shows a refund that the provider may since have reversed.
fn outdated_days(histories: &HashMap<Uuid, History>) -> Days {
    let mut days = Days::default();
    for History { theirs, .. } in histories.values() {
        for reversal in theirs.iter().filter(|it| it.kind == Listed::Moved(RefundReversal)) {
            let reversed = (Listed::Moved(Refund), reversal.refund_id, reversal.amount);
            let alike = theirs.iter().filter(|it| (it.kind, it.refund_id, it.amount) == reversed);
            alike.for_each(|refund| days.add(refund.at, refund.at));
        }
    }
    days
}

impl Difference {
    pub fn describe(&self) -> String {
        self.mismatch.describe(&self.provider)
    }
}
