use serde::Serialize;

use crate::{PaymentId, PaymentView, RefundView};

/// Why the payment rules turn a request away. A rejected request has changed nothing.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Rejection {
    #[error("{0}")]
    InvalidRequest(String),
    #[error("{0}")]
    Forbidden(&'static str),
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("this {0}'s history was pruned")]
    Pruned(&'static str),
    #[error("another request is paying this order")]
    OrderInProgress(PaymentId),
    #[error("this order is already paid")]
    OrderAlreadyPaid(PaymentId),
    #[error("this order was cancelled")]
    OrderCancelled,
    #[error("{0}")]
    InvalidState(&'static str),
    #[error("this Idempotency-Key was first used for a different request")]
    #[strum(serialize = "idempotency_key_reused")]
    KeyReused,
    #[error("{0} differs from the order's terms")]
    OrderMismatch(&'static str),
    #[error("amount is more than the {0} that is left to refund")]
    RefundExceedsBalance(i64),
    #[error("amount is more than the {0} that was authorized")]
    CaptureExceedsAuthorization(i64),
    #[error("{0}")]
    NotSupported(String),
}

/// An RFC 9457 problem document.
#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    pub status: u16,
    /// Stable: branch on this.
    pub code: &'static str,
    detail: String,
    /// The attempt that holds the order.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Uuid>)]
    pub payment_id: Option<PaymentId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) payment: Option<Box<PaymentView>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) refund: Option<Box<RefundView>>,
}

impl Problem {
    pub fn new(status: u16, code: &'static str, detail: String) -> Self {
        let title = http::StatusCode::from_u16(status).ok().and_then(|it| it.canonical_reason());
        Self {
            kind: "about:blank",
            title: title.unwrap_or_default(),
            status,
            code,
            detail,
            payment_id: None,
            payment: None,
            refund: None,
        }
    }
}

impl Rejection {
    /// Its stable name in the API.
    pub fn code(&self) -> &'static str {
        self.into()
    }

    /// The attempt that holds the order.
    pub fn winner(&self) -> Option<PaymentId> {
        match self {
            Self::OrderInProgress(winner) | Self::OrderAlreadyPaid(winner) => Some(*winner),
            _ => None,
        }
    }
}
