//! A page of 0.1.0's rows as the parameters of `upgrade_write.sql`.

use std::error::Error;

use anyhow::{Context, anyhow, ensure};
use bytes::BytesMut;
use jiff::Timestamp;
use payonce_core::stored::released::{
    ReleasedAttempt, ReleasedChange, ReleasedOrder, ReleasedRefund, UpgradedChange, UpgradedOrder,
};
use payonce_core::{Order, OrderId, PaymentId, RefundId};
use postgres_types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::Row;
use uuid::Uuid;

use super::page::{OrderRows, Page};
use crate::store::OrderRef;
use crate::store::rows::{AttemptRow, JournalRow, MovementRow, OrderRow, RefundRow};

/// No writer is still waiting to learn whether a copied row is its own.
const NO_TOKEN: i64 = 0;
/// For the stored bytes of what is not an event at all.
const NO_EVENT_TYPE: u8 = u8::MAX;

pub struct Converted {
    pub parameters: Vec<Encoded>,
    pub payments: i64,
}

/// A parameter in PostgreSQL's binary form, so that the next page is encoded while one is written.
#[derive(Debug)]
pub struct Encoded(BytesMut);

struct Upgrade<'a> {
    at: OrderRef,
    rows: OrderRows<'a>,
    upgraded: UpgradedOrder<'a>,
    /// For each change.
    movements: Vec<Vec<ReleasedMovement>>,
}

#[derive(Default)]
struct Tables<'a> {
    journal: Vec<ChangeRow<'a>>,
    attempts: Vec<AttemptRow<'a>>,
    refunds: Vec<RefundRow<'a>>,
    orders: Vec<OrderRow<'a>>,
    /// Merchants and order keys.
    unreadable: (Vec<&'a str>, Vec<&'a str>),
}

#[derive(Debug, ToSql)]
#[postgres(name = "upgraded_change")]
struct ChangeRow<'a> {
    entry: JournalRow<'a>,
    position: Option<i64>,
    verbatim_events: Option<Vec<&'a str>>,
}

#[derive(FromSql)]
#[postgres(name = "released_movement")]
struct ReleasedMovement {
    kind: String,
    payment_id: Uuid,
    refund_id: Option<Uuid>,
    provider: String,
    amount: i64,
    currency: String,
}

impl Converted {
    /// Fails only on columns that 0.1.0 never wrote, such as a null among the events.
    pub fn of(page: &Page, types: &[Type]) -> anyhow::Result<Self> {
        let named = |at: &OrderRef| format!("in order {:?} of {}", at.key.as_str(), at.merchant);
        let mut upgrades = Vec::new();
        for ((key, merchant), rows) in page.orders() {
            let at = OrderRef { merchant: merchant.into(), key: OrderId::from_stored(key).key() };
            upgrades.push(Upgrade::of(at.clone(), rows).with_context(|| named(&at))?);
        }
        let mut tables = Tables::default();
        for upgrade in &upgrades {
            upgrade.add_to(&mut tables).with_context(|| named(&upgrade.at))?;
        }

        let Tables { journal, attempts, refunds, orders, unreadable: (merchants, keys) } = tables;
        let values: [&dyn ToSql; _] = [&journal, &attempts, &refunds, &orders, &merchants, &keys];
        let parameters = values.into_iter().zip(types).map(|(value, of)| Encoded::new(value, of));
        Ok(Self {
            parameters: parameters.collect::<Result<_, _>>()?,
            payments: attempts.len() as i64,
        })
    }
}

fn released<'a>(rows: &OrderRows<'a>) -> anyhow::Result<ReleasedOrder<'a>> {
    let change = |row: &&'a Row| {
        anyhow::Ok(ReleasedChange {
            version: row.get("version"),
            sequence: row.get("sequence"),
            at: row.try_get::<_, Timestamp>("at")?.into(),
            cause: row.get("cause"),
            note: row.get("note"),
            payment_id: row.get("payment_id"),
            key: row.get("key"),
            events: row.try_get::<_, Option<_>>("events")?.unwrap_or_default(),
        })
    };
    let attempt = |row: &&'a Row| ReleasedAttempt {
        id: PaymentId(row.get("payment_id")),
        live: row.get("live"),
        provider: row.get("provider"),
        currency: row.get("currency"),
        amount: row.get("amount"),
        captured_amount: row.get("captured_amount"),
        state: row.get("state"),
    };
    let refund = |row: &&'a Row| ReleasedRefund {
        id: RefundId(row.get("refund_id")),
        payment_id: PaymentId(row.get("payment_id")),
        amount: row.get("amount"),
        state: row.get("state"),
    };
    Ok(ReleasedOrder {
        changes: rows.changes.iter().map(change).collect::<Result<_, _>>()?,
        attempts: rows.attempts.iter().map(attempt).collect(),
        refunds: rows.refunds.iter().map(refund).collect(),
        terms: rows.terms.map(|row| row.get("state")),
    })
}

