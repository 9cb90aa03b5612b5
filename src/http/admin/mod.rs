//! The admin listener.

pub mod auth;
mod console;
mod monitoring;
mod payments;
mod reviews;
mod shards;
mod timeline;

use actix_web::web::{self, ServiceConfig};

use crate::api::health;
use crate::api::respond::{self, resource};

pub fn routes(app: &mut ServiceConfig) {
    app.configure(health::routes)
        .configure(crate::books::admin_routes)
        .configure(crate::events::admin_routes)
        .service(web::redirect("/", "/console"))
        .service(web::redirect("/console/", "/console"))
        .service(resource("/console").get(console::page).wrap(console::headers()))
        .service(resource("/console/{file:.+}").get(console::file).wrap(console::headers()))
        .service(resource("/metrics").get(monitoring::metrics))
        .service(resource("/admin/about").get(console::about))
        .service(resource("/admin/activity").get(monitoring::activity))
        .service(resource("/admin/backlog").get(monitoring::backlog))
        .service(resource("/admin/payments").get(payments::list))
        .service(resource("/admin/search").get(payments::search))
        .service(resource("/admin/orders/{merchant}").get(timeline::get))
        .service(resource("/admin/orders/{merchant}/{orderId}").get(timeline::get))
        .service(resource("/admin/reviews").get(reviews::list))
        .service(resource("/admin/reviews/{reviewId}/retry").post(reviews::retry))
        .service(resource("/admin/reviews/{reviewId}/resolve").post(reviews::resolve))
        .service(resource("/admin/shards").get(shards::get).put(shards::put))
        .configure(crate::providers::admin_routes)
        .default_service(web::to(respond::no_such_path));
}
