//! Changes as the rows that a commit takes.

use std::time::Duration;

use jiff::Timestamp;
use payonce_core::{
    Attempt, Change, Details, Dispute, Event, Movement, MovementKind, OrderId, OrderTerms,
    PaymentStatus, Refund, SagaPhase, SagaState,
};
use postgres_types::ToSql;
use uuid::Uuid;

use super::{OrderRef, Write, digests};

/// A checkout that simply succeeds has only these. The index `payment_attempts_unusual` leaves them
/// out, and serves a filter on any other.
pub const USUAL_STATUSES: [PaymentStatus; 2] =
    [PaymentStatus::Authorizing, PaymentStatus::Captured];
pub const USUAL_SAGA_STATES: [SagaState; 2] = [SagaState::OrderCreated, SagaState::Completed];

/// Work that is due sooner than this after its call goes straight into the supervisors' index.
const SHORTEST_WAIT_IN_FLIGHT: Duration = Duration::from_secs(1);
/// A payment is in that index, and so in the open counts, at most this long after its call.
const LONGEST_WAIT_IN_FLIGHT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Rows<'a> {
    pub journal: Vec<JournalRow<'a>>,
    pub new_attempts: Vec<AttemptRow<'a>>,
    pub changed_attempts: Vec<AttemptRow<'a>>,
    pub calls: Vec<CallsRow<'a>>,
    pub refunds: Vec<RefundRow<'a>>,
    pub disputes: Vec<DisputeRow<'a>>,
    pub orders: Vec<OrderRow<'a>>,
    pub has_erasure: bool,
}

#[derive(Debug, Default, ToSql)]
#[postgres(name = "journal_write")]
pub struct JournalRow<'a> {
    pub(super) at: Timestamp,
    pub(super) write_token: i64,
    pub(super) captured: Option<i64>,
    pub(super) version: i32,
    pub(super) sequence: i32,
    pub(super) key_hint: Option<i32>,
    pub(super) key_digest: Option<Uuid>,
    pub(super) customer_digest: Option<Uuid>,
    pub(super) payment_id: Option<Uuid>,
    pub(super) status: Option<&'a str>,
    pub(super) saga_state: Option<&'a str>,
    pub(super) merchant: &'a str,
    pub(super) order_key: &'a str,
    pub(super) order_id: Option<&'a str>,
    pub(super) cause: &'a str,
    pub(super) note: Option<&'a str>,
    pub(super) key: Option<&'a str>,
    pub(super) details: Option<String>,
    pub(super) provider: Option<&'a str>,
    pub(super) currency: Option<&'a str>,
    pub(super) movements: Option<Vec<MovementRow<'a>>>,
    pub(super) event_types: Option<Vec<u8>>,
    pub(super) events: Option<Vec<u8>>,
}

#[derive(Debug, ToSql)]
#[postgres(name = "movement")]
pub(super) struct MovementRow<'a> {
    pub kind: &'a str,
    pub refund_id: Option<Uuid>,
    pub dispute_id: Option<Uuid>,
    pub amount: i64,
}

#[derive(Debug, ToSql)]
#[postgres(name = "attempt_write")]
pub struct AttemptRow<'a> {
    pub(super) write_token: i64,
    pub(super) amount: i64,
    pub(super) captured_amount: i64,
    pub(super) reserved_amount: i64,
    pub(super) refunded_amount: i64,
    pub(super) due_at: Option<Timestamp>,
    pub(super) wake_at: Option<Timestamp>,
    pub(super) details_version: Option<i32>,
    pub(super) payment_id: Uuid,
    pub(super) provider_order_id: Option<Uuid>,
    pub(super) pg_payment_digest: Option<Uuid>,
    pub(super) review_id: Option<Uuid>,
    pub(super) live: bool,
    pub(super) is_unusual: bool,
    pub(super) has_refunds: bool,
    pub(super) status: &'a str,
    pub(super) saga_state: &'a str,
    pub(super) merchant: &'a str,
    pub(super) order_key: &'a str,
    pub(super) order_id: Option<&'a str>,
    pub(super) idempotency_key: &'a str,
    pub(super) provider: &'a str,
    pub(super) currency: &'a str,
    pub(super) pg_payment_id: Option<&'a str>,
    pub(super) record: Vec<u8>,
}

#[derive(Debug, ToSql)]
#[postgres(name = "calls_write")]
pub struct CallsRow<'a> {
    look_at: Timestamp,
    id: Uuid,
    merchant: &'a str,
    payment_ids: Vec<Uuid>,
}

