//! Merchants and browsers, who repeat themselves, compete and ask for what they cannot have.

use payonce_core::{
    Amount, Caller, CaptureMode, Checkout, Currency, Details, IdempotencyKey, Input, Metadata,
    OrderStatus, PaymentId, RefundRequest, StatedTerms, Token,
};
use uuid::Uuid;

use crate::history::History;
use crate::personal::{DETAILS, RETURN_URL};

/// A request with an idempotency key.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub order: usize,
    pub key: u8,
    pub meaning: Meaning,
    /// Its place in [`DETAILS`]. A capture has none.
    pub details: usize,
    pub has_return_url: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Checkout { caller: Caller, amount: i64, is_manual: bool, names_provider: bool },
    Capture { payment: PaymentId, amount: Option<i64> },
    Refund { payment: PaymentId, amount: Option<i64> },
}

impl History<'_> {
    /// Leans towards what the order's state allows, so that histories get far.
    pub fn send_request(&mut self) {
        if !self.requests.is_empty() && self.chance(15) {
            return self.repeat_request();
        }
        let order = self.rng.usize(..self.checker.orders.len());
        let mut known = &self.checker.orders[order];
        // Clients keep the payment ids and client secrets of a pruned order.
        if known.pruned.is_some() && self.rng.u8(..3) == 0 {
            known = self.checker.pruned.iter().rfind(|it| it.id == known.id).unwrap_or(known);
        }
        let mut details = self.rng.usize(..DETAILS.len());
        let attempt = if self.rng.u8(..8) > 0 {
            known.attempts.last()
        } else {
            self.rng.choice(&known.attempts)
        };
        let caller = match &known.order_terms {
            Some(order_terms) if self.rng.bool() => {
                Caller::Browser { secret: Uuid::max(), revision: order_terms.revision }
            }
            _ => Caller::Merchant,
        };
        let (amount, is_manual) = match known.agreed_terms() {
            Some(terms) if self.rng.u8(..8) > 0 => {
                let agreed = (0..DETAILS.len()).find(|it| terms_details(*it) == terms.details());
                details = agreed.filter(|_| self.rng.bool()).unwrap_or(0);
                (terms.amount.get(), terms.capture == CaptureMode::Manual)
            }
            _ => ([100, 120][self.rng.usize(..2)], self.rng.u8(..3) == 0),
        };
        let part = [None, Some(30), Some(60), Some(110)][self.rng.usize(..4)];
        let names_provider = self.rng.u8(..5) == 0;

        let (roll, status) = (self.rng.u8(..100), known.status());
        let meaning = match (roll, status, attempt.map(|attempt| attempt.id)) {
            (0..2, ..) | (2..14, OrderStatus::InProgress | OrderStatus::Paid, _) => {
                let reason = DETAILS[details].reason.clone();
                return self.submit(order, Input::Cancel { reason }, None);
            }
            (14..16, ..) | (2..14, OrderStatus::Open, _) => {
                let terms = stated(amount, is_manual, details).resolve(None).expect("whole terms");
                return self.submit(order, Input::SetTerms(terms), None);
            }
            (16..19, _, Some(payment)) | (30..40, OrderStatus::InProgress, Some(payment)) => {
                return self.submit(order, Input::Void { payment, caller }, None);
            }
            (19..22, _, Some(payment)) => return self.send_webhook(order, payment),
            (22..25, _, Some(payment)) | (55.., OrderStatus::InProgress, Some(payment)) => {
                Meaning::Capture { payment, amount: part }
            }
            (25..30, _, Some(payment))
            | (40.., OrderStatus::Paid | OrderStatus::Cancelled, Some(payment)) => {
                Meaning::Refund { payment, amount: part }
            }
            _ => Meaning::Checkout { caller, amount, is_manual, names_provider },
        };
        // Few enough keys that some are used twice.
        let key = self.rng.u8(..12);
        self.requests.push(Request {
            order,
            key,
            meaning,
            details,
            has_return_url: self.rng.bool(),
        });
        self.send_keyed(self.requests.len() - 1);
    }

    /// Now and then with other details, which only an erasure makes the same request.
    pub fn repeat_request(&mut self) {
        let Some(mut place) = self.rng.choice(0..self.requests.len()) else { return };
        if self.chance(25) {
            let (details, has_return_url) = (self.rng.usize(..DETAILS.len()), self.rng.bool());
            self.requests.push(Request { details, has_return_url, ..self.requests[place] });
            place = self.requests.len() - 1;
        }
        self.send_keyed(place);
    }

    fn send_keyed(&mut self, place: usize) {
        let request = &self.requests[place];
        self.submit(request.order, request.input(), Some(place));
    }
}

