//! Finding and counting disputes.

use jiff::Timestamp;
use payonce_core::{DisputeId, DisputeStatus, DisputeView, OrderId, PaymentId};
use serde::Serialize;
use uuid::Uuid;

use super::search::first_id_at;
use super::{Parameters, Store, decode};
use crate::error::Error;

#[derive(Default)]
pub struct DisputeFilter<'a> {
    pub merchant: Option<&'a str>,
    pub status: Option<DisputeStatus>,
    pub payment: Option<PaymentId>,
    pub order: Option<OrderId>,
    pub created_from: Option<Timestamp>,
    /// Exclusive.
    pub created_to: Option<Timestamp>,
    /// The last dispute of the page before.
    pub before: Option<DisputeId>,
}

pub struct FoundDisputes {
    /// Newest first, each with its merchant. One that is unreadable is left out, and becomes a case.
    pub disputes: Vec<(String, DisputeView)>,
    /// The next page's `before`, unless this is the last.
    pub next: Option<DisputeId>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DisputeCounts {
    pub disputes_open: i64,
    /// Open ones whose evidence is due within three days.
    pub disputes_due_soon: i64,
}

impl Store {
    pub(crate) async fn list_disputes(
        &self,
        filter: &DisputeFilter<'_>,
        limit: u16,
    ) -> Result<FoundDisputes, Error> {
        let from = filter.created_from.map_or(Uuid::nil(), first_id_at);
        let to = filter.created_to.map_or(Uuid::max(), first_id_at);
        let to = filter.before.map_or(to, |before| to.min(before.0));
        let mut found = self.find_disputes(filter, from..to, i64::from(limit) + 1).await?;
        let has_more = found.len() > usize::from(limit);
        found.truncate(limit.into());
        let next = found.last().map(|(id, _)| *id).filter(|_| has_more);
        let mut disputes = Vec::with_capacity(found.len());
        for (_, dispute) in found {
            match dispute {
                Err(Error::NewerFormat) => return Err(Error::NewerFormat),
                dispute => disputes.extend(dispute),
            }
        }
        Ok(FoundDisputes { disputes, next })
    }

    pub(crate) async fn dispute(
        &self,
        merchant: &str,
        DisputeId(id): DisputeId,
    ) -> Result<DisputeView, Error> {
        let filter = DisputeFilter { merchant: Some(merchant), ..DisputeFilter::default() };
        let only_this = id..Uuid::from_u128(id.as_u128().saturating_add(1));
        match self.find_disputes(&filter, only_this, 1).await?.pop() {
            Some((_, found)) => found.map(|(_, dispute)| dispute),
            None => Err(self.why_missing(merchant, "dispute", id).await),
        }
    }

    pub(crate) async fn dispute_counts(&self) -> Result<DisputeCounts, Error> {
        let rows = self.query(sql!("store/open_disputes"), &[]).await?;
        let row = rows.first().ok_or(Error::Internal)?;
        Ok(DisputeCounts { disputes_open: row.get(0), disputes_due_soon: row.get(1) })
    }

    async fn find_disputes(
        &self,
        filter: &DisputeFilter<'_>,
        ids: std::ops::Range<Uuid>,
        limit: i64,
    ) -> Result<Vec<(DisputeId, Result<(String, DisputeView), Error>)>, Error> {
        let order = filter.order.as_ref().map(OrderId::key);
        let parameters: Parameters = &[
            &ids.start,
            &ids.end,
            &filter.merchant,
            &filter.status.map(<&str>::from),
            &filter.payment.map(|id| id.0),
            &order.as_ref().map(|key| key.as_str()),
            &limit,
        ];
        let mut found = Vec::new();
        for row in self.query(sql!("store/disputes"), parameters).await? {
            let (merchant, id): (&str, _) = (row.get("merchant"), DisputeId(row.get("dispute_id")));
            let dispute = self.unreadables.decode(merchant, &row, |row| decode::dispute(row, id));
            found.push((id, dispute.await.map(|dispute| (merchant.into(), dispute))));
        }
        Ok(found)
    }
}
