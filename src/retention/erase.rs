//! Erases one order, or all the orders of one customer.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use payonce_core::{Input, OrderId, Rejection};

use super::Retention;
use crate::actors::Answered;
use crate::books::Progress;
use crate::error::Error;
use crate::events;
use crate::merchants::Merchant;

/// Enough to share commits, and few enough to leave the database to checkouts.
const ORDERS_AT_ONCE: usize = 16;

/// What became of one customer's orders.
#[derive(Default)]
pub struct Erasure {
    pub erased: usize,
    pub not_at_rest: Vec<OrderId>,
    pub unreadable: Vec<OrderId>,
}

impl Retention {
    /// Returns once no process can answer with what was erased.
    pub async fn erase_order(
        &self,
        merchant: &Arc<Merchant>,
        id: &OrderId,
    ) -> Result<Answered, Error> {
        let answered = self.erase(merchant, id).await?;
        self.store.erasure_has_spread().await;
        Ok(answered)
    }

    /// Likewise. An erased order no longer names its customer, so a rerun finds only what is left.
    pub async fn erase_customer(
        &self,
        merchant: &Arc<Merchant>,
        customer: &str,
        progress: &Progress,
    ) -> Result<Erasure, Error> {
        let (mut erasure, mut last) = (Erasure::default(), None);
        loop {
            let page =
                self.store.orders_of_customer(&merchant.name, customer, last.as_ref()).await?;
            let Some(end) = page.last().cloned() else { break };
            let erase = async |id| (self.erase(merchant, &id).await, id);
            let mut results = stream::iter(page).map(erase).buffered(ORDERS_AT_ONCE);
            while let Some((result, id)) = results.next().await {
                match result {
                    Ok(_) => erasure.erased += 1,
                    Err(Error::Rejected(Rejection::Pruned(_))) => {}
                    Err(Error::Rejected(Rejection::InvalidState(_))) => {
                        erasure.not_at_rest.push(id)
                    }
                    Err(Error::Internal) => erasure.unreadable.push(id),
                    Err(error) => return Err(error),
                }
                progress.count(format_args!("erasing orders"), erasure.erased);
            }
            last = Some(end);
        }
        // Even if nothing was left: an earlier run may have been killed while it waited here.
        self.store.erasure_has_spread().await;
        Ok(erasure)
    }

    /// The notes go first. Once the order is erased, a rerun would no longer find it by its customer.
    async fn erase(&self, merchant: &Arc<Merchant>, id: &OrderId) -> Result<Answered, Error> {
        self.store.order(&merchant.name, id).await?.require_erasable()?;
        events::retention::erase_notes(&self.store, &merchant.name, &id.key()).await?;
        self.books.erase_notes(&merchant.name, &id.key()).await?;
        self.orders.submit(merchant, id, Input::Erase).await
    }
}
