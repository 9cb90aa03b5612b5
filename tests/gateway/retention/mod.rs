//! Erasing and pruning. Orders are real, and their journal is then moved into a day that can be closed.

mod books;
mod erasure;
mod export;
mod guards;
mod keeping;
mod races;
mod space;

use std::process::Command;

use futures_util::{StreamExt, stream};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::harness::payments::{cancel, capture, card, hold, path_of, pay, refund};
use crate::harness::{
    AMOUNT, Answer, Call, Finished, Gateway, OTHER_KEY, Process, World, order, order_with, until,
};

const DAY: &str = "2026-03-01";
const NEXT_DAY: &str = "2026-03-02";

/// With no daily run, which would close days under the test's feet.
async fn world(config: &str) -> World {
    World::setup().config("books.daily = false").config(config).start().await
}

fn command(world: &World, line: &str) -> Command {
    world.gateway.command(&line.split(' ').collect::<Vec<_>>())
}

async fn run(command: &Command, exit_code: i32) -> Finished {
    let ran = Process::run(command).await;
    assert_eq!(ran.status.code(), Some(exit_code), "{}{}", ran.stdout, ran.stderr);
    ran
}

/// Moves all recent changes to noon of that day, and closes it.
async fn close_day(world: &World, day: &str) {
    let recent = "at > now() - interval '1 day'";
    world
        .database
        .execute(&format!("update order_journal set at = '{day} 12:00Z' where {recent}"))
        .await;
    run(&command(world, &format!("settle --without-fees --to {day}")), 0).await;
}

/// No order is too recent for it, even at midnight.
fn prune_command(world: &World) -> Command {
    let day = TimeZone::UTC.to_datetime(Timestamp::now()).date() + 2.days();
    command(world, &format!("prune --before {day}"))
}

/// What it printed.
async fn prune(world: &World) -> String {
    run(&prune_command(world), 0).await.stdout
}

fn put(gateway: &Gateway, id: &str) -> Call {
    let terms = json!({"amount": AMOUNT, "currency": "KRW"});
    gateway.call("PUT", &format!("/orders/{id}")).json(terms)
}

fn erase(gateway: &Gateway, id: &str) -> Call {
    gateway.post(&format!("/orders/{id}/erase"))
}

fn timeline(gateway: &Gateway, id: &str) -> Call {
    gateway.admin("GET", &format!("/admin/orders/shop/{id}"))
}

/// Pays `{prefix}-0` and so on, and returns the answers in that order.
async fn pay_many(gateway: &Gateway, prefix: &str, count: usize) -> Vec<Answer> {
    let pay = async |id: String| gateway.checkout(&id, order(&id)).settled().await.expect(200);
    stream::iter(0..count).map(|n| pay(format!("{prefix}-{n}"))).buffered(32).collect().await
}

/// Rows that an operator leaves by skipping an event and by acknowledging a difference.
async fn leave_notes(world: &World, id: &str, note: &str) {
    let rows = format!(
        "insert into skipped_events (merchant, order_key, version, sequence, endpoint, operator, note)
        values ('shop', lower('{id}'), 1, 1, 'hook', 'ann', '{note}');
        insert into differences (
            id, provider, subject, merchant, order_id, kind, description, at, acknowledged_at, operator, note
        )
        values (
            gen_random_uuid(), 'main', gen_random_uuid(), 'shop', '{id}', 'charged_twice', '', now(), now(),
            'ann', '{note}'
        )"
    );
    world.database.execute(&rows).await;
}

/// Holds a transaction in the middle of a statement.
struct Gate<'a>(&'a World);

impl<'a> Gate<'a> {
    /// `event` is a trigger's, such as `insert on prunings`.
    async fn before(world: &'a World, event: &str, condition: &str) -> Self {
        let gate = format!(
            "create table gate as select true as is_shut;
            create function wait_at_gate() returns trigger language plpgsql as $$ begin
                while {condition} and (select is_shut from gate) loop perform pg_sleep(0.01); end loop;
                return null;
            end $$;
            create trigger gate before {event} execute function wait_at_gate()"
        );
        world.database.execute(&gate).await;
        Self(world)
    }

    async fn is_reached(&self) {
        sessions_wait(self.0, "wait_event = 'PgSleep'").await;
    }

    async fn open(self) {
        self.0.database.execute("update gate set is_shut = false").await;
    }
}

async fn sessions_wait(world: &World, how: &str) {
    let waiting = format!("pg_stat_activity where datname = current_database() and {how}");
    until(how, async || world.database.count(&waiting).await > 0).await;
}
