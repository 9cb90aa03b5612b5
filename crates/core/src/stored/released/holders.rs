//! 0.1.0 repeated details in every state, answer and event. Now one journal row holds each.

use super::ReleasedChange;
use crate::{Details, DetailsVersion, is_default};

pub struct Holders<'a> {
    changes: &'a [ReleasedChange<'a>],
    /// One for each change.
    held: Vec<Option<Details>>,
}

impl<'a> Holders<'a> {
    pub fn among(changes: &'a [ReleasedChange<'a>]) -> Self {
        Self { changes, held: vec![None; changes.len()] }
    }

    /// Shares the holder of equal details, or else takes the latest change that `stated` them.
    /// `None` if no change is free, as when an operator has deleted journal rows.
    pub fn hold(
        &mut self,
        details: Details,
        stated: impl Fn(&ReleasedChange) -> bool,
    ) -> Option<DetailsVersion> {
        if is_default(&details) {
            return Some(None);
        }
        if let Some(place) = self.held.iter().position(|held| held.as_ref() == Some(&details)) {
            return Some(Some(self.changes[place].version));
        }
        // In a cancel's row, the timeline would show another request's reason as the cancel's.
        let place =
            self.latest_free(stated).or_else(|| self.latest_free(|it| it.cause != "cancel"))?;
        self.held[place] = Some(details);
        Some(Some(self.changes[place].version))
    }

    pub fn details_at(&self, version: i32) -> Details {
        let place = self.changes.iter().position(|change| change.version == version);
        place.and_then(|place| self.held[place].clone()).unwrap_or_default()
    }

    pub fn into_details(self) -> Vec<Option<Details>> {
        self.held
    }

    fn latest_free(&self, suits: impl Fn(&ReleasedChange) -> bool) -> Option<usize> {
        let mut changes = self.changes.iter().zip(&self.held);
        changes.rposition(|(change, held)| held.is_none() && suits(change))
    }
}
