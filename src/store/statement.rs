//! The one statement that commits a batch. It has a part for each table that the batch writes, and no
//! other, since a part costs time even with no rows.

use std::sync::OnceLock;

use tokio_postgres::types::ToSql;

use super::rows::Rows;

const JOURNAL: &str = sql!("store/commit/journal");
const JOURNAL_EACH: &str = sql!("store/commit/journal_each");
/// In each, `$rows` is the parameter with its rows.
const PARTS: [&str; 7] = [
    sql!("store/commit/attempts"),
    concat!(sql!("store/commit/attempts"), sql!("store/commit/attempts_changed")),
    sql!("store/commit/calls"),
    sql!("store/commit/refunds"),
    sql!("store/commit/disputes"),
    sql!("store/commit/orders"),
    sql!("store/commit/erasures"),
];

type Parameter<'a> = &'a (dyn ToSql + Sync);

#[derive(Clone, Copy, PartialEq)]
pub enum OnConflict {
    FailTheBatch,
    LoseTheChange,
}

/// The statement returns one row, with the tokens of the writes that won.
pub fn of<'a>(rows: &'a Rows, on_conflict: OnConflict) -> (&'static str, Vec<Parameter<'a>>) {
    static TEXTS: [[OnceLock<String>; 2]; 1 << PARTS.len()] =
        [const { [const { OnceLock::new() }; 2] }; _];

    let parts: [(bool, Option<Parameter>); PARTS.len()] = [
        part(&rows.new_attempts),
        part(&rows.changed_attempts),
        part(&rows.calls),
        part(&rows.refunds),
        part(&rows.disputes),
        part(&rows.orders),
        (rows.has_erasure, None),
    ];
    let (mut chosen, mut parameters) = (0, vec![&rows.journal as Parameter]);
    for (place, (_, rows)) in parts.into_iter().enumerate().filter(|(_, (is_needed, _))| *is_needed)
    {
        chosen |= 1 << place;
        parameters.extend(rows);
    }
    (TEXTS[chosen][on_conflict as usize].get_or_init(|| text(chosen, on_conflict)), parameters)
}

fn part<T: ToSql + Sync>(rows: &Vec<T>) -> (bool, Option<Parameter<'_>>) {
    (!rows.is_empty(), Some(rows))
}

/// `chosen` has a bit for each of `PARTS`.
fn text(chosen: usize, on_conflict: OnConflict) -> String {
    let each = if on_conflict == OnConflict::LoseTheChange { JOURNAL_EACH } else { "" };
    let mut text = format!("with won as ({JOURNAL}{each}returning write_token)");
    let parts = PARTS.iter().enumerate().filter(|(place, _)| chosen & 1 << place != 0);
    for ((_, part), number) in parts.zip(2..) {
        text += &format!(", part_{number} as ({})", part.replace("$rows", &format!("${number}")));
    }
    text + " select confirm_writes($1, array(table won))"
}
