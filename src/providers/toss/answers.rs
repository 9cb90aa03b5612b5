//! Classifies Toss's answers into outcomes. A replayed answer looks like a fresh one, and a buyer can
//! present any `paymentKey`, so every payment is checked against our order.

use payonce_core::{
    Decline, Money, Note, Observation, Operation, Outcome, ProviderCall, ProviderStatus,
    RefundSeen, RefundStatus,
};
use payonce_platform::outbound::Response;
use serde::Deserialize;
use serde_json::Value;

use super::{CONFIRM_WITHIN, REFUND_REASON, codes, payment_key};
use crate::providers::translate::{other_status, parse, reason};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payment {
    payment_key: String,
    order_id: String,
    status: String,
    currency: String,
    total_amount: i64,
    approved_at: Option<String>,
    failure: Option<Error>,
    /// Each is read by itself, so that one which is malformed hides no other.
    cancels: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cancel {
    transaction_key: Option<String>,
    cancel_reason: Option<String>,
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
        // A virtual account that was withdrawn unpaid.
        "CANCELED" if attempt.tender.captured() == 0 && payment.approved_at.is_none() => {
            ProviderStatus::Voided
        }
        "DONE" | "PARTIAL_CANCELED" | "CANCELED" => {
            ProviderStatus::Captured { amount: payment.total_amount }
        }
        other => other_status(call, other),
    };
    // The buyer's browser sets the window's amount, and a wrong one must still be able to fail.
    let was_approved = matches!(status, ProviderStatus::Captured { .. });
    let mut seen = Observation {
        id: Some(payment.payment_key.into()),
        status,
        total: was_approved.then_some((payment.total_amount, payment.currency)),
        ..Observation::default()
    };
    for (place, cancel) in payment.cancels.iter().flatten().filter(|_| was_approved).enumerate() {
        match Cancel::deserialize(cancel) {
            Ok(cancel) => seen.refunds.push(cancel.seen(place)),
            Err(_) => seen.left_out.push(Note::new("a cancel that we cannot read")),
        }
    }
    Ok(Outcome::Seen(seen))
}

impl Cancel {
    /// Toss only adds to its list of cancels, so a place in it can stand in for a missing key.
    fn seen(self, place: usize) -> RefundSeen {
        let reason = self.cancel_reason.unwrap_or_default();
        RefundSeen {
            reference: Note::new(self.transaction_key.unwrap_or_else(|| place.to_string())),
            id: reason.strip_prefix(REFUND_REASON).and_then(|id| id.parse().ok()),
            amount: self.cancel_amount,
            status: match self.cancel_status.as_deref() {
                Some("DONE") => RefundStatus::Succeeded,
                _ => RefundStatus::Pending,
            },
        }
    }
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
    ProviderStatus::Declined(why).into()
}
