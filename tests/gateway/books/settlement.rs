use super::*;
use crate::harness::{OTHER_KEY, order, until};

const MARCH: &str = "settle --from 2026-03-01 --to 2026-03-31";

async fn settlements(world: &World, query: &str) -> Vec<String> {
    let fields = "day merchant provider currency captures refunds captured refunded gross fee net";
    admin_list(world, &format!("/admin/settlements?{query}"), fields).await
}

#[tokio::test]
async fn totals_are_per_merchant_provider_currency_and_day() {
    let world = world(WITH_SPARE).await;
    let won = pay(&world, "won").await.at(&world, NOON).await;
    won.refund(&world, 900).await.at(&world, NOON).await;
    won.refund(&world, 5000).await.at(&world, "2026-03-02T12:00:00Z").await;
    for (id, fields) in [
        ("dollars", json!({"amount": 1999, "currency": "USD"})),
        ("dinars", json!({"amount": 12345, "currency": "KWD"})),
        ("spare", json!({"provider": "spare"})),
    ] {
        pay_with(&world, id, fields).await.at(&world, NOON).await;
    }
    let theirs = world.gateway.checkout("k", order("won")).bearer(OTHER_KEY).await.expect(200);
    Moved::from(theirs).at(&world, NOON).await;

    let report = Report::of(&world, MARCH).await.exits(0);
    let all = [
        "2026-03-02 shop main KRW 0 1 0 5000 -5000 0 -5000",
        "2026-03-01 other main KRW 1 0 19900 0 19900 597 19303",
        "2026-03-01 shop main KRW 1 1 19900 900 19000 597 18403",
        "2026-03-01 shop main KWD 1 0 12345 0 12345 370 11975",
        "2026-03-01 shop main USD 1 0 1999 0 1999 59 1940",
        "2026-03-01 shop spare KRW 1 0 19900 0 19900 597 19303",
    ];
    assert_eq!(settlements(&world, "merchant=&limit=").await, all);
    assert_eq!(settlements(&world, "merchant=other").await, all[1..2]);
    assert_eq!(settlements(&world, "limit=1").await, all[..1]);
    let lines = report.rows("order_id type gross fee net");
    for line in [
        "dollars CAPTURE 19.99 0.59 19.40",
        "dinars CAPTURE 12.345 0.370 11.975",
        "won REFUND -900 0 -900",
    ] {
        assert!(lines.contains(&line.into()), "{lines:#?}");
    }
    let totals = &report.totals;
    assert!(totals.contains("2026-03-01,closed,shop,main,USD,1,0,19.99,0.00,19.99,0.59,19.40,"));
    assert!(totals.contains("total,closed,shop,main,KRW,1,2,19900,5900,14000,597,13403,"));
    Report::of(&world, "reconcile --from 2026-03-01 --to 2026-03-02").await.exits(0);

    world.gateway.admin("GET", "/admin/settlements?limit=0").await.expect(400);
    world.gateway.admin("GET", "/admin/settlements").without("authorization").await.expect(401);
}

