//! Compares payments over their whole history, and records what differs.

use std::collections::{BTreeSet, HashMap};

use payonce_core::MovementKind::{Capture, Refund, RefundReversal};
use payonce_core::{Input, OrderId, PaymentId, major_units};
use uuid::Uuid;

use super::listing::{Days, Freshness};
use super::matching::{Mismatch, Ours, Theirs, compare, kind_name};
use super::session::{Session, failed};
use super::{column, digest};
use crate::providers::Provider;
use crate::store::bookkeeping;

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

/// Whose transaction it is, as far as we can tell.
#[derive(Clone, Default)]
pub struct Owner {
    pub merchant: Option<String>,
    pub order_id: Option<String>,
    pub payment_id: Option<Uuid>,
    is_order_paid: bool,
    is_given_up: bool,
}

#[derive(Default)]
struct History {
    owner: Owner,
    ours: Vec<Ours>,
    theirs: Vec<Theirs>,
}

impl History {
    /// It is a payment of ours, and neither side has a capture for it.
    fn was_never_paid(&self) -> bool {
        self.owner.payment_id.is_some()
            && self.ours.iter().all(|ours| ours.at.is_none())
            && self.theirs.iter().all(|theirs| theirs.kind == Some(Refund))
    }
}

/// Reconciles one merchant with one provider, within a session.
pub struct Reconciler<'a> {
    pub session: &'a Session<'a>,
    pub merchant: &'a str,
    pub provider: &'a Provider,
}

