//! How orders are stored. A row has columns for what SQL must see, and a *record* for the rest: a
//! byte with its format's number, then CBOR. `tests/stored` holds frozen records of each format.

mod codec;
mod numbers;
pub mod released;

use std::ops::RangeInclusive;
use std::sync::Arc;

use uuid::Uuid;

use crate::*;
use codec::{decode, encode};
use numbers::EVENT_TYPES;

/// A record with a field or variant that this format lacks must carry a higher number.
const FORMAT: u8 = 1;
/// Any other first byte is damage.
const NEWER_FORMATS: RangeInclusive<u8> = FORMAT + 1..=31;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unreadable {
    Damaged,
    /// A later release wrote it. This process must leave the order alone.
    Newer,
}

/// The facts about an attempt that its record leaves to its row.
#[derive(Clone, Debug)]
pub struct AttemptColumns {
    pub id: PaymentId,
    pub order_id: OrderId,
    pub key: IdempotencyKey,
    pub amount: Amount,
    pub currency: Currency,
    pub provider: ProviderName,
    pub provider_order_id: Option<Uuid>,
    pub pg_payment_id: Option<Arc<str>>,
    pub due_at: Option<Time>,
    pub details_version: DetailsVersion,
}

#[derive(Clone, Debug)]
pub struct RefundColumns {
    pub id: RefundId,
    pub amount: Amount,
    pub details_version: DetailsVersion,
}

#[derive(Clone, Debug)]
pub struct OrderColumns {
    pub revision: Uuid,
    pub details_version: DetailsVersion,
    pub cancel_details_version: DetailsVersion,
}

/// Those of the journal row that has the events.
pub struct EventColumns<'a> {
    pub order_id: &'a OrderId,
    pub at: Time,
    pub last_sequence: i32,
    pub types: &'a [u8],
}

struct AttemptRecord {
    number: usize,
    created_at: Time,
    client_secret: Option<Uuid>,
    fingerprint: Fingerprint,
    inherits_terms: bool,
    return_url: Option<Arc<str>>,
    is_erased: bool,
    capture: CaptureMode,
    off_session: bool,
    steps: Vec<Step>,
    captures: Vec<CaptureRequest>,
    phase: SagaPhase,
    answer: Option<PaymentAnswer>,
    retries: usize,
    busy_since: Option<Time>,
    last_error: Option<Note>,
    review: Option<Review>,
    // The tender.
    account: Arc<str>,
    kind: Option<Arc<str>>,
    api_key: Option<KeyDigest>,
    is_provider_chosen: bool,
    token: Option<Token>,
    /// Only if its column cannot hold it.
    pg_payment_id: Option<Arc<str>>,
    money: Money,
    request: Option<(RequestKind, Tries)>,
    pending_void_reason: Option<Box<Failure>>,
    polling: Option<PollSchedule>,
    prompts: Option<Prompts>,
    booked_in_version: i32,
    disputes: Vec<Dispute>,
    disagreements: Vec<Disagreement>,
    acknowledged: Vec<Disagreement>,
    unacknowledged_late_charge: bool,
}

struct RefundRecord {
    number: usize,
    created_at: Time,
    status: RefundStatus,
    /// The merchant's key, and the amount that it asked for.
    request: Option<(IdempotencyKey, Option<Amount>)>,
    is_erased: bool,
    tries: Tries,
    accepted: bool,
    external: Option<ExternalRefund>,
    is_the_providers: bool,
    shares: Vec<Share>,
    failure: Option<Box<Failure>>,
    answer: Option<RefundAnswer>,
}

struct OrderRecord {
    price: Option<(Amount, Currency)>,
    capture: CaptureMode,
    off_session: bool,
    cancelled_at: Option<Time>,
    is_erased: bool,
}

struct EventRecord {
    id: Uuid,
    data: EventData,
}