impl<'page> Upgrade<'page> {
    fn of(at: OrderRef, rows: OrderRows<'page>) -> anyhow::Result<Self> {
        let upgraded = released(&rows)?.upgrade(at.key.as_str());
        let moved = |row: &&Row| row.try_get("movements").map(Option::unwrap_or_default);
        let movements = rows.changes.iter().map(moved).collect::<Result<_, _>>()?;
        Ok(Self { at, rows, upgraded, movements })
    }

    fn add_to<'a>(&'a self, tables: &mut Tables<'a>) -> anyhow::Result<()> {
        let Self { at, rows, upgraded: UpgradedOrder { order, changes }, movements } = self;
        for ((row, change), movements) in rows.changes.iter().zip(changes).zip(movements) {
            tables.journal.push(self.change(row, change, movements)?);
        }
        tables.attempts.extend(rows.attempts.iter().map(|row| self.attempt(row)));
        tables.refunds.extend(rows.refunds.iter().map(|row| self.refund(row)));
        tables.orders.extend(rows.terms.map(|row| self.terms(row)));
        if !self.is_whole(order) {
            tables.unreadable.0.push(&at.merchant);
            tables.unreadable.1.push(at.key.as_str());
        }
        Ok(())
    }

    fn is_whole(&self, order: &Order) -> bool {
        let refunds: usize = order.attempts.iter().map(|it| it.tender.refunds.len()).sum();
        (order.attempts.len(), refunds, order.order_terms.is_some())
            == (self.rows.attempts.len(), self.rows.refunds.len(), self.rows.terms.is_some())
    }

    fn change<'a>(
        &'a self,
        row: &'a Row,
        change: &'a UpgradedChange,
        movements: &'a [ReleasedMovement],
    ) -> anyhow::Result<ChangeRow<'a>> {
        let mut entry = JournalRow {
            at: row.get("at"),
            write_token: NO_TOKEN,
            version: row.get("version"),
            sequence: row.get("sequence"),
            payment_id: row.get("payment_id"),
            status: row.get("status"),
            saga_state: row.get("saga_state"),
            merchant: &self.at.merchant,
            order_key: self.at.key.as_str(),
            order_id: self.at.other_spelling(&self.upgraded.order.id),
            cause: row.get("cause"),
            note: change.note,
            ..JournalRow::default()
        };
        if let Some(key) = row.get("key") {
            let scope = row.get::<_, Option<_>>("key_scope").unwrap_or_default();
            entry.set_key(scope, key, change.begins_attempt);
        }
        change.details.iter().for_each(|details| entry.set_details(details));
        entry.set_events(&change.events);
        let verbatim_events: Option<Vec<&str>> = change.needs_verbatim.then(|| row.get("events"));
        if let Some(events) = &verbatim_events {
            entry.event_types.get_or_insert_with(|| vec![NO_EVENT_TYPE; events.len()]);
        }
        let is_news = entry.event_types.is_some() || !movements.is_empty();
        add_movements(&mut entry, movements)?;
        Ok(ChangeRow { entry, position: is_news.then(|| row.get("position")), verbatim_events })
    }

    fn attempt<'a>(&'a self, row: &'a Row) -> AttemptRow<'a> {
        let id: Uuid = row.get("payment_id");
        let mut upgraded = match self.upgraded.order.attempt(PaymentId(id)) {
            Some(attempt) => AttemptRow::of(NO_TOKEN, &self.at, attempt),
            None => self.unreadable_attempt(id, row),
        };
        // From the columns, which also count a refund whose state is unreadable.
        let refunds =
            || self.rows.refunds.iter().filter(|it| it.get::<_, Uuid>("payment_id") == id);
        let succeeded = refunds().filter(|it| it.get::<_, &str>("status") == "SUCCEEDED");
        upgraded.refunded_amount =
            succeeded.map(|it| it.get("amount")).fold(0, i64::saturating_add);
        upgraded.reserved_amount = row.get("reserved_amount");
        upgraded.has_refunds = refunds().next().is_some();
        upgraded
    }

    fn unreadable_attempt<'a>(&'a self, payment_id: Uuid, row: &'a Row) -> AttemptRow<'a> {
        let is_its_own =
            |change: &&&Row| change.get::<_, Option<_>>("payment_id") == Some(payment_id);
        let key = self.rows.changes.iter().filter(is_its_own).find_map(|change| change.get("key"));
        let due_at = row.try_get("due_at").unwrap_or_default();
        AttemptRow {
            write_token: NO_TOKEN,
            amount: row.get("amount"),
            captured_amount: row.get("captured_amount"),
            reserved_amount: 0,
            refunded_amount: 0,
            due_at,
            wake_at: due_at,
            details_version: None,
            payment_id,
            provider_order_id: row.get("provider_order_id"),
            pg_payment_digest: None,
            review_id: row.get("review_id"),
            live: row.get("live"),
            is_unusual: true,
            has_refunds: false,
            status: row.get("status"),
            saga_state: row.get("saga_state"),
            merchant: &self.at.merchant,
            order_key: self.at.key.as_str(),
            order_id: self.at.other_spelling(&self.upgraded.order.id),
            idempotency_key: key.unwrap_or_default(),
            provider: row.get("provider"),
            currency: row.get("currency"),
            pg_payment_id: None,
            record: damaged_record(row),
        }
    }

    fn refund<'a>(&'a self, row: &'a Row) -> RefundRow<'a> {
        let (refund_id, payment_id) = (row.get("refund_id"), row.get("payment_id"));
        let upgraded = self.upgraded.order.attempt(PaymentId(payment_id)).and_then(|attempt| {
            let refund = attempt.tender.refunds.iter().find(|it| it.id == RefundId(refund_id))?;
            Some(RefundRow::of(NO_TOKEN, &self.at, attempt, refund))
        });
        upgraded.unwrap_or_else(|| RefundRow {
            write_token: NO_TOKEN,
            amount: row.get("amount"),
            details_version: None,
            refund_id,
            payment_id,
            merchant: &self.at.merchant,
            order_key: self.at.key.as_str(),
            status: row.get("status"),
            record: damaged_record(row),
        })
    }

    fn terms(&self, row: &Row) -> OrderRow<'_> {
        match &self.upgraded.order.order_terms {
            Some(terms) => OrderRow::of(NO_TOKEN, &self.at, terms),
            None => OrderRow {
                write_token: NO_TOKEN,
                details_version: None,
                cancel_details_version: None,
                revision: Uuid::nil(),
                merchant: &self.at.merchant,
                order_key: self.at.key.as_str(),
                record: damaged_record(row),
            },
        }
    }
}

