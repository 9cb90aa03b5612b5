//! A model of one merchant's rows in PostgreSQL. The gateway's tests hold it and the real SQL to
//! the same behaviour.

use std::collections::HashMap;
use std::sync::Arc;

use payonce_core::driver::Commit;
use payonce_core::stored::{AttemptColumns, EventColumns, OrderColumns, RefundColumns};
use payonce_core::{
    Attempt, Change, Details, DetailsVersion, Event, Json, Order, OrderId, OrderKey, OrderTerms,
    PaymentId, Pruned, Refund, RequestKey, Time,
};
use uuid::Uuid;

const READABLE: &str = "what was stored is readable";

#[derive(Default)]
pub struct ModelStore {
    orders: HashMap<OrderKey, Rows, foldhash::fast::FixedState>,
    pruned_orders: HashMap<OrderKey, Order, foldhash::fast::FixedState>,
    pruned_keys: Vec<RequestKey>,
}

#[derive(Default)]
struct Rows {
    journal: Vec<JournalRow>,
    order_terms: Option<(OrderColumns, Vec<u8>)>,
    attempts: Vec<AttemptRow>,
    refunds: Vec<(PaymentId, RefundColumns, Vec<u8>)>,
    /// What the rows gave when they were last read. Every write clears it.
    decoded: Option<Order>,
}

struct JournalRow {
    version: i32,
    sequence: i32,
    token: Uuid,
    at: Time,
    order_id: OrderId,
    key: Option<RequestKey>,
    note: Option<String>,
    details: Option<String>,
    /// Their types, and their record.
    events: Option<(Vec<u8>, Vec<u8>)>,
}

struct AttemptRow {
    columns: AttemptColumns,
    is_live: bool,
    record: Vec<u8>,
}

impl ModelStore {
    /// Writes what `change` lists and nothing else. `order` is the order after it. An error names
    /// the constraint that forbids it.
    pub fn commit(
        &mut self,
        order: &Order,
        change: &Change,
        token: Uuid,
    ) -> Result<Commit, &'static str> {
        if self.guard_against(order, change.key.as_ref()).is_some() {
            return Ok(Commit::Lost);
        }
        let rows = self.orders.entry(order.id.key()).or_default();
        if let Some(constraint) = rows.violated_by(change) {
            return Err(constraint);
        }
        rows.write(order, change, token);
        Ok(Commit::Won)
    }

    /// Removes the history of `order`, which the pruner read a while ago. `None` if the rules
    /// leave that order alone.
    pub fn prune(&mut self, order: &Order) -> Option<Commit> {
        let left = order.after_pruning()?;
        if self.guard_against(&left, None).is_some() {
            return Some(Commit::Lost);
        }
        let journal = self.orders.remove(&order.id.key()).unwrap_or_default().journal;
        self.pruned_keys.extend(journal.into_iter().filter_map(|row| row.key));
        self.pruned_orders.insert(order.id.key(), left);
        Some(Commit::Won)
    }

    /// Why a write of this version of the order, under this key, would lose.
    pub fn guard_against(&self, order: &Order, key: Option<&RequestKey>) -> Option<&'static str> {
        let pruned = self.pruned_orders.get(&order.id.key());
        let mut all_rows = self.orders.values().flat_map(|rows| &rows.journal);
        if pruned.is_some_and(|pruned| pruned.version >= order.version) {
            Some("version pruned")
        } else if pruned.is_some_and(|pruned| pruned.pruned != Some(Pruned::Open)) {
            Some("order closed")
        } else if self.journal(&order.id).iter().any(|row| row.version == order.version) {
            Some("version taken")
        } else if self.pruned_keys.contains(key?) {
            Some("key pruned")
        } else {
            all_rows.any(|row| row.key.as_ref() == key).then_some("key taken")
        }
    }

    /// Tells a writer whose reply was lost whether the version is its own.
    pub fn was_written_by(&self, order: &Order, token: Uuid) -> bool {
        self.journal(&order.id).iter().any(|row| row.token == token)
    }

    pub fn load(&mut self, id: &OrderId) -> Order {
        let Some(rows) = self.orders.get_mut(&id.key()).filter(|rows| !rows.journal.is_empty())
        else {
            // Only a digest of a pruned order's id is kept, so its spelling is the caller's.
            let pruned = self.pruned_orders.get(&id.key()).cloned();
            return Order { id: id.clone(), ..pruned.unwrap_or_else(|| Order::new(id.clone())) };
        };
        let order = rows.decoded.take().unwrap_or_else(|| rows.decode());
        rows.decoded.insert(order).clone()
    }

    /// The order's events as a merchant would get them now, oldest first.
    pub fn events(&self, id: &OrderId) -> Vec<Json> {
        let mut rendered = Vec::new();
        let journal = self.journal(id);
        for JournalRow { order_id, at, sequence, events, .. } in journal {
            let Some((types, record)) = events else { continue };
            let columns = EventColumns { order_id, at: *at, last_sequence: *sequence, types };
            for mut event in Event::load_all(columns, record).expect(READABLE) {
                event.data.fill_in(|version| details_at(journal, Some(version)));
                rendered.push(Json::of(&event));
            }
        }
        rendered
    }

    /// When a supervisor would first find the order.
    pub fn due_at(&self, id: &OrderId) -> Option<Time> {
        self.orders.get(&id.key())?.attempts.iter().filter_map(|row| row.columns.due_at).min()
    }

    /// How often `text` occurs in the order's records, details and notes.
    pub fn copies_of(&self, text: &str, id: &OrderId) -> usize {
        let Some(rows) = self.orders.get(&id.key()) else { return 0 };
        let texts = rows.journal.iter().flat_map(|row| row.note.iter().chain(&row.details));
        let records = (rows.journal.iter().filter_map(|row| Some(&row.events.as_ref()?.1)))
            .chain(rows.order_terms.iter().map(|(_, record)| record))
            .chain(rows.attempts.iter().map(|row| &row.record))
            .chain(rows.refunds.iter().map(|(.., record)| record));
        let values = texts.map(String::as_bytes).chain(records.map(Vec::as_slice));
        values.flat_map(|it| it.windows(text.len())).filter(|it| *it == text.as_bytes()).count()
    }

    fn journal(&self, id: &OrderId) -> &[JournalRow] {
        self.orders.get(&id.key()).map_or(&[], |rows| &rows.journal)
    }
}

