//! The stored form of orders: JSON whose names and order are fixed here, so that the rules' own
//! types can be renamed and reshaped without changing a stored byte.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    Amount, Answer, Attempt, CaptureMode, CaptureRequest, CheckoutAsked, Currency, Decline,
    ExternalRefund, Failure, IdempotencyKey, Json, KeyDigest, Metadata, Money, Note, OrderId,
    OrderTerms, PaymentId, PollSchedule, ProcessId, Progress, Prompts, ProviderName, Refund,
    RefundAsked, RefundId, RefundStatus, RequestKind, Review, ReviewReason, Route, SagaPhase,
    SagaState, Step, StepName, StepPhase, StepPlan, StepState, Tender, Terms, Ticket, Time, Token,
    Tries, is_default,
};

/// A value of the rules, and the form in which it is stored.
pub trait Stored {
    type Form: Serialize + DeserializeOwned;

    fn store(&self) -> Self::Form;
    fn load(form: Self::Form) -> Self;
}

/// An attempt's refunds are stored in rows of their own, and so are left out.
pub fn to_json<T: Stored>(value: &T) -> String {
    serde_json::to_string(&value.store()).expect("our own types serialize")
}

pub fn from_json<T: Stored>(json: &str) -> serde_json::Result<T> {
    serde_json::from_str(json).map(T::load)
}

/// A stored attempt's order id, as the merchant spelled it, without decoding the rest.
pub fn order_id_of(attempt_json: &str) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Named {
        order_id: String,
    }
    serde_json::from_str(attempt_json).ok().map(|it: Named| it.order_id)
}

/// For plain values, and for those whose spelling the API or the configuration already fixes.
macro_rules! stored_as_is {
    ($($type:ty),*) => {$(
        impl Stored for $type {
            type Form = Self;

            fn store(&self) -> Self {
                self.clone()
            }

            fn load(form: Self) -> Self {
                form
            }
        }
    )*};
}

