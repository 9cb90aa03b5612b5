use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Amount, Currency, Metadata, Rejection};

/// What is to be paid, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terms {
    pub amount: Amount,
    pub currency: Currency,
    pub capture: CaptureMode,
    pub metadata: Metadata,
    pub description: Option<Arc<str>>,
    pub customer_id: Option<Arc<str>>,
    pub off_session: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CaptureMode {
    #[default]
    Automatic,
    Manual,
}

/// The terms that one request spells out.
#[derive(Clone, Debug, Default)]
pub struct StatedTerms {
    pub amount: Option<Amount>,
    pub currency: Option<Currency>,
    pub capture: Option<CaptureMode>,
    pub metadata: Option<Metadata>,
    pub description: Option<Arc<str>>,
    pub customer_id: Option<Arc<str>>,
    pub off_session: Option<bool>,
}

impl StatedTerms {
    /// The terms that this request means: the `agreed` ones if the order has any, else its own.
    pub fn resolve(&self, agreed: Option<&Terms>) -> Result<Terms, Rejection> {
        match agreed {
            Some(agreed) => match self.first_difference(agreed) {
                Some(field) => Err(Rejection::OrderMismatch(field)),
                None => Ok(agreed.clone()),
            },
            None => Ok(Terms {
                amount: self.amount.ok_or_else(|| missing("amount"))?,
                currency: self.currency.clone().ok_or_else(|| missing("currency"))?,
                capture: self.capture.unwrap_or_default(),
                metadata: self.metadata.clone().unwrap_or_default(),
                description: self.description.clone(),
                customer_id: self.customer_id.clone(),
                off_session: self.off_session.unwrap_or_default(),
            }),
        }
    }

    fn first_difference(&self, agreed: &Terms) -> Option<&'static str> {
        fn differs<T: PartialEq>(stated: &Option<T>, agreed: Option<&T>) -> bool {
            stated.is_some() && stated.as_ref() != agreed
        }
        [
            ("amount", differs(&self.amount, Some(&agreed.amount))),
            ("currency", differs(&self.currency, Some(&agreed.currency))),
            ("capture", differs(&self.capture, Some(&agreed.capture))),
            ("metadata", differs(&self.metadata, Some(&agreed.metadata))),
            ("description", differs(&self.description, agreed.description.as_ref())),
            ("customerId", differs(&self.customer_id, agreed.customer_id.as_ref())),
            ("offSession", differs(&self.off_session, Some(&agreed.off_session))),
        ]
        .into_iter()
        .find_map(|(field, differs)| differs.then_some(field))
    }
}

fn missing(field: &str) -> Rejection {
    Rejection::InvalidRequest(format!("{field} is required"))
}
