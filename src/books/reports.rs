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
        Cell::text(status(is_closed)),
        Cell::text(merchant),
        Cell::text(&line.provider),
        Cell::text(currency),
        Cell::text(line.moved.kind.into()),
        Cell::money(line.gross(), currency),
        money_or_unknown(fee, currency),
        money_or_unknown(fee.map(|fee| line.gross() - fee), currency),
        Cell::text(&line.order_id),
        Cell::plain(line.payment_id),
        Cell::id(line.moved.refund_id),
        local_time(line.at, zone),
    ]
}

pub const TOTALS_HEADER: &str = "day,status,merchant,provider,currency,captures,refunds,captured,\
    refunded,gross,fee,net,known_fees,lines_without_fee";

pub fn totals(settlement: &Settlement) -> [Cell<'_>; 14] {
    let currency = &settlement.currency;
    [
        Cell::plain(settlement.day),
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
    let readable = theirs.filter(|_| kind.is_some());
    [
        Cell::text(mismatch.name()),
        Cell::optional_text(owner.merchant.as_deref()),
        Cell::text(provider),
        Cell::text(kind_name(kind)),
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
