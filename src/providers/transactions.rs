//! A provider's list of transactions, which the books are reconciled against.

use jiff::Timestamp;
use payonce_core::MovementKind;
use uuid::Uuid;

#[derive(Clone, Debug)]
pub struct TransactionQuery {
    pub from: Timestamp,
    /// Exclusive.
    pub to: Timestamp,
    pub cursor: Option<String>,
}

#[derive(Debug)]
pub struct TransactionPage {
    /// In no particular order, and perhaps none on a page that is not the last.
    pub items: Vec<Transaction>,
    /// Rows that we cannot interpret. They go to review, so that one does not fail its whole list.
    pub unreadable: Vec<Transaction<()>>,
    pub next_cursor: Option<String>,
}

/// Money that moved, according to the provider. Once it lists a refund's reversal, its list of
/// that refund's own day must no longer show the refund.
#[derive(Clone, Debug)]
pub struct Transaction<Kind = MovementKind> {
    /// Our payment id or `providerOrderId`, or whatever else the provider calls the payment.
    pub reference: String,
    /// Our refund id, where the provider's list has it.
    pub refund_id: Option<Uuid>,
    /// The merchant's order id, where the provider's list has it.
    pub order_id: Option<String>,
    pub kind: Kind,
    /// Positive, in our minor units.
    pub amount: i64,
    /// In minor units of `currency`; `None` where the provider's list does not say.
    pub fee: Option<i64>,
    /// In upper case.
    pub currency: String,
    pub at: Timestamp,
}

impl Transaction<()> {
    pub fn unreadable(reference: String, at: Timestamp) -> Self {
        let (refund_id, order_id, fee, currency) = Default::default();
        Self { reference, refund_id, order_id, kind: (), amount: 0, fee, currency, at }
    }
}