impl Attempt {
    /// Its refunds are stored in rows of their own.
    pub fn store(&self) -> (AttemptColumns, Vec<u8>) {
        let Self { checkout, terms, tender, .. } = self;
        // PostgreSQL's text cannot hold a NUL.
        let fits_a_column = |id: &Arc<str>| !id.contains('\0');
        let columns = AttemptColumns {
            id: self.id,
            order_id: self.order_id.clone(),
            key: checkout.key.clone(),
            amount: terms.amount,
            currency: terms.currency.clone(),
            provider: tender.route.provider.clone(),
            provider_order_id: tender.provider_order_id,
            pg_payment_id: tender.pg_payment_id.clone().filter(fits_a_column),
            due_at: self.due_at,
            details_version: self.details_version,
        };
        let record = AttemptRecord {
            number: self.number,
            created_at: self.created_at,
            client_secret: checkout.client_secret,
            fingerprint: checkout.fingerprint,
            inherits_terms: checkout.inherits_terms,
            return_url: checkout.return_url.clone(),
            is_erased: checkout.is_erased,
            capture: terms.capture,
            off_session: terms.off_session,
            steps: self.steps.clone(),
            captures: self.captures.clone(),
            phase: self.phase.clone(),
            answer: self.answer.clone(),
            retries: self.retries,
            busy_since: self.busy_since,
            last_error: self.last_error.clone(),
            review: self.review.clone(),
            account: tender.route.account.clone(),
            kind: tender.route.kind.clone(),
            api_key: tender.route.key,
            is_provider_chosen: tender.route.chosen,
            token: tender.token.clone(),
            pg_payment_id: tender.pg_payment_id.clone().filter(|id| !fits_a_column(id)),
            money: tender.money.clone(),
            request: tender.request.clone(),
            pending_void_reason: tender.pending_void_reason.clone(),
            polling: tender.polling.clone(),
            prompts: tender.prompts,
            booked_in_version: tender.booked_in_version,
            disputes: tender.disputes.clone(),
            disagreements: tender.disagreements.clone(),
            acknowledged: tender.acknowledged.clone(),
            unacknowledged_late_charge: tender.unacknowledged_late_charge,
        };
        (columns, encode(&record, time_in(self.id.0)))
    }

    pub fn load(row: AttemptColumns, record: &[u8], details: Details) -> Result<Self, Unreadable> {
        let record: AttemptRecord = decode(record, time_in(row.id.0), &row.order_id)?;
        Ok(Self {
            id: row.id,
            order_id: row.order_id,
            number: record.number,
            created_at: record.created_at,
            checkout: CheckoutAsked {
                key: row.key,
                client_secret: record.client_secret,
                fingerprint: record.fingerprint,
                inherits_terms: record.inherits_terms,
                return_url: record.return_url,
                is_erased: record.is_erased,
            },
            terms: terms((row.amount, row.currency), record.capture, record.off_session, details),
            details_version: row.details_version,
            steps: record.steps,
            tender: Tender {
                reference: row.id.0,
                route: Route {
                    provider: row.provider,
                    account: record.account,
                    kind: record.kind,
                    key: record.api_key,
                    chosen: record.is_provider_chosen,
                },
                token: record.token,
                provider_order_id: row.provider_order_id,
                pg_payment_id: row.pg_payment_id.or(record.pg_payment_id),
                money: record.money,
                refunds: Vec::new(),
                request: record.request,
                pending_void_reason: record.pending_void_reason,
                polling: record.polling,
                prompts: record.prompts,
                booked_in_version: record.booked_in_version,
                disputes: record.disputes,
                disagreements: record.disagreements,
                acknowledged: record.acknowledged,
                unacknowledged_late_charge: record.unacknowledged_late_charge,
            },
            captures: record.captures,
            phase: record.phase,
            answer: record.answer,
            retries: record.retries,
            busy_since: record.busy_since,
            last_error: record.last_error,
            review: record.review,
            due_at: row.due_at,
        })
    }
}

impl Refund {
    pub fn store(&self) -> (RefundColumns, Vec<u8>) {
        let Self { id, amount, details_version, .. } = *self;
        let record = RefundRecord {
            number: self.number,
            created_at: self.created_at,
            status: self.status,
            request: self.request.as_ref().map(|asked| (asked.key.clone(), asked.amount)),
            is_erased: self.request.as_ref().is_some_and(|asked| asked.is_erased),
            tries: self.tries.clone(),
            accepted: self.accepted,
            external: self.external,
            is_the_providers: self.origin == RefundOrigin::Provider,
            shares: self.shares.clone(),
            failure: self.failure.clone(),
            answer: self.answer.clone(),
        };
        (RefundColumns { id, amount, details_version }, encode(&record, time_in(id.0)))
    }

