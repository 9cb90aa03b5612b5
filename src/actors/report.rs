//! Logs what a commit did: a line for each outcome, and none for a duplicate or a quiet retry.

use payonce_core::{Attempt, Change, MovementKind, Order, PaymentStatus, RefundStatus, SagaState};

macro_rules! log {
    ($level:ident, $merchant:expr, $attempt:expr, $($rest:tt)+) => {
        tracing::$level!(
            merchant = $merchant,
            orderId = $attempt.order_id.as_str(),
            idempotencyKey = $attempt.checkout.key.as_str(),
            sagaId = %$attempt.id,
            $($rest)+
        )
    };
}

pub fn change(merchant: &str, before: &Order, change: &Change) {
    for attempt in &change.attempts {
        let old = before.attempts.get(attempt.number).map(AsRef::as_ref);
        log!(debug, merchant, attempt, cause = change.cause, note = change.note, "order changed");
        if outcome(attempt).is_some() && outcome(attempt) != old.and_then(outcome) {
            log_outcome(merchant, attempt);
        }
        if let Some(review) = &attempt.review
            && old.is_none_or(|old| old.review != attempt.review)
        {
            let trouble = attempt.trouble();
            let error = trouble.as_ref().map(|error| error.as_str());
            let reason = <&str>::from(review.reason);
            log!(warn, merchant, attempt, reason, error, "payment needs review");
        }
    }
    for (attempt, refund) in
        change.refunds.iter().filter(|(_, refund)| refund.status != RefundStatus::Pending)
    {
        let (status, amount) = (<&str>::from(refund.status), refund.amount.get());
        let origin = <&str>::from(refund.origin);
        log!(info, merchant, attempt, refundId = %refund.id, status, amount, origin, "refund settled");
    }
    for (attempt, dispute) in &change.disputes {
        let (status, amount) = (<&str>::from(dispute.status), dispute.amount.get());
        log!(warn, merchant, attempt, disputeId = %dispute.id, status, amount, "dispute");
    }
    for reversal in change.movements.iter().filter(|it| it.kind == MovementKind::CaptureReversal) {
        log!(warn, merchant, reversal.attempt, amount = reversal.amount, "payment reversed");
    }
}

/// The state or status to log. `None` for one that the attempt only passes through.
fn outcome(attempt: &Attempt) -> Option<&'static str> {
    match (attempt.saga_state(), attempt.status()) {
        (state @ (SagaState::Completed | SagaState::Failed | SagaState::Compensated), _) => {
            Some(state.into())
        }
        (_, status @ (PaymentStatus::Unknown | PaymentStatus::RequiresAction)) => {
            Some(status.into())
        }
        (_, status @ PaymentStatus::Authorized) if attempt.answer.is_some() => Some(status.into()),
        _ => None,
    }
}

fn log_outcome(merchant: &str, attempt: &Attempt) {
    let failure = attempt.failure().map(|failure| failure.code.as_str());
    let error = attempt.last_error.as_ref().map(|error| error.as_str());
    let outcome = outcome(attempt);
    if attempt.status() == PaymentStatus::Unknown || failure == Some("provider_misconfigured") {
        log!(warn, merchant, attempt, outcome, failure, error, "payment");
    } else {
        log!(info, merchant, attempt, outcome, failure, "payment");
    }
}
