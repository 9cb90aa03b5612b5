//! The merchant API: parse once, authenticate, hand over to the order's actor.

pub mod auth;
pub mod body;
pub mod chunked;
mod client_secret;
pub mod cors;
pub mod health;
pub mod openapi;
mod orders;
mod payments;
mod requests;
pub mod respond;

use actix_web::web::{self, ServiceConfig};

pub fn routes(app: &mut ServiceConfig) {
    app.configure(payment_routes)
        .configure(crate::events::routes)
        .configure(crate::providers::routes)
        .configure(health::routes)
        .default_service(web::to(respond::no_such_path));
}

fn payment_routes(app: &mut ServiceConfig) {
    use respond::resource;

    app.service(resource("/payments/checkout").post(payments::checkout))
        .service(resource("/payments/{paymentId}").get(payments::get))
        .service(resource("/orders/{orderId}").get(orders::get).put(orders::put))
        .service(resource("/payments/{paymentId}/refunds").post(payments::refund))
        .service(resource("/payments/{paymentId}/capture").post(payments::capture))
        .service(resource("/payments/{paymentId}/void").post(payments::void))
        .service(resource("/payments").get(payments::list))
        .service(resource("/refunds/{refundId}").get(payments::get_refund))
        .service(resource("/orders/{orderId}/cancel").post(orders::cancel));
}
