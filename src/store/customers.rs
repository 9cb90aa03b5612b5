//! Finds the orders that name a customer.

use payonce_core::{MerchantName, OrderId};

use super::{Store, digests};
use crate::error::Error;

const PAGE: i64 = 500;

impl Store {
    /// The next page of the orders that have ever named this customer, and were not erased since.
    pub(crate) async fn orders_of_customer(
        &self,
        merchant: &MerchantName,
        customer: &str,
        after: Option<&OrderId>,
    ) -> Result<Vec<OrderId>, Error> {
        let customer = digests::customer(merchant, customer);
        let after = after.map_or("", OrderId::as_str);
        let rows = self.query(sql!("store/customer_orders"), &[&customer, &after, &PAGE]).await?;
        Ok(rows.iter().map(|row| OrderId::from_stored(row.get(0))).collect())
    }
}
