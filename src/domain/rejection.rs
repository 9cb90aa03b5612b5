use serde::Serialize;
use uuid::Uuid;

use super::{Json, PaymentId};

/// Why a request was turned away. A rejected request has changed nothing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("{0}")]
    InvalidRequest(String),
    #[error("the Idempotency-Key header is required")]
    KeyMissing,
    #[error("{0}")]
    Unauthorized(&'static str),
    #[error("{0}")]
    Forbidden(&'static str),
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("the body is larger than 64 KiB")]
    TooLarge,
    #[error("another request is paying this order")]
    OrderInProgress(PaymentId),
    #[error("this order is already paid")]
    OrderAlreadyPaid(PaymentId),
    #[error("this order was cancelled")]
    OrderCancelled,
    #[error("{0}")]
    InvalidState(&'static str),
    #[error("this Idempotency-Key was first used for a different request")]
    KeyReused,
    #[error("{0} differs from the order's terms")]
    OrderMismatch(&'static str),
    #[error("amount is more than the {0} that is left to refund")]
    RefundExceedsBalance(i64),
    #[error("amount is more than the {0} that was authorized")]
    CaptureExceedsAuthorization(i64),
    #[error("{0}")]
    NotSupported(String),
    #[error("{0}")]
    Overloaded(&'static str),
    #[error("{0}")]
    ProviderUnavailable(&'static str),
    #[error("the database is not available; send the same request again")]
    DatabaseUnavailable,
    #[error("the gateway could not process this request, and has logged why")]
    Internal,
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
    payment_id: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<super::PaymentView>)]
    pub(super) payment: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<super::RefundView>)]
    pub(super) refund: Option<Json>,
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
    pub fn status_and_code(&self) -> (u16, &'static str) {
        match self {
            Self::InvalidRequest(_) => (400, "invalid_request"),
            Self::KeyMissing => (400, "idempotency_key_missing"),
            Self::Unauthorized(_) => (401, "unauthorized"),
            Self::Forbidden(_) => (403, "forbidden"),
            Self::NotFound(_) => (404, "not_found"),
            Self::OrderInProgress(_) => (409, "order_in_progress"),
            Self::OrderAlreadyPaid(_) => (409, "order_already_paid"),
            Self::OrderCancelled => (409, "order_cancelled"),
            Self::InvalidState(_) => (409, "invalid_state"),
            Self::TooLarge => (413, "too_large"),
            Self::KeyReused => (422, "idempotency_key_reused"),
            Self::OrderMismatch(_) => (422, "order_mismatch"),
            Self::RefundExceedsBalance(_) => (422, "refund_exceeds_balance"),
            Self::CaptureExceedsAuthorization(_) => (422, "capture_exceeds_authorization"),
            Self::NotSupported(_) => (422, "not_supported"),
            Self::Overloaded(_) => (429, "overloaded"),
            Self::Internal => (500, "internal_error"),
            Self::ProviderUnavailable(_) => (503, "provider_unavailable"),
            Self::DatabaseUnavailable => (503, "database_unavailable"),
        }
    }

    /// The same request may be sent again.
    pub fn is_temporary(&self) -> bool {
        matches!(self.status_and_code().0, 429 | 503)
    }

    pub fn problem(&self) -> Problem {
        let (status, code) = self.status_and_code();
        let payment_id = match self {
            Self::OrderInProgress(winner) | Self::OrderAlreadyPaid(winner) => Some(*winner),
            _ => None,
        };
        Problem { payment_id, ..Problem::new(status, code, self.to_string()) }
    }
}
