//! All that the two sides know of some payments, and whose each one is.

use std::collections::{BTreeSet, HashMap};

use payonce_core::MovementKind::{Capture, Refund};
use payonce_core::OrderId;
use uuid::Uuid;

use super::column;
use super::differences::Reconciler;
use super::listing::LAG;
use super::matching::Ours;
use super::session::failed;
use crate::providers::{Listed, Transaction};
use crate::store::bookkeeping;

#[derive(Default)]
pub struct History {
    pub owner: Owner,
    pub ours: Vec<Ours>,
    pub theirs: Vec<Transaction>,
    /// Rows that look like refunds, and only say that an unpaid payment was withdrawn.
    pub voids: Vec<Transaction>,
}

/// Whose transaction it is, as far as we can tell.
#[derive(Clone, Default)]
pub struct Owner {
    pub merchant: Option<String>,
    pub order_id: Option<String>,
    pub payment_id: Option<Uuid>,
    pub is_order_paid: bool,
}

impl History {
    /// It is a payment of ours, and neither side has a capture for it.
    fn was_never_paid(&self) -> bool {
        self.owner.payment_id.is_some()
            && self.ours.iter().all(|ours| ours.at.is_none())
            && self.theirs.iter().all(|theirs| theirs.kind == Listed::Moved(Refund))
    }
}

impl Reconciler<'_> {
    /// Call this after fetching the list, so that each listed movement is booked or in flight here.
    pub async fn histories(&self, subjects: &[Uuid]) -> anyhow::Result<HashMap<Uuid, History>> {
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
            };
            // A hold could pass for a capture in flight for ever.
            let is_overdue = |theirs: &Transaction| {
                theirs.kind == Listed::Moved(Capture) && theirs.at < self.session.started - LAG
            };
            let is_only_held = row.get("is_held") && history.theirs.iter().any(is_overdue);
            if row.get::<_, Option<&str>>("kind").is_some() && !is_only_held {
                history.ours.push(Ours::from_row(&row)?);
            }
        }
        if self.provider.connector.lists_voids_as_refunds() {
            histories
                .values_mut()
                .filter(|it| it.was_never_paid())
                .for_each(|it| it.voids = std::mem::take(&mut it.theirs));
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
            history.owner = Owner { merchant, order_id, payment_id: None, is_order_paid };
        }
        Ok(())
    }
}
