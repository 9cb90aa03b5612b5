//! A period that finance can close: our net, the provider's, and all that lies between them.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use payonce_testkit::fakes::stripe_balance::row;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::harness::OTHER_KEY;
use crate::harness::scripted::Scripted;
use crate::providers::rig::{Kind, Rig};

const DAYS: i64 = 4;
const PAYMENTS: usize = 60;
/// 2026-03-01, at midnight.
const START: Timestamp = Timestamp::constant(1_772_323_200, 0);

/// A sum that belongs under one item of the statement.
struct Entry {
    item: &'static str,
    at: Timestamp,
    currency: &'static str,
    net: i64,
}

/// Random payments, with a list that has every fault that we know of.
struct Month<'a> {
    world: &'a World,
    provider: &'a Scripted,
    random: StdRng,
    rows: Vec<Value>,
    expected: Vec<Entry>,
}

impl Month<'_> {
    async fn add_payment(&mut self, order: &str) {
        let (amount, is_others) = (self.random.random_range(1000..9000), self.chance(10));
        let checkout =
            self.world.gateway.checkout(order, order_with(order, json!({"amount": amount})));
        let paid = if is_others { checkout.bearer(OTHER_KEY) } else { checkout };
        let paid = Moved::from(paid.await.expect(200));
        let booked_at = START + SignedDuration::from_mins(self.random.random_range(0..DAYS * 1440));
        let row = |kind: &str, amount: i64| paid.with("type", kind).with("amount", amount).0;

        let capture = row("CAPTURE", amount);
        match self.random.random_range(0..10) {
            _ if is_others => self.list(capture, booked_at, Some("other_merchants")),
            0 => self.expect("differences", booked_at, "KRW", -amount),
            1 => {
                self.expect("differences", booked_at, "KRW", -amount);
                self.list(row("CAPTURE", amount + 1), booked_at, Some("differences"));
            }
            _ => self.list(capture, booked_at, None),
        }
        // Only reconciliation will tell us of what follows, and so book it today.
        match self.random.random_range(0..8) {
            _ if is_others => {}
            0 => {
                let refund = paid.refund(self.world, 300).await.with("type", "REFUND");
                self.list(refund.0, booked_at, None);
            }
            1 => {
                let refund = json!({"reference": "by-hand", "amount": 200, "status": "SUCCEEDED"});
                self.provider.show(paid.payment(), "refunds", json!([refund]));
                self.list(row("REFUND", 200), booked_at, None);
            }
            2 | 3 => {
                let status = if self.chance(2) { "WON" } else { "LOST" };
                let dispute = json!({"id": "d", "amount": 500, "status": status});
                self.provider.show(paid.payment(), "disputes", json!([dispute]));
                self.list(row("DISPUTE", 500), booked_at, None);
                if status == "WON" {
                    self.list(row("DISPUTE_REVERSAL", 500), booked_at, None);
                }
            }
            4 => self.list(row("DISPUTE", 77), booked_at, Some("differences")),
            _ => {}
        }
        let date =
            format!("update order_journal set at = '{booked_at}' where order_key = '{order}'");
        self.world.database.execute(&date).await;
    }

    fn add_rows_of_no_payment(&mut self) {
        for day in 0..DAYS {
            let noon = START + SignedDuration::from_hours(24 * day + 12);
            let row = |kind, amount| json!({"type": kind, "amount": amount, "currency": "KRW"});
            self.list(row("MONTHLY_FEE", -990), noon, Some("no_payment"));
            let mut stranger = row("CAPTURE", 4000);
            stranger["reference"] = format!("stranger-{day}").into();
            self.list(stranger, noon, Some("differences"));
        }
    }

    /// Dates it within six hours of `near`, with a fee that may be in dollars.
    fn list(&mut self, mut row: Value, near: Timestamp, item: Option<&'static str>) {
        let at = near + SignedDuration::from_mins(self.random.random_range(-360..360));
        let fee = self.random.random_range(-20..200_i64);
        let fee_currency = if self.chance(5) { "USD" } else { "KRW" };
        (row["at"], row["fee"]) = (json!(at), json!(fee));
        row["feeCurrency"] = fee_currency.into();
        let sign = if row["type"] == "REFUND" || row["type"] == "DISPUTE" { -1 } else { 1 };
        for item in item.into_iter().chain(["provider"]) {
            self.expect(item, at, "KRW", sign * row["amount"].as_i64().unwrap());
            self.expect(item, at, fee_currency, -fee);
        }
        self.rows.push(row);
    }

    fn expect(&mut self, item: &'static str, at: Timestamp, currency: &'static str, net: i64) {
        self.expected.push(Entry { item, at, currency, net });
    }

    fn chance(&mut self, one_in: u32) -> bool {
        self.random.random_ratio(1, one_in)
    }
}

