//! Journal rows back into the events that merchants get.

use payonce_core::stored::{EventColumns, Unreadable};
use payonce_core::{Details, Event, Json};
use tokio_postgres::Row;

use super::{Connections, Parameters, decode};
use crate::error::Error;

/// A row with the columns of `change_with_events`, and its merchant.
pub type StoredChange<'a> = (&'a str, &'a Row);

/// One change's events, oldest first. One that cannot be read is `None`, and its order is now a case.
pub type Rendered = Vec<Option<Json>>;

/// Renders the changes in order, and ends with the one that brings them to `bytes`.
pub async fn render(
    db: &Connections,
    changes: &[StoredChange<'_>],
    bytes: usize,
) -> Result<Vec<Rendered>, Error> {
    let mut events: Vec<_> = changes.iter().map(|(_, row)| load(row)).collect();
    let mut wanted = Vec::new();
    for (change, events) in events.iter_mut().enumerate() {
        for event in events.iter_mut().flatten() {
            event.data.fill_in(|version| {
                wanted.push((change, version));
                Details::default()
            });
        }
    }
    let found = fetch_details(db, changes, &wanted, bytes).await?;
    let whole_changes = wanted.get(found.len()).map_or(changes.len(), |(change, _)| *change);

    // Details that were erased leave their row. If it is gone too, the event would be another one.
    let mut details = found.iter().map(|row| match row.get("is_found") {
        true => Details::load(row.get("details")),
        false => Err(Unreadable::Damaged),
    });
    let (mut rendered, mut damaged, mut size) = (Vec::with_capacity(whole_changes), Vec::new(), 0);
    for (change @ (_, row), events) in changes.iter().zip(events).take(whole_changes) {
        let change = match to_json(row, events, &mut details) {
            Ok(events) => events.into_iter().map(Some).collect(),
            Err(Unreadable::Newer) if rendered.is_empty() => return Err(Error::NewerFormat),
            Err(Unreadable::Newer) => break,
            Err(Unreadable::Damaged) => {
                damaged.push(change);
                vec![None; types(row).len()]
            }
        };
        size += change.iter().flatten().map(|json: &Json| json.as_str().len()).sum::<usize>();
        rendered.push(change);
        if size >= bytes {
            break;
        }
    }
    if !damaged.is_empty() {
        let (merchants, keys): (Vec<&str>, Vec<&str>) = damaged
            .iter()
            .map(|(merchant, row)| (*merchant, row.get::<_, &str>("order_key")))
            .unzip();
        // If this fails, the next read reports them again.
        let _ = db.query(sql!("store/note_unreadable"), &[&merchants, &keys]).await;
    }
    Ok(rendered)
}

/// The event with this sequence, out of the row that `change_with_event()` found for it.
pub fn pick(row: &Row, mut events: Rendered, sequence: i32) -> Option<Json> {
    let later = usize::try_from(row.get::<_, Option<i32>>("sequence")? - sequence).ok()?;
    events.iter_mut().rev().nth(later)?.take()
}

/// Without their details. A row that has its events verbatim, or has none, gives none.
fn load(row: &Row) -> Result<Vec<Event>, Unreadable> {
    let types = types(row);
    if types.is_empty() || verbatim(row).is_some() {
        return Ok(Vec::new());
    }
    let (order_id, at) = (&decode::order_id(row), row.get::<_, jiff::Timestamp>("at").into());
    let columns = EventColumns { order_id, at, last_sequence: row.get("sequence"), types };
    Event::load_all(columns, row.get::<_, Option<_>>("events").unwrap_or_default())
}

fn to_json(
    row: &Row,
    events: Result<Vec<Event>, Unreadable>,
    details: &mut impl Iterator<Item = Result<Details, Unreadable>>,
) -> Result<Vec<Json>, Unreadable> {
    if let Some(texts) = verbatim(row) {
        let parse = |text| serde_json::from_str(text).map_err(|_| Unreadable::Damaged);
        return texts.into_iter().map(parse).collect();
    }
    // Takes all of the change's details even if one is damaged, since the next change's follow.
    let (mut events, mut outcome) = (events?, Ok(()));
    for event in &mut events {
        event.data.fill_in(|_| {
            let next = details.next().unwrap_or(Err(Unreadable::Damaged));
            next.inspect_err(|why| outcome = Err(*why)).unwrap_or_default()
        });
    }
    outcome.map(|()| events.iter().map(Json::of).collect())
}

/// `wanted` has the place of a change, and a version of its order.
async fn fetch_details(
    db: &Connections,
    changes: &[StoredChange<'_>],
    wanted: &[(usize, i32)],
    bytes: usize,
) -> Result<Vec<Row>, Error> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let (merchants, keys, versions, places): (Vec<&str>, Vec<&str>, Vec<i32>, Vec<i32>) = wanted
        .iter()
        .map(|&(place, version)| {
            let (merchant, row) = changes[place];
            (merchant, row.get::<_, &str>("order_key"), version, place as i32)
        })
        .collect();
    let bytes = i64::try_from(bytes).unwrap_or(i64::MAX);
    let parameters: Parameters = &[&merchants, &keys, &versions, &places, &bytes];
    Ok(db.query(sql!("store/event_details"), parameters).await?)
}

fn types(row: &Row) -> &[u8] {
    row.get::<_, Option<_>>("event_types").unwrap_or_default()
}

fn verbatim(row: &Row) -> Option<Vec<&str>> {
    row.get("verbatim_events")
}
