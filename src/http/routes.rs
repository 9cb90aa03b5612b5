//! The routes of both listeners. They are tried in order, so checkout comes first.

use std::sync::Arc;

use actix_web::web::{self, ServiceConfig};

use super::admin::{self, monitoring, providers, reviews, settlements, shards, timeline};
use super::merchant::{cors, disputes, events, orders, payments};
use super::pages::{self, console};
use super::respond::{self, resource};
use super::{health, webhooks};
use crate::merchants::Merchants;

pub fn api(app: &mut ServiceConfig, merchants: &Arc<Merchants>) {
    cors::serve(app, merchants.clone(), payment_routes);
    app.configure(payment_routes)
        .service(resource("/events").get(events::get).post(events::post))
        .service(resource("/disputes").get(disputes::list))
        .service(resource("/disputes/{disputeId}").get(disputes::get))
        .service(resource("/providers/{name}/webhooks").post(webhooks::receive))
        .configure(health_routes)
        .configure(pages::routes)
        .default_service(web::to(respond::no_such_path));
}

/// A merchant's pages may call these too.
fn payment_routes(app: &mut ServiceConfig) {
    app.service(resource("/payments/checkout").post(payments::checkout))
        .service(resource("/payments/{paymentId}").get(payments::get))
        .service(resource("/orders/{orderId}").get(orders::get).put(orders::put))
        .service(resource("/payments/{paymentId}/refunds").post(payments::refund))
        .service(resource("/payments/{paymentId}/capture").post(payments::capture))
        .service(resource("/payments/{paymentId}/void").post(payments::void))
        .service(resource("/payments").get(payments::list))
        .service(resource("/refunds/{refundId}").get(payments::get_refund))
        .service(resource("/orders/{orderId}/cancel").post(orders::cancel))
        .service(resource("/orders/{orderId}/erase").post(orders::erase));
}

pub fn admin(app: &mut ServiceConfig) {
    app.configure(health_routes)
        .service(web::redirect("/", "/console"))
        .service(web::redirect("/console/", "/console"))
        .service(resource("/console").get(console::page).wrap(console::headers()))
        .service(resource("/console/{file:.+}").get(console::file).wrap(console::headers()))
        .service(resource("/metrics").get(monitoring::metrics))
        .service(resource("/admin/about").get(console::about))
        .service(resource("/admin/activity").get(monitoring::activity))
        .service(resource("/admin/backlog").get(monitoring::backlog))
        .service(resource("/admin/payments").get(admin::payments::list))
        .service(resource("/admin/disputes").get(admin::disputes::list))
        .service(resource("/admin/search").get(admin::payments::search))
        .service(resource("/admin/orders/{merchant}").get(timeline::get))
        .service(resource("/admin/orders/{merchant}/{orderId}").get(timeline::get))
        .service(resource("/admin/reviews").get(reviews::list))
        .service(resource("/admin/reviews/{reviewId}/retry").post(reviews::retry))
        .service(resource("/admin/reviews/{reviewId}/resolve").post(reviews::resolve))
        .service(resource("/admin/shards").get(shards::get).put(shards::put))
        .service(resource("/admin/deliveries").get(monitoring::deliveries))
        .service(resource("/admin/settlements").get(settlements::list))
        .service(resource("/admin/providers").get(providers::list))
        .service(resource("/admin/providers/{name}").put(providers::put))
        .default_service(web::to(respond::no_such_path));
}

fn health_routes(app: &mut ServiceConfig) {
    app.service(resource("/healthz").get(health::alive).head(health::alive))
        .service(resource("/readyz").get(health::ready).head(health::ready));
}