#[tokio::test]
async fn days_end_at_the_merchants_midnight_even_when_clocks_change() {
    let world = world(r#"merchants.shop.timezone = "America/New_York""#).await;
    let instants = [
        ("2026-03-08T04:59:59.999Z", "2026-03-07 2026-03-07T23:59:59.999-05:00"),
        ("2026-03-08T05:00:00Z", "2026-03-08 2026-03-08T00:00:00.000-05:00"),
        ("2026-03-09T03:59:59.999Z", "2026-03-08 2026-03-08T23:59:59.999-04:00"),
        ("2026-03-09T04:00:00Z", "2026-03-09 2026-03-09T00:00:00.000-04:00"),
        ("2026-11-02T04:30:00Z", "2026-11-01 2026-11-01T23:30:00.000-05:00"),
    ];
    // Newest first, so that closing each day leaves earlier journal rows open.
    for (at, _) in instants.iter().rev() {
        pay(&world, at).await.at(&world, at).await;
    }
    for day in ["2026-03-07", "2026-03-08", "2026-03-09"] {
        Report::of(&world, &format!("settle --to {day}")).await.exits(0);
    }
    let report = Report::of(&world, "settle --from 2026-03-01 --to 2026-11-01").await.exits(0);
    assert_eq!(report.rows("day at"), instants.map(|(_, booked)| booked));
}

#[tokio::test]
async fn a_closed_day_never_changes_and_late_news_goes_into_the_next() {
    let world = world("").await;
    let early = pay(&world, "early").await.at(&world, NOON).await;
    let first = Report::of(&world, "settle --to 2026-03-01").await.exits(0);
    assert_eq!(first.rows("day status order_id fee"), ["2026-03-01 closed early 597"]);

    pay(&world, "late").await.at(&world, NOON).await;
    early.unlist(&world).await;
    Report::of(&world, "reconcile --to 2026-03-01").await.exits(1);
    world.reconfigure(r#"merchants.shop.timezone = "Pacific/Kiritimati""#);
    let again = Report::of(&world, "settle --to 2026-03-01").await.exits(0);
    assert_eq!(again.run.stdout, first.run.stdout);

    let all = Report::of(&world, MARCH).await.exits(0);
    assert_eq!(all.rows("day order_id fee"), ["2026-03-01 early 597", "2026-03-02 late 597"]);
}

#[tokio::test]
async fn a_payment_learned_days_later_has_its_fee() {
    let world = world("").await;
    learn_late(&world, "slow", NOON, "2026-03-06T12:00:00Z")
        .await
        .with("at", NOON)
        .plant(&world)
        .await;
    let report = Report::of(&world, MARCH).await.exits(0);
    assert_eq!(report.rows("day fee"), ["2026-03-06 30"]);
}

fn utc_hour() -> i8 {
    jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).hour()
}

#[tokio::test]
async fn yesterday_stays_open_for_an_hour_after_midnight() {
    let (report, closed) = loop {
        let hour = utc_hour();
        let hours_west = if hour > 12 { hour - 24 } else { hour };
        let world = world(&format!(r#"merchants.shop.timezone = "Etc/GMT{hours_west:+}""#)).await;
        let last_night = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1);
        pay(&world, "late").await.at(&world, &last_night.to_string()).await.unlist(&world).await;
        let report = Report::of(&world, "settle").await.exits(0);
        // Otherwise one o'clock struck there meanwhile.
        if utc_hour() == hour {
            break (report, settlements(&world, "").await);
        }
    };
    assert_eq!(report.rows("status fee"), ["open unknown"]);
    assert_eq!(closed, NONE);
}

#[tokio::test]
async fn a_listed_refund_gives_its_fee_to_one_line_of_any_day() {
    let world = world("").await;
    for (order, has_id) in [("with-id", true), ("without", false)] {
        let paid = pay(&world, order).await.at(&world, NOON).await;
        let first = paid.refund(&world, 30).await.at(&world, NOON).await;
        if !has_id {
            first.relist(&world, first.with("refundReference", "theirs")).await;
        }
        paid.refund(&world, 30).await.at(&world, "2026-03-02T12:00:00Z").await.unlist(&world).await;
    }
    Report::of(&world, "settle --to 2026-03-01").await.exits(0);
    Report::of(&world, MARCH).await.exits(0);
    let days = admin_list(&world, "/admin/settlements", "day refunds unknownFees").await;
    assert_eq!(days, ["2026-03-02 2 2", "2026-03-01 2 0"]);
}

#[tokio::test]
async fn today_is_shown_but_stays_open() {
    // Midday there, so that no midnight falls within the test.
    let hours_west = utc_hour() - 12;
    let world = world(&format!(r#"merchants.shop.timezone = "Etc/GMT{hours_west:+}""#)).await;
    pay(&world, "first").await;
    assert_eq!(Report::of(&world, "settle").await.exits(0).rows("status fee"), ["open 597"]);
    pay(&world, "second").await;
    let report = Report::of(&world, "settle").await.exits(0);
    assert_eq!(report.rows("status order_id fee"), ["open first 597", "open second 597"]);
    assert_eq!(settlements(&world, "").await, NONE);
}

#[tokio::test]
async fn an_unknown_fee_is_never_zero() {
    let world = world("").await;
    pay(&world, "listed").await.at(&world, NOON).await;
    pay(&world, "unlisted").await.at(&world, "2026-03-01T13:00:00Z").await.unlist(&world).await;
    let report = Report::of(&world, MARCH).await.exits(0);
    assert_eq!(report.rows("fee net"), ["597 19303", "unknown unknown"]);
    assert!(report.run.stdout.contains("fee and net unknown"), "{}", report.run.stdout);
    let listed = admin_list(&world, "/admin/settlements", "fee net knownFees unknownFees").await;
    assert_eq!(listed, ["null null 597 1"]);
}

#[tokio::test]
async fn a_provider_that_is_down_closes_nothing_unless_told_to() {
    let world = world("").await;
    pay(&world, "paid").await.at(&world, NOON).await;
    world.sandbox.set_faults(json!({"outage": true})).await;
    for command in ["settle", "reconcile"] {
        let failed = Report::of(&world, &format!("{command} --to 2026-03-01")).await.exits(2);
        assert!(failed.run.stderr.contains("provider main on 2026-03-01: HTTP 503"));
        assert_eq!(failed.csv, "");
    }
    assert_eq!(settlements(&world, "").await, NONE);
    assert_eq!(queue(&world).await, NONE);
    let report = Report::of(&world, &format!("{MARCH} --without-fees")).await.exits(0);
    assert_eq!(report.rows("status gross fee"), ["closed 19900 unknown"]);
}

#[tokio::test]
async fn a_killed_run_and_two_at_once_settle_each_movement_once() {
    let world = world(WITH_SPARE).await;
    let listed = "insert into provider_days select 'spare', date '2026-03-01' + n, now() from generate_series(0, 3) as n";
    world.database.execute(listed).await;
    // More than one write's worth of lines, and then one whose day the provider hangs on.
    let many = format!(
        "{INSERT_CAPTURE}
        select 'shop', 'o' || n, 1, 0, 0, '{NOON}', 'provider_result',
            gen_random_uuid(), 'spare', 9007199254740991, 'KRW', 1 + n / 3000
        from generate_series(0, 5999) as n"
    );
    world.database.execute(&many).await;
    pay(&world, "last").await.at(&world, NOON).await;
    world.sandbox.fail_once("transactions", "hang").await;
    let mut killed = Process::spawn(&world.gateway.command(&["settle", "--to", "2026-03-01"]));
    world.sandbox.holds(1).await;
    assert_eq!(world.database.count("settlement_lines").await, 6000);
    let writing = "pg_stat_activity where datname = current_database() and backend_xid is not null";
    until("no write is open", async || world.database.count(writing).await == 0).await;
    killed.kill();
    assert_eq!(settlements(&world, "").await, NONE);

    let (one, two) = tokio::join!(Report::of(&world, MARCH), Report::of(&world, MARCH));
    for report in [one.exits(0), two.exits(0)] {
        assert_eq!(report.rows("day").len(), 6001);
        assert!(
            report.run.stdout.contains("captures 6000, refunds 0, gross 54043195528445946000,")
        );
    }
}

#[tokio::test]
async fn a_slow_commit_is_waited_for() {
    let world = World::setup().config("books.daily = false").private_postgres().start().await;
    let slow = world.database.connect().await;
    let write = format!(
        "begin;
        {INSERT_CAPTURE}
        values ('shop', 'slow', 1, 0, 0, '{NOON}', 'provider_result', gen_random_uuid(), 'main', 1, 'KRW', {NEXT_POSITION})"
    );
    slow.batch_execute(&write).await.unwrap();
    pay(&world, "quick").await.at(&world, NOON).await;
    let mut settle = Process::spawn(&world.gateway.command(&["settle", "--to", "2026-03-01"]));
    until("it says why it waits", async || settle.stderr().contains("an open transaction")).await;
    slow.batch_execute("commit").await.unwrap();
    assert!(settle.finished().await.status.success());
    assert_eq!(sorted(Report::of(&world, MARCH).await.rows("order_id")), ["quick", "slow"]);
}

#[tokio::test]
async fn order_ids_stay_text_in_excel() {
    let world = world("").await;
    let ids = [
        ("주문-가나다", "주문-가나다"),
        ("a,\"b\"", "a,\"b\""),
        ("6F1C2D3E-4A5B-4C6D-8E7F-90A1B2C3D4E5", "6F1C2D3E-4A5B-4C6D-8E7F-90A1B2C3D4E5"),
        ("=SUM(1,2)", "'=SUM(1,2)"),
        ("@주문", "'@주문"),
        ("-1+1", "'-1+1"),
        ("20260301123456789012", "'20260301123456789012"),
        ("000123", "'000123"),
    ];
    for (id, _) in ids {
        let paid = pay_with(&world, id, json!({"metadata": {"note": "\0"}})).await;
        paid.at(&world, NOON).await.unlist(&world).await;
    }
    for (line, code) in [(MARCH, 0), ("reconcile --to 2026-03-01", 1)] {
        let report = Report::of(&world, line).await.exits(code);
        assert!(report.csv.starts_with('\u{feff}') && report.csv.ends_with("\r\n"));
        assert_eq!(
            sorted(report.rows("order_id")),
            sorted(ids.map(|(_, cell)| cell.into()).into())
        );
    }
}

#[tokio::test]
async fn bad_arguments_are_refused_before_anything_closes() {
    let world = world("").await;
    for (line, cause) in [
        ("settle --merchant shopp", "expected one of: other, shop"),
        ("settle --from 2026-03-02 --to 2026-03-01", "is after --to"),
        ("settle --from 03/01/2026", "expected a day such as"),
        ("settle --from 26-03-01", "expected a day such as"),
        ("settle --to 2026-03-01T09:00:00+09:00", "expected a day such as"),
        ("settle --totals no/such/folder.csv", "cannot write no/such/folder.csv"),
        ("settle --totals .", "not a regular file"),
        ("reconcile --from 9999-12-31", "has not begun"),
        ("reconcile --from 2020-01-01", "more than the 366 days"),
    ] {
        let refused = Report::of(&world, line).await.exits(2);
        assert!(refused.run.stderr.contains(cause), "{line}: {}", refused.run.stderr);
    }
    assert_eq!(world.database.count("merchant_books").await, 0);
}

#[tokio::test]
async fn a_reversed_refund_is_added_back_on_its_own_day() {
    let world = world("").await;
    let paid = pay(&world, "back").await.at(&world, NOON).await;
    paid.refund(&world, 900).await.at(&world, NOON).await;
    reverse_refunds(&world).await;
    Report::of(&world, MARCH).await.exits(0);
    assert_eq!(
        settlements(&world, "").await,
        [
            "2026-03-02 shop main KRW 0 0 0 -900 900 0 900",
            "2026-03-01 shop main KRW 1 1 19900 900 19000 597 18403",
        ]
    );
    Report::of(&world, "reconcile --from 2026-03-01 --to 2026-03-02").await.exits(0);
}
