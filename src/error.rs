use payonce_core::{Invalid, Rejection};

/// Why the payment rules, or the gateway around them, did not carry out a request.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error("the Idempotency-Key header is required")]
    KeyMissing,
    #[error("{0}")]
    Unauthorized(&'static str),
    #[error("the body is larger than 64 KiB")]
    TooLarge,
    #[error("{0}")]
    Overloaded(&'static str),
    #[error("{0}")]
    ProviderUnavailable(&'static str),
    #[error("the database is not available; send the same request again")]
    DatabaseUnavailable,
    #[error("a newer release of the gateway has stored this; send the same request again")]
    NewerFormat,
    #[error("the gateway could not process this request, and has logged why")]
    Internal,
}

impl Error {
    /// The same request may be sent again.
    pub fn is_temporary(&self) -> bool {
        matches!(
            self,
            Self::Overloaded(_)
                | Self::ProviderUnavailable(_)
                | Self::DatabaseUnavailable
                | Self::NewerFormat
        )
    }
}

pub fn invalid(detail: impl Into<String>) -> Error {
    Rejection::InvalidRequest(detail.into()).into()
}

/// Puts the field's name into a parser's error.
pub fn named<T>(field: &str, value: Result<T, Invalid>) -> Result<T, Error> {
    value.map_err(|cause| invalid(format!("{field} {cause}")))
}
