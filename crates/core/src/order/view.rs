//! Payments, refunds, disputes and orders as merchants see them, in answers and in events.
//!
//! Final answers and events are rendered again whenever they are read. So a new field must be one
//! that those which are already stored leave out.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    Attempt, CaptureMode, Currency, Details, DetailsVersion, Dispute, DisputeStatus, EventData,
    Failure, Metadata, Note, Order, OrderId, OrderStatus, PaymentStatus, ProviderName, Refund,
    RefundOrigin, RefundStatus, SagaState, Terms, Time, is_default,
};

/// Who reads a view. `metadata` and `customerId` are for the merchant alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    Merchant,
    /// The holder of a client secret.
    Buyer,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Payment)]
pub struct PaymentView {
    pub(crate) payment_id: Uuid,
    #[schema(value_type = String)]
    pub(crate) order_id: OrderId,
    pub(crate) status: PaymentStatus,
    pub(crate) saga_state: SagaState,
    pub(crate) amount: i64,
    #[schema(value_type = String)]
    pub(crate) currency: Currency,
    pub(crate) captured_amount: i64,
    pub(crate) refunded_amount: i64,
    /// What open and lost disputes have taken. Answers and events that 0.1.0 stored lack it.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(nullable = false)]
    pub(crate) disputed_amount: Option<i64>,
    #[schema(value_type = String)]
    pub(crate) provider: ProviderName,
    #[schema(value_type = Option<String>)]
    pub(crate) pg_payment_id: Option<Arc<str>>,
    pub(crate) failure: Option<Box<Failure>>,
    pub(crate) next_action: Option<NextAction>,
    #[serde(flatten)]
    pub(crate) terms: OptionalTerms,
    #[serde(serialize_with = "crate::time::as_text")]
    #[schema(value_type = String, format = DateTime)]
    pub(crate) created_at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NextAction {
    #[serde(rename = "type")]
    pub(crate) kind: &'static str,
    #[schema(value_type = String)]
    pub(crate) url: Arc<str>,
    #[serde(serialize_with = "crate::time::as_text")]
    #[schema(value_type = String, format = DateTime)]
    pub(crate) expires_at: Time,
}

/// The optional terms, each present only if it was given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Details)]
pub(crate) struct OptionalTerms {
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<CaptureMode>)]
    pub capture: CaptureMode,
    /// Never shown to a client secret.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<Object>)]
    pub metadata: Metadata,
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>)]
    pub description: Option<Arc<str>>,
    /// Never shown to a client secret.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>)]
    pub customer_id: Option<Arc<str>>,
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<bool>)]
    pub off_session: bool,
    #[serde(skip)]
    pub details_version: DetailsVersion,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Refund)]
pub struct RefundView {
    pub(crate) refund_id: Uuid,
    pub(crate) payment_id: Uuid,
    #[schema(value_type = String)]
    pub(crate) order_id: OrderId,
    pub(crate) amount: i64,
    #[schema(value_type = String)]
    pub(crate) currency: Currency,
    pub(crate) status: RefundStatus,
    /// Answers and events that 0.1.0 stored lack it.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(nullable = false)]
    pub(crate) origin: Option<RefundOrigin>,
    #[schema(value_type = Option<String>)]
    pub(crate) reason: Option<Arc<str>>,
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<Object>)]
    pub(crate) metadata: Metadata,
    #[serde(skip)]
    pub(crate) details_version: DetailsVersion,
    pub(crate) failure: Option<Box<Failure>>,
    #[serde(serialize_with = "crate::time::as_text")]
    #[schema(value_type = String, format = DateTime)]
    pub(crate) created_at: Time,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Dispute)]