/// A journal row now names the payment, provider and currency once for all its movements.
fn add_movements<'a>(
    entry: &mut JournalRow<'a>,
    all: &'a [ReleasedMovement],
) -> anyhow::Result<()> {
    let subject =
        |it: &'a ReleasedMovement| (Some(it.payment_id), Some(&*it.provider), Some(&*it.currency));
    let Some(first) = all.first().map(subject) else { return Ok(()) };
    ensure!(all.iter().all(|it| subject(it) == first), "one change moves two payments' money");
    (entry.payment_id, entry.provider, entry.currency) = first;
    for &ReleasedMovement { ref kind, refund_id, amount, .. } in all {
        if kind == "CAPTURE" && entry.captured.is_none() {
            entry.captured = Some(amount);
        } else {
            let movement = MovementRow { kind, refund_id, dispute_id: None, amount };
            entry.movements.get_or_insert_default().push(movement);
        }
    }
    Ok(())
}

/// No format begins with a zero, so readers take it for damage and an operator still has the text.
fn damaged_record(row: &Row) -> Vec<u8> {
    [&[0], row.get::<_, &str>("state").as_bytes()].concat()
}

impl Encoded {
    fn new(value: &dyn ToSql, of: &Type) -> anyhow::Result<Self> {
        let mut bytes = BytesMut::new();
        value.to_sql_checked(of, &mut bytes).map_err(|error| anyhow!(error))?;
        Ok(Self(bytes))
    }
}

impl ToSql for Encoded {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        out.extend_from_slice(&self.0);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
