//! Stripe's PaymentIntents, refunds and disputes.

use serde_json::{Value, json};

use super::ledger::{Dispute, Ledger, Payment, Refund};
use super::server::{Reply, Request};
use super::stripe_balance::transactions;
use super::stripe_parameters::{Form, validate};
use super::{Dialect, Fault};

pub const KEY: &str = "sk_test_fake";
pub const DIALECT: Dialect =
    Dialect { operation, scope, repeat, error, server_error: (500, ""), run };
/// In Unix seconds.
pub const CAPTURE_BEFORE: i64 = 4_000_000_000;
pub const RESPOND_BY: i64 = 4_100_000_000;

/// The account's one customer, and the card that is saved to it.
pub const CUSTOMER: &str = "cus_1";
pub const SAVED_CARD: &str = "pm_1";

fn operation(request: &Request) -> &'static str {
    match (request.is_post, &request.segments()[..]) {
        (false, ["balance_transactions"]) => "transactions",
        (false, _) => "lookup",
        (_, ["refunds"]) => "refund",
        (_, [.., "confirm"]) => "authorize",
        (_, [.., "capture"]) => "capture",
        (_, [.., "cancel"]) => "void",
        _ => "prepare",
    }
}

fn scope(request: &Request) -> Result<String, Reply> {
    let key = request.header("authorization").and_then(|it| it.strip_prefix("Bearer "));
    if key != Some(KEY) {
        return Err(failure(401, "", &format!("Invalid API Key provided: {key:?}")));
    }
    if request.header("stripe-version") != Some("2026-12-16.endive") {
        return Err(error(400, "parameter_unknown"));
    }
    Ok(String::new())
}

fn repeat(stored: Option<&Reply>, is_same_input: bool) -> Reply {
    match stored {
        None => error(409, "idempotency_key_in_use"),
        Some(reply) if is_same_input => Reply { is_marked_replay: true, ..reply.clone() },
        Some(_) => Reply::new(400, &json!({"error": {"type": "idempotency_error"}})),
    }
}

fn error(status: u16, code: &str) -> Reply {
    failure(status, code, "No.")
}