    pub fn load(
        row: RefundColumns,
        record: &[u8],
        Details { reason, metadata, .. }: Details,
    ) -> Result<Self, Unreadable> {
        let record: RefundRecord = decode(record, time_in(row.id.0), &no_order_id())?;
        let asked = |(key, amount)| RefundAsked {
            key,
            amount,
            reason,
            metadata,
            is_erased: record.is_erased,
        };
        Ok(Self {
            id: row.id,
            number: record.number,
            created_at: record.created_at,
            amount: row.amount,
            status: record.status,
            origin: match record.request {
                Some(_) => RefundOrigin::Merchant,
                None if record.is_the_providers => RefundOrigin::Provider,
                None => RefundOrigin::Gateway,
            },
            request: record.request.map(asked),
            details_version: row.details_version,
            tries: record.tries,
            accepted: record.accepted,
            external: record.external,
            shares: record.shares,
            failure: record.failure,
            answer: record.answer,
        })
    }
}

impl OrderTerms {
    pub fn store(&self) -> (OrderColumns, Vec<u8>) {
        let Self { revision, details_version, cancel_details_version, cancelled_at, .. } = *self;
        let terms = self.terms.as_ref();
        let record = OrderRecord {
            price: terms.map(|terms| (terms.amount, terms.currency.clone())),
            capture: terms.map(|terms| terms.capture).unwrap_or_default(),
            off_session: terms.is_some_and(|terms| terms.off_session),
            cancelled_at,
            is_erased: self.is_erased,
        };
        let columns = OrderColumns { revision, details_version, cancel_details_version };
        (columns, encode(&record, Time(0)))
    }

    pub fn load(
        row: OrderColumns,
        record: &[u8],
        details: Details,
        cancel_details: Details,
    ) -> Result<Self, Unreadable> {
        let OrderRecord { price, capture, off_session, cancelled_at, is_erased } =
            decode(record, Time(0), &no_order_id())?;
        Ok(Self {
            terms: price.map(|price| terms(price, capture, off_session, details)),
            details_version: row.details_version,
            is_erased,
            revision: row.revision,
            cancelled_at,
            cancel_reason: cancel_details.reason,
            cancel_details_version: row.cancel_details_version,
        })
    }
}

impl Event {
    /// One change's events: a byte for the type of each, and their record.
    pub fn store_all(events: &[Self]) -> (Vec<u8>, Vec<u8>) {
        let number = |event: &Self| EVENT_TYPES.iter().take_while(|it| **it != event.kind).count();
        let record = |event: &Self| EventRecord { id: event.id, data: event.data.clone() };
        (
            events.iter().map(|event| number(event) as u8).collect(),
            encode(&events.iter().map(record).collect::<Vec<_>>(), Time(0)),
        )
    }

    /// They lack their details, until [`EventData::fill_in`] adds them.
    pub fn load_all(row: EventColumns, record: &[u8]) -> Result<Vec<Self>, Unreadable> {
        let EventColumns { order_id, at, last_sequence, types } = row;
        let records: Vec<EventRecord> = decode(record, Time(0), order_id)?;
        if records.len() != types.len() {
            return Err(Unreadable::Damaged);
        }
        let first = last_sequence.wrapping_sub(types.len() as i32).wrapping_add(1);
        let event = |(place, EventRecord { id, data }): (usize, _)| {
            let kind = *EVENT_TYPES.get(usize::from(types[place])).ok_or(Unreadable::Damaged)?;
            let sequence = first.wrapping_add(place as i32);
            Ok(Self { id, kind, timestamp: at, order_id: order_id.clone(), sequence, data })
        };
        records.into_iter().enumerate().map(event).collect()
    }
}

impl Details {
    /// As JSON, so that an operator can read them with SQL.
    pub fn store(&self) -> String {
        serde_json::to_string(self).expect("our own types serialize")
    }

    /// `None` stands for details that are erased, or never were.
    pub fn load(json: Option<&str>) -> Result<Self, Unreadable> {
        json.map_or(Ok(Self::default()), serde_json::from_str).map_err(|_| Unreadable::Damaged)
    }
}

/// Stored values are not checked again.
macro_rules! from_stored {
    ($($type:ident($inner:ty)),*) => {$(
        impl $type {
            pub fn from_stored(value: $inner) -> Self {
                Self(value.into())
            }
        }
    )*};
}

from_stored!(Amount(i64), Currency(&str), IdempotencyKey(&str));

fn terms(
    (amount, currency): (Amount, Currency),
    capture: CaptureMode,
    off_session: bool,
    Details { metadata, description, customer_id, .. }: Details,
) -> Terms {
    Terms { amount, currency, capture, metadata, description, customer_id, off_session }
}

/// The time with which a UUIDv7 begins.
fn time_in(id: Uuid) -> Time {
    Time((id.as_u128() >> 80) as i64)
}

/// For the records that have no use for their order's id.
fn no_order_id() -> OrderId {
    OrderId(Arc::default())
}