#[derive(Debug, ToSql)]
#[postgres(name = "refund_write")]
pub struct RefundRow<'a> {
    pub(super) write_token: i64,
    pub(super) amount: i64,
    pub(super) details_version: Option<i32>,
    pub(super) refund_id: Uuid,
    pub(super) payment_id: Uuid,
    pub(super) merchant: &'a str,
    pub(super) order_key: &'a str,
    pub(super) status: &'a str,
    pub(super) record: Vec<u8>,
}

#[derive(Debug, ToSql)]
#[postgres(name = "dispute_write")]
pub struct DisputeRow<'a> {
    write_token: i64,
    amount: i64,
    respond_by: Option<Timestamp>,
    dispute_id: Uuid,
    payment_id: Uuid,
    merchant: &'a str,
    order_key: &'a str,
    status: &'a str,
    currency: &'a str,
}

#[derive(Debug, ToSql)]
#[postgres(name = "order_write")]
pub struct OrderRow<'a> {
    pub(super) write_token: i64,
    pub(super) details_version: Option<i32>,
    pub(super) cancel_details_version: Option<i32>,
    pub(super) revision: Uuid,
    pub(super) merchant: &'a str,
    pub(super) order_key: &'a str,
    pub(super) record: Vec<u8>,
}

impl<'a> Rows<'a> {
    pub fn of(writes: impl ExactSizeIterator<Item = &'a Write>) -> Self {
        let mut rows = Self { journal: Vec::with_capacity(writes.len()), ..Self::default() };
        writes.for_each(|write| rows.add(write));
        rows
    }

    fn add(&mut self, write: &'a Write) {
        let (Write { at, order, change, .. }, token) = (write, write.stored_token());
        self.journal.push(JournalRow::of(write));
        self.has_erasure |= change.erases;
        for (place, attempt) in change.attempts.iter().enumerate() {
            let mut row = AttemptRow::of(token, at, attempt);
            if let Some(look_at) = look_at(change, attempt) {
                row.wake_at = None;
                self.list_call(&at.merchant, attempt.id.0, look_at);
            }
            let is_new = change.begins_attempt && place + 1 == change.attempts.len();
            if is_new { &mut self.new_attempts } else { &mut self.changed_attempts }.push(row);
        }
        let refunds = change.refunds.iter();
        self.refunds.extend(refunds.map(|(attempt, it)| RefundRow::of(token, at, attempt, it)));
        let disputes = change.disputes.iter();
        self.disputes.extend(disputes.map(|(attempt, it)| DisputeRow::of(token, at, attempt, it)));
        if let Some(terms) = order.order_terms.as_ref().filter(|_| change.order_terms_changed) {
            self.orders.push(OrderRow::of(token, at, terms));
        }
    }

    fn list_call(&mut self, merchant: &'a str, payment: Uuid, look_at: Timestamp) {
        let Some(row) = self.calls.iter_mut().find(|row| row.merchant == merchant) else {
            let (id, payment_ids) = (Uuid::new_v4(), vec![payment]);
            return self.calls.push(CallsRow { look_at, id, merchant, payment_ids });
        };
        row.look_at = row.look_at.min(look_at);
        row.payment_ids.push(payment);
    }
}

/// When to check on an attempt that is listed in `calls_in_flight`. `None` if it is not to be listed.
fn look_at(change: &Change, attempt: &Attempt) -> Option<Timestamp> {
    let wait = attempt.due_at.filter(|_| change.releases_calls)? - change.at;
    (wait >= SHORTEST_WAIT_IN_FLIGHT).then(|| (change.at + wait.min(LONGEST_WAIT_IN_FLIGHT)).into())
}

impl<'a> JournalRow<'a> {
    fn of(write: &'a Write) -> Self {
        let Write { at, order, change, .. } = write;
        let subject = change.attempts.last();
        let mut row = Self {
            at: change.at.into(),
            write_token: write.stored_token(),
            version: order.version,
            sequence: order.sequence,
            payment_id: subject.map(|attempt| attempt.id.0),
            status: subject.map(|attempt| attempt.status().into()),
            saga_state: subject.map(|attempt| attempt.saga_state().into()),
            merchant: &at.merchant,
            order_key: at.key.as_str(),
            order_id: at.other_spelling(&order.id),
            cause: change.cause,
            note: change.note.as_deref(),
            ..Self::default()
        };
        if let Some(request) = &change.key {
            row.set_key(&request.scope, request.key.as_str(), change.begins_attempt);
        }
        change.details.iter().for_each(|details| row.set_details(details));
        row.set_events(&change.events);
        // Money moves only on news about one payment, which is then the change's subject.
        change.movements.iter().for_each(|movement| row.add_movement(movement));
        row
    }

    pub(super) fn set_key(&mut self, scope: &str, key: &'a str, is_checkout: bool) {
        (self.key_hint, self.key_digest) = Some(digests::key(self.merchant, scope, key)).unzip();
        self.key = Some(key).filter(|_| !is_checkout);
    }

