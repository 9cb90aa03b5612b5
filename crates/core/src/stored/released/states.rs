//! The JSON in 0.1.0's `state` columns.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::answers::{AttemptAnswers, StoredAnswer};
use crate::*;

/// The error is dropped, since its text could quote a token.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Option<T> {
    serde_json::from_str(json).ok()
}

/// An attempt, its checkout, its phase and its tender were one flat object.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptState {
    pub order_id: OrderId,
    #[serde(default)]
    pub number: usize,
    created_at: Time,
    key: IdempotencyKey,
    client_secret: Option<Uuid>,
    fingerprint: String,
    terms: TermsForm,
    #[serde(default)]
    inherits_terms: bool,
    route: RouteForm,
    token: Option<Token>,
    return_url: Option<Arc<str>>,
    provider_order_id: Option<Uuid>,
    pg_payment_id: Option<Arc<str>>,
    money: MoneyForm,
    #[serde(default)]
    steps: Vec<StepForm>,
    #[serde(default)]
    captures: Vec<CaptureState>,
    #[serde(default)]
    completed: bool,
    failure: Option<Box<Failure>>,
    ended: Option<SagaState>,
    answer: Option<StoredAnswer>,
    errand: Option<(RequestKindForm, TriesForm)>,
    closing: Option<Box<Failure>>,
    watch: Option<PollScheduleForm>,
    #[serde(default)]
    closed_in: i32,
    #[serde(default)]
    stray: bool,
    #[serde(default)]
    retries: usize,
    busy_since: Option<Time>,
    last_error: Option<Note>,
    review: Option<ReviewForm>,
    due_at: Option<Time>,
}

