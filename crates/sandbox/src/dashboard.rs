//! What happens at the provider without the gateway: in its dashboard, and at the buyer's bank.

use std::num::NonZeroU64;

use actix_web::web::{self, Bytes, Data, Path, Query};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::Sandbox;
use super::ledger::{Change, Dispute, DisputeStatus, RefundStatus, Refusal, Text};
use super::reply::{Problem, Reply, parse};

const TIME_TO_RESPOND: SignedDuration = SignedDuration::from_hours(7 * 24);

pub fn routes(config: &mut web::ServiceConfig) {
    config
        .route("/sandbox/payments/{reference}/{event}", web::post().to(move_payment))
        .route("/sandbox/payments/{reference}/{list}/{item}/{event}", web::post().to(settle_item));
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Notify {
    webhook: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    amount: Option<NonZeroU64>,
    /// Names a refund or dispute.
    reference: Option<Text>,
    /// Of a refund.
    status: Option<RefundStatus>,
    /// Of a dispute.
    reason: Option<Text>,
}

async fn move_payment(
    sandbox: Data<Sandbox>,
    path: Path<(Text, String)>,
    notify: Query<Notify>,
    body: Bytes,
) -> Reply {
    let Body { amount, reference, status, reason } =
        if body.is_empty() { Body::default() } else { parse(&body)? };
    let payment = sandbox.store.read(|ledger| {
        let payment = ledger.payment(&path.0)?;
        Ok::<_, Refusal>((payment.refundable(), payment.captured, payment.disputes.len()))
    });
    let (refundable, captured, disputes) = payment?;
    let change = match path.1.as_str() {
        "approve" => Change::Decide { approved: true },
        "decline" => Change::Decide { approved: false },
        "lapse" => Change::Lapse,
        "reverse" => Change::Reverse,
        "capture" => Change::Capture { amount },
        "refund" => Change::Refund {
            reference: reference.unwrap_or_else(|| format!("re_{}", uuid::Uuid::new_v4()).into()),
            amount: amount.or(NonZeroU64::new(refundable)).ok_or(Refusal::NotRefundable)?,
            status: status.unwrap_or(RefundStatus::Succeeded),
        },
        "dispute" => Change::Dispute(Dispute {
            id: reference.unwrap_or_else(|| format!("dp_{}", disputes + 1).into()),
            amount: amount.map_or(captured, NonZeroU64::get),
            status: DisputeStatus::Open,
            reason: reason.unwrap_or("fraudulent".into()),
            respond_by: Timestamp::now() + TIME_TO_RESPOND,
        }),
        _ => {
            let expected = "expected approve, decline, lapse, reverse, capture, refund or dispute";
            return Err(Problem::invalid(expected));
        }
    };
    sandbox.change_out_of_band(&path.0, change, notify.webhook.unwrap_or(true))
}

async fn settle_item(
    sandbox: Data<Sandbox>,
    path: Path<(Text, String, Text, String)>,
    notify: Query<Notify>,
) -> Reply {
    let (payment, list, item, event) = path.into_inner();
    let change = match (list.as_str(), event.as_str()) {
        ("refunds", "succeed" | "fail") => {
            Change::SettleRefund { reference: item, succeeded: event == "succeed" }
        }
        ("disputes", "win" | "lose") => Change::CloseDispute { id: item, is_won: event == "win" },
        ("refunds", _) => return Err(Problem::invalid("expected succeed or fail")),
        ("disputes", _) => return Err(Problem::invalid("expected win or lose")),
        _ => return Err(Problem::no_such_route()),
    };
    sandbox.change_out_of_band(&payment, change, notify.webhook.unwrap_or(true))
}
