//! The `http` provider protocol.

use std::borrow::Cow;
use std::num::NonZeroU64;

use actix_web::http::StatusCode;
use actix_web::web::{self, Bytes, Data, Path};
use actix_web::{HttpRequest, HttpResponse};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::faults::{Call, Fault, Target};
use super::ledger::{
    Authorization, Change, Dispute, Operation, Payment, Refund, RefundStatus, Refusal, Status, Text,
};
use super::reply::{Problem, Reply, parse};
use super::transactions::{self, Currency};
use super::{Sandbox, challenge};

pub fn routes(config: &mut web::ServiceConfig) {
    config
        .route("/payments", web::post().to(authorize))
        .route("/payments/{reference}", web::get().to(look_up))
        .route("/payments/{reference}/capture", web::post().to(capture))
        .route("/payments/{reference}/void", web::post().to(void))
        .route("/payments/{reference}/refunds", web::post().to(refund))
        .route("/transactions", web::get().to(list_transactions));
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AuthorizeRequest<'a> {
    reference: Text,
    order_id: Text,
    amount: NonZeroU64,
    currency: Currency,
    payment_method_token: Cow<'a, str>,
    capture: bool,
    return_url: Option<Box<str>>,
}

#[derive(Deserialize)]
struct CaptureRequest {
    amount: Option<NonZeroU64>,
}

#[derive(Deserialize)]
struct RefundRequest {
    reference: Text,
    amount: NonZeroU64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    id: String,
    reference: &'a str,
    status: Status,
    amount: u64,
    currency: &'a str,
    captured_amount: u64,
    refunds: Cow<'a, [Refund]>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    disputes: &'a [Dispute],
    #[serde(skip_serializing_if = "Option::is_none")]
    action_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decline_code: Option<&'static str>,
}

struct PaymentCall {
    sandbox: Data<Sandbox>,
    http: HttpRequest,
    operation: Operation,
    reference: Text,
}

async fn authorize(sandbox: Data<Sandbox>, http: HttpRequest, body: Bytes) -> Reply {
    let request: AuthorizeRequest = parse(&body)?;
    let AuthorizeRequest { reference, order_id, amount, currency, capture, return_url, .. } =
        request;
    let order = Some(order_id.clone());
    let change = move |fault| {
        let outcome = match fault {
            Some(Fault::Refuse) => Status::Declined,
            Some(Fault::Challenge) => Status::RequiresAction,
            Some(Fault::Pending) => Status::Pending,
            _ => Status::Authorized,
        };
        let terms = Authorization { order_id, amount, currency, capture, return_url, outcome };
        Some(Change::Authorize(terms))
    };
    let call = PaymentCall { sandbox, http, operation: Operation::Authorize, reference };
    call.serve(order, Some(&request.payment_method_token), change).await
}

async fn look_up(sandbox: Data<Sandbox>, http: HttpRequest, reference: Path<Text>) -> Reply {
    serve_by_reference(sandbox, http, Operation::Lookup, reference, |_| None).await
}

async fn capture(
    sandbox: Data<Sandbox>,
    http: HttpRequest,
    reference: Path<Text>,
    body: Bytes,
) -> Reply {
    let CaptureRequest { amount } = parse(&body)?;
    let change = move |_| Some(Change::Capture { amount });
    serve_by_reference(sandbox, http, Operation::Capture, reference, change).await
}

/// Takes the body without using it, because an unread body would close the connection.
async fn void(sandbox: Data<Sandbox>, http: HttpRequest, reference: Path<Text>, _: Bytes) -> Reply {
    serve_by_reference(sandbox, http, Operation::Void, reference, |_| Some(Change::Void)).await
}

async fn refund(
    sandbox: Data<Sandbox>,
    http: HttpRequest,
    payment: Path<Text>,
    body: Bytes,
) -> Reply {
    let RefundRequest { reference, amount } = parse(&body)?;
    let change = move |fault| {
        let status = match fault {
            Some(Fault::Pending) => RefundStatus::Pending,
            _ => RefundStatus::Succeeded,
        };
        Some(Change::Refund { reference, amount, status })
    };
    serve_by_reference(sandbox, http, Operation::Refund, payment, change).await
}

