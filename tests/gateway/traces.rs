//! A caller's trace, followed through the actor to the provider and the steps.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Mutex;

use actix_web::web::{self, Bytes, Data};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::json;

use crate::harness::{AMOUNT, World, order};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

/// What the collector, the provider and the step have been sent.
#[derive(Default)]
struct Seen {
    spans: Vec<Span>,
    traceparents: HashMap<String, String>,
}

#[actix_web::test]
async fn spans_are_exported_with_the_payments_tags_and_calls_carry_the_trace() {
    let (seen, peer) = start_peers();
    let mut world =
        World::with(&format!("telemetry.otlp_endpoint = 'http://{peer}'\n{}", config(peer))).await;
    let payment = pay(&world).await;
    world.gateway.terminate().await;

    let seen = seen.lock().unwrap();
    let span = |name: &str| seen.spans.iter().find(|span| span.name == name).expect(name);
    let (request, claim) = (span("POST /payments/checkout"), span("order checkout"));
    let (step, provider) = (span("step stock do"), span("provider main authorize"));
    assert_eq!(hex::encode(&request.parent_span_id), CALLER);
    assert_eq!(claim.parent_span_id, request.span_id);
    assert_eq!(step.parent_span_id, claim.span_id);
    for (path, call) in [("/stock", step), ("/payments", provider)] {
        assert_eq!(
            seen.traceparents[path],
            format!("00-{TRACE}-{}-01", hex::encode(&call.span_id))
        );
    }
    for span in [request, claim, step, provider] {
        assert_eq!(hex::encode(&span.trace_id), TRACE);
        let tags = ["orderId", "idempotencyKey", "sagaId"].map(|name| tag(span, name));
        assert_eq!(tags, ["traced", "key-1", &payment], "{}", span.name);
    }
    assert!(!format!("{:?}", seen.spans).contains("tok_ok"));
}

#[actix_web::test]
async fn without_a_collector_the_callers_traceparent_is_passed_on() {
    let (seen, peer) = start_peers();
    pay(&World::with(&config(peer)).await).await;

    let seen = seen.lock().unwrap();
    assert!(seen.spans.is_empty());
    for path in ["/stock", "/payments"] {
        assert_eq!(seen.traceparents[path], format!("00-{TRACE}-{CALLER}-01"));
    }
}

fn config(peer: SocketAddr) -> String {
    format!(
        "providers.main.url = 'http://{peer}'
        [[merchants.shop.steps]]
        name = 'stock'
        phase = 'before_authorize'
        url = 'http://{peer}/stock'
        secret = '{{signing_secret}}'"
    )
}

async fn pay(world: &World) -> String {
    let click = world.gateway.checkout("key-1", order("traced"));
    let paid = click.header("traceparent", format!("00-{TRACE}-{CALLER}-01")).await.expect(200);
    paid.string("paymentId").to_owned()
}

fn tag<'a>(span: &'a Span, name: &str) -> &'a str {
    let value =
        span.attributes.iter().find(|tag| tag.key == name).and_then(|tag| tag.value.as_ref());
    match value.and_then(|value| value.value.as_ref()) {
        Some(Value::StringValue(text)) => text,
        _ => panic!("{} has no {name}", span.name),
    }
}

fn start_peers() -> (Data<Mutex<Seen>>, SocketAddr) {
    let seen = Data::new(Mutex::default());
    let shared = seen.clone();
    let app = move || App::new().app_data(shared.clone()).default_service(web::to(answer));
    let server = HttpServer::new(app).workers(1).disable_signals().bind("127.0.0.1:0").unwrap();
    let address = server.addrs()[0];
    actix_web::rt::spawn(server.run());
    (seen, address)
}

async fn answer(seen: Data<Mutex<Seen>>, request: HttpRequest, body: Bytes) -> HttpResponse {
    let mut seen = seen.lock().unwrap();
    if request.path() == "/v1/traces" {
        let resources = ExportTraceServiceRequest::decode(body).unwrap().resource_spans;
        seen.spans
            .extend(resources.into_iter().flat_map(|it| it.scope_spans).flat_map(|it| it.spans));
        return HttpResponse::Ok().finish();
    }
    let traceparent = request.headers().get("traceparent").map_or("", |it| it.to_str().unwrap());
    seen.traceparents.insert(request.path().into(), traceparent.into());
    let sent: serde_json::Value = serde_json::from_slice(&body).unwrap();
    HttpResponse::Ok().json(json!({
        "reference": sent["reference"], "status": "CAPTURED",
        "amount": AMOUNT, "currency": "KRW", "capturedAmount": AMOUNT,
    }))
}