fn failure(status: u16, code: &str, message: &str) -> Reply {
    let kind = match status {
        402 => "card_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    let code = Some(code).filter(|code| !code.is_empty());
    Reply::new(status, &json!({"error": {"type": kind, "code": code, "message": message}}))
}

fn run(ledger: &mut Ledger, request: &Request, fault: Option<Fault>) -> Reply {
    let (form, segments) = (request.form(), request.segments());
    if let Err((code, name)) = validate(operation(request), &form) {
        return failure(400, code, &format!("Invalid parameter: {name}"));
    }
    let id = segments.get(1).copied().or(form.get("payment_intent").map(String::as_str));
    let result = match (operation(request), id.and_then(|id| ledger.find(id))) {
        ("prepare", _) => create(ledger, &form),
        ("transactions", _) => Ok(page(transactions(ledger, &form), &form)),
        ("lookup", None) if id.is_none() => Ok(page(Vec::new(), &form)),
        (_, None) => Err(error(404, "resource_missing")),
        ("lookup", Some(place)) if segments == ["refunds"] => {
            let payment = &ledger.payments[place];
            Ok(page((0..payment.refunds.len()).map(|it| refund(payment, it)).collect(), &form))
        }
        ("lookup", Some(place)) if segments == ["disputes"] => {
            let payment = &ledger.payments[place];
            Ok(page((0..payment.disputes.len()).map(|it| dispute(payment, it)).collect(), &form))
        }
        ("refund", Some(place)) => add_refund(&mut ledger.payments[place], &form, fault),
        (operation, Some(place)) => change(ledger, place, operation, &form, fault)
            .map(|()| intent(&ledger.payments[place], &form)),
    };
    result.map_or_else(|error| error, |body| Reply::new(200, &body))
}

fn create(ledger: &mut Ledger, form: &Form) -> Result<Value, Reply> {
    let text = |name| form.get(name).cloned().unwrap_or_default();
    let (customer, method) = (form.get("customer"), text("payment_method"));
    if let Some(unknown) = customer.filter(|it| *it != CUSTOMER) {
        return Err(failure(400, "resource_missing", &format!("No such customer: '{unknown}'")));
    }
    if method == SAVED_CARD && customer.is_none() {
        return Err(failure(400, "parameter_missing", "This card belongs to a customer."));
    }
    if method.starts_with("pm_missing") {
        let message = format!("No such PaymentMethod: '{method}'");
        return Err(failure(400, "resource_missing", &message));
    }
    let payment = Payment {
        order: text("metadata[order_id]"),
        reference: text("metadata[payonce_payment_id]"),
        status: if method.is_empty() { "requires_payment_method" } else { "requires_confirmation" },
        amount: text("amount").parse().map_err(|_| error(400, "parameter_invalid_integer"))?,
        currency: text("currency"),
        holds_first: text("capture_method") == "manual",
        will_be_disputed: method == "pm_card_createDispute",
        ..Payment::default()
    };
    let place = ledger.open("pi_", payment);
    Ok(intent(&ledger.payments[place], form))
}

fn change(
    ledger: &mut Ledger,
    place: usize,
    operation: &str,
    form: &Form,
    fault: Option<Fault>,
) -> Result<(), Reply> {
    let token = form.get("confirmation_token");
    let is_used = |token: &&String| {
        token.contains("used")
            || ledger.payments.iter().any(|it| it.confirmation_token.as_ref() == Some(token))
    };
    let used_token = token.filter(is_used);
    let payment = &mut ledger.payments[place];
    match (operation, payment.status) {
        ("lookup", "succeeded") if payment.will_be_disputed && payment.disputes.is_empty() => {
            payment.disputes.push(Dispute { amount: payment.captured, status: "needs_response" });
        }
        ("lookup", _) => {}
        ("authorize", "requires_payment_method") if token.is_none() => {
            return Err(error(400, "payment_intent_unexpected_state"));
        }
        ("authorize", _) if let Some(used) = used_token => {
            let message = format!("{used} (pm_1) paid pi_9_secret_x, not pi_0, with key '{KEY}'.");
            return Err(failure(400, "", &message));
        }
        ("authorize", "requires_confirmation" | "requires_payment_method") => {
            let flag = |name| form.get(name).map(|it: &String| it == "true");
            let cannot_act =
                ["error_on_requires_action", "off_session"].map(|it| flag(it) == Some(true));
            // A confirmation token turns `use_stripe_sdk` on, unless the request sets it.
            let uses_sdk = flag("use_stripe_sdk").unwrap_or(token.is_some());
            payment.has_challenge_page = !uses_sdk && form.contains_key("return_url");
            payment.confirmation_token = token.cloned();
            match fault {
                Some(Fault::Refuse) => return Err(decline(payment, "insufficient_funds")),
                Some(Fault::Challenge) if cannot_act.contains(&true) => {
                    return Err(decline(payment, "authentication_required"));
                }
                Some(Fault::Challenge) => payment.status = "requires_action",
                Some(Fault::Pending) => payment.status = "processing",
                _ => approve(ledger, place),
            }
        }
        ("capture", "requires_capture") if fault == Some(Fault::Refuse) => {
            return Err(error(400, "capture_unauthorized_payment"));
        }
        ("capture", "requires_capture") => {
            let amount =
                form.get("amount_to_capture").map_or(payment.held, |it| it.parse().unwrap());
            if amount > payment.held {
                return Err(error(400, "amount_too_large"));
            }
            ledger.take(place, "succeeded", 0, amount);
        }
        ("void", status) if status.starts_with("requires_") => ledger.take(place, "canceled", 0, 0),
        _ => return Err(error(400, "payment_intent_unexpected_state")),
    }
    Ok(())
}

/// Holds or captures the amount. Tests call this for a buyer who passes 3-D Secure.
pub fn approve(ledger: &mut Ledger, place: usize) {
    let Payment { amount, holds_first, .. } = ledger.payments[place];
    if holds_first {
        ledger.take(place, "requires_capture", amount, 0);
    } else {
        ledger.take(place, "succeeded", 0, amount);
    }
}

pub fn decline(payment: &mut Payment, decline_code: &'static str) -> Reply {
    (payment.status, payment.error) = ("requires_payment_method", Some(decline_code));
    Reply::new(402, &json!({"error": card_error(decline_code)}))
}

fn card_error(decline_code: &str) -> Value {
    let message = format!("Your card was declined: {decline_code}.");
    json!({"type": "card_error", "code": "card_declined", "decline_code": decline_code, "message": message})
}

fn add_refund(payment: &mut Payment, form: &Form, fault: Option<Fault>) -> Result<Value, Reply> {
    let amount = form.get("amount").map_or(payment.balance(), |it| it.parse().unwrap());
    let is_disputed = payment.disputes.iter().any(|it| it.is_formal() && it.status != "won");
    if fault == Some(Fault::Refuse) || is_disputed {
        return Err(error(400, "charge_disputed"));
    }
    if amount > payment.balance() {
        let error = json!({"type": "invalid_request_error", "param": "amount"});
        return Err(Reply::new(400, &json!({"error": error})));
    }
    payment.refunds.push(Refund {
        reference: form.get("metadata[payonce_refund_id]").cloned().unwrap_or_default(),
        amount,
        status: if fault == Some(Fault::Pending) { "pending" } else { "succeeded" },
    });
    Ok(refund(payment, payment.refunds.len() - 1))
}

fn intent(payment: &Payment, form: &Form) -> Value {
    let mut intent = json!({
        "id": payment.id,
        "status": payment.status,
        "amount": payment.amount,
        "amount_received": payment.captured,
        "currency": payment.currency,
        "metadata": {"payonce_payment_id": payment.reference, "order_id": payment.order},
        "last_payment_error": payment.error.map(card_error),
        "latest_charge": (payment.held + payment.captured > 0).then_some("ch_1"),
    });
    if payment.held + payment.captured > 0
        && form.get("expand[0]").is_some_and(|it| it == "latest_charge")
    {
        intent["latest_charge"] = charge(payment);
    }
    if payment.status == "requires_action" {
        let page = json!({"url": format!("https://3ds.example/{}", payment.id)});
        intent["next_action"] = match payment.has_challenge_page {
            true => json!({"type": "redirect_to_url", "redirect_to_url": page}),
            false => json!({"type": "use_stripe_sdk", "use_stripe_sdk": {}}),
        };
    }
    intent
}

/// Stripe copies an intent's metadata to its charge.
pub fn charge(payment: &Payment) -> Value {
    json!({
        "id": format!("ch_{}", payment.id),
        "object": "charge",
        "status": "succeeded",
        "amount": payment.amount,
        "amount_captured": payment.captured,
        "amount_refunded": payment.captured - payment.balance(),
        "disputed": !payment.disputes.is_empty(),
        "currency": payment.currency,
        "payment_intent": payment.id,
        "metadata": {"payonce_payment_id": payment.reference, "order_id": payment.order},
        "payment_method_details": {"card": {"capture_before": CAPTURE_BEFORE}},
    })
}

pub fn dispute(payment: &Payment, number: usize) -> Value {
    json!({
        "id": format!("du_{}_{number}", payment.id),
        "object": "dispute",
        "status": payment.disputes[number].status,
        "amount": payment.disputes[number].amount,
        "currency": payment.currency,
        "charge": format!("ch_{}", payment.id),
        "payment_intent": payment.id,
        "reason": "fraudulent",
        "evidence_details": {"due_by": RESPOND_BY},
        "metadata": {},
    })
}

pub fn refund(payment: &Payment, number: usize) -> Value {
    let refund = &payment.refunds[number];
    let ours =
        json!({"payonce_payment_id": payment.reference, "payonce_refund_id": refund.reference});
    json!({
        "id": format!("re_{}_{number}", payment.id),
        "object": "refund",
        "status": refund.status,
        "amount": refund.amount,
        "currency": payment.currency,
        "payment_intent": payment.id,
        "metadata": if refund.reference.is_empty() { json!({}) } else { ours },
    })
}

/// Newest first.
fn page(mut all: Vec<Value>, form: &Form) -> Value {
    if let Some(after) = form.get("starting_after") {
        all.truncate(all.iter().position(|it| it["id"] == **after).unwrap());
    }
    let limit = form.get("limit").map_or(10, |it| it.parse().unwrap()).min(100);
    let data: Vec<_> = all.iter().rev().take(limit).collect();
    json!({"object": "list", "data": data, "has_more": all.len() > limit})
}