#[derive(Deserialize)]
struct CaptureState {
    key: IdempotencyKey,
    amount: Option<Amount>,
    answer: Option<StoredAnswer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RefundState {
    number: usize,
    created_at: Time,
    amount: Amount,
    status: RefundStatus,
    request: Option<RefundAskedForm>,
    tries: Option<TriesForm>,
    #[serde(default)]
    accepted: bool,
    external: Option<ExternalRefundForm>,
    failure: Option<Box<Failure>>,
    answer: Option<StoredAnswer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OrderState {
    pub order_id: OrderId,
    terms: Option<TermsForm>,
    revision: Uuid,
    cancelled_at: Option<Time>,
    cancel_reason: Option<Arc<str>>,
}

impl AttemptState {
    /// The ids are those of its row.
    pub fn split(self, id: PaymentId, order_id: OrderId) -> (Attempt, AttemptAnswers) {
        let had_completed = self.completed;
        let phase = match (self.failure, self.ended) {
            (None, _) if had_completed => SagaPhase::Completed,
            (None, _) => SagaPhase::Running,
            (Some(failure), None) => SagaPhase::Compensating { failure, had_completed },
            (Some(failure), Some(ended)) => {
                let undid_something = ended == SagaState::Compensated;
                SagaPhase::Ended { failure, had_completed, undid_something }
            }
        };
        let split = |CaptureState { key, amount, answer }| {
            (CaptureRequest { key, amount, answer: None }, answer)
        };
        let (captures, capture_answers) = self.captures.into_iter().map(split).unzip();
        // One that is not hex matched no token, and nor will this.
        let fingerprint = hex::FromHex::from_hex(self.fingerprint).unwrap_or_default();
        let attempt = Attempt {
            id,
            order_id,
            number: self.number,
            created_at: self.created_at,
            checkout: CheckoutAsked {
                key: self.key,
                client_secret: self.client_secret,
                fingerprint,
                inherits_terms: self.inherits_terms,
                return_url: self.return_url,
                is_erased: false,
            },
            terms: Released::of(self.terms),
            details_version: None,
            steps: self.steps.into_iter().map(Released::of).collect(),
            tender: Tender {
                reference: id.0,
                route: Released::of(self.route),
                token: self.token,
                provider_order_id: self.provider_order_id,
                pg_payment_id: self.pg_payment_id,
                money: Released::of(self.money),
                refunds: Vec::new(),
                request: self.errand.map(|(kind, tries)| (Released::of(kind), Released::of(tries))),
                pending_void_reason: self.closing,
                polling: Released::of(self.watch),
                prompts: None,
                booked_in_version: self.closed_in,
                disputes: Vec::new(),
                disagreements: Vec::new(),
                acknowledged: Vec::new(),
                unacknowledged_late_charge: self.stray,
            },
            captures,
            phase,
            answer: None,
            retries: self.retries,
            busy_since: self.busy_since,
            last_error: self.last_error,
            review: Released::of(self.review),
            due_at: self.due_at,
        };
        (attempt, AttemptAnswers { checkout: self.answer, captures: capture_answers })
    }
}

impl RefundState {
    /// The id is that of its row.
    pub fn split(self, id: RefundId) -> (Refund, Option<StoredAnswer>) {
        let refund = Refund {
            id,
            number: self.number,
            created_at: self.created_at,
            amount: self.amount,
            status: self.status,
            origin: match self.request {
                Some(_) => RefundOrigin::Merchant,
                None => RefundOrigin::Gateway,
            },
            shares: Vec::new(),
            request: Released::of(self.request),
            details_version: None,
            tries: self.tries.map(Released::of).unwrap_or_default(),
            accepted: self.accepted,
            external: Released::of(self.external),
            failure: self.failure,
            answer: None,
        };
        (refund, self.answer)
    }
}

impl From<OrderState> for OrderTerms {
    fn from(state: OrderState) -> Self {
        Self {
            terms: Released::of(state.terms),
            details_version: None,
            is_erased: false,
            revision: state.revision,
            cancelled_at: state.cancelled_at,
            cancel_reason: state.cancel_reason,
            cancel_details_version: None,
        }
    }
}

/// A part of a state, and the form in which it was stored.
trait Released {
    type Form: DeserializeOwned;

    fn of(form: Self::Form) -> Self;
}

impl<T: Released> Released for Option<T> {
    type Form = Option<T::Form>;

    fn of(form: Self::Form) -> Self {
        form.map(T::of)
    }
}

/// For plain values, and for those whose spelling the API or the configuration fixes.
macro_rules! released_as_is {
    ($($type:ty),*) => {$(
        impl Released for $type {
            type Form = Self;

            fn of(form: Self) -> Self {
                form
            }
        }
    )*};
}

/// `as "name"` gives a stored name that differs from the field's, and `= default` marks a field that
/// may be left out. Those after `new` did not exist, and get their default.
macro_rules! released_structs {
    ($($type:ident as $form:ident {
        $($field:ident $(as $name:literal)?: $field_type:ty $(= $default:ident)?,)*
    } $(+ new { $($new:ident),* })?)*) => {$(
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct $form {$(
            $(#[serde(rename = $name)])?
            $(#[serde($default)])?
            $field: <$field_type as Released>::Form,
        )*}

        impl Released for $type {
            type Form = $form;

            fn of(form: $form) -> Self {
                Self { $($field: Released::of(form.$field),)* $($($new: Default::default(),)*)? }
            }
        }
    )*};
}

macro_rules! released_enums {
    ($($type:ident as $form:ident {
        $($variant:ident $(as $name:literal)?
            $(($inner:ident: $inner_type:ty))? $({ $($field:ident: $field_type:ty),* })?,)*
    })*) => {$(
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
        enum $form {$(
            $(#[serde(rename = $name)])?
            $variant $((<$inner_type as Released>::Form))? $({ $($field: $field_type),* })?,
        )*}

        impl Released for $type {
            type Form = $form;

            fn of(form: $form) -> Self {
                match form {$(
                    $form::$variant $(($inner))? $({ $($field),* })? =>
                        Self::$variant $((Released::of($inner)))? $({ $($field),* })?,
                )*}
            }
        }
    )*};
}

released_as_is!(bool, i32, u32, u64, Arc<str>, Uuid, Time, Amount, Currency, Note, Metadata);
released_as_is!(IdempotencyKey, KeyDigest, ProviderName, StepName);
released_as_is!(CaptureMode, StepPhase, ReviewReason);

released_structs! {
    Terms as TermsForm {
        amount: Amount,
        currency: Currency,
        capture: CaptureMode = default,
        metadata: Metadata = default,
        description: Option<Arc<str>> = default,
        customer_id: Option<Arc<str>> = default,
        off_session: bool = default,
    }
    Route as RouteForm {
        provider: ProviderName,
        account: Arc<str>,
        chosen: bool = default,
    } + new { kind, key }
    Step as StepForm {
        plan: StepPlan,
        state: StepState = default,
    }
    StepPlan as StepPlanForm {
        name: StepName,
        phase: StepPhase,
        attempts: u32,
        timeout_ms: u64,
        deadline_ms: u64,
    }
    Progress as ProgressForm {
        tries: Tries,
        deadline: Time,
        next_at: Time,
        accepted: bool,
    } + new { is_unconfigured, held_back }
    Tries as TriesForm {
        count: u32,
        first: Ticket,
        latest: i32,
        latest_did_nothing: bool = default,
        earlier_in_doubt: bool = default,
        key_scope: KeyDigest = default,
        refusal: Option<Decline> = default,
    } + new { overtaken, awaited_by, error }
    Ticket as TicketForm {
        version: i32,
        at: Time,
    }
    Decline as DeclineForm {
        code: Note,
        message: Option<Note> = default,
    }
    PollSchedule as PollScheduleForm {
        next_at: Time,
        rounds: u32 = default,
        last_sent: i32,
        awaits_result as "awaiting": bool = default,
        look_up_owed_since as "owedSince": Option<i32> = default,
        poll_until as "waryUntil": Option<Time> = default,
        is_payable: bool = default,
    }
    Review as ReviewForm {
        id: Uuid,
        reason: ReviewReason,
        since: Time,
    }
    RefundAsked as RefundAskedForm {
        key: IdempotencyKey,
        amount: Option<Amount> = default,
        reason: Option<Arc<str>> = default,
        metadata: Metadata = default,
    } + new { is_erased }
}

released_enums! {
    Money as MoneyForm {
        Unsent,
        Authorizing { arrives_by: Time },
        Unknown { arrives_by: Time },
        RequiresAction { url: Arc<str>, expires_at: Time },
        Held { expires_at: Option<Time> },
        Captured { amount: Amount },
        Voided,
        Absent,
    }
    StepState as StepStateForm {
        Waiting,
        Doing(progress: Progress),
        Done,
        Refused,
        Uncertain,
        Undoing(progress: Progress),
        Undone,
    }
    RequestKind as RequestKindForm {
        Prepare,
        Authorize,
        Capture,
        Void,
    }
    ExternalRefund as ExternalRefundForm {
        Declared,
        Contradicted as "disputed",
        Upheld,
    }
}

#[allow(clippy::derivable_impls, reason = "a macro declares the enum")]
impl Default for StepStateForm {
    fn default() -> Self {
        Self::Waiting
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // A misspelled name would be taken for an absent field, and no quick run of 0.1.0 stores these.
    const RARE_ATTEMPT: &str = r#"{"orderId":"o","number":1,"createdAt":1,"key":"k",
        "fingerprint":"0102030405060708090a0b0c","terms":{"amount":9,"currency":"EUR","offSession":true},
        "route":{"provider":"spare","account":"a","chosen":true},"token":"tok","returnUrl":"https://r",
        "money":{"held":{"expiresAt":2}},
        "errand":["void",{"count":2,"first":{"version":3,"at":4},"latest":5,"latestDidNothing":true,
            "earlierInDoubt":true,"keyScope":6,"refusal":{"code":"no","message":"not now"}}],
        "closing":{"source":"gateway","code":"late","providerCode":null,"step":null,"message":"late"},
        "watch":{"nextAt":7,"rounds":8,"lastSent":9,"awaiting":true,"owedSince":10,"waryUntil":11,
            "isPayable":true},
        "closedIn":12,"stray":true,"retries":13,"busySince":14,"lastError":"timed out"}"#;

    #[test]
    fn an_attempts_rare_fields_are_read() {
        let state: AttemptState = parse(RARE_ATTEMPT).unwrap();
        let (attempt, _) = state.split(PaymentId::default(), OrderId::from_stored("o"));
        let Attempt { checkout, tender, .. } = &attempt;
        let tries = Tries {
            count: 2,
            first: Ticket { version: 3, at: Time(4) },
            latest: 5,
            latest_did_nothing: true,
            earlier_in_doubt: true,
            key_scope: KeyDigest(6),
            refusal: Some(Decline { code: Note::new("no"), message: Some(Note::new("not now")) }),
            ..Tries::default()
        };
        let polling = PollSchedule {
            next_at: Time(7),
            rounds: 8,
            last_sent: 9,
            awaits_result: true,
            look_up_owed_since: Some(10),
            poll_until: Some(Time(11)),
            is_payable: true,
        };
        assert_eq!(tender.request, Some((RequestKind::Void, tries)));
        assert_eq!(tender.polling, Some(polling));
        assert_eq!(tender.money, Money::Held { expires_at: Some(Time(2)) });
        assert_eq!(tender.pending_void_reason, Some(Failure::gateway("late", "late").into()));
        assert_eq!((tender.booked_in_version, attempt.retries), (12, 13));
        assert_eq!((attempt.number, attempt.busy_since), (1, Some(Time(14))));
        assert!(tender.unacknowledged_late_charge && tender.route.chosen);
        assert!(tender.token.is_some() && checkout.return_url.is_some());
        assert!(attempt.terms.off_session && attempt.last_error.is_some());
    }

    #[test]
    fn a_refunds_rare_fields_are_read() {
        let state = r#"{"number":0,"createdAt":1,"amount":9,"status":"SUCCEEDED","accepted":true,
            "external":"disputed"}"#;
        let (refund, _) = parse::<RefundState>(state).unwrap().split(RefundId::default());
        assert!(refund.is_contradicted() && refund.accepted && refund.is_compensation());
    }
}
