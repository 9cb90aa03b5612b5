//! A merchant's events, a page at a time, for merchants that poll.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use payonce_core::Json;

use super::outbox::{self, Cursor, Entries, Page};
use crate::error::{Error, invalid};
use crate::store::Store;

/// The events after a cursor, and the cursor that follows them. One that cannot be read is left out,
/// and becomes a case.
pub async fn read(
    store: &Store,
    merchant: &str,
    after: Option<&str>,
    limit: u16,
) -> Result<(Vec<Json>, String), Error> {
    let after = match after.map(str::trim) {
        None | Some("") => Cursor::default(),
        Some(cursor) => decode(merchant, cursor)
            .ok_or_else(|| invalid("after must be a nextCursor of this merchant's feed"))?,
    };

    let horizon = outbox::horizon(&store.general).await?;
    let page = Page { merchant, after: &after, horizon, size: limit.into(), endpoint: None };
    let Entries { mut entries, .. } = page.read(&store.general).await?;
    entries.truncate(limit.into());

    let next = encode(merchant, entries.last().map_or(&after, |last| &last.cursor));
    Ok((entries.into_iter().filter_map(|entry| entry.json).collect(), next))
}

/// A cursor names its merchant, because using another merchant's would silently skip events.
fn encode(merchant: &str, cursor: &Cursor) -> String {
    let Cursor { position, order_key, sequence } = cursor;
    URL_SAFE_NO_PAD.encode(Json::of(&(merchant, position, order_key, sequence)))
}

fn decode(merchant: &str, cursor: &str) -> Option<Cursor> {
    let (owner, position, order_key, sequence): (String, _, Arc<str>, _) =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?;
    let is_valid = owner == merchant && !order_key.contains('\0');
    is_valid.then_some(Cursor { position, order_key, sequence })
}
