//! Classifies Toss's answers into outcomes. A replayed answer looks like a fresh one, and a buyer can
//! present any `paymentKey`, so every payment is checked against our order.

use payonce_core::{
    Decline, Money, Note, Observation, Operation, Outcome, ProviderCall, ProviderStatus,
    RefundSeen, RefundStatus,
};
use payonce_platform::outbound::Response;
use serde::Deserialize;

use super::{CONFIRM_WITHIN, REFUND_REASON, codes, payment_key};
use crate::providers::translate::{parse, reason};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payment {
    payment_key: String,
    order_id: String,
    status: String,
    currency: String,
    total_amount: i64,
    failure: Option<Error>,
    cancels: Option<Vec<Cancel>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cancel {
    cancel_reason: String,
    cancel_amount: i64,
    cancel_status: Option<String>,
}

#[derive(Deserialize)]
struct Error {
    code: String,
    message: Option<String>,
}

pub fn read(call: &ProviderCall, response: &Response) -> Result<Outcome, Note> {
    match response.status().as_u16() {
        200 => observe(call, parse(response, "a payment")?).map_err(Note::new),
        429 => Ok(Outcome::NotSent(Note::new("HTTP 429"))),
        status => Ok(classify_error(call, status, &parse(response, "an error")?)),
    }
}

fn observe(call: &ProviderCall, payment: Payment) -> Result<Outcome, &'static str> {
    let attempt = &*call.attempt;
    let has_our_key = payment_key(attempt).map(|key| key == payment.payment_key);
    let is_our_order = payment.order_id.parse() == Ok(attempt.tender.provider_order_id());
    match (has_our_key, is_our_order) {
        (Some(true) | None, true) => {}
        // A `paymentKey` stays with one order, so this one can never charge ours.
        (Some(true), false) if attempt.tender.pg_payment_id.is_none() => {
            let why = "this paymentKey is not for the order's current providerOrderId";
            return Ok(declined(Decline::new("payment_of_another_order", Some(why))));
        }
        _ => return Err("the answer is about another payment"),
    }

    let arrives_by = match attempt.tender.money {
        Money::Authorizing { arrives_by } | Money::Unknown { arrives_by } => Some(arrives_by),
        _ => None,
    };
    let may_be_running = arrives_by.is_some_and(|by| call.ticket.at < by);
    let status = match payment.status.as_str() {
        // "Not found" allows a resend. Later it would allow giving up, so these then count as pending.
        "READY" | "IN_PROGRESS"
            if arrives_by.is_some_and(|by| call.ticket.at < by + CONFIRM_WITHIN) =>
        {
            return Ok(Outcome::NotFound);
        }
        "READY" | "IN_PROGRESS" => ProviderStatus::Pending,
        // Overlapping confirmations can show as failed while one of them goes on to succeed.
        "ABORTED" | "EXPIRED" if may_be_running => ProviderStatus::Pending,
        "ABORTED" | "EXPIRED" => ProviderStatus::Declined(match &payment.failure {
            Some(Error { code, message }) => reason(call, code, message.as_deref()),
            None => Decline::new(&payment.status, None),
        }),
        "WAITING_FOR_DEPOSIT" => ProviderStatus::Failing(Decline::new(
            Decline::NOT_SUPPORTED,
            Some("virtual accounts are not supported; pay another way"),
        )),
        // Withdrawn, or returned in full before we learned of it.
        "CANCELED" if attempt.tender.captured() == 0 => ProviderStatus::Voided,
        "DONE" | "PARTIAL_CANCELED" | "CANCELED" => {
            ProviderStatus::Captured { amount: payment.total_amount }
        }
        _ => return Err("the answer has an unknown status"),
    };
    // The buyer's browser sets the window's amount, and a wrong one must still be able to fail.
    let was_approved = matches!(status, ProviderStatus::Captured { .. });
    Ok(Outcome::Seen(Observation {
        id: Some(payment.payment_key.into()),
        status,
        total: was_approved.then_some((payment.total_amount, payment.currency)),
        refunds: payment.cancels.iter().flatten().filter_map(our_refund).collect(),
    }))
}

fn our_refund(cancel: &Cancel) -> Option<RefundSeen> {
    let is_done = cancel.cancel_status.as_deref() == Some("DONE");
    Some(RefundSeen {
        id: cancel.cancel_reason.strip_prefix(REFUND_REASON)?.parse().ok()?,
        amount: cancel.cancel_amount,
        status: if is_done { RefundStatus::Succeeded } else { RefundStatus::Pending },
    })
}

fn classify_error(call: &ProviderCall, status: u16, error: &Error) -> Outcome {
    let code = error.code.as_str();
    let why = reason(call, code, error.message.as_deref());
    let summary = Note::new(format!("HTTP {status} {}", why.code));
    match call.operation {
        _ if !(400..500).contains(&status) => Outcome::Unknown(summary),
        // A buyer with an old tab causes this as well as a wrong key does.
        Operation::Authorize { .. }
            if code == "FORBIDDEN_REQUEST" && !call.attempt.terms.off_session =>
        {
            let causes = "this paymentKey is not for the order's current providerOrderId, or the \
                page's client key does not belong with the gateway's secret key";
            Outcome::Refused(Decline::new(code, Some(causes)))
        }
        _ if codes::CONFIGURATION_ERRORS.contains(&code) => Outcome::Misconfigured(why),
        _ if code == "FORBIDDEN_CONSECUTIVE_REQUEST" => Outcome::NotSent(summary),
        Operation::LookUp if (status, code) == (404, "NOT_FOUND_PAYMENT") => Outcome::NotFound,
        // On a resend too: under one key, there is only one run to report.
        Operation::Authorize { .. } if codes::DECLINES.contains(&code) => declined(why),
        Operation::Authorize { .. } if codes::REJECTIONS.contains(&code) => Outcome::Refused(why),
        Operation::Refund { .. } if codes::CANCEL_REFUSALS.contains(&code) => Outcome::Refused(why),
        Operation::Refund { .. } if codes::CANCEL_DELAYS.contains(&code) => {
            Outcome::NotSent(summary)
        }
        _ => Outcome::Unknown(summary),
    }
}

fn declined(why: Decline) -> Outcome {
    let status = ProviderStatus::Declined(why);
    Outcome::Seen(Observation { id: None, status, total: None, refunds: Vec::new() })
}
