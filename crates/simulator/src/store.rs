//! A model of one merchant's rows in PostgreSQL. The gateway's tests hold it and the real SQL to
//! the same behaviour.

use std::collections::HashMap;
use std::sync::Arc;

use payonce_core::driver::Commit;
use payonce_core::stored::{self, Stored};
use payonce_core::{
    Attempt, Change, Order, OrderId, OrderKey, OrderTerms, PaymentId, Refund, RequestKey, Time,
};
use uuid::Uuid;

#[derive(Default)]
pub struct ModelStore {
    orders: HashMap<OrderKey, Rows, foldhash::fast::FixedState>,
    keys: Vec<RequestKey>,
}

#[derive(Default)]
struct Rows {
    /// The token that wrote each version.
    journal: Vec<Uuid>,
    sequence: i32,
    order_terms: Option<Row<OrderTerms>>,
    attempts: Vec<Row<Attempt>>,
    refunds: Vec<(PaymentId, Row<Refund>)>,
}

/// Passes through JSON when it is first read, since most rows are replaced before that.
struct Row<T> {
    state: Arc<T>,
    was_read: bool,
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
        let rows = self.orders.entry(order.id.key()).or_default();
        if rows.journal.len() >= order.version as usize
            || change.key.as_ref().is_some_and(|key| self.keys.contains(key))
        {
            return Ok(Commit::Lost);
        }
        if let Some(constraint) = rows.violated_by(change) {
            return Err(constraint);
        }

        self.keys.extend(change.key.clone());
        rows.journal.push(token);
        rows.sequence = order.sequence;
        if change.order_terms_changed {
            rows.order_terms = order.order_terms.as_ref().map(Row::new);
        }
        for attempt in &change.attempts {
            rows.attempts.retain(|row| row.state.id != attempt.id);
            rows.attempts.push(Row::new(attempt));
        }
        for (attempt, refund) in &change.refunds {
            rows.refunds.retain(|(_, row)| row.state.id != refund.id);
            rows.refunds.push((attempt.id, Row::new(refund)));
        }
        Ok(Commit::Won)
    }

    /// Tells a writer whose reply was lost whether the version is its own.
    pub fn was_written_by(&self, order: &Order, token: Uuid) -> bool {
        self.orders.get(&order.id.key()).is_some_and(|rows| rows.journal.contains(&token))
    }

    pub fn load(&mut self, id: &OrderId) -> Order {
        let mut order = Order::new(id.clone());
        let Some(rows) = self.orders.get_mut(&id.key()) else { return order };
        (order.version, order.sequence) = (rows.journal.len() as i32, rows.sequence);
        order.order_terms = rows.order_terms.as_mut().map(Row::read);
        order.attempts = rows.attempts.iter_mut().map(Row::read).collect();
        order.attempts.sort_by_key(|attempt| attempt.number);

        rows.refunds.sort_by_key(|(_, row)| row.state.number);
        for (payment, row) in &mut rows.refunds {
            let owner = order.attempts.iter_mut().find(|attempt| attempt.id == *payment);
            Arc::make_mut(owner.expect("a refund has its payment")).tender.refunds.push(row.read());
        }
        let first_spelling = order.attempts.first().map(|attempt| &attempt.order_id);
        let first_spelling = first_spelling.or(order.order_terms.as_ref().map(|it| &it.order_id));
        order.id = first_spelling.unwrap_or(id).clone();
        order
    }

    /// When a supervisor would first find the order.
    pub fn due_at(&self, id: &OrderId) -> Option<Time> {
        self.orders.get(&id.key())?.attempts.iter().filter_map(|row| row.state.due_at).min()
    }
}

impl Rows {
    fn violated_by(&self, change: &Change) -> Option<&'static str> {
        let written = &change.attempts;
        let kept = self.attempts.iter().map(|row| &row.state);
        let kept = kept.filter(|old| written.iter().all(|new| new.id != old.id));
        if written.iter().any(|new| new.tender.captured() > new.terms.amount.get()) {
            Some("capture_within_amount")
        } else if written.iter().any(|new| new.tender.reserved() > new.tender.captured()) {
            Some("refunds_within_capture")
        } else if kept.chain(written).filter(|attempt| attempt.is_live()).count() > 1 {
            Some("one_live_attempt_per_order")
        } else {
            None
        }
    }
}

impl<T: Stored> Row<T> {
    fn new(state: &Arc<T>) -> Self {
        Self { state: state.clone(), was_read: false }
    }

    fn read(&mut self) -> Arc<T> {
        if !self.was_read {
            let json = stored::to_json(&*self.state);
            self.state = Arc::new(stored::from_json(&json).expect("stored state is readable"));
            self.was_read = true;
        }
        self.state.clone()
    }
}
