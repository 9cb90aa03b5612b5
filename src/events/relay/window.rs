//! The events that have been read for an endpoint, and are neither delivered nor parked yet.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::events::endpoint::Undelivered;
use crate::events::outbox::{Cursor, Entry};

#[derive(Default)]
pub struct Window {
    read_to: Cursor,
    /// Each event's cursor, with the cursor before it.
    open: BTreeMap<Cursor, Cursor>,
    /// By order. The first of each queue is being sent, unless the order is in `to_park`.
    queues: foldhash::HashMap<Arc<str>, VecDeque<Entry>>,
    to_park: Vec<(Arc<str>, Option<Undelivered>)>,
}

/// One order's events that must wait. `failure` is `None` if the order was parked already.
pub struct ToPark<'a> {
    pub first: &'a Entry,
    pub last_sequence: i32,
    pub failure: Option<&'a Undelivered>,
}

impl Window {
    pub fn after(cursor: Cursor) -> Self {
        Self { read_to: cursor, ..Self::default() }
    }

    pub fn read_to(&self) -> &Cursor {
        &self.read_to
    }

    /// Everything up to here is delivered or parked.
    pub fn cursor(&self) -> &Cursor {
        self.open.values().next().unwrap_or(&self.read_to)
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    /// Takes the stream's next event, and returns it if it can be sent now.
    pub fn admit(&mut self, entry: Entry) -> Option<Entry> {
        let before = std::mem::replace(&mut self.read_to, entry.cursor.clone());
        self.open.insert(entry.cursor.clone(), before);
        let queue = self.queues.entry(entry.cursor.order_key.clone()).or_default();
        queue.push_back(entry.clone());
        if queue.len() > 1 {
            return None;
        }
        if entry.is_parked {
            self.to_park.push((entry.cursor.order_key, None));
            return None;
        }
        Some(entry)
    }

    /// Returns the order's next event to send.
    pub fn delivered(&mut self, order: &str) -> Option<Entry> {
        let queue = self.queues.get_mut(order)?;
        self.open.remove(&queue.pop_front()?.cursor);
        let next = queue.front().cloned();
        if next.is_none() {
            self.queues.remove(order);
        }
        next
    }

    pub fn failed(&mut self, order: Arc<str>, failure: Undelivered) {
        self.to_park.push((order, Some(failure)));
    }

    pub fn to_park(&self) -> Vec<ToPark<'_>> {
        let orders = self.to_park.iter().filter_map(|(order, failure)| {
            let queue = self.queues.get(order)?;
            let last_sequence = queue.back()?.cursor.sequence;
            Some(ToPark { first: queue.front()?, last_sequence, failure: failure.as_ref() })
        });
        orders.collect()
    }

    /// Forgets the events of [`Self::to_park`], once they are parked in the database.
    pub fn mark_parked(&mut self) {
        for (order, _) in self.to_park.drain(..) {
            for entry in self.queues.remove(&order).unwrap_or_default() {
                self.open.remove(&entry.cursor);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use payonce_core::Note;

    fn entry(position: i64, order: &str, sequence: i32) -> Entry {
        let cursor = Cursor { position, order_key: order.into(), sequence };
        Entry { cursor, at: jiff::Timestamp::UNIX_EPOCH, json: None, is_parked: false }
    }

    #[test]
    fn the_cursor_passes_only_what_is_delivered_or_parked() {
        let mut window = Window::default();
        let stream = [entry(1, "a", 1), entry(2, "b", 1), entry(3, "b", 2), entry(4, "c", 1)];
        assert_eq!(stream.map(|it| window.admit(it).is_some()), [true, true, false, true]);

        window.delivered("c");
        assert_eq!(window.cursor().position, 0);
        window.delivered("a");
        window.failed("b".into(), Note::new("HTTP 500").into());
        assert_eq!(window.cursor().position, 1);

        let [stuck] = &window.to_park()[..] else { panic!("only b is stuck") };
        assert_eq!((stuck.first.cursor.sequence, stuck.last_sequence), (1, 2));
        window.mark_parked();
        assert_eq!((window.cursor().position, window.len()), (4, 0));
    }
}
