//! Toss Payments: confirm, billing, cancel, both reads, and the transaction and settlement lists.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::civil::Date;
use jiff::tz;
use serde_json::{Value, json};

use super::ledger::{Ledger, Payment, Refund};
use super::server::{Reply, Request};
use super::{Dialect, Fault};

pub const KEY: &str = "test_sk_fake";
pub const NEXT_KEY: &str = "test_sk_rotated";
pub const WIDGET_KEY: &str = "test_gsk_fake";
pub const DIALECT: Dialect =
    Dialect { operation, scope, repeat, error, server_error: (400, "PROVIDER_ERROR"), run };

/// A buyer authenticates in the window. Returns the `paymentKey`.
pub fn authenticate(ledger: &mut Ledger, order: &str, order_id: &str, amount: u64) -> String {
    let payment = Payment {
        order: order.into(),
        reference: order_id.into(),
        status: "IN_PROGRESS",
        amount,
        currency: "KRW".into(),
        ..Payment::default()
    };
    let place = ledger.open("tgen_", payment);
    ledger.payments[place].id.clone()
}

fn operation(request: &Request) -> &'static str {
    match (request.is_post, &request.segments()[..]) {
        (false, ["transactions" | "settlements"]) => "transactions",
        (false, _) => "lookup",
        (_, [.., "cancel"]) if request.json()["cancelAmount"].is_null() => "void",
        (_, [.., "cancel"]) => "refund",
        _ => "authorize",
    }
}

fn scope(request: &Request) -> Result<String, Reply> {
    let basic = request.header("authorization").and_then(|it| it.strip_prefix("Basic "));
    let login = String::from_utf8(STANDARD.decode(basic.unwrap_or_default()).unwrap()).unwrap();
    let needs_api_key =
        ["/v1/billing/", "/v1/payments/orders/"].map(|it| request.path.starts_with(it));
    match login.strip_suffix(':') {
        Some(WIDGET_KEY) if needs_api_key.contains(&true) => Err(error(404, "NOT_FOUND_MERCHANT")),
        Some(KEY | NEXT_KEY | WIDGET_KEY) => Ok(login + &request.path),
        _ => Err(error(401, "UNAUTHORIZED_KEY")),
    }
}

/// Toss does not compare the bodies, and does not mark a replay.
fn repeat(stored: Option<&Reply>, _: bool) -> Reply {
    stored.cloned().unwrap_or_else(|| error(409, "IDEMPOTENT_REQUEST_PROCESSING"))
}

fn error(status: u16, code: &str) -> Reply {
    Reply::new(status, &json!({"code": code, "message": "처리할 수 없습니다."}))
}

fn run(ledger: &mut Ledger, request: &Request, fault: Option<Fault>) -> Reply {
    let body = request.json();
    let find = |name: &str| ledger.find(name).ok_or_else(|| error(404, "NOT_FOUND_PAYMENT"));
    let place = match request.segments()[..] {
        ["transactions"] => return transactions(ledger, request),
        ["settlements"] if ledger.refuses_fees => return error(403, "FORBIDDEN_REQUEST"),
        ["settlements"] => return settlements(ledger, request),
        ["payments", "confirm"] => confirm(ledger, &body, fault),
        ["billing", _] => charge(ledger, &body, fault),
        ["payments", key, "cancel"] => find(key)
            .and_then(|place| cancel(&mut ledger.payments[place], &body, fault).map(|()| place)),
        ["payments", "orders", name] | ["payments", name] => find(name),
        _ => Err(error(404, "NOT_FOUND")),
    };
    place.map_or_else(|error| error, |place| Reply::new(200, &shown(&ledger.payments[place])))
}

