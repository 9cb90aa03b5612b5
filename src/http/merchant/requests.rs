//! The shapes of request bodies and queries.

use jiff::Timestamp;
use payonce_core::{
    Amount, CaptureMode, Currency, Metadata, OrderId, PaymentId, PaymentStatus, SagaState,
    StatedTerms, Token,
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::error::{Error, invalid, named};
use crate::json::{Field, Label, ReturnUrl, Text, optional};
use crate::store::PaymentFilter;

const DEFAULT_PAGE: u16 = 50;
const MAX_PAGE: u16 = 200;

/// Declares a body with an order's terms and its own fields. Serde's `flatten` cannot do this while
/// also refusing unknown fields. The types in brackets are the OpenAPI types of amount and currency.
macro_rules! body_with_terms {
    ($name:ident, [$($amount:tt)*], [$($currency:tt)*], $example:tt, { $($own:tt)* }) => {
        #[derive(Deserialize, ToSchema)]
        #[schema(example = json!($example))]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            $($own)*
            /// In minor units: 1999 for USD 19.99.
            #[schema(value_type = $($amount)*, minimum = 1, maximum = 9007199254740991_i64)]
            amount: Option<Field<Amount>>,
            /// ISO 4217, in either case.
            #[schema(value_type = $($currency)*, pattern = "^[A-Za-z]{3}$")]
            currency: Option<Field<Currency>>,
            #[schema(value_type = Option<CaptureMode>)]
            capture: Option<Field<CaptureMode>>,
            /// At most 16 KiB; passed to steps and events.
            #[schema(value_type = Option<HashMap<String, Value>>)]
            metadata: Option<Field<Metadata>>,
            #[schema(value_type = Option<String>, max_length = 1000)]
            description: Option<Field<Text>>,
            #[schema(value_type = Option<String>, min_length = 1, max_length = 255)]
            customer_id: Option<Field<Label>>,
            /// The buyer is not there to pass a challenge.
            #[schema(value_type = Option<bool>)]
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

body_with_terms!(CheckoutBody, [Option<i64>], [Option<String>],
    {"orderId": "order-1", "amount": 19900, "currency": "KRW", "paymentMethodToken": "tok_ok"}, {
    /// Your id for the order: at most 255 bytes. An integer is read as its digits.
    #[schema(value_type = String, min_length = 1, max_length = 255)]
    pub order_id: Field<OrderId>,
    /// From the provider's own card form or window.
    #[schema(value_type = String, min_length = 1, max_length = 8192)]
    pub payment_method_token: Field<Token>,
    /// One of the merchant's providers; the first by default.
    #[schema(value_type = Option<String>)]
    pub provider: Option<Field<Label>>,
    /// Where the buyer comes back to after a challenge.
    #[schema(value_type = Option<String>, format = "uri", max_length = 2048)]
    pub return_url: Option<Field<ReturnUrl>>,
});

body_with_terms!(OrderBody, [i64], [String], {"amount": 19900, "currency": "KRW"}, {});

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"amount": 15000}))]
pub struct CaptureBody {
    /// By default, all that is held.
    #[schema(value_type = Option<i64>, minimum = 1, maximum = 9007199254740991_i64)]
    pub amount: Option<Field<Amount>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"amount": 3000, "reason": "A stain on the sleeve"}))]
pub struct RefundBody {
    /// By default, all that is left.
    #[schema(value_type = Option<i64>, minimum = 1, maximum = 9007199254740991_i64)]
    pub amount: Option<Field<Amount>>,
    #[schema(value_type = Option<String>, max_length = 1000)]
    pub reason: Option<Field<Text>>,
    #[schema(value_type = Option<HashMap<String, Value>>)]
    pub metadata: Option<Field<Metadata>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"reason": "Ordered by mistake"}))]
pub struct CancelBody {
    #[schema(value_type = Option<String>, max_length = 1000)]
    pub reason: Option<Field<Text>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EmptyBody {}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PaymentQuery {
    order_id: Option<String>,
    status: Option<PaymentStatus>,
    saga_state: Option<SagaState>,
    provider: Option<String>,
    currency: Option<String>,
    /// Created at or after this time.
    #[param(value_type = Option<String>, format = DateTime)]
    from: Option<Timestamp>,
    /// Created before this time.
    #[param(value_type = Option<String>, format = DateTime)]
    to: Option<Timestamp>,
    /// The `nextCursor` of the page before.
    cursor: Option<Uuid>,
    #[param(minimum = 1, maximum = 200, default = 50)]
    limit: Option<u16>,
}

impl PaymentQuery {
    pub fn into_filter_and_limit(self) -> Result<(PaymentFilter, u16), Error> {
        let limit = page_size(self.limit)?;
        let provider =
            self.provider.map(|name| named("provider", OrderId::parse(&name)).map(|_| name));
        let currency = self.currency.map(|code| named("currency", Currency::parse(&code)));
        let filter = PaymentFilter {
            order: self.order_id.map(|id| named("orderId", OrderId::parse(&id))).transpose()?,
            status: self.status,
            saga_state: self.saga_state,
            provider: provider.transpose()?,
            currency: currency.transpose()?,
            created_from: self.from,
            created_to: self.to,
            before: self.cursor.map(PaymentId),
        };
        Ok((filter, limit))
    }
}

pub fn page_size(limit: Option<u16>) -> Result<u16, Error> {
    let limit = Some(limit.unwrap_or(DEFAULT_PAGE)).filter(|it| (1..=MAX_PAGE).contains(it));
    limit.ok_or_else(|| invalid(format!("limit must be from 1 to {MAX_PAGE}")))
}
