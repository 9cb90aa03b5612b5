//! Where answers and rejections become HTTP.

use actix_web::dev::{Service, ServiceFactory, ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::web::{self, Bytes};
use actix_web::{Error, HttpResponse, Resource, ResponseError};
use futures_util::TryFutureExt;
use serde::Serialize;

use crate::actors::Answered;
use crate::domain::{Json, Problem, Rejection};

pub type Response = Result<HttpResponse, Rejection>;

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
    let mut response = HttpResponse::with_body(code, Bytes::from_owner(body)).map_into_boxed_body();
    let mut set =
        |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
    set(
        header::CONTENT_TYPE,
        if status < 400 { "application/json" } else { "application/problem+json" },
    );
    set(header::CACHE_CONTROL, "no-store");
    match status {
        202 | 429 | 503 => drop(set(header::RETRY_AFTER, "1")),
        401 => drop(set(header::WWW_AUTHENTICATE, "Bearer")),
        _ => {}
    }
    response
}

impl ResponseError for Rejection {
    fn error_response(&self) -> HttpResponse {
        problem(&self.problem())
    }
}

/// A path whose other methods get a problem document too.
pub fn resource(
    path: &str,
) -> Resource<
    impl ServiceFactory<
        ServiceRequest,
        Config = (),
        Response = ServiceResponse,
        Error = Error,
        InitError = (),
    > + use<>,
> {
    web::resource(path).wrap_fn(|request, routes| routes.call(request).map_ok(explain_405))
}

/// Only actix-web's own 405 knows the path's methods, so its `Allow` is kept.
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
    Err(Rejection::NotFound("path"))
}
