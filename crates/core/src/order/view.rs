//! Payments, refunds and orders as merchants see them, in answers and in events.

use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    Attempt, CaptureMode, Failure, Metadata, Order, OrderStatus, PaymentStatus, Refund,
    RefundStatus, SagaState, Terms, Time,
};

/// Who reads a view. `metadata` and `customerId` are for the merchant alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Audience {
    Merchant,
    /// The holder of a client secret.
    Buyer,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Payment)]
pub struct PaymentView<'a> {
    payment_id: Uuid,
    order_id: &'a str,
    status: PaymentStatus,
    saga_state: SagaState,
    amount: i64,
    currency: &'a str,
    captured_amount: i64,
    refunded_amount: i64,
    provider: &'a str,
    pg_payment_id: Option<&'a str>,
    failure: Option<&'a Failure>,
    next_action: Option<NextAction<'a>>,
    #[serde(flatten)]
    details: Details<'a>,
    #[serde(serialize_with = "crate::time::as_text")]
    #[schema(value_type = String, format = DateTime)]
    created_at: Time,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NextAction<'a> {
    #[serde(rename = "type")]
    kind: &'static str,
    url: &'a str,
    #[serde(serialize_with = "crate::time::as_text")]
    #[schema(value_type = String, format = DateTime)]
    expires_at: Time,
}

/// The optional terms, each present only if it was given.
#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Details<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    capture: Option<CaptureMode>,
    /// Never shown to a client secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    metadata: Option<&'a Metadata>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
    /// Never shown to a client secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    customer_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    off_session: Option<bool>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Refund)]
pub struct RefundView<'a> {
    refund_id: Uuid,
    payment_id: Uuid,
    order_id: &'a str,
    amount: i64,
    currency: &'a str,
    status: RefundStatus,
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    metadata: Option<&'a Metadata>,
    failure: Option<&'a Failure>,
    #[serde(serialize_with = "crate::time::as_text")]
    #[schema(value_type = String, format = DateTime)]
    created_at: Time,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Order)]
pub struct OrderView<'a> {
    order_id: &'a str,
    status: OrderStatus,
    /// From the `PUT`, or else from the latest checkout.
    amount: Option<i64>,
    currency: Option<&'a str>,
    #[serde(flatten)]
    details: Details<'a>,
    provider_order_id: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cancel_reason: Option<&'a str>,
    /// Oldest first.
    payments: Vec<PaymentView<'a>>,
}

impl Audience {
    pub(crate) fn of(client_secret: Option<Uuid>) -> Self {
        if client_secret.is_some() { Self::Buyer } else { Self::Merchant }
    }
}

impl Attempt {
    /// Who sent its checkout, and so who can be given that checkout's answer.
    pub(crate) fn audience(&self) -> Audience {
        Audience::of(self.checkout.client_secret)
    }

    pub fn view(&self) -> PaymentView<'_> {
        self.view_for(Audience::Merchant)
    }

    pub(crate) fn view_for(&self, audience: Audience) -> PaymentView<'_> {
        self.view_with(self.tender.refunded(), audience)
    }

    /// A view needs only the sum of the refunds that succeeded, so its reader need not load them.
    pub fn view_with(&self, refunded: i64, audience: Audience) -> PaymentView<'_> {
        PaymentView {
            payment_id: self.id.0,
            order_id: self.order_id.as_str(),
            status: self.tender.status_after_refunds_of(refunded),
            saga_state: self.saga_state(),
            amount: self.terms.amount.get(),
            currency: self.terms.currency.as_str(),
            captured_amount: self.tender.captured(),
            refunded_amount: refunded,
            provider: &self.tender.route.provider,
            pg_payment_id: self.tender.pg_payment_id.as_deref(),
            failure: self.failure(),
            next_action: self.next_action().map(|(url, expires_at)| NextAction {
                kind: "redirect",
                url,
                expires_at,
            }),
            details: Details::of(&self.terms, audience),
            created_at: self.created_at,
        }
    }
}

impl Refund {
    pub fn view<'a>(&'a self, attempt: &'a Attempt) -> RefundView<'a> {
        let request = self.request.as_ref();
        RefundView {
            refund_id: self.id.0,
            payment_id: attempt.id.0,
            order_id: attempt.order_id.as_str(),
            amount: self.amount.get(),
            currency: attempt.terms.currency.as_str(),
            status: self.status,
            reason: request.map_or(Some("compensation"), |request| request.reason.as_deref()),
            metadata: request.and_then(|request| non_default(&request.metadata)),
            failure: self.failure.as_deref(),
            created_at: self.created_at,
        }
    }
}

impl Order {
    /// From the `PUT`, or else from the latest checkout.
    pub fn terms(&self) -> Option<&Terms> {
        self.agreed_terms().or(self.attempts.last().map(|attempt| &attempt.terms))
    }

    pub fn view(&self) -> OrderView<'_> {
        self.view_with(|attempt| attempt.tender.refunded(), Audience::Merchant)
    }

    /// See [`Attempt::view_with`].
    pub fn view_with(
        &self,
        refunded: impl Fn(&Attempt) -> i64,
        audience: Audience,
    ) -> OrderView<'_> {
        let terms = self.terms();
        OrderView {
            order_id: self.id.as_str(),
            status: self.status(),
            amount: terms.map(|terms| terms.amount.get()),
            currency: terms.map(|terms| terms.currency.as_str()),
            details: terms.map(|terms| Details::of(terms, audience)).unwrap_or_default(),
            provider_order_id: self.provider_order_id(),
            cancel_reason: self.order_terms.as_ref().and_then(|it| it.cancel_reason.as_deref()),
            payments: self.attempts.iter().map(|it| it.view_with(refunded(it), audience)).collect(),
        }
    }
}

impl<'a> Details<'a> {
    fn of(terms: &'a Terms, audience: Audience) -> Self {
        let is_merchant = audience == Audience::Merchant;
        Self {
            capture: non_default(&terms.capture).copied(),
            metadata: non_default(&terms.metadata).filter(|_| is_merchant),
            description: terms.description.as_deref(),
            customer_id: terms.customer_id.as_deref().filter(|_| is_merchant),
            off_session: non_default(&terms.off_session).copied(),
        }
    }
}

fn non_default<T: Default + PartialEq>(value: &T) -> Option<&T> {
    (!crate::is_default(value)).then_some(value)
}
