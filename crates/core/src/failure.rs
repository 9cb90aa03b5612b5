use serde::{Deserialize, Serialize};

use crate::{Decline, Note, StepName};

/// Why a payment or a refund did not go through, as the API shows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub source: FailureSource,
    #[schema(value_type = String)]
    pub code: Note,
    #[schema(value_type = Option<String>)]
    pub provider_code: Option<Note>,
    #[schema(value_type = Option<String>)]
    pub step: Option<StepName>,
    #[schema(value_type = String)]
    pub message: Note,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureSource {
    Provider,
    Step,
    Gateway,
}

impl Failure {
    pub(crate) fn gateway(code: &str, message: &str) -> Self {
        Self {
            source: FailureSource::Gateway,
            code: Note::new(code),
            provider_code: None,
            step: None,
            message: Note::new(message),
        }
    }

    /// Uses `message` only if the provider gave none.
    pub(crate) fn provider(code: &str, message: &str, decline: Option<&Decline>) -> Self {
        let theirs = decline.and_then(|decline| decline.message.as_ref());
        Self {
            source: FailureSource::Provider,
            provider_code: decline.map(|decline| decline.code.clone()),
            ..Self::gateway(code, theirs.map_or(message, Note::as_str))
        }
    }

    pub(crate) fn step(step: &StepName, code: &str, message: &str) -> Self {
        Self {
            source: FailureSource::Step,
            step: Some(step.clone()),
            ..Self::gateway(code, message)
        }
    }
}
