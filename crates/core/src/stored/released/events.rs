//! 0.1.0 stored an event as its bytes. Each becomes facts, which are rendered again as a check.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use super::ReleasedChange;
use super::holders::Holders;
use super::states::parse;
use crate::stored::EventColumns;
use crate::*;

#[derive(Deserialize)]
struct Envelope<'a> {
    id: Uuid,
    #[serde(rename = "type")]
    kind: EventType,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

/// The fields of a payment, a refund and an order at once.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Shown<'a> {
    payment_id: Option<Uuid>,
    refund_id: Option<Uuid>,
    #[serde(borrow)]
    status: &'a RawValue,
    saga_state: Option<SagaState>,
    amount: Option<i64>,
    currency: Option<Currency>,
    captured_amount: Option<i64>,
    refunded_amount: Option<i64>,
    provider: Option<ProviderName>,
    pg_payment_id: Option<Arc<str>>,
    provider_order_id: Option<Uuid>,
    failure: Option<Box<Failure>>,
    next_action: Option<ShownAction>,
    created_at: Option<Timestamp>,
    #[serde(default)]
    capture: CaptureMode,
    #[serde(default)]
    off_session: bool,
    #[serde(default)]
    metadata: Metadata,
    description: Option<Arc<str>>,
    customer_id: Option<Arc<str>>,
    reason: Option<Arc<str>>,
    cancel_reason: Option<Arc<str>>,
    #[serde(borrow, default)]
    payments: Vec<Shown<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ShownAction {
    url: Arc<str>,
    expires_at: Timestamp,
}

struct Upgrader<'a, 'b> {
    change: &'a ReleasedChange<'a>,
    order: &'a Order,
    holders: &'a mut Holders<'b>,
}

/// The change's events, and whether their stored bytes are needed too.
pub fn upgrade(
    change: &ReleasedChange,
    order: &Order,
    holders: &mut Holders,
) -> (Vec<Event>, bool) {
    if change.events.is_empty() {
        return (Vec::new(), false);
    }
    let mut upgrader = Upgrader { change, order, holders };
    let events: Option<Vec<_>> = change.events.iter().map(|json| upgrader.event(json)).collect();
    let events = events.unwrap_or_default();
    let is_exact =
        upgrader.render(&events).iter().map(Json::as_str).eq(change.events.iter().copied());
    (events, !is_exact)
}

impl Upgrader<'_, '_> {
    /// As a reader of the new row will.
    fn render(&self, events: &[Event]) -> Vec<Json> {
        let (types, record) = Event::store_all(events);
        let ReleasedChange { at, sequence, .. } = *self.change;
        let row =
            EventColumns { order_id: &self.order.id, at, last_sequence: sequence, types: &types };
        let render = |mut event: Event| {
            event.data.fill_in(|version| self.holders.details_at(version));
            Json::of(&event)
        };
        Event::load_all(row, &record).unwrap_or_default().into_iter().map(render).collect()
    }

    fn event(&mut self, json: &str) -> Option<Event> {
        let Envelope { id, kind, data } = parse(json)?;
        let data = data.and_then(|data| parse(data.get())).and_then(|shown| match kind {
            EventType::OrderCancelled => self.order(shown).map(EventData::Order),
            EventType::RefundSucceeded | EventType::RefundFailed => {
                self.refund(shown).map(EventData::Refund)
            }
            _ => self.payment(shown).map(EventData::Payment),
        });
        let data = data.unwrap_or_else(|| self.subject_today());
        let ReleasedChange { at, sequence, .. } = *self.change;
        Some(Event { id, kind, timestamp: at, order_id: self.order.id.clone(), sequence, data })
    }

    /// Stands in for data that cannot be read, once an erasure has removed the stored bytes.
    fn subject_today(&self) -> EventData {
        match self.change.payment_id.and_then(|id| self.order.attempt(PaymentId(id))) {
            Some(attempt) => EventData::Payment(attempt.view()),
            None => EventData::Order(self.order.view()),
        }
    }

    fn payment(&mut self, shown: Shown) -> Option<PaymentView> {
        Some(PaymentView {
            terms: self.terms(&shown),
            payment_id: shown.payment_id?,
            order_id: self.order.id.clone(),
            status: parse(shown.status.get())?,
            saga_state: shown.saga_state?,
            amount: shown.amount?,
            currency: shown.currency?,
            captured_amount: shown.captured_amount?,
            refunded_amount: shown.refunded_amount?,
            disputed_amount: None,
            provider: shown.provider?,
            pg_payment_id: shown.pg_payment_id,
            failure: shown.failure,
            next_action: shown.next_action.map(|ShownAction { url, expires_at }| NextAction {
                kind: NextAction::REDIRECT,
                url,
                expires_at: expires_at.into(),
            }),
            created_at: shown.created_at?.into(),
        })
    }

    fn refund(&mut self, shown: Shown) -> Option<RefundView> {
        let Shown { reason, metadata, .. } = shown;
        Some(RefundView {
            refund_id: shown.refund_id?,
            payment_id: shown.payment_id?,
            order_id: self.order.id.clone(),
            amount: shown.amount?,
            currency: shown.currency?,
            status: parse(shown.status.get())?,
            origin: None,
            reason: None,
            metadata: Metadata::default(),
            details_version: self.hold(Details { reason, metadata, ..Details::default() }),
            failure: shown.failure,
            created_at: shown.created_at?.into(),
        })
    }

    fn order(&mut self, shown: Shown) -> Option<OrderView> {
        let cancel = Details { reason: shown.cancel_reason.clone(), ..Details::default() };
        Some(OrderView {
            cancel_reason: None,
            cancel_details_version: self.hold(cancel),
            terms: self.terms(&shown),
            order_id: self.order.id.clone(),
            status: parse(shown.status.get())?,
            amount: shown.amount,
            currency: shown.currency,
            provider_order_id: shown.provider_order_id,
            payments: shown
                .payments
                .into_iter()
                .map(|it| self.payment(it))
                .collect::<Option<_>>()?,
        })
    }

    fn terms(&mut self, shown: &Shown) -> OptionalTerms {
        let Shown { capture, off_session, .. } = *shown;
        let details_version = self.hold(Details {
            metadata: shown.metadata.clone(),
            description: shown.description.clone(),
            customer_id: shown.customer_id.clone(),
            reason: None,
        });
        OptionalTerms { capture, off_session, details_version, ..OptionalTerms::default() }
    }

    /// They have a holder already, unless the state that has them is unreadable.
    fn hold(&mut self, details: Details) -> DetailsVersion {
        let version = self.change.version;
        self.holders.hold(details, |it| it.version == version && it.cause != "cancel").flatten()
    }
}