async fn list_transactions(
    sandbox: Data<Sandbox>,
    query: web::Query<transactions::Query>,
) -> Reply {
    let faults = sandbox.faults.clone();
    let list = async move |fault| match fault {
        Some(Fault::Refuse) => Err(forbidden()),
        _ => Ok(sandbox
            .store
            .read(|ledger| HttpResponse::Ok().json(ledger.transactions.page(&query)))),
    };
    faults.serve(Call { on: Target::Transactions, order_id: None }, None, list).await
}

async fn serve_by_reference(
    sandbox: Data<Sandbox>,
    http: HttpRequest,
    operation: Operation,
    reference: Path<Text>,
    change: impl FnOnce(Option<Fault>) -> Option<Change> + 'static,
) -> Reply {
    let reference = reference.into_inner();
    let order_id = sandbox.store.read(|ledger| ledger.order_id_of(&reference));
    PaymentCall { sandbox, http, operation, reference }.serve(order_id, None, change).await
}

impl PaymentCall {
    async fn serve(
        self,
        order_id: Option<Text>,
        token: Option<&str>,
        change: impl FnOnce(Option<Fault>) -> Option<Change> + 'static,
    ) -> Reply {
        let (sandbox, operation) = (self.sandbox.clone(), self.operation);
        let called = Change::Called { operation, order_id: order_id.clone() };
        sandbox.store.change(&self.reference, called, |_| ())?;
        let call = Call { on: Target::Payment(operation), order_id };
        sandbox.faults.serve(call, token, async move |fault| self.act(change(fault), fault)).await
    }

    fn act(&self, change: Option<Change>, fault: Option<Fault>) -> Reply {
        if fault == Some(Fault::Refuse) {
            match self.operation {
                Operation::Authorize => {}
                Operation::Lookup => return Err(forbidden()),
                Operation::Capture => return Err(Refusal::NotCapturable.into()),
                Operation::Void => return Err(Refusal::NotVoidable.into()),
                Operation::Refund => return Err(Refusal::NotRefundable.into()),
            }
        }
        let store = &self.sandbox.store;
        let answer = |payment: &Payment| self.answer(payment, fault);
        match change {
            Some(change) => store.change(&self.reference, change, answer),
            None => Ok(store.read(|ledger| ledger.payment(&self.reference).map(answer))?),
        }
    }

    fn answer(&self, payment: &Payment, fault: Option<Fault>) -> HttpResponse {
        let Some(currency) = &payment.currency else {
            return HttpResponse::Ok()
                .json(json!({"reference": payment.reference, "status": payment.status}));
        };
        let mut answer = Answer {
            id: payment.id(),
            reference: &payment.reference,
            status: payment.status,
            amount: payment.amount,
            currency: currency.as_str(),
            captured_amount: payment.captured,
            refunds: Cow::Borrowed(&payment.refunds),
            disputes: &payment.disputes,
            action_url: (payment.status == Status::RequiresAction)
                .then(|| challenge::url(&self.http, &payment.reference)),
            decline_code: (payment.status == Status::Declined).then_some("card_declined"),
        };
        let add_one = |amount: &mut u64| *amount = amount.wrapping_add(1);
        match (fault, self.operation) {
            (Some(Fault::WrongAmount), Operation::Capture) => add_one(&mut answer.captured_amount),
            (Some(Fault::WrongAmount), Operation::Refund) => {
                answer.refunds.to_mut().iter_mut().for_each(|refund| add_one(&mut refund.amount));
            }
            (Some(Fault::WrongAmount), _) => add_one(&mut answer.amount),
            (Some(Fault::WrongCurrency), _) => {
                answer.currency = if answer.currency == "USD" { "EUR" } else { "USD" };
            }
            (Some(Fault::WrongReference), _) => answer.reference = "someone-elses-payment",
            _ => {}
        }
        HttpResponse::Ok().json(answer)
    }
}

fn forbidden() -> Problem {
    Problem::new(StatusCode::FORBIDDEN, "forbidden", "a sandbox fault")
}