fn confirm(ledger: &mut Ledger, body: &Value, fault: Option<Fault>) -> Result<usize, Reply> {
    let place = body["paymentKey"].as_str().and_then(|key| ledger.find(key));
    let place = place.ok_or_else(|| error(404, "NOT_FOUND_PAYMENT_SESSION"))?;
    let payment = &mut ledger.payments[place];
    match (payment.status, fault) {
        // Confirming a paid payment again succeeds, under any key and for any order.
        ("DONE", _) => {}
        ("EXPIRED", _) => return Err(error(404, "NOT_FOUND_PAYMENT_SESSION")),
        ("IN_PROGRESS", _) if body["orderId"] != payment.reference => {
            return Err(error(403, "FORBIDDEN_REQUEST"));
        }
        ("IN_PROGRESS", _) if body["amount"] != payment.amount => {
            return Err(error(400, "INVALID_REQUEST"));
        }
        ("IN_PROGRESS", Some(Fault::Refuse)) => {
            (payment.status, payment.error) = ("ABORTED", Some("REJECT_CARD_COMPANY"));
            return Err(error(403, "REJECT_CARD_COMPANY"));
        }
        ("IN_PROGRESS", Some(Fault::VirtualAccount)) => {
            (payment.status, payment.is_virtual_account) = ("WAITING_FOR_DEPOSIT", true);
        }
        ("IN_PROGRESS", _) => approve(ledger, place),
        _ => return Err(error(400, "ALREADY_PROCESSED_PAYMENT")),
    }
    Ok(place)
}

/// Captures the amount. Tests call this for a deposit into a virtual account.
pub fn approve(ledger: &mut Ledger, place: usize) {
    ledger.take(place, "DONE", 0, ledger.payments[place].amount);
}

/// Charges a billing key. A declined charge leaves no payment to look up.
fn charge(ledger: &mut Ledger, body: &Value, fault: Option<Fault>) -> Result<usize, Reply> {
    let texts = ["customerKey", "orderName", "orderId"].map(|name| body[name].as_str());
    let ([Some(_), Some(name), Some(order_id)], Some(amount)) = (texts, body["amount"].as_u64())
    else {
        return Err(error(400, "INVALID_REQUIRED_PARAM"));
    };
    if name.chars().count() > 100 {
        return Err(error(400, "INVALID_ORDER_NAME"));
    }
    if ledger.find(order_id).is_some() {
        return Err(error(400, "DUPLICATED_ORDER_ID"));
    }
    if fault == Some(Fault::Refuse) {
        return Err(error(403, "REJECT_CARD_PAYMENT"));
    }
    let place = ledger.payments.len();
    authenticate(ledger, name, order_id, amount);
    approve(ledger, place);
    Ok(place)
}

pub fn cancel(payment: &mut Payment, body: &Value, fault: Option<Fault>) -> Result<(), Reply> {
    let reference = body["cancelReason"].as_str().ok_or_else(|| error(400, "INVALID_REQUEST"))?;
    let amount = body["cancelAmount"].as_u64().unwrap_or(payment.balance());
    match payment.status {
        _ if fault == Some(Fault::Refuse) => return Err(error(403, "NOT_CANCELABLE_PAYMENT")),
        "WAITING_FOR_DEPOSIT" => {}
        "CANCELED" => return Err(error(400, "ALREADY_CANCELED_PAYMENT")),
        _ if payment.is_virtual_account => return Err(error(400, "INVALID_REFUND_ACCOUNT_INFO")),
        _ if payment.captured == 0 => return Err(error(403, "NOT_CANCELABLE_PAYMENT")),
        _ if amount > payment.balance() => return Err(error(403, "NOT_CANCELABLE_AMOUNT")),
        _ => payment.refunds.push(Refund {
            reference: reference.into(),
            amount,
            status: "succeeded",
        }),
    }
    payment.status = if payment.balance() == 0 { "CANCELED" } else { "PARTIAL_CANCELED" };
    Ok(())
}