impl Reconciler<'_> {
    /// A subject is one of the merchant's payments, or a listed reference that matches no payment.
    pub async fn examine(&self, subjects: &[Uuid]) -> anyhow::Result<Vec<Difference>> {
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

        let is_recent = |ours: &Ours| ours.at.is_none_or(|at| at >= session.started);
        let undecided = histories.iter().filter(|(_, history)| history.ours.iter().any(is_recent));
        let undecided: Vec<Uuid> = undecided.map(|(payment, _)| *payment).collect();
        self.record(subjects, &undecided, &mut found).await?;
        self.prompt_look_ups(&found).await;
        Ok(found)
    }

    /// Call this after fetching the list, so that each listed movement is booked or in flight here.
    async fn histories(&self, subjects: &[Uuid]) -> anyhow::Result<HashMap<Uuid, History>> {
        let mut histories: HashMap<Uuid, History> = HashMap::new();
        for (subject, theirs) in self.session.listed(&self.provider.name, subjects).await? {
            histories.entry(subject).or_default().theirs = theirs;
        }
        let db = &self.session.client;
        for row in bookkeeping::histories(db, self.merchant, subjects).await.map_err(failed)? {
            let history = histories.entry(row.get("payment_id")).or_default();
            history.owner = Owner {
                merchant: Some(self.merchant.into()),
                order_id: row.get("order_id"),
                payment_id: row.get("payment_id"),
                is_order_paid: row.get("is_order_paid"),
                is_given_up: row.get("is_given_up"),
            };
            if row.get::<_, Option<&str>>("kind").is_some() {
                history.ours.push(Ours::from_row(&row)?);
            }
        }
        if self.provider.connector.lists_voids_as_refunds() {
            histories
                .values_mut()
                .filter(|it| it.was_never_paid())
                .for_each(|it| it.theirs.clear());
        }
        let foreign = histories.values_mut().filter(|history| history.owner.payment_id.is_none());
        self.find_owners(foreign.collect()).await?;
        Ok(histories)
    }

    /// Assigns each unknown reference to the only merchant that has its order, or else to the only
    /// merchant that uses the provider.
    async fn find_owners(&self, foreign: Vec<&mut History>) -> anyhow::Result<()> {
        let users =
            self.session.query(sql!("books/provider_users"), &[&&*self.provider.name]).await?;
        let mut merchants: Vec<&str> = column(&users, |row| row.get(0));
        merchants.retain(|name| self.session.books.config.merchants.contains_key(*name));
        let order_id = |history: &History| history.theirs.iter().find_map(|it| it.order_id.clone());
        let key = |id: &String| OrderId::from_stored(id).key().to_string();
        let keys: BTreeSet<_> = foreign.iter().filter_map(|it| Some(key(&order_id(it)?))).collect();
        let keys = Vec::from_iter(keys);
        let owners = bookkeeping::order_owners(&self.session.client, &merchants, &keys)
            .await
            .map_err(failed)?;
        let mut orders: HashMap<&str, Vec<(&str, bool)>> = HashMap::new();
        for (key, merchant, is_paid) in &owners {
            orders.entry(key).or_default().push((merchant, *is_paid));
        }

        for history in foreign {
            let order_id = order_id(history);
            let holders = order_id.as_ref().and_then(|id| orders.get(key(id).as_str()));
            let (merchant, is_order_paid) = match (holders.map(Vec::as_slice), &merchants[..]) {
                (Some(&[(merchant, is_paid)]), _) => (Some(merchant.into()), is_paid),
                (_, &[merchant]) => (Some(merchant.into()), false),
                _ => (None, false),
            };
            history.owner = Owner { merchant, order_id, is_order_paid, ..Owner::default() };
        }
        Ok(())
    }

    fn compare_all(
        &self,
        subjects: &[Uuid],
        histories: &HashMap<Uuid, History>,
    ) -> Vec<Difference> {
        let (provider, mut found) = (&self.provider.name, Vec::new());
        for &subject in subjects {
            let Some(History { owner, ours, theirs }) = histories.get(&subject) else { continue };
            let mut repeats: HashMap<String, usize> = HashMap::new();
            for mismatch in compare(ours, theirs, self.session.started, owner.is_order_paid) {
                let key = format!("{provider} {subject} {}", fingerprint(&mismatch));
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

    /// Tells each order to look its payment up, as a webhook would. The order then returns a charge
    /// on a payment that it had given up, or fails a refund that the bank sent back.
    async fn prompt_look_ups(&self, found: &[Difference]) {
        let books = self.session.books;
        for Difference { owner, mismatch, acknowledged, .. } in found {
            let needs_look_up = match mismatch.movement().0 {
                Some(Capture) => owner.is_given_up,
                _ => matches!(mismatch, Mismatch::MissingThere(_)),
            };
            if let (Some(order_id), Some(payment)) = (&owner.order_id, owner.payment_id)
                && needs_look_up
                && acknowledged.is_none()
            {
                let merchant = books.merchants.owner(self.merchant);
                let (order, prompt) =
                    (OrderId::from_stored(order_id), Input::Prompt { payment: PaymentId(payment) });
                if let Err(error) = books.orders.submit(&merchant, &order, prompt).await {
                    tracing::warn!(%payment, %error, "a look-up is left to the next run");
                }
            }
        }
    }
}

/// The days on which our copy still shows a refund that the provider may since have reversed.
fn outdated_days(histories: &HashMap<Uuid, History>) -> Days {
    let mut days = Days::default();
    for History { theirs, .. } in histories.values() {
        for reversal in theirs.iter().filter(|it| it.kind == Some(RefundReversal)) {
            let reversed = (Some(Refund), reversal.refund_id, reversal.amount);
            let alike = theirs.iter().filter(|it| (it.kind, it.refund_id, it.amount) == reversed);
            alike.for_each(|refund| days.add(refund.at, refund.at));
        }
    }
    days
}

/// Identifies a difference from one run to the next.
fn fingerprint(mismatch: &Mismatch) -> String {
    let ((kind, refund_id, at), (ours, theirs)) = (mismatch.movement(), mismatch.sides());
    let ours = ours.map_or(0, |ours| ours.amount);
    let (theirs, currency) = theirs.map_or((0, ""), |theirs| (theirs.amount, &theirs.currency));
    format!("{} {} {at} {ours} {theirs} {currency}", kind_name(kind), refund_id.unwrap_or_default())
}

impl Difference {
    pub fn describe(&self) -> String {
        let (kind, _, at) = self.mismatch.movement();
        let (what, provider) = (kind_name(kind).to_lowercase(), &self.provider);
        let money = |amount: i64, currency: &str| {
            format!("{} {currency}", major_units(amount.into(), currency))
        };
        let booked = |ours: &Ours| format!("a {what} of {}", money(ours.amount, &ours.currency));
        let listed = |theirs: &Theirs| {
            let (money, reference) = (money(theirs.amount, &theirs.currency), &theirs.reference);
            format!("{provider} lists a {what} of {money} at {at:.0} with reference {reference}")
        };
        match &self.mismatch {
            Mismatch::MissingHere(Theirs { reference, .. }) if kind.is_none() => format!(
                "{provider} lists a transaction at {at:.0} with reference {reference}, which we cannot read"
            ),
            Mismatch::MissingHere(theirs) => format!("{}, which we do not have", listed(theirs)),
            Mismatch::ChargedTwice(theirs) => {
                format!("{}, and the order has another charge", listed(theirs))
            }
            Mismatch::AmountDiffers(ours, theirs) => {
                format!("{}, but we have {}", listed(theirs), booked(ours))
            }
            Mismatch::MissingThere(ours) => {
                format!("we have {} at {at:.0}, which {provider} does not list", booked(ours))
            }
        }
    }
}
