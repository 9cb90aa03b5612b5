use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Metadata, Terms, is_default};

/// What one request said in the merchant's own words, which may name a person. It is stored once,
/// with the order's version that first had it. Payments, refunds and events keep only that version,
/// so one erasure takes it out of them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Details {
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Metadata,
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<Arc<str>>,
    #[serde(skip_serializing_if = "is_default")]
    pub customer_id: Option<Arc<str>>,
    /// For a refund or a cancel.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<Arc<str>>,
}

/// The order's version that holds some [`Details`]. `None` if there are none.
pub type DetailsVersion = Option<i32>;

impl Terms {
    pub fn details(&self) -> Details {
        Details {
            metadata: self.metadata.clone(),
            description: self.description.clone(),
            customer_id: self.customer_id.clone(),
            reason: None,
        }
    }

    pub(crate) fn with_details(self, details: Details) -> Self {
        let Details { metadata, description, customer_id, .. } = details;
        Self { metadata, description, customer_id, ..self }
    }
}
