//! Changes as the rows that a commit takes.

use jiff::Timestamp;
use payonce_core::stored;
use postgres_types::ToSql;
use serde::Serialize;
use uuid::Uuid;

use super::Write;

#[derive(Default)]
pub struct Rows<'a> {
    pub journal: Vec<JournalRow<'a>>,
    pub attempts: Vec<AttemptRow<'a>>,
    pub refunds: Vec<RefundRow<'a>>,
    pub orders: Vec<OrderRow<'a>>,
}

#[derive(Debug, ToSql)]
#[postgres(name = "journal_write")]
pub struct JournalRow<'a> {
    merchant: &'a str,
    order_key: &'a str,
    version: i32,
    sequence: i32,
    write_token: Uuid,
    at: Timestamp,
    cause: &'a str,
    note: Option<&'a str>,
    payment_id: Option<Uuid>,
    status: Option<&'a str>,
    saga_state: Option<&'a str>,
    key_scope: Option<&'a str>,
    key: Option<&'a str>,
    events: Option<Vec<String>>,
    movements: Option<Vec<MovementRow<'a>>>,
}

#[derive(Debug, ToSql)]
#[postgres(name = "movement")]
struct MovementRow<'a> {
    kind: &'a str,
    payment_id: Uuid,
    refund_id: Option<Uuid>,
    provider: &'a str,
    amount: i64,
    currency: &'a str,
}

#[derive(Debug, ToSql)]
#[postgres(name = "attempt_write")]
pub struct AttemptRow<'a> {
    write_token: Uuid,
    merchant: &'a str,
    payment_id: Uuid,
    order_key: &'a str,
    live: bool,
    status: &'a str,
    saga_state: &'a str,
    provider: &'a str,
    provider_order_id: Option<Uuid>,
    currency: &'a str,
    amount: i64,
    captured_amount: i64,
    reserved_amount: i64,
    due_at: Option<Timestamp>,
    review_id: Option<Uuid>,
    state: String,
}

#[derive(Debug, ToSql)]
#[postgres(name = "refund_write")]
pub struct RefundRow<'a> {
    write_token: Uuid,
    merchant: &'a str,
    refund_id: Uuid,
    payment_id: Uuid,
    order_key: &'a str,
    status: &'a str,
    amount: i64,
    state: String,
}

#[derive(Debug, ToSql)]
#[postgres(name = "order_write")]
pub struct OrderRow<'a> {
    write_token: Uuid,
    merchant: &'a str,
    order_key: &'a str,
    state: String,
}

impl<'a> Rows<'a> {
    pub fn of(writes: impl Iterator<Item = &'a Write>) -> Self {
        let mut rows = Self::default();
        writes.for_each(|write| rows.add(write));
        rows
    }

    fn add(&mut self, Write { at, order, change, token }: &'a Write) {
        let (write_token, merchant, order_key) = (*token, &*at.merchant, at.key.as_str());
        let subject = change.attempts.last();
        self.journal.push(JournalRow {
            merchant,
            order_key,
            version: order.version,
            sequence: order.sequence,
            write_token,
            at: change.at.into(),
            cause: change.cause,
            note: change.note.as_deref(),
            payment_id: subject.map(|attempt| attempt.id.0),
            status: subject.map(|attempt| attempt.status().into()),
            saga_state: subject.map(|attempt| attempt.saga_state().into()),
            key_scope: change.key.as_ref().map(|key| &*key.scope),
            key: change.key.as_ref().map(|key| key.key.as_str()),
            events: if_any(&change.events, json),
            movements: if_any(&change.movements, |movement| MovementRow {
                kind: movement.kind.into(),
                payment_id: movement.attempt.id.0,
                refund_id: movement.refund_id.map(|id| id.0),
                provider: &movement.attempt.tender.route.provider,
                amount: movement.amount,
                currency: movement.attempt.terms.currency.as_str(),
            }),
        });
        self.attempts.extend(change.attempts.iter().map(|attempt| AttemptRow {
            write_token,
            merchant,
            payment_id: attempt.id.0,
            order_key,
            live: attempt.is_live(),
            status: attempt.status().into(),
            saga_state: attempt.saga_state().into(),
            provider: &attempt.tender.route.provider,
            provider_order_id:
                Some(attempt.tender.provider_order_id()).filter(|id| *id != attempt.id.0),
            currency: attempt.terms.currency.as_str(),
            amount: attempt.terms.amount.get(),
            captured_amount: attempt.tender.captured(),
            reserved_amount: attempt.tender.reserved(),
            due_at: attempt.due_at.map(Timestamp::from),
            review_id: attempt.review.as_ref().map(|review| review.id),
            state: stored::to_json(&**attempt),
        }));
        self.refunds.extend(change.refunds.iter().map(|(attempt, refund)| RefundRow {
            write_token,
            merchant,
            refund_id: refund.id.0,
            payment_id: attempt.id.0,
            order_key,
            status: refund.status.into(),
            amount: refund.amount.get(),
            state: stored::to_json(&**refund),
        }));
        if let Some(terms) = order.order_terms.as_ref().filter(|_| change.order_terms_changed) {
            let state = stored::to_json(&**terms);
            self.orders.push(OrderRow { write_token, merchant, order_key, state });
        }
    }
}

fn if_any<'a, T, R>(items: &'a [T], to_row: impl Fn(&'a T) -> R) -> Option<Vec<R>> {
    (!items.is_empty()).then(|| items.iter().map(to_row).collect())
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our own types serialize")
}
