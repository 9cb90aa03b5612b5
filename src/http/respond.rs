//! Where answers and rejections become HTTP.

use actix_web::dev::{Service, ServiceFactory, ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::web::{self, Bytes};
use actix_web::{HttpResponse, Resource, ResponseError};
use futures_util::TryFutureExt;
use payonce_core::{Json, Problem, Rejection};
use serde::Serialize;

use crate::actors::Answered;
use crate::error::Error;

pub type Response = Result<HttpResponse, Error>;

pub(super) const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

pub fn answered(Answered { reply, replayed, .. }: Answered) -> HttpResponse {
    let mut response = document(reply.answer.status, reply.answer.body);
    if replayed {
        response.headers_mut().insert(REPLAYED, HeaderValue::from_static("true"));
    }
    if let Some(Ok(location)) = reply.location.map(HeaderValue::try_from) {
        response.headers_mut().insert(header::LOCATION, location);
    }
    response
}

pub fn json(body: &impl Serialize) -> HttpResponse {
    document(200, Json::of(body))
}

pub fn problem(problem: &Problem) -> HttpResponse {
    document(problem.status, Json::of(problem))
}

fn document(status: u16, body: Json) -> HttpResponse {
    let code = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response =
        HttpResponse::with_body(code, Bytes::from(body.into_bytes())).map_into_boxed_body();
    let mut set =
        |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
    let media_type = if status < 400 { "application/json" } else { "application/problem+json" };
    set(header::CONTENT_TYPE, media_type);
    set(header::CACHE_CONTROL, "no-store");
    match status {
        202 | 429 | 503 => drop(set(header::RETRY_AFTER, "1")),
        401 => drop(set(header::WWW_AUTHENTICATE, "Bearer")),
        _ => {}
    }
    response
}

impl Error {
    pub fn problem(&self) -> Problem {
        let (status, code) = match self {
            Self::Rejected(rejection) => (status_of(rejection), rejection.code()),
            Self::KeyMissing => (400, "idempotency_key_missing"),
            Self::Unauthorized(_) => (401, "unauthorized"),
            Self::TooLarge => (413, "too_large"),
            Self::Overloaded(_) => (429, "overloaded"),
            Self::Internal => (500, "internal_error"),
            Self::ProviderUnavailable(_) => (503, "provider_unavailable"),
            Self::DatabaseUnavailable | Self::NewerFormat => (503, "database_unavailable"),
        };
        let mut problem = Problem::new(status, code, self.to_string());
        if let Self::Rejected(rejection) = self {
            problem.payment_id = rejection.winner();
        }
        problem
    }
}

fn status_of(rejection: &Rejection) -> u16 {
    match rejection {
        Rejection::InvalidRequest(_) => 400,
        Rejection::Forbidden(_) => 403,
        Rejection::NotFound(_) => 404,
        Rejection::OrderInProgress(_)
        | Rejection::OrderAlreadyPaid(_)
        | Rejection::OrderCancelled
        | Rejection::InvalidState(_) => 409,
        Rejection::Pruned(_) => 410,
        Rejection::KeyReused
        | Rejection::OrderMismatch(_)
        | Rejection::RefundExceedsBalance(_)
        | Rejection::CaptureExceedsAuthorization(_)
        | Rejection::NotSupported(_) => 422,
    }
}

impl ResponseError for Error {
    fn error_response(&self) -> HttpResponse {
        problem(&self.problem())
    }
}

/// Like `web::resource`, but its 405 is a problem document.
pub fn resource(
    path: &str,
) -> Resource<
    impl ServiceFactory<
        ServiceRequest,
        Config = (),
        Response = ServiceResponse,
        Error = actix_web::Error,
        InitError = (),
    > + use<>,
> {
    web::resource(path).wrap_fn(|request, routes| routes.call(request).map_ok(explain_405))
}

/// Keeps the `Allow` header of actix-web's 405, since only actix-web knows the path's methods.
fn explain_405(response: ServiceResponse) -> ServiceResponse {
    if response.status() != StatusCode::METHOD_NOT_ALLOWED {
        return response;
    }
    let detail = "this path does not take that method";
    let mut explained = problem(&Problem::new(405, "method_not_allowed", detail.into()));
    if let Some(methods) = response.headers().get(header::ALLOW) {
        explained.headers_mut().insert(header::ALLOW, methods.clone());
    }
    response.into_response(explained)
}

pub async fn no_such_path() -> Response {
    Err(Rejection::NotFound("path").into())
}

#[cfg(test)]
mod tests {
    use payonce_core::PaymentId;

    use super::*;

    #[test]
    fn a_problem_names_the_winner_and_only_429_and_503_invite_a_resend() {
        let winner = PaymentId(uuid::Uuid::max());
        for (error, status, payment, is_temporary) in [
            (Rejection::OrderInProgress(winner).into(), 409, Some(winner), false),
            (Rejection::OrderAlreadyPaid(winner).into(), 409, Some(winner), false),
            (Rejection::KeyReused.into(), 422, None, false),
            (Error::Overloaded("busy"), 429, None, true),
            (Error::Internal, 500, None, false),
            (Error::DatabaseUnavailable, 503, None, true),
        ] {
            assert_eq!((error.problem().status, error.problem().payment_id), (status, payment));
            assert_eq!(error.is_temporary(), is_temporary, "{error}");
        }
    }
}
