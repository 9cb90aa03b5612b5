//! The stored number of each field and variant. A number keeps its meaning for ever, so the rules'
//! own names can change freely.

use super::codec::{
    Reader, Stored, Writer, Written, stored_as_inner, stored_enums, stored_structs,
};
use super::{AttemptRecord, EventRecord, OrderRecord, RefundRecord, Unreadable};
use crate::*;

stored_structs! {
    AttemptRecord {
        0 created_at, 1 fingerprint, 2 account, 3 money, 4 phase;
        optional 5 kind, 6 api_key, 7 token, 8 request, 9 polling, 10 answer, 11 number,
        12 client_secret, 13 inherits_terms, 14 return_url, 15 capture, 16 off_session,
        17 is_provider_chosen, 18 steps, 19 captures, 20 booked_in_version, 21 busy_since,
        22 last_error, 23 pending_void_reason, 24 prompts, 25 unacknowledged_late_charge,
        26 retries, 27 review, 28 is_erased, 29 pg_payment_id, 30 disputes, 31 disagreements,
        32 acknowledged,
    }
    RefundRecord {
        0 created_at, 1 status;
        optional 2 number, 3 request, 4 tries, 5 accepted, 6 external, 7 failure, 8 answer,
        9 is_erased, 10 is_the_providers, 11 shares,
    }
    OrderRecord { ; optional 0 price, 1 capture, 2 off_session, 3 cancelled_at, 4 is_erased }
    EventRecord { 0 id, 1 data }

    Step { 0 plan; optional 1 state }
    StepPlan { 0 name, 1 phase, 2 attempts, 3 timeout_ms, 4 deadline_ms }
    Progress {
        0 tries, 1 deadline, 2 next_at;
        optional 3 accepted, 4 is_unconfigured, 5 held_back,
    }
    Tries {
        0 count, 1 first, 2 latest;
        optional 3 latest_did_nothing, 4 earlier_in_doubt, 5 overtaken, 6 awaited_by, 7 key_scope,
        8 refusal, 9 error,
    }
    Ticket { 0 version, 1 at }
    Decline { 0 code; optional 1 message }
    Failure { 0 source, 1 code, 2 message; optional 3 provider_code, 4 step }
    PollSchedule {
        0 next_at;
        optional 1 rounds, 2 last_sent, 3 awaits_result, 4 look_up_owed_since, 5 poll_until,
        6 is_payable,
    }
    Prompts { 0 count, 1 quiet_until; optional 2 is_waiting }
    CaptureRequest { 0 key; optional 1 amount, 2 answer }
    Share { 0 reference, 1 amount }
    RefundSeen { 0 reference, 1 amount, 2 status; optional 3 id }
    Dispute {
        0 id, 1 pg_dispute_id, 2 created_at, 3 amount, 4 status;
        optional 5 other_currency, 6 reason, 7 respond_by,
    }
    Review { 0 id, 1 reason, 2 since }
    PaymentAnswer {
        0 status, 1 saga_state, 2 audience;
        optional 3 captured, 4 refunded, 5 has_pg_payment_id, 6 has_failure, 7 refusal, 8 verbatim,
        9 disputed,
    }
    RefundAnswer { ; optional 0 failure, 1 verbatim, 2 has_origin }

    PaymentView {
        0 payment_id, 1 status, 2 saga_state, 3 amount, 4 currency, 5 provider, 6 created_at;
        optional 7 captured_amount, 8 refunded_amount, 9 pg_payment_id, 10 failure, 11 next_action,
        12 terms, 13 disputed_amount,
    } + beside(row) { order_id: row.order_id.clone() }
    RefundView {
        0 refund_id, 1 payment_id, 2 amount, 3 currency, 4 status, 5 created_at;
        optional 6 failure, 7 details_version, 8 origin,
    } + beside(row) { order_id: row.order_id.clone(), reason: None, metadata: Metadata::default() }
    DisputeView {
        0 dispute_id, 1 payment_id, 2 amount, 3 currency, 4 status, 5 pg_dispute_id, 6 created_at;
        optional 7 reason, 8 respond_by,
    } + beside(row) { order_id: row.order_id.clone() }
    OrderView {
        0 status;
        optional 1 amount, 2 currency, 3 terms, 4 provider_order_id, 5 cancel_details_version,
        6 payments,
    } + beside(row) { order_id: row.order_id.clone(), cancel_reason: None }
    OptionalTerms {
        ; optional 0 capture, 1 off_session, 2 details_version,
    } + beside(_) { metadata: Metadata::default(), description: None, customer_id: None }
    NextAction { 0 url, 1 expires_at } + beside(_) { kind: NextAction::REDIRECT }
}

