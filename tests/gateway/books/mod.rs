//! Settlement and reconciliation. Payments are real checkouts, which are then moved into the past
//! on both sides.

mod clocks;
mod daily;
mod providers;
mod reconciliation;
mod replication;
mod settlement;
mod statement;

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::harness::{Answer, Finished, Process, World, order_with};

const NOON: &str = "2026-03-01T12:00:00Z";
const WITH_SPARE: &str = r#"providers.spare = { kind = "http", url = "{sandbox}" }
    merchants.shop.providers = ["main", "spare"]"#;
const INSERT_CAPTURE: &str = "insert into order_journal (
    merchant, order_key, version, sequence, write_token, at, cause, payment_id, provider, captured, currency,
    position
)";
const NEXT_POSITION: &str =
    "(select pg_current_xact_id()::text::bigint + shift from journal_clock)";

/// With no daily run, which would close days under the test's feet.
async fn world(config: &str) -> World {
    World::setup().config("books.daily = false").config(config).start().await
}

/// A capture or a refund, as the sandbox lists it.
#[derive(Clone)]
struct Moved(Value);

impl Moved {
    fn payment(&self) -> &str {
        self.0["reference"].as_str().unwrap()
    }

    fn with(&self, field: &str, value: impl Into<Value>) -> Self {
        let mut changed = self.clone();
        changed.0[field] = value.into();
        changed
    }

    async fn plant(&self, world: &World) {
        world.sandbox.call("POST", "/sandbox/transactions").json(self.0.clone()).await.expect(200);
    }

    async fn unlist(&self, world: &World) {
        let refund = self.0["refundReference"].as_str().map(|id| format!("&refundReference={id}"));
        let path = format!(
            "/sandbox/transactions?reference={}{}",
            self.payment(),
            refund.unwrap_or_default()
        );
        world.sandbox.call("DELETE", &path).await.expect(200);
    }

    /// Lists `other` in its place.
    async fn relist(&self, world: &World, other: Self) -> Self {
        self.unlist(world).await;
        other.plant(world).await;
        other
    }

    async fn dated(&self, world: &World, here: &str, there: &str) -> Self {
        let id = self.0["refundReference"].as_str().unwrap_or(self.payment());
        let moves_it = format!(
            "(order_key, position) in (
                select order_key, position from money_movements where coalesce(refund_id, payment_id) = '{id}'
            )"
        );
        world
            .database
            .execute(&format!("update order_journal set at = '{here}' where {moves_it}"))
            .await;
        self.relist(world, self.with("at", there)).await
    }

    async fn at(&self, world: &World, at: &str) -> Self {
        self.dated(world, at, at).await
    }

    async fn refund(&self, world: &World, amount: u64) -> Self {
        let call = world.gateway.post(&format!("/payments/{}/refunds", self.payment()));
        let call = call.key(&uuid::Uuid::new_v4().to_string()).json(json!({"amount": amount}));
        let refund = call.await.expect(200);
        self.with("amount", amount).with("refundReference", refund.string("refundId"))
    }
}

impl From<Answer> for Moved {
    fn from(paid: Answer) -> Self {
        Self(json!({
            "reference": paid["paymentId"], "orderId": paid["orderId"], "amount": paid["amount"],
            "currency": paid["currency"],
        }))
    }
}

async fn pay(world: &World, order: &str) -> Moved {
    pay_with(world, order, json!({})).await
}

async fn pay_with(world: &World, order: &str, fields: Value) -> Moved {
    let key = uuid::Uuid::new_v4().to_string();
    world.gateway.checkout(&key, order_with(order, fields)).await.expect(200).into()
}