pub struct DisputeView {
    pub(crate) dispute_id: Uuid,
    pub(crate) payment_id: Uuid,
    #[schema(value_type = String)]
    pub(crate) order_id: OrderId,
    pub(crate) amount: i64,
    #[schema(value_type = String)]
    pub(crate) currency: Currency,
    pub(crate) status: DisputeStatus,
    /// As the provider names it, such as `fraudulent`.
    #[schema(value_type = Option<String>)]
    pub(crate) reason: Option<Note>,
    /// The deadline for evidence, which goes into the provider's dashboard.
    #[serde(serialize_with = "crate::time::as_optional_text")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub(crate) respond_by: Option<Time>,
    #[schema(value_type = String)]
    pub(crate) pg_dispute_id: Note,
    /// When the gateway learned of it.
    #[serde(serialize_with = "crate::time::as_text")]
    #[schema(value_type = String, format = DateTime)]
    pub(crate) created_at: Time,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Order)]
pub struct OrderView {
    #[schema(value_type = String)]
    pub(crate) order_id: OrderId,
    pub(crate) status: OrderStatus,
    /// From the `PUT`, or else from the latest checkout.
    pub(crate) amount: Option<i64>,
    #[schema(value_type = Option<String>)]
    pub(crate) currency: Option<Currency>,
    #[serde(flatten)]
    pub(crate) terms: OptionalTerms,
    pub(crate) provider_order_id: Option<Uuid>,
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = Option<String>)]
    pub(crate) cancel_reason: Option<Arc<str>>,
    #[serde(skip)]
    pub(crate) cancel_details_version: DetailsVersion,
    /// Oldest first.
    pub(crate) payments: Vec<PaymentView>,
}

impl Audience {
    pub(crate) fn of(client_secret: Option<Uuid>) -> Self {
        if client_secret.is_some() { Self::Buyer } else { Self::Merchant }
    }
}

impl NextAction {
    pub(crate) const REDIRECT: &str = "redirect";
}

impl Attempt {
    /// Who sent its checkout, and so who can be given that checkout's answer.
    pub(crate) fn audience(&self) -> Audience {
        Audience::of(self.checkout.client_secret)
    }

    pub fn view(&self) -> PaymentView {
        self.view_for(Audience::Merchant)
    }

    pub(crate) fn view_for(&self, audience: Audience) -> PaymentView {
        self.view_with(self.tender.refunded(), audience)
    }

    /// A view needs only the sum of the refunds that succeeded, so its reader need not load them.
    pub fn view_with(&self, refunded: i64, audience: Audience) -> PaymentView {
        PaymentView {
            payment_id: self.id.0,
            order_id: self.order_id.clone(),
            status: self.tender.status_after_refunds_of(refunded),
            saga_state: self.saga_state(),
            amount: self.terms.amount.get(),
            currency: self.terms.currency.clone(),
            captured_amount: self.tender.captured(),
            refunded_amount: refunded,
            disputed_amount: Some(self.tender.disputed()),
            provider: self.tender.route.provider.clone(),
            pg_payment_id: self.tender.pg_payment_id.clone(),
            failure: self.failure().cloned().map(Box::new),
            next_action: self.next_action().map(|(url, expires_at)| NextAction {
                kind: NextAction::REDIRECT,
                url: url.into(),
                expires_at,
            }),
            terms: OptionalTerms::of(&self.terms, self.details_version, audience),
            created_at: self.created_at,
        }
    }
}

impl Refund {
    pub fn view(&self, attempt: &Attempt) -> RefundView {
        let request = self.request.as_ref();
        RefundView {
            refund_id: self.id.0,
            payment_id: attempt.id.0,
            order_id: attempt.order_id.clone(),
            amount: self.amount.get(),
            currency: attempt.terms.currency.clone(),
            status: self.status,
            origin: Some(self.origin),
            reason: match request {
                Some(request) => request.reason.clone(),
                None => self.is_compensation().then(|| "compensation".into()),
            },
            metadata: request.map(|request| request.metadata.clone()).unwrap_or_default(),
            details_version: self.details_version,
            failure: self.failure.clone(),
            created_at: self.created_at,
        }
    }
}

impl Dispute {
    pub fn view(&self, attempt: &Attempt) -> DisputeView {
        DisputeView {
            dispute_id: self.id.0,
            payment_id: attempt.id.0,
            order_id: attempt.order_id.clone(),
            amount: self.amount.get(),
            currency: self.currency(attempt).clone(),
            status: self.status,
            reason: self.reason.clone(),
            respond_by: self.respond_by,
            pg_dispute_id: self.pg_dispute_id.clone(),
            created_at: self.created_at,
        }
    }
}