stored_enums! {
    Money {
        0 Unsent, 1 Authorizing { arrives_by }, 2 Unknown { arrives_by },
        3 RequiresAction { url, expires_at }, 4 Held { expires_at }, 5 Captured { amount },
        6 Voided, 7 Absent,
    }
    SagaPhase {
        0 Running, 1 Completed, 2 Compensating { failure, had_completed },
        3 Ended { failure, had_completed, undid_something },
    }
    StepState {
        0 Waiting, 1 Doing(progress), 2 Done, 3 Refused, 4 Uncertain, 5 Undoing(progress), 6 Undone,
    }
    StepPhase { 0 BeforeAuthorize, 1 BeforeCapture, 2 AfterCapture }
    RequestKind { 0 Prepare, 1 Authorize, 2 Capture, 3 Void }
    ExternalRefund { 0 Declared, 1 Contradicted, 2 Upheld }
    CaptureMode { 0 Automatic, 1 Manual }
    Audience { 0 Merchant, 1 Buyer }
    FailureSource { 0 Provider, 1 Step, 2 Gateway }
    RefundStatus { 0 Pending, 1 Succeeded, 2 Failed }
    RefundOrigin { 0 Merchant, 1 Gateway, 2 Provider }
    DisputeStatus { 0 Open, 1 Won, 2 Lost }
    Disagreement {
        0 Captured(amount), 1 Unpaid { shown, is_final }, 2 Refund { id, seen },
        3 Dispute { id, seen }, 4 Overdrawn(excess), 5 Unbookable(shown), 6 LeftOut(shown),
    }
    OrderStatus { 0 Open, 1 InProgress, 2 Paid, 3 Cancelled }
    PaymentStatus {
        0 Authorizing, 1 Unknown, 2 RequiresAction, 3 Authorized, 4 Captured, 5 Voided, 6 Refunded,
        7 Failed,
    }
    SagaState {
        0 Started, 1 OrderCreated, 2 PaymentAuthorized, 3 InventoryReserved, 4 Completed, 5 Failed,
        6 Compensating, 7 Compensated,
    }
    ReviewReason {
        0 PaymentUnknown, 1 CompensationFailed, 2 RefundUnresolved, 3 SagaStalled, 4 LateCharge,
        5 ConfigurationMissing, 6 ProviderDisagrees,
    }
    EventData { 0 Payment(payment), 1 Refund(refund), 2 Order(order), 3 Dispute(dispute) }
}

stored_as_inner!(Amount, Currency, IdempotencyKey, KeyDigest, Note, ProviderName, StepName, Token);
stored_as_inner!(DisputeId, RefundId);

/// An event's type is stored as its place here, so that SQL can count and filter events. The view
/// `order_timeline` has the same list.
pub(super) const EVENT_TYPES: [EventType; 11] = [
    EventType::PaymentActionRequired,
    EventType::PaymentAuthorized,
    EventType::PaymentCompleted,
    EventType::PaymentFailed,
    EventType::PaymentCompensated,
    EventType::RefundSucceeded,
    EventType::RefundFailed,
    EventType::OrderCancelled,
    EventType::PaymentReversed,
    EventType::DisputeOpened,
    EventType::DisputeClosed,
];

impl Stored for Json {
    fn write(&self, to: &mut Writer) -> Written {
        to.cbor.str(self.as_str()).map(drop)
    }

    fn read(from: &mut Reader) -> Result<Self, Unreadable> {
        serde_json::from_str(from.cbor.str()?).map_err(|_| Unreadable::Damaged)
    }
}
