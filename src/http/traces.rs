//! Gives each request a span.

use actix_web::dev::{Service, ServiceRequest, ServiceResponse};
use futures_util::future::Either;
use opentelemetry::propagation::Extractor;
use opentelemetry::trace::SpanKind;
use payonce_platform::traces::{Trace, is_exporting};

/// Middleware: continues the caller's trace, or starts one.
pub fn serve<S, B>(
    request: ServiceRequest,
    service: &S,
) -> impl Future<Output = Result<S::Response, S::Error>> + use<S, B>
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>>,
{
    let is_continued = request.headers().contains_key("traceparent");
    if !is_continued && (!is_exporting() || ["/healthz", "/readyz"].contains(&request.path())) {
        return Either::Right(service.call(request));
    }
    let caller = is_continued.then(|| Trace::of_caller(&Incoming(&request)));
    let name = || format!("{} {}", request.method(), request.match_pattern().unwrap_or_default());
    let trace = caller.unwrap_or_default().child(SpanKind::Server, name, None);
    let response = trace.around(service.call(request));
    Either::Left(Box::pin(async move {
        let response = response.await;
        if let Ok(status) = response.as_ref().map(ServiceResponse::status) {
            trace.tag_status(status.as_u16());
            if status.is_server_error() {
                trace.mark_failed(status.as_str());
            }
        }
        trace.end();
        response
    }))
}

struct Incoming<'a>(&'a ServiceRequest);

impl Extractor for Incoming<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.headers().get(name)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.headers().keys().map(|name| name.as_str()).collect()
    }
}
