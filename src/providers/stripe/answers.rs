//! Classifies Stripe's answers into outcomes. Any that is not named here is unknown.

use payonce_core::{
    Decline, Note, Observation, Operation, Outcome, ProviderCall, ProviderStatus, Time,
};
use payonce_platform::outbound::Response;
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::amounts::from_stripe;
use super::returns::Refund;
use crate::providers::translate::{http_url, other_status, parse, reason};

/// A buyer is not told these, since they would tell a thief which cards are known to be stolen.
const HIDDEN_DECLINES: [&str; 6] = [
    "fraudulent",
    "lost_card",
    "stolen_card",
    "pickup_card",
    "restricted_card",
    "merchant_blacklist",
];
const CONFIGURATION_ERRORS: [&str; 3] =
    ["api_key_expired", "livemode_mismatch", "testmode_charges_only"];
const REJECTIONS: [&str; 6] = [
    "amount_too_small",
    "amount_too_large",
    "invalid_charge_amount",
    "resource_missing",
    "payment_method_unexpected_state",
    "payment_intent_action_required",
];
/// Codes that refuse a capture, a cancel or a refund. The look-up that follows shows whether an
/// earlier send had already done it.
const REFUSALS: [&str; 11] = [
    "balance_insufficient",
    "insufficient_funds",
    "charge_expired_for_capture",
    "capture_charge_authorization_expired",
    "capture_unauthorized_payment",
    "charge_disputed",
    "refund_disputed_payment",
    "charge_not_refundable",
    "payment_intent_unexpected_state",
    "charge_already_captured",
    "charge_already_refunded",
];
/// How Stripe's keys and payment tokens begin.
const SECRET_PREFIXES: [&str; 4] = ["sk_", "rk_", "pm_", super::CONFIRMATION_TOKEN];

#[derive(Deserialize)]
struct Intent {
    id: String,
    status: String,
    amount: i64,
    currency: String,
    amount_received: Option<i64>,
    metadata: Metadata,
    last_payment_error: Option<Error>,
    #[serde(default)]
    next_action: Value,
    /// An id, unless it was expanded.
    #[serde(default)]
    latest_charge: Value,
}

/// Anyone with the dashboard can edit these, so they are read as text.
#[derive(Default, Deserialize)]
pub struct Metadata {
    pub payonce_payment_id: Option<String>,
    payonce_refund_id: Option<String>,
    pub order_id: Option<String>,
}

#[derive(Deserialize)]
pub struct List<T> {
    pub data: Vec<T>,
    pub has_more: bool,
}

#[derive(Deserialize)]
struct ErrorBody {
    error: Error,
}

#[derive(Deserialize)]
struct Error {
    #[serde(rename = "type")]
    kind: Option<String>,
    code: Option<String>,
    decline_code: Option<String>,
    message: Option<String>,
}

impl Metadata {
    pub fn payment_id(&self) -> Option<Uuid> {
        self.payonce_payment_id.as_ref()?.parse().ok()
    }

    pub fn refund_id(&self) -> Option<Uuid> {
        self.payonce_refund_id.as_ref()?.parse().ok()
    }
}

pub fn read(call: &ProviderCall, response: &Response) -> Result<Outcome, Note> {
    match (response.status().as_u16(), call.operation) {
        (200, Operation::Refund { id, .. }) => {
            let seen = parse::<Refund>(response, "a refund")?.seen(call)?;
            if seen.id != Some(id) {
                return Err(Note::new("the answer is about another refund"));
            }
            Ok(Outcome::Seen(Observation { refunds: vec![seen], ..Observation::default() }))
        }
        (200, _) => observe_intent(call, parse(response, "an intent")?).map_err(Note::new),
        (status, _) => {
            Ok(classify_error(call, status, &parse::<ErrorBody>(response, "an error")?.error))
        }
    }
}

