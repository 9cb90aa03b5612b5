//! Decides which stored endpoint each configured one continues. When in doubt, it repeats events
//! rather than lose them.
//!
//! A *lineage* is one endpoint through all its names and addresses. Each of those has a row with a
//! backlog of its own, so that processes with different configurations can run side by side.

use std::collections::HashSet;

use uuid::Uuid;

use crate::events::endpoint::Kind;
use crate::events::outbox::Cursor;

pub struct Identity<'a> {
    pub id: Uuid,
    pub merchant: &'a str,
    pub kind: Kind,
    pub name: Option<&'a str>,
    pub address: Uuid,
    pub label: &'a str,
}

pub struct Stored<'a> {
    pub identity: Identity<'a>,
    pub lineage: Uuid,
    pub cursor: Cursor,
    /// It is the row of its lineage that was configured last.
    pub is_current: bool,
    /// The previous process to start did not have it configured.
    pub is_removed: bool,
    /// A running process has it configured.
    pub is_served: bool,
    pub has_backlog: bool,
}

pub struct Plan {
    pub lineage: Uuid,
    /// The rows whose backlogs replace its own. If none, it keeps its backlog, or starts from now.
    pub inherits_from: Vec<Uuid>,
}

/// Ways to recognize a configured endpoint among the stored ones, the most reliable first.
const MATCH_RULES: [fn(&Identity, &Stored) -> bool; 5] = [
    |it, row| row.is_current && it.id == row.identity.id,
    |it, row| row.is_current && it.has_the_name_of(&row.identity),
    |it, row| row.is_current && it.address == row.identity.address,
    |it, row| it.id == row.identity.id,
    |it, row| it.has_the_name_of(&row.identity) || it.address == row.identity.address,
];

/// One plan for each configured endpoint.
pub fn plan(configured: &[Identity], stored: &[Stored]) -> Vec<Plan> {
    let mut taken = HashSet::new();
    let mut known: Vec<Option<Uuid>> = vec![None; configured.len()];
    for matches in MATCH_RULES {
        for (it, lineage) in configured.iter().zip(&mut known).filter(|(_, it)| it.is_none()) {
            let row = stored.iter().find(|row| matches(it, row) && !taken.contains(&row.lineage));
            *lineage = row.map(|row| row.lineage);
            taken.extend(*lineage);
        }
    }
    let gone: Vec<_> =
        stored.iter().filter(|row| row.is_current && !taken.contains(&row.lineage)).collect();

    let plans = configured.iter().zip(known).map(|(it, lineage)| {
        let own = stored.iter().find(|row| row.identity.id == it.id);
        match (lineage, own) {
            (Some(lineage), _) => resume(lineage, own, stored),
            // An old address is back, beside the endpoint that had replaced it.
            (None, Some(_)) => Plan { lineage: Uuid::new_v4(), inherits_from: Vec::new() },
            (None, None) => replace_gone(it, &gone, &mut taken),
        }
    });
    plans.collect()
}

/// A row that returns, as in a rollback, skips what was delivered since under its own name or
/// address. One that a process still serves is left to that process.
fn resume(lineage: Uuid, own: Option<&Stored>, stored: &[Stored]) -> Plan {
    let current = stored.iter().filter(|row| row.lineage == lineage && row.is_current);
    let inherited = current.filter(|current| match own {
        None => true,
        Some(own) => {
            let (it, other) = (&own.identity, &current.identity);
            let is_certain = it.has_the_name_of(other) || it.address == other.address;
            !own.is_served
                && (own.lineage != lineage || (is_certain && own.cursor < current.cursor))
        }
    });
    Plan { lineage, inherits_from: inherited.map(|row| row.identity.id).collect() }
}

/// An unknown endpoint may be the correction of any that has gone, so it inherits from all of them.
/// It continues only one lineage, and a backlog that is left without a successor becomes a case.
fn replace_gone(it: &Identity, gone: &[&Stored], taken: &mut HashSet<Uuid>) -> Plan {
    let (just_gone, long_gone): (Vec<&Stored>, Vec<_>) = gone
        .iter()
        .filter(|row| it.may_replace(&row.identity))
        .partition(|row| !row.is_removed || row.is_served);
    let predecessors = if just_gone.is_empty() {
        long_gone.into_iter().filter(|row| row.has_backlog).collect()
    } else {
        just_gone
    };
    let continued = predecessors
        .iter()
        .filter(|row| !taken.contains(&row.lineage))
        .min_by_key(|row| (row.identity.label != it.label, row.has_backlog));
    let lineage = continued.map_or_else(Uuid::new_v4, |row| row.lineage);
    taken.insert(lineage);
    Plan { lineage, inherits_from: predecessors.iter().map(|row| row.identity.id).collect() }
}

impl Identity<'_> {
    fn has_the_name_of(&self, other: &Self) -> bool {
        self.merchant == other.merchant && self.name.is_some() && self.name == other.name
    }

    /// If both have a name, they are different endpoints.
    fn may_replace(&self, other: &Self) -> bool {
        (self.merchant, self.kind) == (other.merchant, other.kind)
            && (self.name.is_none() || other.name.is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity<'a>(merchant: &'a str, label: &'a str) -> Identity<'a> {
        let id = Uuid::new_v4();
        Identity { id, merchant, kind: Kind::of_label(label), name: None, address: id, label }
    }

    fn stored(identity: Identity, has_backlog: bool) -> Stored {
        let (lineage, cursor) = (Uuid::new_v4(), Cursor::default());
        let (is_current, is_removed, is_served) = (true, false, false);
        Stored { identity, lineage, cursor, is_current, is_removed, is_served, has_backlog }
    }

    #[test]
    fn a_topic_succeeds_only_its_own_merchants_topic() {
        let rows = [("shop", "http://shop/hook"), ("other", "events"), ("shop", "evnets")]
            .map(|(merchant, label)| stored(identity(merchant, label), true));
        let plans = plan(&[identity("shop", "events")], &rows);
        assert_eq!(plans[0].lineage, rows[2].lineage);
        assert_eq!(plans[0].inherits_from, [rows[2].identity.id]);
    }

    #[test]
    fn when_two_go_and_one_comes_a_backlog_in_doubt_stays_a_case() {
        let rows = [("http://a/", true), ("http://b/", false)]
            .map(|(label, has_backlog)| stored(identity("shop", label), has_backlog));
        for (label, continued) in [("http://c/", 1), ("http://a/", 0)] {
            let plans = plan(&[identity("shop", label)], &rows);
            assert_eq!(plans[0].lineage, rows[continued].lineage);
            assert_eq!(plans[0].inherits_from.len(), 2);
        }
    }
}
