//! The review queue: everything that needs a person, from each part that can get stuck.

mod backlog;

use std::sync::Arc;

use payonce_core::{Attempt, Input, MerchantName, Rejection};
use uuid::Uuid;

use crate::actors::Orders;
use crate::books::Books;
use crate::case::{Action, Case, LISTED};
use crate::error::Error;
use crate::events::Deliveries;
use crate::merchants::Merchants;
use crate::store::{Store, UnreadableOrder};
pub use backlog::Backlog;

const UNREADABLE: &str = "state_unreadable";

pub struct Reviews {
    pub store: Arc<Store>,
    pub merchants: Arc<Merchants>,
    pub orders: Arc<Orders>,
    pub deliveries: Arc<Deliveries>,
    pub books: Arc<Books>,
}

impl Reviews {
    /// Oldest first.
    pub async fn list(&self) -> Result<Vec<Case>, Error> {
        let payments = self.store.payments_in_review(None, LISTED).await?;
        let cases = payments.iter().filter_map(|(merchant, it)| self.payment_case(merchant, it));
        let mut cases: Vec<Case> = cases.collect();
        cases.extend(self.store.unreadable_orders(None, LISTED).await?.iter().map(unreadable_case));
        cases.extend(self.books.cases().await?);
        cases.extend(self.deliveries.cases().await?);
        cases.sort_by_key(|case| case.since);
        Ok(cases)
    }

    /// Returns the updated case if it is about an order or a payment and is still in the queue.
    pub async fn act(&self, id: Uuid, action: &Action) -> Result<Option<Case>, Error> {
        if let Some((merchant, attempt)) = self.store.payments_in_review(Some(id), 1).await?.pop() {
            let input = match action {
                Action::Retry => Input::Retry { review: id },
                Action::Resolve(resolution) => {
                    Input::Resolve { review: id, resolution: resolution.clone() }
                }
            };
            let owner = self.merchants.owner(&merchant);
            let order = self.orders.submit(&owner, &attempt.order_id, input).await?.order;
            return Ok(order.attempt(attempt.id).and_then(|now| self.payment_case(&merchant, now)));
        }
        if let Some(order) = self.store.unreadable_orders(Some(id), 1).await?.pop() {
            let Action::Retry = action else {
                return Err(Rejection::InvalidState("repair the order's rows, then retry").into());
            };
            let is_closed = self.store.close_if_readable(&order).await?;
            return Ok((!is_closed).then(|| unreadable_case(&order)));
        }
        if self.books.act(id, action).await? || self.deliveries.act(id, action).await? {
            return Ok(None);
        }
        Err(Rejection::InvalidState("this case has moved on, or never was in the queue").into())
    }

    fn payment_case(&self, merchant: &MerchantName, attempt: &Attempt) -> Option<Case> {
        let review = attempt.review.as_ref()?;
        Some(Case {
            review_id: review.id,
            merchant: Some(merchant.to_string()),
            order_id: Some(attempt.order_id.to_string()),
            payment_id: Some(attempt.id.0),
            refund_id: attempt.refund_in_review().map(|refund| refund.id.0),
            reason: <&str>::from(review.reason).into(),
            since: review.since.into(),
            last_error: attempt.trouble().map(|error| error.to_string()),
            stuck: attempt.stuck(),
            currency: Some(attempt.terms.currency.clone()),
            outcomes: attempt.outcomes(&*self.merchants.owner(merchant)),
        })
    }
}

fn unreadable_case(order: &UnreadableOrder) -> Case {
    Case {
        review_id: order.review_id,
        merchant: Some(order.merchant.to_string()),
        order_id: Some(order.id.to_string()),
        reason: UNREADABLE.into(),
        since: order.since,
        last_error: Some("its stored state cannot be read; repair its rows, then retry".into()),
        ..Case::default()
    }
}