/// By currency and item, in minor units. Zeros are left out.
fn nets(rows: impl IntoIterator<Item = String>) -> BTreeMap<String, i64> {
    let mut nets = BTreeMap::new();
    for row in rows {
        let (name, net) = row.rsplit_once(' ').unwrap();
        *nets.entry(name.into()).or_default() += net.replace('.', "").parse::<i64>().unwrap();
    }
    nets.retain(|_, net| *net != 0);
    nets
}

#[tokio::test]
async fn for_any_period_our_net_and_the_differences_add_up_to_the_providers() {
    for seed in 1..=2 {
        let provider = &Scripted::start();
        let world = &world(&provider.config()).await;
        let random = StdRng::seed_from_u64(seed);
        let mut month = Month { world, provider, random, rows: vec![], expected: vec![] };
        for number in 0..PAYMENTS {
            month.add_payment(&format!("o{number}")).await;
        }
        month.add_rows_of_no_payment();
        provider.list(month.rows.clone());

        // With one seed each period is still open when it is reconciled, or partly closed.
        if seed == 2 {
            Report::of(world, "settle --to 2026-03-04").await.exits(0);
        }
        for (last, first) in (0..DAYS).flat_map(|last| (0..=last).rev().map(move |it| (last, it))) {
            let scope =
                format!("--merchant shop --from 2026-03-0{} --to 2026-03-0{}", first + 1, last + 1);
            let stated = Report::of(world, &format!("reconcile {scope}")).await;
            let mut stated = nets(stated.total_rows("currency item net"));
            let settled = Report::of(world, &format!("settle {scope}")).await.exits(0);

            let [from, to] =
                [first, last + 1].map(|it| START + SignedDuration::from_hours(24 * it));
            let in_period = month.expected.iter().filter(|it| (from..to).contains(&it.at));
            let mut expected: Vec<_> =
                in_period.map(|it| format!("{} {} {}", it.currency, it.item, it.net)).collect();
            for total in settled.total_rows("day currency gross known_fees") {
                if let ["total", currency, gross, fees] = total.split(' ').collect::<Vec<_>>()[..] {
                    let fees = -fees.replace('.', "").parse::<i64>().unwrap();
                    expected.extend(
                        [gross.into(), fees.to_string()]
                            .map(|it: String| format!("{currency} ours {it}")),
                    );
                }
            }
            for currency in ["KRW", "USD"] {
                let items = stated.iter().filter(|(name, _)| name.starts_with(currency));
                let signed = |(name, net): (&String, &i64)| {
                    if name.ends_with("provider") { -net } else { *net }
                };
                assert_eq!(items.map(signed).sum::<i64>(), 0, "{seed}, {scope}: {stated:#?}");
            }
            // So all that the test did not predict is money that the two sides date differently.
            stated.retain(|name, _| !name.ends_with("timing"));
            assert_eq!(stated, nets(expected), "seed {seed}, {scope}");
        }
    }
}

#[tokio::test]
async fn stripes_monthly_fee_is_no_payment_and_a_fee_in_another_currency_stays_in_it() {
    let rig = Rig::with(Kind::Stripe, "books.daily = false").await;
    let dollars =
        json!({"amount": 10_000, "currency": "USD", "paymentMethodToken": "pm_card_visa"});
    rig.checkout("o", dollars).settled().await.expect(200);
    let monthly = row(["stripe_fee", "fee"], Timestamp::now(), -2000, 0, Value::Null);
    rig.fake().state().ledger.other_rows.push(monthly);

    let settled = Report::of(&rig.world, "settle").await.exits(0);
    let lines = settled.rows("type currency gross fee net");
    assert_eq!(lines, ["CAPTURE USD 100.00 0.00 100.00", "FEE KRW 0 300 -300"]);
    let reconciled = Report::of(&rig.world, "reconcile --merchant shop").await.exits(0);
    assert_eq!(
        reconciled.total_rows("currency item type net"),
        [
            "KRW ours  -300",
            "KRW no_payment stripe_fee -2000",
            "KRW provider  -2300",
            "USD ours  100.00",
            "USD provider  100.00"
        ]
    );
}

#[tokio::test]
async fn tosss_fees_come_from_its_settlement_list() {
    let rig = Rig::with(Kind::Toss, "books.daily = false").await;
    for order in ["a", "b", "c"] {
        rig.pay(order).await;
    }
    rig.act(&rig.pay("d").await, "refunds", json!({"amount": 1000})).settled().await.expect(200);
    let fees = async || Report::of(&rig.world, "settle").await.exits(0).rows("fee");

    rig.fake().state().ledger.hides_fees = true;
    assert_eq!(fees().await, ["unknown"; 5]);
    rig.fake().state().ledger.hides_fees = false;
    rig.fake().state().ledger.refuses_fees = true;
    Report::of(&rig.world, "settle").await.exits(2);
    Report::of(&rig.world, "reconcile").await.exits(0);
    rig.fake().state().ledger.refuses_fees = false;
    assert_eq!(fees().await, ["656", "656", "656", "656", "-33"]);
    Report::of(&rig.world, "reconcile").await.exits(0).assert_nets_are_equal();
}
