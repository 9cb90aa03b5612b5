//! The OpenAPI document. Each handler describes its own answers, and this adds the common ones.

use payonce_core::{Event, Problem};
use utoipa::openapi::path::Operation;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa::openapi::{self, Content, Header, Object, Ref, RefOr, Response, Type};
use utoipa::{IntoParams, OpenApi};
use uuid::Uuid;

use super::merchant::{disputes, events, orders, payments};
use super::{health, webhooks};

pub fn document() -> openapi::OpenApi {
    let mut document = Api::openapi();
    document.info.license = None;
    for (name, description) in SECURITY_SCHEMES {
        let bearer =
            HttpBuilder::new().scheme(HttpAuthScheme::Bearer).description(Some(description));
        let components = document.components.get_or_insert_default();
        components.add_security_scheme(name, SecurityScheme::Http(bearer.build()));
    }
    for path in ["/healthz", "/readyz"] {
        let path = document.paths.paths.entry(path.into()).or_default();
        path.head = path.get.clone().map(without_bodies);
    }
    for path in document.paths.paths.values_mut() {
        let operations = [&mut path.get, &mut path.put, &mut path.post];
        operations.into_iter().flatten().for_each(add_common_answers);
    }
    document
}

#[derive(OpenApi)]
#[openapi(
    info(
        title = "payonce",
        description = "The merchant API. A server pays an order with one call to \
            `POST /payments/checkout`. For a browser, the server first sends `PUT /orders/{orderId}` \
            and hands the page its `clientSecret`.\n\nAmounts are integers of minor units. Errors \
            are RFC 9457 problem documents with a stable `code`. After a 202, 429, 503 or no answer, \
            send the same request again.",
    ),
    paths(
        payments::checkout,
        payments::get,
        payments::list,
        payments::capture,
        payments::void,
        payments::refund,
        payments::get_refund,
        disputes::list,
        disputes::get,
        orders::put,
        orders::get,
        orders::cancel,
        orders::erase,
        events::get,
        events::post,
        webhooks::receive,
        health::alive,
        health::ready,
    ),
    tags(
        (name = "payments"), (name = "orders"), (name = "refunds"), (name = "disputes"),
        (name = "providers"), (name = "health"),
    ),
    components(schemas(Problem, Event))
)]
struct Api;

const SECURITY_SCHEMES: [(&str, &str); 2] = [
    ("secretKey", "One of the merchant's `secret_keys`. For servers only."),
    ("clientSecret", "From `PUT /orders/{orderId}`. Covers that order for an hour."),
];

/// What any request with a credential can get.
const COMMON_ANSWERS: [(&str, &str); 6] = [
    ("400", "`invalid_request` or `idempotency_key_missing`; `detail` names the field."),
    ("401", "`unauthorized`: the credential is missing, unknown, altered or expired."),
    ("403", "`forbidden`: the client secret, or the page's origin, may not do this."),
    ("429", "`overloaded`. Send the same request again."),
    ("500", "`internal_error`. The gateway's log has the cause."),
    ("503", "`database_unavailable` or `provider_unavailable`. Send the same request again."),
];
const TOO_LARGE: (&str, &str) = ("413", "`too_large`: the body is over 64 KiB.");

/// The `HEAD` that goes with a `GET`.
fn without_bodies(mut operation: Operation) -> Operation {
    operation.operation_id = operation.operation_id.map(|id| id + "Head");
    for answer in operation.responses.responses.values_mut() {
        if let RefOr::T(answer) = answer {
            answer.content.clear();
        }
    }
    operation
}

fn add_common_answers(operation: &mut Operation) {
    let is_keyed = operation.parameters.iter().flatten().any(
        |parameter| matches!(parameter, RefOr::T(parameter) if parameter.name == "Idempotency-Key"),
    );
    let common = COMMON_ANSWERS.into_iter().filter(|_| operation.security.is_some());
    let answers = &mut operation.responses.responses;
    for (status, meaning) in common.chain(operation.request_body.is_some().then_some(TOO_LARGE)) {
        answers.entry(status.into()).or_insert_with(|| Response::new(meaning).into());
    }
    for (status, answer) in answers {
        if let RefOr::T(answer) = answer {
            describe(status, answer, is_keyed);
        }
    }
}

/// Adds the content type and headers that `respond` sends with this status.
fn describe(status: &str, answer: &mut Response, is_keyed: bool) {
    if status.starts_with(['4', '5']) {
        let problem = Content::new(Some(Ref::from_schema_name("Problem")));
        answer.content = [("application/problem+json".into(), RefOr::T(problem))].into();
    }
    let is_replayable = is_keyed && matches!(status, "200" | "202" | "402");
    for (is_sent, name, kind, meaning) in [
        (status == "202", "Location", Type::String, "The path to poll."),
        (matches!(status, "202" | "429" | "503"), "Retry-After", Type::Integer, "In seconds."),
        (is_replayable, "Idempotent-Replayed", Type::Boolean, "`true` if the key was sent before."),
    ] {
        if is_sent {
            let header = Header::builder().schema(Some(Object::with_type(kind)));
            let header = header.description(Some(meaning)).build();
            answer.headers.insert(name.into(), RefOr::T(header));
        }
    }
}

// These only describe parameters; `params` reads them.

#[derive(IntoParams)]
#[into_params(names("Idempotency-Key"), parameter_in = Header)]
#[expect(dead_code)]
pub struct KeyHeader(
    /// Names this request for good. Send the same key with every retry of it.
    #[param(min_length = 1, max_length = 255, example = "first-click")]
    String,
);

#[derive(IntoParams)]
#[into_params(names("orderId"), parameter_in = Path)]
#[expect(dead_code)]
pub struct OrderPath(#[param(min_length = 1, max_length = 255, example = "order-1")] String);

#[derive(IntoParams)]
#[into_params(names("paymentId"), parameter_in = Path)]
#[expect(dead_code)]
pub struct PaymentPath(Uuid);