/// A payment that began at `began` and that we learned of at `learned`, which no provider lists.
async fn learn_late(world: &World, order: &str, began: &str, learned: &str) -> Moved {
    let began = began.parse::<jiff::Timestamp>().unwrap().as_millisecond().try_into().unwrap();
    let id = uuid::Builder::from_unix_timestamp_millis(began, &[7; 10]).into_uuid();
    let rows = format!(
        "insert into payment_attempts (
            merchant, payment_id, order_key, idempotency_key, live, is_unusual, has_refunds, status, saga_state,
            provider, currency, amount, captured_amount, reserved_amount, refunded_amount, record
        )
        values (
            'shop', '{id}', '{order}', '{order}', true, false, false, 'CAPTURED', 'COMPLETED',
            'main', 'KRW', 1000, 1000, 0, 0, ''
        );
        {INSERT_CAPTURE}
        values ('shop', '{order}', 1, 0, 0, '{learned}', 'provider_result', '{id}', 'main', 1000, 'KRW', {NEXT_POSITION})"
    );
    world.database.execute(&rows).await;
    Moved(json!({"reference": id, "orderId": order, "amount": 1000, "currency": "KRW"}))
}

/// Adds to the journal a reversal of each refund, a day after it.
async fn reverse_refunds(world: &World) {
    let reverse = format!(
        "insert into order_journal (
            merchant, order_key, version, sequence, write_token, at, cause, payment_id, provider, currency,
            movements, position
        )
        select merchant, order_key, 99, 0, 0, at + interval '1 day', 'provider_result', payment_id, provider,
            currency, array[('REFUND_REVERSAL', refund_id, null, amount)::movement], {NEXT_POSITION}
        from money_movements where kind = 'REFUND'"
    );
    world.database.execute(&reverse).await;
}

pub struct Report {
    pub run: Finished,
    /// Each is empty if no file was written.
    csv: String,
    totals: String,
}

impl Report {
    /// `line` is a command and its arguments, to which `--out` and `--totals` are added.
    pub async fn of(world: &World, line: &str) -> Self {
        let file = || world.database.scratch.path().join(format!("{}.csv", uuid::Uuid::new_v4()));
        let (out, totals) = (file(), file());
        let mut command = world.gateway.command(&line.split(' ').collect::<Vec<_>>());
        if !line.contains("--totals") {
            command.arg("--totals").arg(&totals);
        }
        let run = Process::run(command.arg("--out").arg(&out)).await;
        let [csv, totals] = [out, totals].map(|it| std::fs::read_to_string(it).unwrap_or_default());
        Self { run, csv, totals }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.run.status.code(), Some(code), "{}{}", self.run.stdout, self.run.stderr);
        self
    }

    pub fn rows(&self, columns: &str) -> Vec<String> {
        pick(&self.csv, columns)
    }

    pub fn total_rows(&self, columns: &str) -> Vec<String> {
        pick(&self.totals, columns)
    }

    /// For a reconciliation of `shop`, in one currency.
    #[track_caller]
    pub fn assert_nets_are_equal(&self) {
        let rows = self.total_rows("merchant item gross fee net");
        let rows: Vec<_> = rows.iter().filter_map(|row| row.strip_prefix("shop ")).collect();
        let [ours, theirs] = rows[..] else { panic!("{}", self.totals) };
        assert_eq!(ours.replace("ours", "provider"), theirs);
    }
}

/// These columns of each row, joined by spaces.
fn pick(csv: &str, columns: &str) -> Vec<String> {
    let pick = |row: csv::Result<HashMap<String, String>>| {
        let row = row.unwrap();
        columns.split(' ').map(|column| &*row[column]).collect::<Vec<_>>().join(" ")
    };
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(pick).collect()
}

/// These fields of each item that the admin listener answers with, joined by spaces.
async fn admin_list(world: &World, path: &str, fields: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let pick =
        |item: &Value| fields.split(' ').map(|it| text(&item[it])).collect::<Vec<_>>().join(" ");
    let answer = world.gateway.admin("GET", path).await.expect(200);
    answer["items"].as_array().unwrap().iter().map(pick).collect()
}

pub async fn queue(world: &World) -> Vec<String> {
    sorted(admin_list(world, "/admin/reviews", "reason merchant orderId").await)
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

pub const NONE: [&str; 0] = [];
