//! The shapes of request bodies and queries.

use jiff::Timestamp;
use serde::Deserialize;
use uuid::Uuid;

use super::body::{Field, Label, ReturnUrl, Text, invalid, named, optional};
use crate::domain::{
    Amount, CaptureMode, Currency, Metadata, OrderId, PaymentStatus, Rejection, SagaState,
    StatedTerms, Token,
};
use crate::store::PaymentFilter;

const DEFAULT_PAGE: u16 = 50;
const MAX_PAGE: u16 = 200;

/// Declares a body with an order's terms and its own fields. Serde's `flatten` cannot do this while
/// also refusing unknown fields.
macro_rules! body_with_terms {
    ($name:ident { $($own:tt)* }) => {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            $($own)*
            amount: Option<Field<Amount>>,
            currency: Option<Field<Currency>>,
            capture: Option<Field<CaptureMode>>,
            metadata: Option<Field<Metadata>>,
            description: Option<Field<Text>>,
            customer_id: Option<Field<Label>>,
            off_session: Option<Field<bool>>,
        }

        impl $name {
            pub fn take_terms(&mut self) -> StatedTerms {
                StatedTerms {
                    amount: optional(self.amount.take()),
                    currency: optional(self.currency.take()),
                    capture: optional(self.capture.take()),
                    metadata: optional(self.metadata.take()),
                    description: optional(self.description.take()).map(|text| text.0),
                    customer_id: optional(self.customer_id.take()).map(|label| label.0),
                    off_session: optional(self.off_session.take()),
                }
            }
        }
    };
}

body_with_terms!(CheckoutBody {
    pub order_id: Field<OrderId>,
    pub payment_method_token: Field<Token>,
    pub provider: Option<Field<Label>>,
    pub return_url: Option<Field<ReturnUrl>>,
});

body_with_terms!(OrderBody {});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CaptureBody {
    pub amount: Option<Field<Amount>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RefundBody {
    pub amount: Option<Field<Amount>>,
    pub reason: Option<Field<Text>>,
    pub metadata: Option<Field<Metadata>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CancelBody {
    pub reason: Option<Field<Text>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EmptyBody {}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PaymentQuery {
    order_id: Option<String>,
    status: Option<PaymentStatus>,
    saga_state: Option<SagaState>,
    provider: Option<String>,
    currency: Option<String>,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    cursor: Option<Uuid>,
    limit: Option<u16>,
}

impl PaymentQuery {
    pub fn into_filter_and_limit(self) -> Result<(PaymentFilter, u16), Rejection> {
        let limit = self.limit.unwrap_or(DEFAULT_PAGE);
        if !(1..=MAX_PAGE).contains(&limit) {
            return Err(invalid(format!("limit must be from 1 to {MAX_PAGE}")));
        }
        let provider =
            self.provider.map(|name| named("provider", OrderId::parse(&name)).map(|_| name));
        let filter = PaymentFilter {
            order: self.order_id.map(|id| named("orderId", OrderId::parse(&id))).transpose()?,
            status: self.status,
            saga_state: self.saga_state,
            provider: provider.transpose()?,
            currency: self
                .currency
                .map(|code| named("currency", Currency::parse(&code)))
                .transpose()?,
            created_from: self.from,
            created_to: self.to,
            before: self.cursor,
        };
        Ok((filter, limit))
    }
}