/// Declares a struct's form, field by field. `as "name"` gives a stored name that differs from the
/// field's, and `= default` leaves the field out while it has its default.
macro_rules! stored_struct {
    ($($type:ident as $form:ident {
        $($field:ident $(as $name:literal)?: $field_type:ty $(= $default:ident)?,)*
    })*) => {$(
        #[derive(Serialize, Deserialize, PartialEq)]
        #[serde(rename_all = "camelCase")]
        pub struct $form {$(
            $(#[serde(rename = $name)])?
            $(#[serde($default, skip_serializing_if = "is_default")])?
            $field: <$field_type as Stored>::Form,
        )*}

        impl Stored for $type {
            type Form = $form;

            fn store(&self) -> $form {
                $form { $($field: self.$field.store()),* }
            }

            fn load(form: $form) -> Self {
                Self { $($field: Stored::load(form.$field)),* }
            }
        }
    )*};
}

/// Likewise for an enum.
macro_rules! stored_enum {
    ($($type:ident as $form:ident {
        $($variant:ident $(as $name:literal)?
            $(($inner:ident: $inner_type:ty))? $({ $($field:ident: $field_type:ty),* })?,)*
    })*) => {$(
        #[derive(Serialize, Deserialize, PartialEq)]
        #[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
        pub enum $form {$(
            $(#[serde(rename = $name)])?
            $variant $((<$inner_type as Stored>::Form))? $({ $($field: $field_type),* })?,
        )*}

        impl Stored for $type {
            type Form = $form;

            fn store(&self) -> $form {
                match self {$(
                    Self::$variant $(($inner))? $({ $($field),* })? =>
                        $form::$variant $(($inner.store()))? $({ $($field: $field.store()),* })?,
                )*}
            }

            fn load(form: $form) -> Self {
                match form {$(
                    $form::$variant $(($inner))? $({ $($field),* })? =>
                        Self::$variant $((Stored::load($inner)))? $({ $($field),* })?,
                )*}
            }
        }
    )*};
}

stored_as_is!(bool, u16, i32, u32, u64, usize, Arc<str>, Uuid, Time, Amount, Currency, Note, Json);
stored_as_is!(Metadata, OrderId, RefundId, IdempotencyKey, KeyDigest, ProviderName, StepName);
stored_as_is!(CaptureMode, StepPhase, RefundStatus, ReviewReason, Box<Failure>);

stored_struct! {
    OrderTerms as OrderTermsForm {
        order_id: OrderId,
        terms: Option<Terms>,
        revision: Uuid,
        cancelled_at: Option<Time>,
        cancel_reason: Option<Arc<str>>,
    }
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
        kind: Option<Arc<str>> = default,
        key: Option<KeyDigest> = default,
        chosen: bool = default,
    }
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
        is_unconfigured: bool = default,
        held_back: u32 = default,
    }
    Tries as TriesForm {
        count: u32,
        first: Ticket,
        latest: i32,
        latest_did_nothing: bool = default,
        earlier_in_doubt: bool = default,
        overtaken: Vec<i32> = default,
        awaited_by: Option<(ProcessId, Time)> = default,
        key_scope: KeyDigest = default,
        refusal: Option<Decline> = default,
        error: Option<Note> = default,
    }
    Ticket as TicketForm {
        version: i32,
        at: Time,
    }
    Decline as DeclineForm {
        code: Note,
        message: Option<Note>,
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
    Prompts as PromptsForm {
        count: u32,
        quiet_until: Time,
        is_waiting: bool,
    }
    CaptureRequest as CaptureRequestForm {
        key: IdempotencyKey,
        amount: Option<Amount>,
        answer: Option<Answer>,
    }
    Answer as AnswerForm {
        status: u16,
        body: Json,
    }
    Review as ReviewForm {
        id: Uuid,
        reason: ReviewReason,
        since: Time,
    }
    Refund as RefundForm {
        id: RefundId,
        number: usize,
        created_at: Time,
        amount: Amount,
        status: RefundStatus,
        request: Option<RefundAsked> = default,
        tries: Tries = default,
        accepted: bool = default,
        external: Option<ExternalRefund> = default,
        failure: Option<Box<Failure>> = default,
        answer: Option<Answer> = default,
    }
    RefundAsked as RefundAskedForm {
        key: IdempotencyKey,
        amount: Option<Amount>,
        reason: Option<Arc<str>> = default,
        metadata: Metadata = default,
    }
}

stored_enum! {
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

impl Default for TriesForm {
    fn default() -> Self {
        Tries::default().store()
    }
}

impl Default for StepStateForm {
    fn default() -> Self {
        StepState::default().store()
    }
}

/// An attempt, its checkout, its phase and its one tender are stored as one flat object.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptForm {
    id: PaymentId,
    order_id: OrderId,
    #[serde(default, skip_serializing_if = "is_default")]
    number: usize,
    created_at: Time,
    key: IdempotencyKey,
    #[serde(default, skip_serializing_if = "is_default")]
    client_secret: Option<Uuid>,
    fingerprint: Arc<str>,
    terms: TermsForm,
    #[serde(default, skip_serializing_if = "is_default")]
    inherits_terms: bool,
    route: RouteForm,
    #[serde(default, skip_serializing_if = "is_default")]
    token: Option<Token>,
    #[serde(default, skip_serializing_if = "is_default")]
    return_url: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "is_default")]
    provider_order_id: Option<Uuid>,
    #[serde(default, skip_serializing_if = "is_default")]
    pg_payment_id: Option<Arc<str>>,
    money: MoneyForm,
    #[serde(default, skip_serializing_if = "is_default")]
    steps: Vec<StepForm>,
    #[serde(default, skip_serializing_if = "is_default")]
    captures: Vec<CaptureRequestForm>,
    #[serde(default, skip_serializing_if = "is_default")]
    completed: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    failure: Option<Box<Failure>>,
    #[serde(default, skip_serializing_if = "is_default")]
    ended: Option<SagaState>,
    #[serde(default, skip_serializing_if = "is_default")]
    answer: Option<AnswerForm>,
    #[serde(default, skip_serializing_if = "is_default")]
    errand: Option<(RequestKindForm, TriesForm)>,
    #[serde(default, skip_serializing_if = "is_default")]
    closing: Option<Box<Failure>>,
    #[serde(default, skip_serializing_if = "is_default")]
    watch: Option<PollScheduleForm>,
    #[serde(default, skip_serializing_if = "is_default")]
    prompts: Option<PromptsForm>,
    #[serde(default, skip_serializing_if = "is_default")]
    closed_in: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    stray: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    retries: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    busy_since: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    last_error: Option<Note>,
    #[serde(default, skip_serializing_if = "is_default")]
    review: Option<ReviewForm>,
    #[serde(default, skip_serializing_if = "is_default")]
    due_at: Option<Time>,
}

