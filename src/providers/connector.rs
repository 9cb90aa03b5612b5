use jiff::Timestamp;
use uuid::Uuid;

use crate::domain::{Attempt, Note, Outcome, ProviderCall, Rejection, Rules, Terms, Token};
use crate::outbound::{Request, Response};

/// Builds one provider's requests and sorts its answers. It does no I/O.
pub trait Connector: Send + Sync {
    fn rules(&self, attempt: &Attempt) -> Rules;

    /// Refuses, before anything is claimed, what the provider cannot take.
    fn check(&self, terms: &Terms, token: &Token) -> Result<(), Rejection>;

    fn request(&self, call: &ProviderCall) -> Result<Request, Note>;

    fn read(&self, call: &ProviderCall, response: &Response) -> Outcome;

    fn transactions_request(&self, query: &TransactionQuery) -> Result<Request, Note>;

    fn read_transactions(
        &self,
        query: &TransactionQuery,
        response: &Response,
    ) -> Result<TransactionPage, Note>;
}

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
    pub next_cursor: Option<String>,
}

/// Money that moved, by the provider's own account.
#[derive(Clone, Debug)]
pub struct Transaction {
    /// Our payment id or `providerOrderId`, or whatever else the provider calls the payment.
    pub reference: String,
    /// Our refund id, where the provider's list has it.
    pub refund_id: Option<Uuid>,
    /// The merchant's order id, where the provider's list has it.
    pub order_id: Option<String>,
    pub kind: TransactionKind,
    /// Positive, in our minor units.
    pub amount: i64,
    /// In minor units of `currency`; `None` where the provider's list does not say.
    pub fee: Option<i64>,
    /// In upper case.
    pub currency: String,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum TransactionKind {
    Capture,
    Refund,
}
