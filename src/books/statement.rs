//! One period's net in our books and at the provider, and all that lies between the two.
//!
//! Payments that agree are never read one by one. So the open days of our side start as the
//! provider's sums, and each payment that is examined then swaps its transactions for its movements.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;

use super::matching::{Match, Verdict};
use super::totals::Settlement;
use crate::providers::{Fee, Listed, Transaction};

pub struct Statement {
    pub provider: String,
    period: Range<Timestamp>,
    /// The days before this are closed.
    open_from: Timestamp,
    by_currency: BTreeMap<String, BTreeMap<Item, Sums>>,
}

/// All the others add up to the last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Item {
    Ours,
    /// Both sides have it, or will, but only one has it in this period.
    Timing,
    FailedRefunds,
    Differences,
    /// What the provider charged for closed days, beyond the fees that those days knew.
    LateFees,
    OtherMerchants,
    /// With the provider's name for the type, such as `payout`.
    NoPayment(String),
    /// Left only if a line is not in the day of its time, as after a change of time zone.
    Unexplained,
    Provider,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sums {
    pub gross: i128,
    pub fee: i128,
}

/// The sum of like rows of the provider's list.
pub struct ListedSum<'a> {
    pub kind: Listed,
    /// For rows that belong to no payment.
    pub type_name: &'a str,
    pub is_another_merchants: bool,
    pub is_in_open_days: bool,
    pub amount: (i128, &'a str),
    pub fee: (i128, &'a str),
}

impl Statement {
    pub fn new(provider: &str, period: Range<Timestamp>, open_from: Timestamp) -> Self {
        Self { provider: provider.into(), period, open_from, by_currency: BTreeMap::new() }
    }

    pub fn add_closed_day(&mut self, day: &Settlement) {
        self.add(&Item::Ours, &day.currency, Sums { gross: day.gross(), fee: day.known_fees });
    }

    pub fn add_listed(&mut self, rows: &ListedSum) {
        let share = match rows.kind {
            Listed::NoPayment => Some(Item::NoPayment(rows.type_name.into())),
            _ if rows.is_another_merchants => Some(Item::OtherMerchants),
            _ => rows.is_in_open_days.then_some(Item::Ours),
        };
        let ((amount, currency), (fee, fee_currency)) = (rows.amount, rows.fee);
        for item in share.iter().chain([&Item::Provider]) {
            self.add(item, currency, Sums { gross: rows.kind.signed(amount), fee: 0 });
            self.add(item, fee_currency, Sums { gross: 0, fee });
        }
    }

    pub fn add_match(&mut self, found: &Match) {
        let item = match found.verdict {
            Verdict::Agrees | Verdict::TooEarly => Item::Timing,
            Verdict::FailedRefund => Item::FailedRefunds,
            Verdict::Differs => Item::Differences,
        };
        found.theirs.iter().for_each(|theirs| self.move_listed(theirs, &item, 1));
        for ours in &found.ours {
            let Some(at) = ours.at.filter(|at| self.period.contains(at)) else { continue };
            let fee = found.fee_of(ours);
            self.add_money(&item, -1, ours.gross(), &ours.currency, fee.as_ref());
            if at >= self.open_from {
                self.add_money(&Item::Ours, 1, ours.gross(), &ours.currency, fee.as_ref());
            }
        }
    }

    /// For a transaction whose order turns out to be another merchant's.
    pub fn add_another_merchants(&mut self, theirs: &Transaction) {
        self.move_listed(theirs, &Item::OtherMerchants, 1);
    }

    /// For a row that turns out to have moved no money.
    pub fn strike(&mut self, theirs: &Transaction) {
        self.move_listed(theirs, &Item::Provider, -1);
    }

    /// For each currency: our net, each item that is not zero, and the provider's net.
    pub fn currencies(&self) -> impl Iterator<Item = (&str, Vec<(Item, Sums)>)> {
        let currencies = self.by_currency.iter().map(|(currency, items)| {
            let mut items = items.clone();
            let mut rest = *items.entry(Item::Provider).or_default();
            for (_, sums) in items.iter().filter(|(item, _)| **item != Item::Provider) {
                rest = Sums { gross: rest.gross - sums.gross, fee: rest.fee - sums.fee };
            }
            items.insert(Item::LateFees, Sums { gross: 0, ..rest });
            items.insert(Item::Unexplained, Sums { fee: 0, ..rest });
            items.retain(|item, sums| *item == Item::Provider || *sums != Sums::default());
            items.entry(Item::Ours).or_default();
            (currency.as_str(), Vec::from_iter(items))
        });
        currencies.filter(|(_, items)| items.iter().any(|(_, sums)| *sums != Sums::default()))
    }

    fn move_listed(&mut self, theirs: &Transaction, item: &Item, sign: i128) {
        let Transaction { kind, amount, currency, fee, at, .. } = theirs;
        if self.period.contains(at) {
            let gross = kind.signed((*amount).into());
            self.add_money(item, sign, gross, currency, fee.as_ref());
            if *at >= self.open_from {
                self.add_money(&Item::Ours, -1, gross, currency, fee.as_ref());
            }
        }
    }

    fn add_money(
        &mut self,
        item: &Item,
        sign: i128,
        gross: i128,
        currency: &str,
        fee: Option<&Fee>,
    ) {
        self.add(item, currency, Sums { gross: sign * gross, fee: 0 });
        if let Some(Fee { amount, other_currency }) = fee {
            let currency = other_currency.as_deref().unwrap_or(currency);
            self.add(item, currency, Sums { gross: 0, fee: sign * i128::from(*amount) });
        }
    }

    fn add(&mut self, item: &Item, currency: &str, Sums { gross, fee }: Sums) {
        let items = self.by_currency.entry(currency.into()).or_default();
        let sums = items.entry(item.clone()).or_default();
        (sums.gross, sums.fee) = (sums.gross + gross, sums.fee + fee);
    }
}

impl Sums {
    pub fn net(self) -> i128 {
        self.gross - self.fee
    }
}
