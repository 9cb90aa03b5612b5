//! What each service does and takes back.
//!
//! An effect is one statement that checks and changes at once, so a refusal leaves nothing behind.
//! An undo returns what the tables say was taken, never what the call says.

use std::num::NonZeroU32;

use deadpool_postgres::Transaction;
use postgres_types::ToSql;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use tokio_postgres::Error;

use super::step::{Outcome, StepCall};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Service {
    Order,
    Inventory,
    Coupon,
    Points,
}

/// Text that PostgreSQL can store and index. Anything else would fail on every retry.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSql)]
#[serde(try_from = "String")]
#[postgres(transparent)]
pub struct Id(String);

impl Service {
    pub async fn apply(self, db: &Transaction<'_>, call: &StepCall) -> Result<Outcome, Error> {
        let applied = match self {
            Self::Order => place_order(db, call).await,
            Self::Inventory => reserve_stock(db, call).await,
            Self::Coupon => redeem_coupon(db, call).await,
            Self::Points => spend_points(db, call).await,
        };
        match applied {
            Ok(()) => Ok(Outcome::Done),
            Err(Failure::Refused(code, message)) => Ok(Outcome::refused(code, message)),
            Err(Failure::Database(error)) => Err(error),
        }
    }

    pub async fn revert(self, db: &Transaction<'_>, call: &StepCall) -> Result<(), Error> {
        let sql = match self {
            Self::Order => include_str!("../../sql/cancel_order.sql"),
            Self::Inventory => include_str!("../../sql/release_stock.sql"),
            Self::Coupon => include_str!("../../sql/return_coupon.sql"),
            Self::Points => include_str!("../../sql/return_points.sql"),
        };
        execute(db, sql, &[&call.payment_id]).await.map(drop)
    }
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    /// Final: trying again would change nothing.
    #[error("{1}")]
    Refused(&'static str, String),
    #[error(transparent)]
    Database(#[from] Error),
}

async fn place_order(db: &Transaction<'_>, call: &StepCall) -> Result<(), Failure> {
    let sql = include_str!("../../sql/place_order.sql");
    execute(db, sql, &[&call.payment_id, &call.order_id, &call.amount, &call.currency]).await?;
    Ok(())
}

async fn reserve_stock(db: &Transaction<'_>, call: &StepCall) -> Result<(), Failure> {
    let Some(sku) = field::<Id>(call, "sku")? else { return Ok(()) };
    let quantity = i64::from(field(call, "quantity")?.map_or(1, NonZeroU32::get));
    let sql = include_str!("../../sql/reserve_stock.sql");
    if !execute(db, sql, &[&call.payment_id, &sku, &quantity]).await? {
        return Err(Failure::Refused("out_of_stock", format!("{} is sold out", sku.0)));
    }
    Ok(())
}

async fn redeem_coupon(db: &Transaction<'_>, call: &StepCall) -> Result<(), Failure> {
    let Some(code) = field::<Id>(call, "coupon")? else { return Ok(()) };
    let sql = include_str!("../../sql/redeem_coupon.sql");
    if !execute(db, sql, &[&call.payment_id, &code]).await? {
        let message = format!("the coupon {} is unknown or used up", code.0);
        return Err(Failure::Refused("coupon_unavailable", message));
    }
    Ok(())
}

async fn spend_points(db: &Transaction<'_>, call: &StepCall) -> Result<(), Failure> {
    let Some(points @ 1..) = field::<u32>(call, "points")? else { return Ok(()) };
    let customer = field::<Id>(call, "customer")?;
    let customer = customer.ok_or_else(|| invalid("customer", "required to spend points"))?;
    let sql = include_str!("../../sql/spend_points.sql");
    if !execute(db, sql, &[&call.payment_id, &customer, &i64::from(points)]).await? {
        let message = format!("the customer has fewer than {points} points");
        return Err(Failure::Refused("insufficient_points", message));
    }
    Ok(())
}

/// One field of the order's metadata; `null` is the same as absent.
fn field<T: DeserializeOwned>(call: &StepCall, name: &str) -> Result<Option<T>, Failure> {
    Option::deserialize(&call.metadata[name]).map_err(|cause| invalid(name, cause))
}

fn invalid(field: &str, cause: impl std::fmt::Display) -> Failure {
    Failure::Refused("invalid_metadata", format!("metadata.{field}: {cause}"))
}

/// Returns whether the statement changed any row.
async fn execute(
    db: &Transaction<'_>,
    sql: &str,
    parameters: &[&(dyn ToSql + Sync)],
) -> Result<bool, Error> {
    Ok(db.execute(&db.prepare_cached(sql).await?, parameters).await? > 0)
}

impl Id {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let storable = (1..=255).contains(&text.len()) && !text.contains('\0');
        storable.then_some(Self(text)).ok_or("expected 1 to 255 bytes of text without NUL")
    }
}
