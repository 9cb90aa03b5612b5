//! The rows in the frozen files, and what the gateway makes of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use payonce_core::stored::{AttemptColumns, EventColumns, OrderColumns, RefundColumns, Unreadable};
use payonce_core::*;
use serde::Deserialize;
use uuid::Uuid;

/// Some rows of one order.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Fixture {
    order_id: OrderId,
    /// By the version that has them.
    details: BTreeMap<i32, Json>,
    rows: Vec<Row>,
    /// What [`Read::render`] must give.
    pub renders: Vec<Json>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Row {
    columns: Columns,
    #[serde(deserialize_with = "from_hex")]
    pub record: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
enum Columns {
    Order {
        revision: Uuid,
        details_version: DetailsVersion,
        cancel_details_version: DetailsVersion,
    },
    Attempt {
        id: Uuid,
        key: IdempotencyKey,
        amount: Amount,
        currency: Currency,
        provider: String,
        provider_order_id: Option<Uuid>,
        pg_payment_id: Option<Arc<str>>,
        due_at: Option<Time>,
        details_version: DetailsVersion,
    },
    /// Of the attempt before it.
    Refund {
        id: Uuid,
        amount: Amount,
        details_version: DetailsVersion,
    },
    Events {
        at: Time,
        last_sequence: i32,
        types: Vec<u8>,
    },
}

/// What came of reading a fixture.
pub struct Read {
    order: Order,
    events: Vec<Vec<Event>>,
}

impl Fixture {
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    pub fn with_record(&self, row: usize, record: Vec<u8>) -> Self {
        let mut fixture = self.clone();
        fixture.rows[row].record = record;
        fixture
    }

    pub fn stored_details(&self) -> impl Iterator<Item = &str> {
        self.details.values().map(Json::as_str)
    }

    pub fn read(&self) -> Result<Read, Unreadable> {
        let mut read = Read { order: Order::new(self.order_id.clone()), events: Vec::new() };
        self.rows.iter().try_for_each(|row| self.read_row(row, &mut read))?;
        Ok(read)
    }

    fn read_row(&self, Row { columns, record }: &Row, read: &mut Read) -> Result<(), Unreadable> {
        let details = |version: DetailsVersion| {
            Details::load(version.and_then(|it| self.details.get(&it)).map(Json::as_str)).unwrap()
        };
        match columns.clone() {
            Columns::Order { revision, details_version, cancel_details_version } => {
                let row = OrderColumns { revision, details_version, cancel_details_version };
                let (terms, cancel) = (details(details_version), details(cancel_details_version));
                read.order.order_terms = Some(OrderTerms::load(row, record, terms, cancel)?.into());
            }
            Columns::Attempt {
                id,
                key,
                amount,
                currency,
                provider,
                provider_order_id,
                pg_payment_id,
                due_at,
                details_version,
            } => {
                let row = AttemptColumns {
                    id: PaymentId(id),
                    order_id: self.order_id.clone(),
                    key,
                    amount,
                    currency,
                    provider: provider.as_str().into(),
                    provider_order_id,
                    pg_payment_id,
                    due_at,
                    details_version,
                };
                let attempt = Attempt::load(row, record, details(details_version))?;
                read.order.attempts.push(attempt.into());
            }
            Columns::Refund { id, amount, details_version } => {
                let row = RefundColumns { id: RefundId(id), amount, details_version };
                let refund = Refund::load(row, record, details(details_version))?;
                let attempt = Arc::make_mut(read.order.attempts.last_mut().unwrap());
                attempt.tender.refunds.push(refund.into());
            }
            Columns::Events { at, last_sequence, types } => {
                let row =
                    EventColumns { order_id: &self.order_id, at, last_sequence, types: &types };
                let mut events = Event::load_all(row, record)?;
                events.iter_mut().for_each(|it| it.data.fill_in(|version| details(Some(version))));
                read.events.push(events);
            }
        }
        Ok(())
    }
}

impl Read {
    /// The order, its final answers as `[status, body]`, its refunds and its events.
    pub fn render(&self) -> Vec<Json> {
        let Self { order, events } = self;
        let mut rendered = Vec::from_iter(events.is_empty().then(|| Json::of(&order.view())));
        for attempt in &order.attempts {
            let (id, refunds) = (attempt.id, &attempt.tender.refunds);
            let answer = |awaited| Some(order.settled_reply(awaited)?.answer);
            let answers = (attempt.checkout_answer().into_iter())
                .chain((0..).map_while(|index| answer(Awaited::Capture(id, index))))
                .chain((0..refunds.len()).filter_map(|number| answer(Awaited::Refund(id, number))));
            rendered.extend(answers.map(|answer| Json::of(&(answer.status, answer.body))));
            rendered.extend(refunds.iter().map(|refund| Json::of(&refund.view(attempt))));
        }
        rendered.extend(events.iter().flatten().map(Json::of));
        rendered
    }

    pub fn write(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        if let Some((row, record)) = self.order.order_terms.as_deref().map(OrderTerms::store) {
            let OrderColumns { revision, details_version, cancel_details_version } = row;
            let columns = Columns::Order { revision, details_version, cancel_details_version };
            rows.push(Row { columns, record });
        }
        for attempt in &self.order.attempts {
            let (row, record) = attempt.store();
            let columns = Columns::Attempt {
                id: row.id.0,
                key: row.key,
                amount: row.amount,
                currency: row.currency,
                provider: row.provider.to_string(),
                provider_order_id: row.provider_order_id,
                pg_payment_id: row.pg_payment_id,
                due_at: row.due_at,
                details_version: row.details_version,
            };
            rows.push(Row { columns, record });
            for refund in &attempt.tender.refunds {
                let (RefundColumns { id, amount, details_version }, record) = refund.store();
                let columns = Columns::Refund { id: id.0, amount, details_version };
                rows.push(Row { columns, record });
            }
        }
        for events in &self.events {
            let ((types, record), last) = (Event::store_all(events), events.last().unwrap());
            let columns =
                Columns::Events { at: last.timestamp, last_sequence: last.sequence, types };
            rows.push(Row { columns, record });
        }
        rows
    }
}

fn from_hex<'de, D: serde::Deserializer<'de>>(text: D) -> Result<Vec<u8>, D::Error> {
    hex::decode(String::deserialize(text)?).map_err(serde::de::Error::custom)
}
