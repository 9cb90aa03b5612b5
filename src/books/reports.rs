//! The columns of what the commands print and write.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use payonce_core::major_units;

use super::calendar::Period;
use super::csv_file::Cell;
use super::differences::Difference;
use super::statement::{Item, Statement, Sums};
use super::totals::{Line, Settlement};
use crate::providers::{Fee, Listed};

pub const LINE_HEADER: &str = "day,status,merchant,provider,currency,type,gross,fee,net,order_id,\
    payment_id,refund_id,at,pg_payment_id,dispute_id";

/// A fee in another currency gets a row of its own, so that each row is in one currency.
pub fn line<'a>(
    merchant: &'a str,
    zone: &TimeZone,
    line: &'a Line,
    is_closed: bool,
) -> impl Iterator<Item = [Cell<'a>; 15]> + use<'a> {
    let row = |kind: &'a str, currency: &'a str, gross: i128, fee: Option<i64>| {
        let fee = fee.map(i128::from);
        [
            Cell::plain(line.day),
            Cell::text(status(is_closed)),
            Cell::text(merchant),
            Cell::text(&line.provider),
            Cell::text(currency),
            Cell::text(kind),
            Cell::money(gross, currency),
            money_or_unknown(fee, currency),
            money_or_unknown(fee.map(|fee| gross - fee), currency),
            Cell::text(&line.order_id),
            Cell::plain(line.payment_id),
            Cell::id(line.moved.refund_id),
            local_time(line.at, zone),
            Cell::optional_text(line.pg_payment_id.as_deref()),
            Cell::id(line.moved.dispute_id),
        ]
    };
    let (fee, fee_row) = match &line.fee {
        Some(Fee { amount, other_currency: Some(currency) }) => {
            (Some(0), (*amount != 0).then(|| row("FEE", currency, 0, Some(*amount))))
        }
        fee => (fee.as_ref().map(|fee| fee.amount), None),
    };
    let moved = &line.moved;
    [row(moved.kind.into(), &moved.currency, moved.gross(), fee)].into_iter().chain(fee_row)
}

pub const TOTALS_HEADER: &str = "day,status,merchant,provider,currency,captures,refunds,captured,\
    refunded,gross,fee,net,known_fees,lines_without_fee,disputes,disputed";

/// `when` is the day, or a word for the whole period.
pub fn totals<'a>(when: &str, settlement: &'a Settlement) -> [Cell<'a>; 16] {
    let currency = &settlement.currency;
    [
        Cell::plain(when),
        Cell::text(status(settlement.is_closed)),
        Cell::text(&settlement.merchant),
        Cell::text(&settlement.provider),
        Cell::text(currency),
        Cell::plain(settlement.captures),
        Cell::plain(settlement.refunds),
        Cell::money(settlement.captured, currency),
        Cell::money(settlement.refunded, currency),
        Cell::money(settlement.gross(), currency),
        money_or_unknown(settlement.fee(), currency),
        money_or_unknown(settlement.net(), currency),
        Cell::money(settlement.known_fees, currency),
        Cell::plain(settlement.unknown_fees),
        Cell::plain(settlement.disputes),
        Cell::money(settlement.disputed, currency),
    ]
}

pub fn summary(when: &str, settlement: &Settlement) -> String {
    let Settlement { merchant, provider, currency, captures, refunds, disputes, .. } = settlement;
    let money = |amount| major_units(amount, currency);
    let rest = match settlement.fee().zip(settlement.net()) {
        Some((fee, net)) => format!("fee {}, net {}", money(fee), money(net)),
        None => format!("fee and net unknown (lines without a fee: {})", settlement.unknown_fees),
    };
    let disputes = if *disputes > 0 { format!(", disputes {disputes}") } else { String::new() };
    let (status, gross) = (status(settlement.is_closed), money(settlement.gross()));
    format!(
        "{when} {status} {merchant} {provider} {currency}: captures {captures}, refunds {refunds}{disputes}, gross {gross}, {rest}"
    )
}

pub const STATEMENT_HEADER: &str = "from,to,merchant,provider,currency,item,type,gross,fee,net";

pub fn statement_item<'a>(
    merchant: &'a str,
    period: &Period,
    statement: &'a Statement,
    currency: &'a str,
    (item, sums): &'a (Item, Sums),
) -> [Cell<'a>; 10] {
    [
        Cell::plain(period.from),
        Cell::plain(period.to),
        Cell::text(merchant),
        Cell::text(&statement.provider),
        Cell::text(currency),
        Cell::text(item.into()),
        if let Item::NoPayment(name) = item { Cell::text(name) } else { Cell::default() },
        Cell::money(sums.gross, currency),
        Cell::money(sums.fee, currency),
        Cell::money(sums.net(), currency),
    ]
}

pub fn statement_summary(
    merchant: &str,
    statement: &Statement,
    currency: &str,
    items: &[(Item, Sums)],
) -> String {
    let part = |(item, sums): &(Item, Sums)| {
        let name = match item {
            Item::Ours => "our net".into(),
            Item::Provider => "the provider's net".into(),
            Item::NoPayment(name) => format!("{name} (no payment)"),
            other => <&str>::from(other).replace('_', " "),
        };
        format!("{name} {}", major_units(sums.net(), currency))
    };
    let parts: Vec<_> = items.iter().map(part).collect();
    format!("{merchant} {} {currency}: {}", statement.provider, parts.join(", "))
}

pub const DIFFERENCE_HEADER: &str = "difference,merchant,provider,type,order_id,our_amount,\
    our_currency,their_amount,their_currency,payment_id,refund_id,reference,at,review_id,\
    acknowledged_by,note";

pub fn difference<'a>(difference: &'a Difference, zone: &TimeZone) -> [Cell<'a>; 16] {
    let Difference { id, provider, owner, mismatch, acknowledged, .. } = difference;
    let ((kind, refund_id, at), (ours, theirs)) = (mismatch.movement(), mismatch.sides());
    let readable = theirs.filter(|_| kind != Listed::Unreadable);
    [
        Cell::text(mismatch.name()),
        Cell::optional_text(owner.merchant.as_deref()),
        Cell::text(provider),
        Cell::text(kind.name()),
        Cell::optional_text(owner.order_id.as_deref()),
        ours.map_or(Cell::default(), |ours| Cell::money(ours.amount.into(), &ours.currency)),
        Cell::optional_text(ours.map(|ours| &*ours.currency)),
        readable.map_or(Cell::default(), |it| Cell::money(it.amount.into(), &it.currency)),
        Cell::optional_text(readable.map(|theirs| &*theirs.currency)),
        Cell::id(owner.payment_id),
        Cell::id(refund_id),
        Cell::optional_text(theirs.map(|theirs| &*theirs.reference)),
        local_time(at, zone),
        Cell::plain(id),
        Cell::optional_text(acknowledged.as_ref().map(|(operator, _)| &**operator)),
        Cell::optional_text(acknowledged.as_ref().map(|(_, note)| &**note)),
    ]
}

fn status(is_closed: bool) -> &'static str {
    if is_closed { "closed" } else { "open" }
}

/// Writes "unknown", because Excel treats an empty cell as zero.
fn money_or_unknown(amount: Option<i128>, currency: &str) -> Cell<'static> {
    amount.map_or(Cell::text("unknown"), |amount| Cell::money(amount, currency))
}

fn local_time(at: Timestamp, zone: &TimeZone) -> Cell<'static> {
    Cell::plain(format_args!("{:.3}", at.display_with_offset(zone.to_offset(at))))
}