    pub(super) fn set_details(&mut self, details: &Details) {
        let customer = details.customer_id.as_deref();
        self.customer_digest = customer.map(|id| digests::customer(self.merchant, id));
        self.details = Some(details.store());
    }

    pub(super) fn set_events(&mut self, events: &[Event]) {
        (self.event_types, self.events) =
            (!events.is_empty()).then(|| Event::store_all(events)).unzip();
    }

    fn add_movement(&mut self, movement: &'a Movement) {
        let &Movement { kind, ref attempt, refund_id, dispute_id, amount } = movement;
        self.provider = Some(&attempt.tender.route.provider);
        self.currency = Some(attempt.terms.currency.as_str());
        if kind == MovementKind::Capture {
            self.captured = Some(amount);
        } else {
            let (refund_id, dispute_id) = (refund_id.map(|id| id.0), dispute_id.map(|id| id.0));
            let movement = MovementRow { kind: kind.into(), refund_id, dispute_id, amount };
            self.movements.get_or_insert_default().push(movement);
        }
    }
}

impl<'a> AttemptRow<'a> {
    pub fn of(write_token: i64, at: &'a OrderRef, attempt: &'a Attempt) -> Self {
        let (Attempt { tender, .. }, (columns, record)) = (attempt, attempt.store());
        let (status, saga_state) = (attempt.status(), attempt.saga_state());
        // A saga with steps passes in and out of the usual states, and each move would cost an
        // entry in every index.
        let runs_steps = attempt.phase == SagaPhase::Running && !attempt.steps.is_empty();
        let due_at = columns.due_at.map(Timestamp::from);
        Self {
            write_token,
            amount: columns.amount.get(),
            captured_amount: tender.captured(),
            reserved_amount: tender.reserved(),
            refunded_amount: tender.refunded(),
            due_at,
            wake_at: due_at,
            details_version: columns.details_version,
            payment_id: columns.id.0,
            provider_order_id: columns.provider_order_id,
            pg_payment_digest: tender.pg_payment_id.as_deref().and_then(digests::pg_payment),
            review_id: attempt.review.as_ref().map(|review| review.id),
            live: attempt.is_live(),
            is_unusual: runs_steps
                || !USUAL_STATUSES.contains(&status)
                || !USUAL_SAGA_STATES.contains(&saga_state),
            has_refunds: !tender.refunds.is_empty(),
            status: status.into(),
            saga_state: saga_state.into(),
            merchant: &at.merchant,
            order_key: at.key.as_str(),
            order_id: at.other_spelling(&attempt.order_id),
            idempotency_key: attempt.checkout.key.as_str(),
            provider: &tender.route.provider,
            currency: attempt.terms.currency.as_str(),
            pg_payment_id: columns.pg_payment_id.and(tender.pg_payment_id.as_deref()),
            record,
        }
    }
}

impl<'a> RefundRow<'a> {
    pub fn of(write_token: i64, at: &'a OrderRef, attempt: &Attempt, refund: &Refund) -> Self {
        let (columns, record) = refund.store();
        Self {
            write_token,
            amount: columns.amount.get(),
            details_version: columns.details_version,
            refund_id: columns.id.0,
            payment_id: attempt.id.0,
            merchant: &at.merchant,
            order_key: at.key.as_str(),
            status: refund.status.into(),
            record,
        }
    }
}

impl<'a> DisputeRow<'a> {
    fn of(write_token: i64, at: &'a OrderRef, attempt: &'a Attempt, dispute: &'a Dispute) -> Self {
        Self {
            write_token,
            amount: dispute.amount.get(),
            respond_by: dispute.respond_by.map(Timestamp::from),
            dispute_id: dispute.id.0,
            payment_id: attempt.id.0,
            merchant: &at.merchant,
            order_key: at.key.as_str(),
            status: dispute.status.into(),
            currency: dispute.currency(attempt).as_str(),
        }
    }
}

impl<'a> OrderRow<'a> {
    pub fn of(write_token: i64, at: &'a OrderRef, terms: &OrderTerms) -> Self {
        let (columns, record) = terms.store();
        Self {
            write_token,
            details_version: columns.details_version,
            cancel_details_version: columns.cancel_details_version,
            revision: columns.revision,
            merchant: &at.merchant,
            order_key: at.key.as_str(),
            record,
        }
    }
}

impl OrderRef {
    /// For an `order_id` column.
    pub(super) fn other_spelling<'a>(&self, id: &'a OrderId) -> Option<&'a str> {
        Some(id.as_str()).filter(|id| *id != self.key.as_str())
    }
}