fn observe_intent(call: &ProviderCall, intent: Intent) -> Result<Outcome, &'static str> {
    let is_ours = match &call.attempt.tender.pg_payment_id {
        Some(id) => **id == intent.id,
        None => intent.metadata.payment_id() == Some(call.attempt.tender.reference),
    };
    if !is_ours {
        return Err("the answer is about another payment");
    }
    let ours = |amount: Option<i64>| {
        from_stripe(amount.ok_or("the answer has no amount_received")?, &intent.currency)
            .ok_or("the answer's amount is not one of ours")
    };
    let status = match (intent.status.as_str(), &intent.last_payment_error) {
        ("requires_payment_method", Some(error)) => ProviderStatus::Failing(decline(call, error)),
        ("requires_payment_method" | "requires_confirmation", _) => match call.operation {
            Operation::Prepare => ProviderStatus::Unstated,
            Operation::LookUp => return Ok(Outcome::NotFound),
            _ => return Err("the intent is still unconfirmed"),
        },
        ("requires_action", _) => {
            match http_url(intent.next_action["redirect_to_url"]["url"].as_str()) {
                Some(url) => ProviderStatus::RequiresAction { url },
                None => ProviderStatus::Failing(Decline::new(
                    "authentication_required",
                    Some("the card needs 3-D Secure, and Stripe gave no page for it"),
                )),
            }
        }
        ("processing", _) => ProviderStatus::Pending,
        ("requires_capture", _) => {
            let card = &intent.latest_charge["payment_method_details"]["card"];
            let deadline = card["capture_before"].as_i64();
            ProviderStatus::Held {
                expires_at: deadline.map(|second| Time(second.saturating_mul(1000))),
            }
        }
        ("succeeded", _) => ProviderStatus::Captured { amount: ours(intent.amount_received)? },
        ("canceled", _) => ProviderStatus::Voided,
        (other, _) => other_status(call, other),
    };
    let total = Some((ours(Some(intent.amount))?, intent.currency));
    let id = Some(intent.id.into());
    Ok(Outcome::Seen(Observation { id, status, total, ..Observation::default() }))
}

fn classify_error(call: &ProviderCall, status: u16, error: &Error) -> Outcome {
    let (kind, code) = (error.kind.as_deref(), error.code.as_deref());
    let name = code.or(kind).unwrap_or("error");
    let why = redacted_reason(call, name, error);
    let summary = Note::new(format!("HTTP {status} {}", why.code));
    let is_invalid = kind == Some("invalid_request_error");
    let is_rejected = name.starts_with("parameter_") || REJECTIONS.contains(&name);
    // Many of Stripe's errors have no code, such as the one for a refund beyond the balance.
    let is_plainly_invalid = is_invalid && code.is_none();
    // An unexpected state may be the work of an earlier send, so the intent is read instead.
    let stops_a_confirm =
        (is_invalid || kind == Some("card_error")) && name != "payment_intent_unexpected_state";

    match (status, call.operation) {
        _ if matches!(kind, Some("api_error" | "idempotency_error")) => Outcome::Unknown(summary),
        (429, _) => Outcome::NotSent(summary),
        (400, _) if name == "rate_limit" => Outcome::NotSent(summary),
        (401 | 403, _) => Outcome::Misconfigured(why),
        (400..=404, _) if CONFIGURATION_ERRORS.contains(&name) => Outcome::Misconfigured(why),
        (400..=404, _) if is_rejected => Outcome::Refused(why),
        // The failure stands only once the intent is cancelled, so its code need not be known.
        (400..=404, Operation::Authorize { .. }) if stops_a_confirm => {
            ProviderStatus::Failing(decline(call, error)).into()
        }
        // Creating moves no money, so any refusal of it can be believed.
        (400..=404, Operation::Prepare) => Outcome::Refused(why),
        (400..=404, Operation::Capture { .. } | Operation::Void | Operation::Refund { .. })
            if REFUSALS.contains(&name) || is_plainly_invalid =>
        {
            Outcome::Refused(why)
        }
        _ => Outcome::Unknown(summary),
    }
}

fn decline(call: &ProviderCall, error: &Error) -> Decline {
    let code = error.decline_code.as_ref().or(error.code.as_ref()).or(error.kind.as_ref());
    match code.map_or("card_declined", String::as_str) {
        code if HIDDEN_DECLINES.contains(&code) => Decline::new("generic_decline", None),
        code => redacted_reason(call, code, error),
    }
}

/// Redacts more than the token we sent, since Stripe may also quote the payment method behind it.
fn redacted_reason(call: &ProviderCall, code: &str, error: &Error) -> Decline {
    let ends_a_word = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '*');
    let redact = |piece: &str| {
        let word = piece.trim_end_matches(ends_a_word);
        let is_secret =
            word.contains("_secret_") || SECRET_PREFIXES.iter().any(|it| word.starts_with(it));
        if is_secret { piece.replace(word, "[token]") } else { piece.to_owned() }
    };
    let Decline { code, message } = reason(call, code, error.message.as_deref());
    let message = message.map(|text| {
        Note::new(text.as_str().split_inclusive(ends_a_word).map(redact).collect::<String>())
    });
    Decline { code, message }
}
