//! The columns of what the commands print and write.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use payonce_core::major_units;

use super::csv_file::Cell;
use super::differences::Difference;
use super::matching::kind_name;
use super::totals::{Line, Settlement};

pub const LINE_HEADER: &str =
    "day,status,merchant,provider,currency,type,gross,fee,net,order_id,payment_id,refund_id,at";

pub fn line<'a>(
    merchant: &'a str,
    zone: &TimeZone,
    line: &'a Line,
    is_closed: bool,
) -> [Cell<'a>; 13] {
    let (currency, fee) = (&line.moved.currency, line.fee.map(i128::from));
    [
        Cell::plain(line.day),
        Cell::Text(status(is_closed)),
        Cell::Text(merchant),
        Cell::Text(&line.provider),
        Cell::Text(currency),
        Cell::Text(line.moved.kind.into()),
        Cell::money(line.gross(), currency),
        if_known(fee, currency),
        if_known(fee.map(|fee| line.gross() - fee), currency),
        Cell::Text(&line.order_id),
        Cell::plain(line.payment_id),
        Cell::id(line.moved.refund_id),
        local(line.at, zone),
    ]
}

pub const TOTALS_HEADER: &str = "day,status,merchant,provider,currency,captures,refunds,captured,\
    refunded,gross,fee,net,known_fees,lines_without_fee";

pub fn totals(settlement: &Settlement) -> [Cell<'_>; 14] {
    let currency = &settlement.currency;
    [
        Cell::plain(settlement.day),
        Cell::Text(status(settlement.is_closed)),
        Cell::Text(&settlement.merchant),
        Cell::Text(&settlement.provider),
        Cell::Text(currency),
        Cell::plain(settlement.captures),
        Cell::plain(settlement.refunds),
        Cell::money(settlement.captured, currency),
        Cell::money(settlement.refunded, currency),
        Cell::money(settlement.gross(), currency),
        if_known(settlement.fee(), currency),
        if_known(settlement.net(), currency),
        Cell::money(settlement.known_fees, currency),
        Cell::plain(settlement.unknown_fees),
    ]
}

pub fn summary(settlement: &Settlement) -> String {
    let Settlement { day, merchant, provider, currency, captures, refunds, .. } = settlement;
    let money = |amount| major_units(amount, currency);
    let rest = match settlement.fee().zip(settlement.net()) {
        Some((fee, net)) => format!("fee {}, net {}", money(fee), money(net)),
        None => format!("fee and net unknown (lines without a fee: {})", settlement.unknown_fees),
    };
    let (status, gross) = (status(settlement.is_closed), money(settlement.gross()));
    format!(
        "{day} {status} {merchant} {provider} {currency}: captures {captures}, refunds {refunds}, gross {gross}, {rest}"
    )
}

pub const DIFFERENCE_HEADER: &str = "difference,merchant,provider,type,order_id,our_amount,\
    our_currency,their_amount,their_currency,payment_id,refund_id,reference,at,review_id,\
    acknowledged_by,note";

pub fn difference<'a>(difference: &'a Difference, zone: &TimeZone) -> [Cell<'a>; 16] {
    let Difference { id, provider, owner, mismatch, acknowledged, .. } = difference;
    let ((kind, refund_id, at), (ours, theirs)) = (mismatch.movement(), mismatch.sides());
    let read = theirs.filter(|_| kind.is_some());
    [
        Cell::Text(mismatch.name()),
        Cell::text(owner.merchant.as_deref()),
        Cell::Text(provider),
        Cell::Text(kind_name(kind)),
        Cell::text(owner.order_id.as_deref()),
        ours.map_or(Cell::Empty, |ours| Cell::money(ours.amount.into(), &ours.currency)),
        Cell::text(ours.map(|ours| &*ours.currency)),
        read.map_or(Cell::Empty, |it| Cell::money(it.amount.into(), &it.currency)),
        Cell::text(read.map(|theirs| &*theirs.currency)),
        Cell::id(owner.payment_id),
        Cell::id(refund_id),
        Cell::text(theirs.map(|theirs| &*theirs.reference)),
        local(at, zone),
        Cell::plain(id),
        Cell::text(acknowledged.as_ref().map(|(operator, _)| &**operator)),
        Cell::text(acknowledged.as_ref().map(|(_, note)| &**note)),
    ]
}

fn status(is_closed: bool) -> &'static str {
    if is_closed { "closed" } else { "open" }
}

/// A word, since Excel takes an empty cell for zero.
fn if_known(amount: Option<i128>, currency: &str) -> Cell<'static> {
    amount.map_or(Cell::Text("unknown"), |amount| Cell::money(amount, currency))
}

fn local(at: Timestamp, zone: &TimeZone) -> Cell<'static> {
    Cell::Plain(format!("{:.3}", at.display_with_offset(zone.to_offset(at))))
}