impl Stored for Attempt {
    type Form = AttemptForm;

    fn store(&self) -> AttemptForm {
        let Self { checkout, tender, .. } = self;
        AttemptForm {
            id: self.id,
            order_id: self.order_id.clone(),
            number: self.number,
            created_at: self.created_at,
            key: checkout.key.clone(),
            client_secret: checkout.client_secret,
            fingerprint: checkout.fingerprint.clone(),
            terms: self.terms.store(),
            inherits_terms: checkout.inherits_terms,
            route: tender.route.store(),
            token: tender.token.clone(),
            return_url: checkout.return_url.clone(),
            provider_order_id: tender.provider_order_id,
            pg_payment_id: tender.pg_payment_id.clone(),
            money: tender.money.store(),
            steps: self.steps.store(),
            captures: self.captures.store(),
            completed: self.has_completed(),
            failure: self.failure().cloned().map(Box::new),
            ended: self.has_ended().then(|| self.saga_state()),
            answer: self.answer.store(),
            errand: tender.request.store(),
            closing: tender.pending_void_reason.clone(),
            watch: tender.polling.store(),
            prompts: tender.prompts.store(),
            closed_in: tender.released_in_version,
            stray: tender.unacknowledged_late_charge,
            retries: self.retries,
            busy_since: self.busy_since,
            last_error: self.last_error.clone(),
            review: self.review.store(),
            due_at: self.due_at,
        }
    }

    fn load(form: AttemptForm) -> Self {
        let AttemptForm { key, client_secret, fingerprint, inherits_terms, return_url, .. } = form;
        let had_completed = form.completed;
        let phase = match (form.failure, form.ended) {
            (None, _) if had_completed => SagaPhase::Completed,
            (None, _) => SagaPhase::Running,
            (Some(failure), None) => SagaPhase::Compensating { failure, had_completed },
            (Some(failure), Some(ended)) => {
                let undid_something = ended == SagaState::Compensated;
                SagaPhase::Ended { failure, had_completed, undid_something }
            }
        };
        Self {
            id: form.id,
            order_id: form.order_id,
            number: form.number,
            created_at: form.created_at,
            checkout: CheckoutAsked { key, client_secret, fingerprint, inherits_terms, return_url },
            terms: Stored::load(form.terms),
            steps: Stored::load(form.steps),
            tender: Tender {
                reference: form.id.0,
                route: Stored::load(form.route),
                token: form.token,
                provider_order_id: form.provider_order_id,
                pg_payment_id: form.pg_payment_id,
                money: Stored::load(form.money),
                refunds: Vec::new(),
                request: Stored::load(form.errand),
                pending_void_reason: form.closing,
                polling: Stored::load(form.watch),
                prompts: Stored::load(form.prompts),
                released_in_version: form.closed_in,
                unacknowledged_late_charge: form.stray,
            },
            captures: Stored::load(form.captures),
            phase,
            answer: Stored::load(form.answer),
            retries: form.retries,
            busy_since: form.busy_since,
            last_error: form.last_error,
            review: Stored::load(form.review),
            due_at: form.due_at,
        }
    }
}

impl<T: Stored> Stored for Option<T> {
    type Form = Option<T::Form>;

    fn store(&self) -> Self::Form {
        self.as_ref().map(T::store)
    }

    fn load(form: Self::Form) -> Self {
        form.map(T::load)
    }
}

impl<T: Stored> Stored for Vec<T> {
    type Form = Vec<T::Form>;

    fn store(&self) -> Self::Form {
        self.iter().map(T::store).collect()
    }

    fn load(form: Self::Form) -> Self {
        form.into_iter().map(T::load).collect()
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    type Form = (A::Form, B::Form);

    fn store(&self) -> Self::Form {
        (self.0.store(), self.1.store())
    }

    fn load((a, b): Self::Form) -> Self {
        (A::load(a), B::load(b))
    }
}
