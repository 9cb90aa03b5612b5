//! What the books read from the store's tables. They pass their own connection, which has no time
//! limit.

use tokio_postgres::{Client, Error, Row};
use uuid::Uuid;

pub use super::digests::reference;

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
