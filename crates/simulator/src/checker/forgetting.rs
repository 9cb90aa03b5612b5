//! An erasure takes what was said about a person and nothing else. A prune takes only a history
//! that is over, and leaves the order as closed as it was.

use std::sync::Arc;

use payonce_core::{Json, Order, Pruned};

use super::Checker;
use super::rest::is_at_rest;
use crate::personal::{MARK, erased};
use crate::reach::Reach;
use crate::store::ModelStore;

impl Checker {
    pub(super) fn check_erasure(&mut self, place: usize, before: &Order, store: &ModelStore) {
        let after = self.orders[place].clone();
        assert!(before.attempts.iter().all(|it| is_at_rest(it)), "an erasure met open work");
        assert_eq!(store.copies_of(MARK, &after.id), 0, "an erasure left text in the store");
        assert!(!format!("{after:?}").contains(MARK), "an erasure left text in memory");
        let (was, is) = (Json::of(&before.view()), Json::of(&after.view()));
        assert_eq!(is.as_str(), erased(was.as_str()), "an erasure changed more than it may");

        self.erasures[place].push(after.version);
        self.events[place].iter_mut().for_each(|event| *event = erased(event));
        self.accepted_for(place).for_each(|accepted| accepted.note_erasure(after.version));
    }

    /// `left` is what the store has of the order now.
    pub fn check_prune(&mut self, place: usize, now: i64, left: Arc<Order>, reach: &mut Reach) {
        let before = std::mem::replace(&mut self.orders[place], left.clone());
        assert!(before.attempts.iter().all(|it| is_at_rest(it)), "a prune met open work");
        let paid = before.attempts.iter().find(|attempt| attempt.has_completed());
        let (name, expected) = match paid.map(|paid| (paid.id, paid.terms.clone())) {
            _ if before.is_cancelled() => ("cancelled", Pruned::Cancelled),
            Some((payment, terms)) => {
                ("paid", Pruned::Paid { payment, amount: terms.amount, currency: terms.currency })
            }
            None => ("open", Pruned::Open),
        };
        let (version, sequence) = (before.version + 1, before.sequence);
        let blank = Order::new(before.id.clone());
        let expected = Order { version, sequence, pruned: Some(expected), ..blank };
        assert_eq!(*left, expected, "one charge: a prune left something else");
        reach.count("prune", name);

        self.versions[place].push((now, left));
        self.events[place].clear();
        self.accepted_for(place).for_each(|accepted| accepted.note_prune(version));
        self.pruned.push(before);
    }
}
