//! Finding payments by anything but their id.

use jiff::Timestamp;
use payonce_core::{
    Attempt, Currency, MerchantName, OrderId, PaymentId, PaymentStatus, RefundId, RefundView,
    SagaState,
};
use uuid::Uuid;

use super::rows::{USUAL_SAGA_STATES, USUAL_STATUSES};
use super::{Parameters, ShownPayment, Store, decode, digests};
use crate::error::Error;

/// Keeps a page quick when its filters match little and no index serves them.
const EXAMINED_PER_PAGE: i64 = 100_000;
/// Counted in stored records and details. 200 ordinary payments fit.
const PAGE_BYTES: i64 = 1 << 20;

pub struct FoundPayments {
    /// Newest first. One that is unreadable is left out, and becomes a case.
    pub payments: Vec<ShownPayment>,
    /// The next page's `before`, unless this is the last.
    pub next: Option<PaymentId>,
}

pub struct PaymentFilter {
    pub order: Option<OrderId>,
    pub status: Option<PaymentStatus>,
    pub saga_state: Option<SagaState>,
    pub provider: Option<String>,
    pub currency: Option<Currency>,
    pub created_from: Option<Timestamp>,
    /// Exclusive.
    pub created_to: Option<Timestamp>,
    /// The last payment of the page before.
    pub before: Option<PaymentId>,
}

impl Store {
    pub(crate) async fn list_payments(
        &self,
        merchant: &str,
        filter: &PaymentFilter,
        limit: u16,
    ) -> Result<FoundPayments, Error> {
        let from = filter.created_from.map_or(Uuid::nil(), first_id_at);
        let to = filter.created_to.map_or(Uuid::max(), first_id_at);
        let to = filter.before.map_or(to, |before| to.min(before.0));
        let order = filter.order.as_ref().map(OrderId::key);
        let parameters: Parameters = &[
            &merchant,
            &from,
            &to,
            &order.as_ref().map(|key| key.as_str()),
            &filter.status.map(<&str>::from),
            &filter.saga_state.map(<&str>::from),
            &filter.provider,
            &filter.currency.as_ref().map(Currency::as_str),
            &(i64::from(limit) + 1),
            &EXAMINED_PER_PAGE,
            &PAGE_BYTES,
            &(filter.status.is_some_and(|it| !USUAL_STATUSES.contains(&it))
                || filter.saga_state.is_some_and(|it| !USUAL_SAGA_STATES.contains(&it))),
        ];
        let mut rows = self.query(sql!("store/list_payments"), parameters).await?;
        let fitting = rows.partition_point(|row| row.get("fits"));
        let has_more = rows.drain(fitting.min(limit.into())..).len() > 0;
        let last = rows.last().filter(|last| has_more || last.get("is_last"));
        let mut payments = Vec::with_capacity(rows.len());
        for row in rows.iter().filter(|row| row.get("is_match")) {
            match self.unreadables.decode(merchant, row, ShownPayment::of).await {
                Err(Error::NewerFormat) => return Err(Error::NewerFormat),
                payment => payments.extend(payment),
            }
        }
        Ok(FoundPayments { payments, next: last.map(|last| PaymentId(last.get("payment_id"))) })
    }

    pub(crate) async fn refund(
        &self,
        merchant: &MerchantName,
        refund: RefundId,
    ) -> Result<RefundView, Error> {
        let rows = self.query(sql!("store/refund"), &[&&**merchant, &refund.0]).await?;
        let Some(row) = rows.first() else {
            return Err(self.why_missing(merchant, "refund", refund.0).await);
        };
        let attempt = self.unreadables.decode(merchant, row, decode::attempt_and_refunds).await?;
        attempt.tender.refunds.first().map(|refund| refund.view(&attempt)).ok_or(Error::Internal)
    }

    /// The attempt that `provider` knows by `reference`.
    pub(crate) async fn locate(
        &self,
        provider: &str,
        merchants: &[&str],
        reference: &str,
    ) -> Result<Option<(MerchantName, OrderId, PaymentId)>, Error> {
        let Some(reference) = digests::reference(reference) else { return Ok(None) };
        let rows = self.query(sql!("store/locate"), &[&provider, &merchants, &reference]).await?;
        Ok(rows.first().map(|row| {
            (row.get::<_, &str>(0).into(), OrderId::from_stored(row.get(1)), PaymentId(row.get(2)))
        }))
    }

    /// Attempts in the review queue, longest there first. An unreadable one becomes its own case.
    pub(crate) async fn payments_in_review(
        &self,
        review: Option<Uuid>,
        limit: u16,
    ) -> Result<Vec<(MerchantName, Attempt)>, Error> {
        let rows = self.query(sql!("store/payment_reviews"), &[&review, &i64::from(limit)]).await?;
        let mut attempts = Vec::with_capacity(rows.len());
        for row in &rows {
            let merchant = row.get("merchant");
            if let Ok(attempt) =
                self.unreadables.decode(merchant, row, decode::attempt_and_refunds).await
            {
                attempts.push((merchant.into(), attempt));
            }
        }
        Ok(attempts)
    }
}

/// An id begins with its creation time in milliseconds.
pub(super) fn first_id_at(time: Timestamp) -> Uuid {
    let millis = u128::try_from(time.as_nanosecond()).unwrap_or(0).div_ceil(1_000_000);
    Uuid::from_u128(millis << 80)
}
