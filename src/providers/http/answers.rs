//! Classifies an adapter's answers into outcomes.

use jiff::Timestamp;
use payonce_core::{
    DisputeSeen, DisputeStatus, Note, Observation, Operation, Outcome, ProviderCall,
    ProviderStatus, RefundSeen, RefundStatus,
};
use payonce_platform::outbound::Response;
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use crate::providers::translate::{http_url, other_status, parse, reason};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payment {
    id: Option<String>,
    reference: Uuid,
    status: String,
    amount: Option<i64>,
    currency: Option<String>,
    captured_amount: Option<i64>,
    action_url: Option<String>,
    decline_code: Option<String>,
    // Each is read by itself, so that one which is malformed hides no other.
    refunds: Option<Vec<Value>>,
    disputes: Option<Vec<Value>>,
}

#[derive(Deserialize)]
struct Refund<'a> {
    reference: &'a str,
    amount: i64,
    currency: Option<&'a str>,
    status: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dispute<'a> {
    id: &'a str,
    amount: i64,
    currency: Option<String>,
    status: DisputeStatus,
    reason: Option<&'a str>,
    respond_by: Option<&'a str>,
}

#[derive(Deserialize)]
struct Refusal {
    code: String,
    message: Option<String>,
}

pub fn read(call: &ProviderCall, response: &Response) -> Result<Outcome, Note> {
    let status = response.status().as_u16();
    if status == 200 {
        return observe(call, parse(response, "a payment")?).map(Outcome::Seen).map_err(Note::new);
    }
    let Refusal { code, message } = parse(response, "an error")?;
    let reason = reason(call, &code, message.as_deref());
    Ok(match (status, call.operation, code.as_str()) {
        (404, Operation::LookUp, "not_found") => Outcome::NotFound,
        (400, ..)
        | (409, Operation::Capture { .. }, "not_capturable")
        | (409, Operation::Void, "not_voidable")
        | (409, Operation::Refund { .. }, "not_refundable") => Outcome::Refused(reason),
        (401 | 403, ..) => Outcome::Misconfigured(reason),
        (429, ..) => Outcome::NotSent(Note::new(format!("HTTP 429 {}", reason.code))),
        _ => Outcome::Unknown(Note::new(format!("HTTP {status} {}", reason.code))),
    })
}

fn observe(call: &ProviderCall, payment: Payment) -> Result<Observation, &'static str> {
    if payment.reference != call.attempt.tender.reference {
        return Err("the answer is about another payment");
    }
    let status = match payment.status.as_str() {
        "PENDING" => ProviderStatus::Pending,
        "REQUIRES_ACTION" => ProviderStatus::RequiresAction {
            url: http_url(payment.action_url.as_deref())
                .ok_or("the answer has no http(s) actionUrl")?,
        },
        "AUTHORIZED" => ProviderStatus::Held { expires_at: None },
        "CAPTURED" => ProviderStatus::Captured {
            amount: payment.captured_amount.ok_or("the answer has no capturedAmount")?,
        },
        "VOIDED" => ProviderStatus::Voided,
        "DECLINED" => {
            let code = payment.decline_code.as_deref().unwrap_or("declined");
            ProviderStatus::Declined(reason(call, code, None))
        }
        other => other_status(call, other),
    };
    let (id, total) = (payment.id.map(Into::into), payment.amount.zip(payment.currency));
    let mut seen = Observation { id, status, total, ..Observation::default() };
    payment.refunds.iter().flatten().for_each(|refund| add_refund(call, refund, &mut seen));
    payment.disputes.iter().flatten().for_each(|dispute| add_dispute(dispute, &mut seen));
    Ok(seen)
}

fn add_refund(call: &ProviderCall, refund: &Value, seen: &mut Observation) {
    let Ok(Refund { reference, amount, currency, status }) = Refund::deserialize(refund) else {
        return seen.left_out.push(Note::new("a refund that we cannot read"));
    };
    if currency.is_some_and(|it| !it.eq_ignore_ascii_case(call.attempt.terms.currency.as_str())) {
        return seen.left_out.push(Note::new(format!("refund {reference} in another currency")));
    }
    let status = match status {
        "PENDING" => RefundStatus::Pending,
        "SUCCEEDED" => RefundStatus::Succeeded,
        "FAILED" => RefundStatus::Failed,
        other => {
            let what = format!("refund {reference} with the unknown status {other}");
            seen.unbookable.push(Note::new(what));
            // The provider has it, so we poll it and do not send it again.
            RefundStatus::Pending
        }
    };
    let (reference, id) = (Note::new(reference), reference.parse().ok());
    seen.refunds.push(RefundSeen { reference, id, amount, status });
}

fn add_dispute(dispute: &Value, seen: &mut Observation) {
    let Ok(dispute) = Dispute::deserialize(dispute) else {
        return seen.left_out.push(Note::new("a dispute that we cannot read"));
    };
    let Dispute { id, amount, currency, status, reason, respond_by } = dispute;
    let deadline = respond_by.map(str::parse::<Timestamp>).transpose().unwrap_or_else(|_| {
        seen.unbookable.push(Note::new(format!("dispute {id}, whose respondBy we cannot read")));
        None
    });
    seen.disputes.push(DisputeSeen {
        reference: Note::new(id),
        amount,
        currency,
        status,
        reason: reason.map(Note::new),
        respond_by: deadline.map(Into::into),
    });
}
