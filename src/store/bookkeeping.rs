//! What the books read from the store's tables. They pass their own connection, which has no time
//! limit.

use payonce_core::stored;
use tokio_postgres::{Client, Error, Row};
use uuid::Uuid;

/// Every merchant that ever had a payment, configured or not.
pub async fn merchants(db: &Client) -> Result<Vec<String>, Error> {
    let rows =
        db.query(concat!(sql!("store/with_merchants"), sql!("store/merchants")), &[]).await?;
    Ok(rows.iter().map(|row| row.get(0)).collect())
}

/// A row for each movement of these payments, made or in flight, from one snapshot.
pub async fn histories(db: &Client, merchant: &str, payments: &[Uuid]) -> Result<Vec<Row>, Error> {
    db.query(sql!("store/histories"), &[&merchant, &payments]).await
}

/// Each order's key, a merchant that has it, and whether it is paid there.
pub async fn order_owners(
    db: &Client,
    merchants: &[&str],
    keys: &[String],
) -> Result<Vec<(String, String, bool)>, Error> {
    let rows = db.query(sql!("store/order_owners"), &[&merchants, &keys]).await?;
    Ok(rows.iter().map(|row| (row.get(0), row.get(1), row.get(2))).collect())
}

/// Turns each payment's order key into the order id as the merchant wrote it. They differ only for
/// a UUID, whose key is in lower case.
pub async fn restore_order_ids(
    db: &Client,
    merchant: &str,
    keys: impl Iterator<Item = (Uuid, &mut String)>,
) -> Result<(), Error> {
    let (payments, keys): (Vec<_>, Vec<_>) =
        keys.filter(|(_, key)| key.len() == uuid::fmt::Hyphenated::LENGTH).unzip();
    if payments.is_empty() {
        return Ok(());
    }
    let rows = db.query(sql!("store/states"), &[&merchant, &payments]).await?;
    let states: foldhash::HashMap<Uuid, &str> =
        rows.iter().map(|row| (row.get(0), row.get(1))).collect();
    for (payment, key) in payments.iter().zip(keys) {
        let id = states.get(payment).and_then(|state| stored::order_id_of(state));
        if let Some(id) = id.filter(|id| id.eq_ignore_ascii_case(key)) {
            *key = id;
        }
    }
    Ok(())
}
