//! OpenTelemetry traces. A caller's `traceparent` reaches providers and steps even with no exporter.
//! With no exporter and no `traceparent`, tracing costs a request one header look-up.

use std::sync::OnceLock;

use anyhow::Context as _;
use futures_util::future::Either;
use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry::trace::{FutureExt, SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use payonce_core::Attempt;
use url::Url;

const TRACES_PATH: &str = "/v1/traces";

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// Dropping it sends the spans that are left.
pub(crate) struct Exporter(SdkTracerProvider);

/// The trace that some work belongs to, if any. Its span ends when the last copy is dropped.
#[derive(Clone, Default)]
pub struct Trace(Option<Context>);

impl Exporter {
    /// Exports over OTLP/HTTP, from a thread of its own.
    pub fn start(collector: &Url) -> anyhow::Result<Self> {
        let base = collector.as_str().trim_end_matches('/').trim_end_matches(TRACES_PATH);
        let exporter =
            SpanExporter::builder().with_http().with_endpoint(format!("{base}{TRACES_PATH}"));
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter.build().context("telemetry.otlp_endpoint")?)
            .with_resource(Resource::builder().with_service_name("payonce").build())
            .build();
        TRACER.get_or_init(|| provider.tracer("payonce"));
        Ok(Self(provider))
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        // The library logs a collector that is down.
        let _ = self.0.shutdown();
    }
}

impl Trace {
    /// The trace of the request or call whose future is being polled.
    pub fn current() -> Self {
        Self(Context::map_current(|current| current.has_active_span().then(|| current.clone())))
    }

    /// The trace that a caller's `traceparent` header names.
    pub fn of_caller(headers: &dyn Extractor) -> Self {
        Self(Some(TraceContextPropagator::new().extract_with_context(&Context::new(), headers)))
    }

    /// A span within this trace, or the first of a new one, tagged with the payment it is about.
    pub fn child(
        &self,
        kind: SpanKind,
        name: impl FnOnce() -> String,
        about: Option<&Attempt>,
    ) -> Self {
        let Some(tracer) = TRACER.get() else { return self.clone() };
        let parent = self.0.clone().unwrap_or_default();
        let span = tracer.span_builder(name()).with_kind(kind).start_with_context(tracer, &parent);
        let child = Self(Some(parent.with_span(span)));
        about.inspect(|attempt| child.tag(attempt));
        child
    }

    pub fn tag(&self, attempt: &Attempt) {
        if let Some(context) = &self.0 {
            context.span().set_attributes([
                KeyValue::new("orderId", attempt.order_id.to_string()),
                KeyValue::new("idempotencyKey", attempt.checkout.key.to_string()),
                KeyValue::new("sagaId", attempt.id.to_string()),
            ]);
        }
    }

    pub fn tag_status(&self, status: u16) {
        if let Some(context) = &self.0 {
            context
                .span()
                .set_attribute(KeyValue::new("http.response.status_code", i64::from(status)));
        }
    }

    pub fn mark_failed(&self, why: &str) {
        if let Some(context) = &self.0 {
            context.span().set_status(Status::error(why.to_owned()));
        }
    }

    /// Ends the span now; spans that follow from it can still be its children.
    pub fn end(&self) {
        if let Some(context) = &self.0 {
            context.span().end();
        }
    }

    /// Makes this the [`Self::current`] trace of `work`.
    pub fn around<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        match &self.0 {
            Some(context) => Either::Left(work.with_context(context.clone())),
            None => Either::Right(work),
        }
    }

    pub fn write_to(&self, headers: &mut http::HeaderMap) {
        if let Some(context) = &self.0 {
            TraceContextPropagator::new().inject_context(context, &mut Outgoing(headers));
        }
    }
}

pub fn is_exporting() -> bool {
    TRACER.get().is_some()
}

struct Outgoing<'a>(&'a mut http::HeaderMap);

impl Injector for Outgoing<'_> {
    fn set(&mut self, name: &str, value: String) {
        if !value.is_empty()
            && let (Ok(name), Ok(value)) = (http::HeaderName::try_from(name), value.try_into())
        {
            self.0.insert(name, value);
        }
    }
}