impl Order {
    pub fn refund_views(&self) -> Vec<RefundView> {
        let attempts = self.attempts.iter();
        attempts.flat_map(|it| it.tender.refunds.iter().map(|refund| refund.view(it))).collect()
    }

    pub fn dispute_views(&self) -> Vec<DisputeView> {
        let attempts = self.attempts.iter();
        attempts.flat_map(|it| it.tender.disputes.iter().map(|dispute| dispute.view(it))).collect()
    }

    /// From the `PUT`, or else from the latest checkout.
    pub fn terms(&self) -> Option<(&Terms, DetailsVersion)> {
        let agreed = self.order_terms.as_ref();
        let agreed = agreed.and_then(|it| Some((it.terms.as_ref()?, it.details_version)));
        agreed.or(self.attempts.last().map(|attempt| (&attempt.terms, attempt.details_version)))
    }

    pub fn view(&self) -> OrderView {
        self.view_with(|attempt| attempt.tender.refunded(), Audience::Merchant)
    }

    /// See [`Attempt::view_with`].
    pub fn view_with(&self, refunded: impl Fn(&Attempt) -> i64, audience: Audience) -> OrderView {
        let (terms, order_terms) = (self.terms(), self.order_terms.as_ref());
        let optional = terms.map(|(terms, version)| OptionalTerms::of(terms, version, audience));
        OrderView {
            order_id: self.id.clone(),
            status: self.status(),
            amount: terms.map(|(terms, _)| terms.amount.get()),
            currency: terms.map(|(terms, _)| terms.currency.clone()),
            terms: optional.unwrap_or_default(),
            provider_order_id: self.provider_order_id(),
            cancel_reason: order_terms.and_then(|it| it.cancel_reason.clone()),
            cancel_details_version: order_terms.and_then(|it| it.cancel_details_version),
            payments: self.attempts.iter().map(|it| it.view_with(refunded(it), audience)).collect(),
        }
    }
}

impl OptionalTerms {
    fn of(terms: &Terms, details_version: DetailsVersion, audience: Audience) -> Self {
        let is_merchant = audience == Audience::Merchant;
        Self {
            capture: terms.capture,
            metadata: if is_merchant { terms.metadata.clone() } else { Metadata::default() },
            description: terms.description.clone(),
            customer_id: terms.customer_id.clone().filter(|_| is_merchant),
            off_session: terms.off_session,
            details_version,
        }
    }

    fn fill_in(&mut self, details_at: &mut impl FnMut(i32) -> Details) {
        if let Some(details) = self.details_version.map(details_at) {
            (self.metadata, self.description, self.customer_id) =
                (details.metadata, details.description, details.customer_id);
        }
    }
}

impl EventData {
    /// Gives a stored event its details. It asks once for each place where it shows some.
    pub fn fill_in(&mut self, mut details_at: impl FnMut(i32) -> Details) {
        match self {
            Self::Payment(payment) => payment.terms.fill_in(&mut details_at),
            Self::Refund(refund) => {
                if let Some(details) = refund.details_version.map(details_at) {
                    (refund.reason, refund.metadata) = (details.reason, details.metadata);
                }
            }
            Self::Dispute(_) => {}
            Self::Order(order) => {
                order.terms.fill_in(&mut details_at);
                order.payments.iter_mut().for_each(|it| it.terms.fill_in(&mut details_at));
                order.cancel_reason =
                    order.cancel_details_version.and_then(|it| details_at(it).reason);
            }
        }
    }

    pub fn payment_id(&self) -> Option<Uuid> {
        match self {
            Self::Payment(payment) => Some(payment.payment_id),
            Self::Refund(refund) => Some(refund.payment_id),
            Self::Dispute(dispute) => Some(dispute.payment_id),
            Self::Order(_) => None,
        }
    }
}
