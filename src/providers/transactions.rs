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

#[derive(Debug, Default)]
pub struct TransactionPage {
    /// In no particular order, and perhaps none on a page that is not the last.
    pub items: Vec<Transaction>,
    /// Fees from a list of their own, each with the [`Transaction::id`] of an earlier page's item.
    pub fees: Vec<(String, i64)>,
    pub next_cursor: Option<String>,
    pub only_fees_follow: bool,
}

/// Money that moved, according to the provider.
#[derive(Clone, Debug)]
pub struct Transaction {
    /// The provider's name for this row, if its fee comes later.
    pub id: Option<String>,
    /// Our payment id or `providerOrderId`, or whatever else the provider calls the payment.
    pub reference: String,
    /// Our refund id, where the provider's list has it.
    pub refund_id: Option<Uuid>,
    /// The merchant's order id, where the provider's list has it.
    pub order_id: Option<String>,
    pub kind: Listed,
    /// In our minor units. It is positive, unless its kind gives it no direction.
    pub amount: i64,
    /// In upper case.
    pub currency: String,
    /// `None` where the provider's list does not say.
    pub fee: Option<Fee>,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Listed {
    #[strum(disabled)]
    Moved(MovementKind),
    /// A refund that has since failed. Once a provider lists a refund's reversal, it must list the
    /// refund itself as this, or not at all.
    FailedRefund,
    /// A payment's money moved in a way that we do not book.
    Adjustment,
    /// Such as a monthly fee or a payout. Its reference is the provider's name for its type.
    NoPayment,
    /// It goes to review, so that one row does not fail its whole list.
    Unreadable,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fee {
    pub amount: i64,
    /// Present if it is not the transaction's.
    pub other_currency: Option<String>,
}

impl Listed {
    pub fn name(self) -> &'static str {
        match self {
            Self::Moved(kind) => kind.into(),
            other => other.into(),
        }
    }

    pub fn named(name: &str) -> Self {
        name.parse().map(Self::Moved).or_else(|_| name.parse()).unwrap_or(Self::Unreadable)
    }

    /// What a row of this amount adds to the merchant's balance, as far as we can tell.
    pub fn signed(self, amount: i128) -> i128 {
        match self {
            Self::Moved(kind) => kind.signed(amount),
            Self::FailedRefund => -amount,
            Self::Adjustment | Self::NoPayment => amount,
            Self::Unreadable => 0,
        }
    }
}

impl Transaction {
    pub fn unreadable(reference: String, at: Timestamp) -> Self {
        let (id, refund_id, order_id, currency, fee) = Default::default();
        let (kind, amount) = (Listed::Unreadable, 0);
        Self { id, reference, refund_id, order_id, kind, amount, currency, fee, at }
    }
}

impl Fee {
    /// A fee in `currency`, for a transaction in `ours`.
    pub fn new(amount: i64, currency: &str, ours: &str) -> Self {
        let is_other = !currency.eq_ignore_ascii_case(ours);
        Self { amount, other_currency: is_other.then(|| currency.to_ascii_uppercase()) }
    }
}