impl Request {
    /// Whether the contract makes the two keys one.
    pub fn shares_key_with(&self, other: &Self) -> bool {
        let scope = |request: &Self| match request.meaning {
            Meaning::Checkout { caller: Caller::Merchant, .. } => ("checkout", None),
            Meaning::Checkout { .. } => ("checkout", Some(request.order)),
            Meaning::Capture { .. } => ("capture", None),
            Meaning::Refund { .. } => ("refund", None),
        };
        self.key == other.key && scope(self) == scope(other)
    }

    /// Leaves details aside. A browser's newer client secret does not change what it asks.
    pub fn means_the_same_as(&self, other: &Self) -> bool {
        let anonymous = |mut meaning| {
            if let Meaning::Checkout { caller, .. } = &mut meaning {
                *caller = Caller::Merchant;
            }
            meaning
        };
        self.order == other.order && anonymous(self.meaning) == anonymous(other.meaning)
    }

    /// `agreed` are the details of the `PUT` that `first` paid, which a repeat may leave out.
    pub fn has_the_details_of(&self, first: &Self, agreed: Option<&Details>) -> bool {
        match self.meaning {
            Meaning::Checkout { .. } => {
                let is_agreed = |agreed| self.details == 0 || terms_details(self.details) == agreed;
                self.has_return_url == first.has_return_url
                    && agreed.cloned().map_or(self.details == first.details, is_agreed)
            }
            Meaning::Capture { .. } => true,
            Meaning::Refund { .. } => self.details == first.details,
        }
    }

    fn input(&self) -> Input {
        let key = IdempotencyKey::parse(&self.key.to_string()).expect("a key");
        match self.meaning {
            Meaning::Checkout { caller, amount, is_manual, names_provider } => {
                Input::Checkout(Checkout {
                    caller,
                    key,
                    terms: stated(amount, is_manual, self.details),
                    token: Token::parse("tok").expect("a token"),
                    provider: names_provider.then(|| "other".into()),
                    return_url: self.has_return_url.then(|| RETURN_URL.into()),
                })
            }
            Meaning::Capture { payment, amount } => {
                Input::Capture { payment, key, amount: amount.map(cents) }
            }
            Meaning::Refund { payment, amount } => Input::Refund(RefundRequest {
                payment,
                key,
                amount: amount.map(cents),
                reason: DETAILS[self.details].reason.clone(),
                metadata: DETAILS[self.details].metadata.clone(),
            }),
        }
    }
}

fn cents(amount: i64) -> Amount {
    Amount::new(amount).expect("a positive amount")
}

fn terms_details(place: usize) -> Details {
    Details { reason: None, ..DETAILS[place].clone() }
}

fn stated(amount: i64, is_manual: bool, details: usize) -> StatedTerms {
    let Details { metadata, description, customer_id, .. } = terms_details(details);
    StatedTerms {
        amount: Some(cents(amount)),
        currency: Currency::parse("EUR").ok(),
        capture: Some(if is_manual { CaptureMode::Manual } else { CaptureMode::Automatic }),
        metadata: Some(metadata).filter(|metadata| *metadata != Metadata::default()),
        description,
        customer_id,
        off_session: None,
    }
}