pub fn shown(payment: &Payment) -> Value {
    let cancel = |(it, number): (&Refund, usize)| {
        json!({
            "transactionKey": format!("{}-{number}", payment.id),
            "cancelReason": it.reference,
            "cancelAmount": it.amount,
            "cancelStatus": "DONE",
        })
    };
    let first = history(payment).count() - payment.refunds.len();
    let cancels: Vec<_> = payment.refunds.iter().zip(first..).map(cancel).collect();
    json!({
        "paymentKey": payment.id,
        "orderId": payment.reference,
        "status": payment.status,
        "currency": payment.currency,
        "totalAmount": payment.amount,
        "approvedAt": (payment.captured > 0).then(|| payment.at.to_string()),
        "balanceAmount": payment.balance(),
        "failure": payment.error.map(|code| json!({"code": code, "message": "거절"})),
        "cancels": (!cancels.is_empty()).then_some(cancels),
    })
}

/// Uses Korean time, returns two rows a page whatever the limit, and takes a cursor only for a
/// period shorter than a day.
fn transactions(ledger: &Ledger, request: &Request) -> Reply {
    let (form, korea) = (request.form(), tz::offset(9));
    let [start, end] = ["startDate", "endDate"].map(|name| {
        let time = format!("{}+09:00", form[name]).parse::<jiff::Timestamp>();
        time.unwrap().as_second()
    });
    let mut rows = Vec::new();
    for payment in &ledger.payments {
        for (number, (status, amount)) in history(payment).enumerate() {
            if (start..=end).contains(&payment.at.as_second()) {
                rows.push(json!({
                    "transactionKey": format!("{}-{number}", payment.id),
                    "orderId": payment.reference,
                    "status": status,
                    "amount": amount,
                    "currency": payment.currency,
                    "transactionAt": format!("{:.0}", payment.at.display_with_offset(korea)),
                }));
            }
        }
    }
    if let Some(after) = form.get("startingAfter") {
        match rows.iter().position(|row| row["transactionKey"] == **after) {
            Some(place) if end - start < 24 * 3600 => drop(rows.drain(..=place)),
            _ => return error(400, "INVALID_TRANSACTION_KEY"),
        }
    }
    rows.truncate(2);
    Reply::new(200, &rows.into())
}

/// The fee is 3% and a tenth of that in VAT, and a cancel gets its part back. Two rows a page.
fn settlements(ledger: &Ledger, request: &Request) -> Reply {
    let form = request.form();
    let [start, end] = ["startDate", "endDate"].map(|name| form[name].parse::<Date>().unwrap());
    let mut rows = Vec::new();
    for payment in ledger.payments.iter().filter(|it| it.captured > 0 && !ledger.hides_fees) {
        let sold = tz::offset(9).to_datetime(payment.at).date();
        for (number, (status, amount)) in history(payment).enumerate() {
            let is_cancel = status.ends_with("CANCELED");
            let amount = if is_cancel { -(amount as i64) } else { amount as i64 };
            let fee = amount * 33 / 1000;
            if amount != 0 && (start..=end).contains(&sold) {
                rows.push(json!({
                    "transactionKey": format!("{}-{number}", payment.id),
                    "paymentKey": payment.id,
                    "orderId": payment.reference,
                    "amount": amount,
                    "fees": [{"type": "BASE", "fee": fee}],
                    "payOutAmount": amount - fee,
                    "soldDate": sold,
                    "cancel": is_cancel.then(|| json!({"cancelAmount": -amount})),
                }));
            }
        }
    }
    let page = rows.chunks(2).nth(form["page"].parse::<usize>().unwrap() - 1);
    Reply::new(200, &page.unwrap_or_default().into())
}

/// Toss lists a virtual account that was cancelled unpaid just as it lists a full refund.
fn history(payment: &Payment) -> impl Iterator<Item = (&'static str, u64)> {
    let is_paid = payment.captured > 0;
    let first = [
        payment.is_virtual_account.then_some(("WAITING_FOR_DEPOSIT", 0)),
        is_paid.then_some(("DONE", payment.captured)),
        (!is_paid && payment.status == "CANCELED").then_some(("CANCELED", payment.amount)),
    ];
    let status = |amount| if amount == payment.amount { "CANCELED" } else { "PARTIAL_CANCELED" };
    let refunds = payment.refunds.iter().map(move |it| (status(it.amount), it.amount));
    first.into_iter().flatten().chain(refunds)
}