impl Rows {
    fn violated_by(&self, change: &Change) -> Option<&'static str> {
        let written = &change.attempts;
        let is_kept = |old: &&AttemptRow| written.iter().all(|new| new.id != old.columns.id);
        let live = self.attempts.iter().filter(is_kept).filter(|old| old.is_live).count()
            + written.iter().filter(|new| new.is_live()).count();
        if written.iter().any(|new| new.tender.captured() > new.terms.amount.get()) {
            Some("capture_within_amount")
        } else if written.iter().any(|new| new.tender.reserved() > new.tender.captured()) {
            Some("refunds_within_capture")
        } else {
            (live > 1).then_some("one_live_attempt_per_order")
        }
    }

    fn write(&mut self, order: &Order, change: &Change, token: Uuid) {
        self.decoded = None;
        if change.erases {
            self.journal.iter_mut().for_each(|row| (row.details, row.note) = (None, None));
        }
        self.journal.push(JournalRow {
            version: order.version,
            sequence: order.sequence,
            token,
            at: change.at,
            order_id: order.id.clone(),
            key: change.key.clone(),
            note: change.note.clone(),
            details: change.details.as_ref().map(Details::store),
            events: (!change.events.is_empty()).then(|| Event::store_all(&change.events)),
        });
        if change.order_terms_changed {
            self.order_terms = order.order_terms.as_deref().map(OrderTerms::store);
        }
        for attempt in &change.attempts {
            let (columns, record) = attempt.store();
            self.attempts.retain(|row| row.columns.id != attempt.id);
            self.attempts.push(AttemptRow { columns, is_live: attempt.is_live(), record });
        }
        for (attempt, refund) in &change.refunds {
            let (columns, record) = refund.store();
            self.refunds.retain(|(_, row, _)| row.id != refund.id);
            self.refunds.push((attempt.id, columns, record));
        }
    }

    fn decode(&self) -> Order {
        let head = self.journal.last().expect("an order with rows has a journal");
        let details = |version| details_at(&self.journal, version);
        let order_terms = self.order_terms.as_ref().map(|(row, record)| {
            let (terms, cancel) =
                (details(row.details_version), details(row.cancel_details_version));
            OrderTerms::load(row.clone(), record, terms, cancel).expect(READABLE).into()
        });
        let attempt = |AttemptRow { columns, record, .. }: &AttemptRow| {
            let attempt = Attempt::load(columns.clone(), record, details(columns.details_version));
            let mut attempt = attempt.expect(READABLE);
            for (_, row, record) in self.refunds.iter().filter(|(of, ..)| *of == columns.id) {
                let refund = Refund::load(row.clone(), record, details(row.details_version));
                attempt.tender.refunds.push(refund.expect(READABLE).into());
            }
            attempt.tender.refunds.sort_by_key(|refund| refund.number);
            Arc::new(attempt)
        };
        let mut attempts: Vec<_> = self.attempts.iter().map(attempt).collect();
        attempts.sort_by_key(|attempt| attempt.number);
        let (id, version, sequence) = (head.order_id.clone(), head.version, head.sequence);
        Order { id, version, sequence, order_terms, attempts, pruned: None }
    }
}

fn details_at(journal: &[JournalRow], version: DetailsVersion) -> Details {
    let row = journal.iter().find(|row| Some(row.version) == version);
    Details::load(row.and_then(|row| row.details.as_deref())).expect(READABLE)
}
